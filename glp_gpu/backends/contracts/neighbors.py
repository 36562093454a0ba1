"""The primitives that gather a sketch of the cells, and compare neighbours in it.

Two of them keep the best few of many candidates. A candidate is then an int64 key that holds its
merit above its position, so that the lowest keys are the best, and ties go by position.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from glp_gpu.common.arrays import Array, namespace
from glp_gpu.common.blocks import Block

#: An empty place in a list of keys.
NO_KEY = (1 << 63) - 1
#: The key of a count: this less its float32 bits, and then its cell in the lower 32 bits.
COUNT_KEY_BASE = (1 << 31) - 1
#: The key of a neighbour: its squared distance as a whole number, and then its row in these bits.
NEIGHBOR_ROW_BITS = 20
#: The squared length of the longest point. Rounding distances at this scale is far coarser than
#: their error, so cells that tie do so on every device, and far finer than any real difference.
LONGEST_POINT = 2.0**40

KERNEL_CONSTANTS: dict[str, float] = {
    "NO_KEY": NO_KEY,
    "COUNT_KEY_BASE": COUNT_KEY_BASE,
    "NEIGHBOR_ROW_BITS": NEIGHBOR_ROW_BITS,
}


def cells_of_keys(keys: Array) -> Array:
    return keys & 0xFFFFFFFF


def entry_floors(slots: Array, largest: Array) -> Array:
    """For each column, the float32 count below which `keep_largest` need not look."""
    xp = namespace(largest)
    counts = (COUNT_KEY_BASE - (largest[:, -1] >> 32)).astype(np.int32).view(np.float32)
    floors = xp.maximum(counts, np.finfo(np.float32).tiny)[xp.maximum(slots, 0)]
    return xp.where(slots < 0, np.float32(np.inf), floors)


class Links(NamedTuple):
    """How many edges of the neighbour graph, in or out, join each row to each batch. As CSR."""

    #: int64, int32 and float64.
    pointers: Array
    batches: Array
    n_edges: Array


class Graph(NamedTuple):
    #: Cells × k, int32: each cell's nearest others.
    neighbors: Array
    #: Each cell's batch (int32), and each batch's number of cells (float64, at least 1).
    batch_of: Array
    batch_sizes: Array
    #: Those of each cell, and those of all cells of each batch.
    cell_links: Links
    batch_links: Links


class NeighborPrimitives(Protocol):
    def keep_largest(self, block: Block, wanted: Array, slots: Array, largest: Array) -> None:
        """Enter the counts of the `wanted` cells in `largest`, whose rows are ascending keys.

        A column's row is `slots[column]` (int32), or none if that is -1.
        """

    def gather_cells(self, blocks: Sequence[Block], row_of: Array, shape: tuple[int, int]) -> Block:
        """Copy some cells' non-zeros into a new sparse block, stored gene after gene.

        A cell goes to row `row_of[cell]` (int32), or nowhere if that is -1. Pointers are int64,
        indices int32, and values float32 if that is exact, or else float64. A gene's values are in
        the order of their rows on the CPU, and in any order on a GPU.
        """

    def linear_map(self, block: Block) -> Any:
        """A sparse float64 block as a lines × width matrix that offers `@` and `.T`."""

    def nearest(self, points: Array, k: int) -> Array:
        """Points × k, int32: each point's nearest others, the nearest first.

        They are ranked by their squared distance rounded to a whole number, and then by position.
        """

    def agreement(self, counts: Block, scales: Array, graph: Graph, columns: Array) -> Array:
        """Three sums over the cells, for each of some `columns` (int64) of a gathered block.

        With L = ln(1 + count × the cell's scale), and c = L less its mean in the cell's batch:
        Σ c × (the mean of c over the cell's neighbours), Σ c² and Σ L².
        """

    def neighbor_means(self, values: Array, neighbors: Array) -> Array:
        """For each row of `neighbors`, the mean of the rows of `values` that it lists."""
