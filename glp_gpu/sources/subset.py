"""Some cells and genes of another source, cut out block by block."""

from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import pairwise, product
from typing import Any

import numpy as np
from scipy import sparse

from glp_gpu.common.arrays import HostArray
from glp_gpu.common.blocks import Block, check_indices
from glp_gpu.sources.base import Partial, Reduction, Source


class Pick:
    """Positions along one axis, in any order and with any repeats."""

    def __init__(self, index: Any, length: int) -> None:
        self.length = length
        self.positions: HostArray = np.arange(length)[
            index if isinstance(index, slice) else np.asarray(index)
        ]
        self.order = np.argsort(self.positions, kind="stable")
        self.sorted = self.positions[self.order]

    @property
    def is_ascending(self) -> bool:
        return np.array_equal(self.positions, self.sorted)

    def runs(self, span: slice) -> list[tuple[int, HostArray | None]]:
        """The picks within a span, in runs that are consecutive in the subset.

        A run is its start in the subset and its positions in the span (None: the span as it is).
        """
        low, high = np.searchsorted(self.sorted, [span.start, span.stop])
        places = np.sort(self.order[low:high])
        within = self.positions[places] - span.start
        cuts = [0, *(np.flatnonzero(np.diff(places) > 1) + 1), places.size]
        if len(cuts) == 2 and places.size and np.array_equal(within, range(span.stop - span.start)):
            return [(int(places[0]), None)]
        return [(int(places[start]), within[start:stop]) for start, stop in pairwise(cuts) if stop]


class SubsetSource(Source):
    """A view of a host or file matrix that is never made whole."""

    def __init__(self, whole: Source, cells: Pick, genes: Pick) -> None:
        self.whole, self.picked_cells, self.picked_genes = whole, cells, genes
        self.whole_cells = whole.whole_cells
        self.shape = (cells.positions.size, genes.positions.size)

    def first_values(self) -> HostArray:
        return self.whole.first_values()

    def reduce(self, reduction: Reduction) -> Partial:
        with closing(self.blocks(reduction.cells)) as blocks:
            return reduction.fold(blocks)

    def blocks(self, cells: HostArray | None) -> Generator[Block, None, None]:
        positions, wanted = self.picked_cells.positions, np.zeros(self.picked_cells.length, bool)
        wanted[positions if cells is None else positions[cells]] = True
        with closing(self.whole.blocks(wanted)) as blocks:
            for slab in (slab for block in blocks for slab in block.slabs()):
                if wanted[slab.cells].any():
                    yield from self._cut(slab)

    def _cut(self, block: Block) -> Iterator[Block]:
        matrix = _as_matrix(block)
        runs = product(self.picked_cells.runs(block.cells), self.picked_genes.runs(block.genes))
        for (first_cell, cells), (first_gene, genes) in runs:
            part = matrix if cells is None else matrix[cells]
            yield Block.of(part if genes is None else part[:, genes], first_cell, first_gene)


def _as_matrix(block: Block) -> Any:
    if block.indices is None:
        return block.values if block.by_cell else block.values.T
    # SciPy's indexing trusts the indices, and knows neither float16 nor foreign byte orders.
    check_indices(block.indices, block.width)
    dtype = block.values.dtype.newbyteorder("=")
    values = block.values.astype(np.float32 if dtype == np.float16 else dtype, copy=False)
    layout = sparse.csr_matrix if block.by_cell else sparse.csc_matrix
    return layout((values, block.indices, block.pointers), shape=block.shape)
