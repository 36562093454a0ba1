"""What a flavor is, and why a sample may be beyond it."""

from abc import ABC, abstractmethod
from enum import IntEnum
from typing import ClassVar

from glp_gpu.arrays import Array, HostArray, namespace
from glp_gpu.backends.records import MIN_NEIGHBOURS, Term
from glp_gpu.passes import NORMALIZED_TERMS
from glp_gpu.stack import Stack

#: `score` and `trend` (samples × genes) and a `status` for each sample. Optional: `outlier` by
#: gene; `span` and `smallest_span` by sample; `spans` and their `bic`.
Scores = dict[str, Array]


class Status(IntEnum):
    SCORED = 0
    NO_CELLS = 1
    NO_GENES = 2
    NO_VARIANCE = 3
    NO_SPAN = 4
    SPAN_REFUSED = 5
    NO_SIGNAL = 6
    NO_WEIGHT = 7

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
}


class Flavor(ABC):
    """A ranking method. Subclasses are frozen dataclasses whose fields are their options."""

    name: ClassVar[str]
    needs_cell_totals: ClassVar[bool] = False

    @property
    def terms(self) -> tuple[Term, ...]:
        """The sums that `score` needs from the first pass, beside `Term.COUNTS`."""
        return ()

    @property
    def is_relative(self) -> bool:
        """Whether it judges a value against its cell's total."""
        return self.needs_cell_totals or not NORMALIZED_TERMS.isdisjoint(self.terms)

    @abstractmethod
    def score(self, stack: Stack) -> Scores:
        """Score every sample. Values at ineligible genes, and in failed samples, are ignored."""


def first_failure(*checks: tuple[Array, Status]) -> Array:
    """Each sample's status: that of the first check that it fails."""
    status: Array = int(Status.SCORED)
    for fails, reason in reversed(checks):
        status = namespace(fails).where(fails, int(reason), status)
    return status


def why_unscored(records: dict[str, HostArray], sample: int) -> str:
    status = Status(records["status"][sample])
    if status == Status.SPAN_REFUSED:
        return f"{status.reason}; the smallest usable span is {records['smallest_span'][sample]:g}"
    return status.reason


def unscorable(flavor: Flavor, batches: dict[str, HostArray], batched: bool) -> ValueError:
    reasons = dict.fromkeys(why_unscored(batches, b) for b in range(len(batches["status"])))
    what = "any batch" if batched else "this data"
    return ValueError(f"The flavor {flavor.name!r} cannot score {what}: {'; '.join(reasons)}.")
