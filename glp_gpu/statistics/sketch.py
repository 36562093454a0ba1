"""A sketch: as many cells as can be compared with one another, with the rare ones sought out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from glp_gpu.backends import Backend
from glp_gpu.backends.contracts.neighbors import NO_KEY, cells_of_keys
from glp_gpu.backends.contracts.passes import Entries
from glp_gpu.common.arrays import Array, HostArray, is_host, to_host
from glp_gpu.common.blocks import SLAB_VALUES, Block, line_ranges
from glp_gpu.statistics.counts import Counts
from glp_gpu.statistics.job import Job
from glp_gpu.statistics.sketch_passes import GatherCells, LargestCounts
from glp_gpu.statistics.stack import Stack

#: The search for neighbours takes time in the square of this.
MAX_SKETCH_CELLS = 100_000


class Portion(NamedTuple):
    """The stored values of a run of genes, out of a longer list of them."""

    genes: slice
    #: For each value: its gene, counted from the first of the run, its row, and where it is stored.
    gene_of: Array
    rows: Array
    places: Array


@dataclass(frozen=True)
class Sketch:
    """Arrays are on the device that computes, unless their type says otherwise."""

    backend: Backend
    #: The cells' positions in the matrix, ascending, and their batches.
    cells: HostArray
    batches: HostArray
    totals: HostArray
    #: Stored gene after gene. A count that was not measured, or has been removed, is 0.
    counts: Block
    #: Each gene's column in `counts`.
    columns: HostArray
    #: Batches × genes: whether a batch measures a gene. None: always.
    measures: HostArray | None

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def scales(self) -> Array:
        """What brings each cell to the median total."""
        return self.backend.xp.asarray(np.median(self.totals) / self.totals)

    def n_measuring(self, genes: HostArray) -> HostArray:
        """The number of cells that measure each of some genes."""
        if self.measures is None:
            return np.full(len(genes), len(self))
        return np.bincount(self.batches, minlength=len(self.measures)) @ self.measures[:, genes]

    def of_cells(self, kept: HostArray) -> "Sketch":
        """A copy with only the cells of a mask."""
        if kept.all():
            return self
        row_of = self.backend.xp.asarray(np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32))
        shape = (int(kept.sum()), self.counts.shape[1])
        return replace(
            self,
            cells=self.cells[kept],
            batches=self.batches[kept],
            totals=self.totals[kept],
            counts=self.backend.neighbors.gather_cells([self.counts], row_of, shape),
        )

    def pointers_of(self, genes: HostArray) -> HostArray:
        """Those of a block that held only these genes."""
        return np.append(0, np.cumsum(np.diff(self._pointers)[self.columns[genes]]))

    def portions(self, genes: HostArray) -> Iterator[Portion]:
        """The stored values of some genes, few enough at a time for several arrays of them."""
        assert self.counts.indices is not None
        xp, starts = self.backend.xp, self._pointers[self.columns[genes]]
        ends = self.pointers_of(genes)
        for first, last in line_ranges(ends, SLAB_VALUES // 16 if is_host(xp) else 2 * SLAB_VALUES):
            counted = xp.arange(int(ends[first]), int(ends[last]))
            gene_of = xp.searchsorted(xp.asarray(ends[first + 1 : last + 1]), counted, side="right")
            places = counted + xp.asarray(starts[first:last] - ends[first:last])[gene_of]
            yield Portion(slice(first, last), gene_of, self.counts.indices[places], places)

    @cached_property
    def _pointers(self) -> HostArray:
        return to_host(self.counts.pointers)


def draw_sketch(
    job: Job, stack: Stack, seeds: HostArray, size: int, rng: np.random.Generator
) -> Sketch:
    """Gather up to `size` of the cells in use that are not empty. The best seed genes come first.

    The stack must hold all cells in use, and know their totals.
    """
    counts, xp = job.counts, job.counts.xp
    counts.verify()
    totals = stack.cell_totals
    assert totals is not None
    columns = np.arange(counts.n_genes) if counts.columns is None else to_host(counts.columns)
    if (removed := counts.removed) is not None:
        removed = removed._replace(genes=columns[removed.genes])

    candidates = (stack.labels >= 0) & (totals > 0)
    if int(xp.count_nonzero(candidates)) <= size:
        cells = to_host(xp.flatnonzero(candidates))
    else:
        seed_columns = np.unique(columns[seeds[:size]])
        n_each = max(1, size // (2 * len(seeds)))
        sought = _cells_with_largest_counts(counts, candidates, seed_columns, n_each, removed)
        candidates[xp.asarray(sought)] = False
        others = xp.flatnonzero(candidates)
        drawn = rng.choice(len(others), size - len(sought), replace=False, shuffle=False)
        cells = np.sort(np.append(sought, to_host(others[xp.asarray(drawn)])))

    wanted = np.zeros(counts.source.shape[0], bool)
    wanted[cells] = True
    gathering = GatherCells(counts.settings, wanted, cells)
    sketch = Sketch(
        backend=counts.backend,
        cells=cells,
        batches=job.batches_of(cells),
        totals=to_host(totals[xp.asarray(cells)]),
        counts=gathering.block_of(counts.run(gathering)),
        columns=columns,
        measures=job.batch_measures,
    )
    _blank_unmeasured(sketch)
    if removed is not None:
        _blank_removed(sketch, removed)
    return sketch


def _cells_with_largest_counts(
    counts: Counts, wanted: Array, columns: HostArray, n_each: int, removed: Entries | None
) -> HostArray:
    """The cells, ascending, that are among the first `n_each` in any column."""
    n_spare = 0 if removed is None else int(np.bincount(removed.genes, minlength=1).max())
    cells = None if counts.source.resident else to_host(wanted)
    search = LargestCounts(
        counts.settings, cells, wanted if cells is None else cells, columns, n_each + n_spare
    )
    keys = to_host(counts.run(search)["keys"])
    found, valid = cells_of_keys(keys), keys != NO_KEY
    if removed is not None:
        valid &= ~np.isin(_places(found, columns[:, None]), _places(removed.cells, removed.genes))
    return np.unique(found[valid & (np.cumsum(valid, axis=1) <= n_each)])


def _places(cells: Array, columns: Array) -> Array:
    """One number for each pair."""
    places: Array = columns.astype(np.int64) << 32 | cells.astype(np.int64)
    return places


def _blank_unmeasured(sketch: Sketch) -> None:
    if sketch.measures is None:
        return
    xp, genes = sketch.backend.xp, np.flatnonzero(~sketch.measures.all(axis=0))
    batches = xp.asarray(sketch.batches)
    for portion in sketch.portions(genes):
        measures = xp.asarray(sketch.measures[:, genes[portion.genes]])
        is_measured = measures[batches[portion.rows], portion.gene_of]
        sketch.counts.values[portion.places[~is_measured]] = 0


def _blank_removed(sketch: Sketch, removed: Entries) -> None:
    """`removed.genes` are columns."""
    xp, genes = sketch.backend.xp, np.flatnonzero(np.isin(sketch.columns, removed.genes))
    cells, gone = xp.asarray(sketch.cells), xp.asarray(_places(removed.cells, removed.genes))
    for portion in sketch.portions(genes):
        columns = xp.asarray(sketch.columns[genes[portion.genes]])[portion.gene_of]
        is_gone = xp.isin(_places(cells[portion.rows], columns), gone)
        sketch.counts.values[portion.places[is_gone]] = 0
