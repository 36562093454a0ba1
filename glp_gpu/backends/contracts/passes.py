"""The primitives that read the matrix."""

from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import Any, NamedTuple, Protocol

import numpy as np

from glp_gpu.common.arrays import Array
from glp_gpu.common.blocks import Block

MAX_VALUE = 2.0**32


class Term(IntEnum):
    """A pair of numbers to add up over each gene's non-zero values v."""

    COUNTS = 0  # 1, v
    SQUARES = 1  # v >= min_count, v²
    NORMALIZED = 2  # s, s², where s = v × cell scale
    LOG1P = 3  # ln(1 + s), and its square
    PEARSON = 4  # what v adds to the clipped residual of a zero, and to its square
    DEVIANCE = 5  # what v adds to the deviance of a zero, 0


class Fault(IntFlag):
    """What a pass noticed about the matrix."""

    NOT_FINITE = 1
    NEGATIVE = 2
    FRACTIONAL = 4
    TOO_LARGE = 8
    BAD_INDEX = 16
    BAD_POINTER = 32
    DUPLICATES = 64
    UNSORTED = 128  # harmless, but duplicates must then be looked for


@dataclass(frozen=True)
class Summands:
    """What `add_sums` adds up, and where. Per-cell and per-gene arrays span the whole matrix."""

    #: In rising order, each at most once.
    terms: tuple[Term, ...]
    #: Each cell's group (int16, -1: none), or None for one group of all cells.
    labels: Array | None = None
    #: Layers × groups (int16): the rows of the table that a group adds to, -1 for none.
    #: None gives each group its own row.
    targets: Array | None = None
    whole_numbers: bool = True
    min_count: float = 0.0
    #: Each cell's total, for the residual terms, and what the normalised terms multiply it by.
    cell_totals: Array | None = None
    cell_scales: Array | None = None
    #: For the residual terms: table rows × genes, each row's clip, and 1/θ.
    shares: Array | None = None
    clips: Array | None = None
    overdispersion: float = 0.0
    #: Each table row's row of `shares` (int16). None: its own.
    share_rows: Array | None = None


class Entries(NamedTuple):
    """Values of the matrix with their places, in no particular order."""

    cells: Array
    genes: Array
    values: Array


KERNEL_CONSTANTS: dict[str, float] = {
    "MAX_VALUE": MAX_VALUE,
    **{f"TERM_{term.name}": term.value for term in Term},
    **{f"FAULT_{fault.name}": fault.value for fault in Fault},
}


def kernel_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type in which the primitives take an array of a block."""
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("=")


class PassPrimitives(Protocol):
    def add_sums(self, block: Block, summands: Summands, table: Array, faults: Array) -> None:
        """Add to `table` (rows × genes × terms × 2), and set `Fault` bits in `faults[0]`."""

    def add_cell_totals(self, block: Block, counted: Array | None, totals: Array) -> None:
        """Add each cell's values to its total, in the `counted` columns (None: all)."""

    def values_above(self, block: Block, labels: Array, thresholds: Array) -> Entries:
        """The values above `thresholds[labels[cell], gene]`, which are not negative."""

    def marked_positions(self, marks: Array, indices: Array) -> Array:
        """Each k with `marks[indices[k]]`, in order. An index out of range is an error."""
