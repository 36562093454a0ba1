"""The arguments and results of the primitives."""

from dataclasses import dataclass
from enum import IntEnum, IntFlag
from typing import NamedTuple

from glp_gpu.arrays import Array

MAX_VALUE = 2.0**32
#: The fewest genes in a LOESS neighbourhood. Fewer would overfit small panels.
MIN_NEIGHBOURS = 20
#: Genes on either side in the rolling score.
SCORE_REACH = 100
#: A knot's value and slope, the x that its polynomials are centred on, and the two quadratics
#: that give a neighbour's influence on the value and on the slope.
N_COEFFICIENTS = 9
#: A pivot this small beside its moment is rounding error, and the degree is lowered.
ROUNDING = 1e-14


class Term(IntEnum):
    """A pair of numbers to add up over each gene's non-zero values v."""

    COUNTS = 0  # 1, v
    SQUARES = 1  # v >= min_count, v²
    NORMALIZED = 2  # s, s², where s = v × cell factor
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

    terms: tuple[Term, ...]
    #: Each cell's group (int16, -1: none), or None for one group of all cells.
    labels: Array | None = None
    #: Layers × groups (int16): the rows of the table that a group adds to, -1 for none.
    #: None gives each group its own row.
    targets: Array | None = None
    whole_numbers: bool = True
    min_count: float = 0.0
    #: Each cell's scale for the normalised terms, or its total for the residual terms.
    cell_factors: Array | None = None
    #: For the residual terms: table rows × genes, each row's clip, and 1/θ.
    shares: Array | None = None
    clips: Array | None = None
    overdispersion: float = 0.0


class Entries(NamedTuple):
    """Values of the matrix with their places, in no particular order."""

    cells: Array
    genes: Array
    values: Array


class Knots(NamedTuple):
    """Where LOESS fits, for samples × spans. A count of 0 marks a span that is not usable."""

    positions: Array
    radii: Array
    counts: Array
