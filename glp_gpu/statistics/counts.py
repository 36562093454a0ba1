"""The count matrix as every later stage sees it. All passes start here."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from glp_gpu.backends import Backend, backend_for
from glp_gpu.backends.availability import NoGPUError
from glp_gpu.backends.contracts.passes import Entries, Fault, Summands, Term
from glp_gpu.common.arrays import Array, HostArray, to_host
from glp_gpu.sources.base import Partial, Source
from glp_gpu.sources.memory import MemorySource
from glp_gpu.statistics.faults import raise_for
from glp_gpu.statistics.passes import (
    NORMALIZED_TERMS,
    CellTotals,
    GroupedSums,
    Pass,
    PassSettings,
    ValuesAbove,
    cell_scales,
)
from glp_gpu.statistics.remembered import RememberedSums

Result = TypeVar("Result")


class Sums(NamedTuple):
    #: Rows × stored columns × terms × 2.
    table: Array
    #: Valid for the cells of the pass, if asked for.
    cell_totals: Array | None


class _DuplicateEntries(Exception):
    """The matrix stores some place twice, so the sums so far are wrong."""


def _local_backend(source: Source, device: str) -> Backend:
    """A head node without a GPU leaves the passes to its workers' GPUs, and fits on its CPU."""
    try:
        return backend_for(device)
    except NoGPUError:
        if not source.remote:
            raise
        return backend_for("cpu")


