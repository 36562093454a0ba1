"""The pass that takes a few genes' columns out of the matrix, with each cell's total."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from glp_gpu.backends import backend_for, backend_of
from glp_gpu.common.arrays import Array, HostArray, is_host, namespace, to_host
from glp_gpu.common.blocks import SLAB_VALUES, Block
from glp_gpu.common.threads import ordered_map
from glp_gpu.sources.base import Partial
from glp_gpu.statistics.counts import Counts
from glp_gpu.statistics.passes import Pass

#: Stored values that a thread filters at a time: few enough for its temporaries to stay in cache.
HOST_SLAB_VALUES = 1 << 20


class Runs(NamedTuple):
    """Values in runs, each of one cell. A cell may have several, anywhere."""

    cells: Array
    lengths: Array
    genes: Array
    values: Array


class GeneColumns(NamedTuple):
    """The arrays of a CSR matrix, and each of its cells' total over all genes."""

    values: Array
    indices: Array
    pointers: Array
    cell_totals: Array


def take_columns(
    counts: Counts, genes: HostArray, cells: HostArray, dtype: np.dtype[np.generic]
) -> GeneColumns:
    """Some genes, given by position, in some cells, given as a mask."""
    xp, place_of = counts.xp, np.full((1, counts.n_genes), -1, np.int32)
    place_of[0, genes] = np.arange(len(genes))
    place_of = to_host(counts.in_column_order(xp.asarray(place_of), -1)[0])
    result = counts.run(TakeColumns(counts.settings, cells, place_of, dtype))
    runs, wanted = Runs(*(result[name] for name in Runs._fields)), xp.asarray(np.flatnonzero(cells))
    lengths, indices, values = xp.zeros(len(cells), np.int64), runs.genes, runs.values
    xp.add.at(lengths, runs.cells, runs.lengths)
    if not bool((runs.cells[1:] >= runs.cells[:-1]).all()):
        run_of = xp.searchsorted(xp.cumsum(runs.lengths), xp.arange(len(values)), side="right")
        order = xp.argsort(runs.cells.take(run_of), kind="stable")
        indices, values = indices.take(order), values.take(order)
    pointers = xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(lengths.take(wanted))])
    return GeneColumns(values, indices, pointers, result["cell_totals"].take(wanted))


@dataclass(frozen=True)
class TakeColumns(Pass):
    #: Each column's place among those that are taken, or -1.
    place_of: HostArray
    dtype: np.dtype[np.generic]

    def fold(self, blocks: Iterable[Block]) -> Partial:
        backend, settings = backend_for(self.settings.device), self.settings
        assert self.cells is not None
        xp, place_of = backend.xp, backend.xp.asarray(self.place_of)
        take = partial(self._take, place_of, place_of >= 0, xp.asarray(self.cells))
        counted = None if settings.counted is None else xp.asarray(settings.counted)
        totals = xp.zeros(settings.shape[0])
        types = (np.int32, np.int64, np.int32, self.dtype)
        pieces = [Runs._make(xp.zeros(0, dtype) for dtype in types)]
        for block in (readable for each in blocks for readable in settings.readable_blocks(each)):
            backend.passes.add_cell_totals(block, counted, totals)
            slabs = block.slabs(HOST_SLAB_VALUES if is_host(xp) else 16 * SLAB_VALUES)
            wanted = [slab for slab in slabs if self.cells[slab.cells].any()]
            pieces += ordered_map(take, wanted) if is_host(xp) else map(take, wanted)
        columns = map(xp.concatenate, zip(*pieces, strict=True))
        return dict(zip(Runs._fields, columns, strict=True)) | {"cell_totals": totals}

    def _take(self, place_of: Array, is_taken: Array, is_wanted: Array, slab: Block) -> Runs:
        xp, slab = namespace(slab.values), slab.as_sparse()
        assert slab.indices is not None and slab.pointers is not None
        is_wanted, is_taken = is_wanted[slab.cells], is_taken[slab.genes]
        along, across = (is_taken, is_wanted) if slab.by_cell else (is_wanted, is_taken)
        kept = backend_of(along).passes.marked_positions(along, slab.indices)
        bounds = xp.searchsorted(kept, slab.pointers.astype(np.int64))
        if slab.by_cell and bool(across.all()):
            cells, lengths = xp.arange(slab.n_lines), xp.diff(bounds)
            genes = slab.indices.take(kept)
        else:
            lines = xp.searchsorted(bounds, xp.arange(len(kept)), side="right") - 1
            in_line = xp.flatnonzero(across.take(lines))
            kept, lines = kept.take(in_line), lines.take(in_line)
            cells, genes = (lines, slab.indices.take(kept))[:: 1 if slab.by_cell else -1]
            order = xp.argsort(cells, kind="stable")
            kept, genes = kept.take(order), genes.take(order)
            lengths = xp.diff(xp.searchsorted(cells.take(order), xp.arange(slab.shape[0] + 1)))
            cells = xp.arange(slab.shape[0])
        filled = xp.flatnonzero(lengths)
        return Runs(
            cells=(cells.take(filled) + slab.first_cell).astype(np.int32),
            lengths=lengths.take(filled),
            genes=place_of[slab.genes].take(genes),
            values=slab.values.take(kept).astype(self.dtype, copy=False),
        )

    def _join(self, name: str, first: Array, second: Array) -> Array:
        if name == "cell_totals":
            return super()._join(name, first, second)
        return namespace(first).concatenate([first, second])
