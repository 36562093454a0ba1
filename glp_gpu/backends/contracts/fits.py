"""The primitives that work on stacks of samples."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

from glp_gpu.common.arrays import Array

#: The fewest genes in a LOESS neighbourhood. Fewer would overfit small panels.
MIN_NEIGHBOURS = 20
#: Genes on either side in the rolling score.
SCORE_REACH = 100
#: A knot's value and slope, the x that its polynomials are centred on, and the two quadratics
#: that give a neighbour's influence on the value and on the slope.
N_COEFFICIENTS = 9
#: A pivot this small beside its moment is rounding error, and the degree is lowered.
ROUNDING = 1e-14

KERNEL_CONSTANTS: dict[str, float] = {
    "MIN_NEIGHBOURS": MIN_NEIGHBOURS,
    "SCORE_REACH": SCORE_REACH,
    "N_COEFFICIENTS": N_COEFFICIENTS,
    "ROUNDING": ROUNDING,
}

#: A stack, or a named tuple of stacks, in which a field may be None.
Stacks = TypeVar("Stacks", bound=Array | tuple[Array | None, ...])


class Knots(NamedTuple):
    """Where LOESS fits, for samples × spans. A count of 0 marks a span that is not usable."""

    positions: Array
    radii: Array
    counts: Array


class FitPrimitives(Protocol):
    """A stack is samples × genes, C-ordered. Only the first `n[sample]` of each row count, and they
    are sorted by `x`."""

    def place_knots(self, x: Array, n: Array, spans: Array, capacity: int) -> Knots:
        """Knots for samples × spans. Only the first `capacity` of each are stored."""

    def fit_knots(
        self, x: Array, y: Array, kept: Array, n: Array, knots: Knots, degree: int
    ) -> Array:
        """Local fits over the `kept` genes: samples × spans × knots × `N_COEFFICIENTS`."""

    def fit_errors(
        self, x: Array, y: Array, n: Array, knots: Knots, fits: Array
    ) -> tuple[Array, Array]:
        """RSS and trace, samples × spans, of fits that kept every gene. NaN if unusable."""

    def interpolate(self, x: Array, n: Array, knots: Knots, fits: Array) -> Array:
        """The curve of each sample's first span at x. NaN past n, or if unusable."""

    def window_mad(self, x: Array, residuals: Array, n: Array) -> Array:
        """Median absolute deviation within a tenth of x's range, where the residual is above 0.

        It is 0 elsewhere. Residuals are finite up to n, and +inf past it.
        """

    def rolling_score(self, excess: Array, y: Array, n: Array) -> Array:
        """The z-score among `SCORE_REACH` neighbours on either side. NaN past n."""

    def map_samples(self, function: Callable[..., Stacks], *stacks: Array) -> Stacks:
        """Call a function that treats each sample apart: in portions on all cores, or at once."""