class Counts:
    """`columns` gives each gene's column where the matrix is wider than the gene table.

    Labels are one int16 a cell, on either device, and -1 leaves a cell out.
    """

    def __init__(
        self, source: Source, settings: PassSettings, columns: HostArray | None, whole_numbers: bool
    ) -> None:
        self.source, self.settings, self.whole_numbers = source, settings, whole_numbers
        self.backend = _local_backend(source, settings.device)
        self.xp = self.backend.xp
        self.columns = None if columns is None else self.xp.asarray(columns)
        self.n_genes = source.shape[1] if columns is None else len(columns)
        #: What the passes have noticed, as `Fault` bits on the device.
        self.faults: Array | None = None
        #: Set it to answer later passes from the sums of earlier ones.
        self.remembered: RememberedSums | None = None
        #: Values that count as zeros: see `without`.
        self.removed: Entries | None = None
        self._only_removed: Counts | None = None

    def run(self, reduction: Pass) -> Partial:
        """One pass, with its result on the device that computes."""
        return {name: self.xp.asarray(part) for name, part in self.source.reduce(reduction).items()}

    def wanted_cells(self, labels: Array | None) -> HostArray | None:
        """`Pass.cells` for some labels."""
        return None if labels is None or self.source.resident else to_host(labels) >= 0

    def sums(self, summands: Summands, n_rows: int, totals: bool = False) -> Sums:
        """One pass of grouped sums, with columns as stored: see `in_gene_order`."""
        finds_totals = totals and self.source.whole_cells
        asked, summands = summands, replace(summands, whole_numbers=self.whole_numbers)
        if totals and not finds_totals:
            summands = replace(summands, cell_totals=self.cell_totals)
        if summands.shares is not None:
            summands = replace(summands, shares=self.in_column_order(summands.shares, 0.0))
        cells = self.wanted_cells(summands.labels)
        if cells is not None and summands.targets is not None:
            has_row = (to_host(summands.targets) >= 0).any(axis=0)
            cells &= has_row.take(to_host(summands.labels))
        wanted = GroupedSums(self.settings, cells, summands, n_rows, finds_totals)
        result = self.remembered.run(wanted, self.run) if self.remembered else self.run(wanted)
        self.faults = result["faults"] if self.faults is None else self.faults | result["faults"]
        if not self.source.on_gpu:
            self.verify()
        table, cell_totals = result["table"], result.get("cell_totals", summands.cell_totals)
        if self._only_removed is not None:
            table -= self._only_removed.sums(replace(asked, cell_totals=cell_totals), n_rows).table
        return Sums(table, cell_totals)

    def sums_of_genes(
        self, term: Term, labels: HostArray, genes: HostArray
    ) -> tuple[HostArray, HostArray]:
        """On the host: a term's sums (labels × genes × 2), and what it scaled each cell by."""
        summands = Summands((term,), labels.astype(np.int16))
        sums = self.sums(summands, int(labels.max()) + 1, term in NORMALIZED_TERMS)
        wanted = self.xp.asarray(genes)
        table = sums.table[:, :, 0][:, wanted if self.columns is None else self.columns[wanted]]
        if sums.cell_totals is None:
            return to_host(table), np.ones(len(labels))
        return to_host(table), cell_scales(np.where(labels >= 0, to_host(sums.cell_totals), 0.0))

    def values_above(self, labels: Array, thresholds: Array) -> Entries:
        """The values above `thresholds[labels[cell], gene]`. Follows a pass of `sums`."""
        thresholds = self.in_column_order(thresholds, np.inf)
        cells = self.wanted_cells(labels)
        found = Entries(**self.run(ValuesAbove(self.settings, cells, labels, thresholds)))
        if self.columns is not None:
            gene_of = self.in_column_order(self.xp.arange(self.n_genes)[None], 0)[0]
            found = found._replace(genes=gene_of[found.genes])
        if self.removed is None:
            return found
        places, gone = (to_host(e.cells * self.n_genes + e.genes) for e in (found, self.removed))
        kept = self.xp.asarray(~np.isin(places, gone))
        return Entries(*(column[kept] for column in found))

    def values_of_genes(self, labels: HostArray, genes: HostArray, thresholds: Array) -> Entries:
        """On the host: the values above thresholds (labels × genes), by place in `genes`."""
        everywhere = np.full((len(thresholds), self.n_genes), np.inf)
        everywhere[:, genes] = thresholds
        found = self.values_above(labels.astype(np.int16), self.xp.asarray(everywhere))
        place_of = np.empty(self.n_genes, np.int64)
        place_of[genes] = np.arange(len(genes))
        return Entries(to_host(found.cells), place_of[to_host(found.genes)], to_host(found.values))

    @cached_property
    def cell_totals(self) -> Array:
        """Every cell's total over the features that are genes, from a pass of its own."""
        return self.run(CellTotals(self.settings, None))["cell_totals"]

    def without(self, removed: Entries) -> "Counts":
        """The counts as they would be without a few values. Cells keep their totals.

        Sums add up, so those of the removed values are taken off, and nothing is copied.
        """
        from scipy import sparse

        columns = None if self.columns is None else to_host(self.columns)
        # Most matrices are float32, and each further type is another kernel to compile.
        single = removed.values.astype(np.float32)
        values = single if np.array_equal(single, removed.values) else removed.values
        places = (removed.cells, removed.genes if columns is None else columns[removed.genes])
        source = MemorySource(sparse.csr_matrix((values, places), shape=self.source.shape))
        others = copy(self)
        others.removed = removed
        others._only_removed = Counts(source, self.settings, columns, self.whole_numbers)
        return others

    def in_gene_order(self, stack: Array) -> Array:
        return self.xp.ascontiguousarray(stack if self.columns is None else stack[:, self.columns])

    def verify(self) -> None:
        """Raise what the passes so far have noticed. This waits for the device."""
        faults = 0 if self.faults is None else int(self.faults[0])
        raise_for(faults, self.settings.name)
        if faults & Fault.DUPLICATES:
            raise _DuplicateEntries

    def retrying(self, work: Callable[[], Result]) -> Result:
        """Do work that ends in `verify`, and do it again the slow way if entries repeat."""
        try:
            return work()
        except _DuplicateEntries:
            self.settings, self.faults = replace(self.settings, merge_duplicates=True), None
        return work()

    def in_column_order(self, stack: Array, fill: float) -> Array:
        if self.columns is None:
            return self.xp.ascontiguousarray(stack)
        wide = self.xp.full((len(stack), self.source.shape[1]), fill, stack.dtype)
        wide[:, self.columns] = stack
        return wide
