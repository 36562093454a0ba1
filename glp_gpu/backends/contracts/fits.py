"""The primitives that work on stacks of samples."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeVar

from glp_gpu.common.arrays import Array, HostArray

#: The fewest genes in a LOESS neighbourhood. Fewer would overfit small panels.
MIN_NEIGHBOURS = 20
#: Genes on either side in the rolling score.
SCORE_REACH = 100
#: A knot's value and slope, the x that its polynomials are centred on, and the two quadratics
#: that give a neighbour's influence on the value and on the slope.
N_COEFFICIENTS = 9
#: A pivot this small beside its moment is rounding error, and the degree is lowered.
ROUNDING = 1e-14
#: Spans whose BIC differ by no more than this are tied, and the first of them wins.
BIC_TIE = 1e-6
#: A fit whose RSS is at most this share of Σy² is exact, and leaves nothing to rank.
EXACT_FIT = 1e-18
#: A difference of at most this share of a gene's total is rounding error.
NEGLIGIBLE = 1e-9
#: Beyond this percentage of the cells, detection no longer follows expression.
SATURATED_PERCENT = 99
#: The largest |x| that can be sorted: a gene's position must fit beside it in 64 bits.
LARGEST_X = (1 << 42) - 1

KERNEL_CONSTANTS: dict[str, float] = {
    "MIN_NEIGHBOURS": MIN_NEIGHBOURS,
    "SCORE_REACH": SCORE_REACH,
    "N_COEFFICIENTS": N_COEFFICIENTS,
    "ROUNDING": ROUNDING,
    "BIC_TIE": BIC_TIE,
    "EXACT_FIT": EXACT_FIT,
    "NEGLIGIBLE": NEGLIGIBLE,
    "SATURATED_PERCENT": SATURATED_PERCENT,
}

#: A stack, or a named tuple of stacks, in which a field may be None.
Stacks = TypeVar("Stacks", bound=Array | tuple[Array | None, ...])


class Knots(NamedTuple):
    """Where LOESS fits, for samples × spans. A count of 0 marks a span that is not usable."""

    positions: Array
    radii: Array
    counts: Array


class SpanChoice(NamedTuple):
    """Each candidate's BIC (NaN if unusable), and each sample's winner with its curve."""

    bic: Array
    span: Array
    knots: Knots
    fits: Array
    #: By sample: whether no candidate is usable, and whether the winner fits without error.
    is_unusable: Array
    is_exact: Array


class SortedStack(NamedTuple):
    """Each row has the `n` genes that take part by ascending x, and then the others."""

    #: Where each came from, as a position in the flattened stack.
    places: Array
    x: Array
    y: Array
    n: Array


class FitPrimitives(Protocol):
    """A stack is samples × genes, C-ordered. Where `n` is given, the rows are sorted by `x`, and
    only the first `n[sample]` of each count. `n_cells` is samples × 1."""

    def sum_groups(self, table: Array, pieces: Sequence[tuple[slice, HostArray]]) -> Array:
        """From groups × columns × sums to sums × samples × columns, exactly for whole numbers.

        Each piece is a run of groups, and a mask of samples × those groups.
        """

    def sort_genes(self, x: Array, y: Array, taking_part: Array, largest: int) -> SortedStack:
        """x is in whole numbers within ±`largest`. Ties stay in input order."""

    def place_knots(self, x: Array, n: Array, spans: Array, capacity: int) -> Knots:
        """Knots for samples × spans, or for one row of spans that all samples share.

        Only the first `capacity` of each are stored.
        """

    def fit_knots(
        self, x: Array, y: Array, kept: Array | None, n: Array, knots: Knots, degree: int
    ) -> Array:
        """Local fits over the `kept` genes (None: all), as samples × spans × knots × numbers."""

    def fit_errors(
        self, x: Array, y: Array, n: Array, knots: Knots, fits: Array
    ) -> tuple[Array, Array]:
        """RSS and trace, samples × spans, of fits that kept every gene. NaN if unusable."""

    def choose_span(
        self, x: Array, y: Array, n: Array, n_cells: Array, spans: Array, knots: Knots, fits: Array
    ) -> SpanChoice:
        """The span with the lowest BIC, among fits that kept every gene."""

    def interpolate(
        self, x: Array, n: Array, knots: Knots, fits: Array, y: Array | None = None
    ) -> Array:
        """The curve of each sample's first span at x. NaN past n, or if unusable.

        Given y, the residuals from that curve instead, with +inf in place of NaN.
        """

    def inliers(
        self, x: Array, y: Array, residuals: Array, n: Array, n_cells: Array, mads: float
    ) -> Array:
        """The genes that are not saturated, and at most so many MADs above the curve.

        The MAD is that of the residuals within a tenth of x's range. Residuals are those of
        `interpolate`, and a gene is no inlier where they are infinite.
        """

    def rolling_score(self, y: Array, trend: Array, n: Array, places: Array) -> Array:
        """The z-score of y - trend among `SCORE_REACH` neighbours on either side, and NaN past n.

        The scores are put back in their `places`.
        """

    def unsort_trend(
        self, trend: Array, kept: Array, n_cells: Array, places: Array
    ) -> tuple[Array, Array]:
        """Put back in their `places`: the trend as a mean count, and the genes that it left out."""

    def blank_unscored(
        self, scores: Array, eligible: Array, status: Array, if_no_genes: int
    ) -> tuple[Array, Array]:
        """The scores, with NaN where ineligible or the status is not 0, and the status, with
        `if_no_genes` where nothing is eligible. The arguments are not changed."""

    def best_genes(self, scores: Array, depths: HostArray) -> Array:
        """Each row's genes (int32) by descending score, and then those with NaN as -1 - gene.

        Scores are rounded to float32, so that mathematical ties stay ties on every device, and
        ties go by position. Only the first `depths[sample]` places of a row are defined.
        """

    def add_scores(self, scores: Array, rows: HostArray, sums: Array, counts: Array) -> None:
        """For each draw, add some rows of the scores to its sums, and count those that are not NaN.

        `rows` is draws × voters, with -1 for none. The counts are int32.
        """

    def map_samples(self, function: Callable[..., Stacks], *stacks: Array) -> Stacks:
        """Call a function that treats each sample apart: in portions on all cores, or at once.

        A field that is None for only some portions is undefined in their rows.
        """
