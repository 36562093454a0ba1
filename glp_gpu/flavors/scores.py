"""What a flavor makes of a stack of samples, and why a sample may be beyond it."""

from enum import IntEnum
from typing import Any, NamedTuple

from glp_gpu.backends.contracts.fits import MIN_NEIGHBOURS
from glp_gpu.common.arrays import Array, namespace


class Status(IntEnum):
    SCORED = 0
    NO_CELLS = 1
    NO_GENES = 2
    NO_VARIANCE = 3
    NO_SPAN = 4
    SPAN_REFUSED = 5
    NO_SIGNAL = 6
    NO_WEIGHT = 7
    FEW_CELLS = 8
    NO_SEEDS = 9

    @property
    def reason(self) -> str:
        return _REASONS[self]


_REASONS = {
    Status.NO_CELLS: "it has no cells",
    Status.NO_GENES: "no gene is eligible",
    Status.NO_VARIANCE: "no eligible gene varies between the cells",
    Status.NO_SPAN: (
        f"there are too few eligible genes, or too few cells to tell them apart, for a trend: "
        f"every neighbourhood needs {MIN_NEIGHBOURS} genes that are not all tied"
    ),
    Status.SPAN_REFUSED: "the given span is too small for its eligible genes",
    Status.NO_SIGNAL: (
        "every gene's total follows from the cells that detect it, as in a 0/1 matrix, "
        "so there is no signal"
    ),
    Status.NO_WEIGHT: "nearly every gene is detected in over 99% of the cells, as in bulk data",
    Status.FEW_CELLS: "there are fewer than 10 cells with counts, too few to have neighbours",
    Status.NO_SEEDS: "no eligible gene is measured in every batch, so cells cannot be compared",
}


class UnscorableError(ValueError):
    """The counts are sound, but a flavor cannot rank their genes."""


class Fits(NamedTuple):
    """What was decided for each sample: the fields of `Scores` that are not by gene."""

    status: Array
    span: Array | None
    smallest_span: Array | None
    spans: Array | None
    bic: Array | None

    def why_unscored(self, sample: int) -> str:
        status = Status(self.status[sample])
        if status == Status.SPAN_REFUSED and self.smallest_span is not None:
            return f"{status.reason}; the smallest usable span is {self.smallest_span[sample]:g}"
        return status.reason


class Scores(NamedTuple):
    """One row a sample. Values at ineligible genes, and in failed samples, are ignored."""

    #: Each sample's `Status`.
    status: Array
    #: By gene. Higher is better, and NaN makes a gene ineligible.
    score: Array
    #: By gene: the value that the flavor expected.
    trend: Array | None = None
    #: By gene: whether the trend left it out.
    outlier: Array | None = None
    #: By gene: the statistic before it was standardised, for `Flavor.scanpy_columns`.
    spread: Array | None = None
    #: By gene: what to rank on, highest first, if not the score. Not for flavors that vote.
    priority: Array | None = None
    #: The LOESS span that was used, and the smallest usable one if the given span was refused.
    span: Array | None = None
    smallest_span: Array | None = None
    #: By candidate: the spans that were compared, and their BIC.
    spans: Array | None = None
    bic: Array | None = None

    @property
    def fits(self) -> Fits:
        return Fits(self.status, self.span, self.smallest_span, self.spans, self.bic)


def first_failure(*checks: tuple[Any, Status]) -> Array:
    """Each sample's status: that of the first check that it fails."""
    xp = namespace(checks[0][0])
    status = xp.where(checks[-1][0], int(checks[-1][1]), int(Status.SCORED))
    for fails, reason in reversed(checks[:-1]):
        status = xp.where(fails, int(reason), status)
    return status
