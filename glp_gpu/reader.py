"""The count matrix as the workflow sees it: passes that answer in the gene table's order."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from glp_gpu.arrays import Array, HostArray
from glp_gpu.backends import backend_for
from glp_gpu.backends.records import Entries, Fault, Summands
from glp_gpu.faults import raise_for
from glp_gpu.passes import CellTotals, GroupedSums, Pass, Reading, ValuesAbove
from glp_gpu.sources.base import Partial, Source

Result = TypeVar("Result")


class Sums(NamedTuple):
    #: Rows × genes × terms × 2.
    table: Array
    #: Valid for the cells of the pass, if asked for.
    cell_totals: Array | None


class _DuplicateEntries(Exception):
    """The matrix stores some place twice, so the sums so far are wrong."""


class Reader:
    """`columns` gives each gene's column where the matrix is wider than the gene table."""

    def __init__(
        self, source: Source, reading: Reading, columns: HostArray | None, whole_numbers: bool
    ) -> None:
        self.source, self.reading, self.whole_numbers = source, reading, whole_numbers
        self.backend = backend_for(reading.device)
        self.xp = self.backend.xp
        self.columns = None if columns is None else self.xp.asarray(columns)
        self._faults = self.xp.zeros(1, np.uint32)

    def sums(self, summands: Summands, n_rows: int, cells: HostArray | None, totals: bool) -> Sums:
        """One pass of grouped sums, with columns as stored: see `in_gene_order`."""
        finds_totals = totals and self.source.whole_cells
        summands = replace(summands, whole_numbers=self.whole_numbers)
        if totals and not finds_totals:
            summands = replace(summands, cell_factors=self._cell_totals)
        if summands.shares is not None:
            summands = replace(summands, shares=self._in_column_order(summands.shares, 0.0))
        result = self._run(GroupedSums(self.reading, cells, summands, n_rows, finds_totals))
        self._faults |= result["faults"]
        if not self.source.on_gpu:
            self.verify()
        return Sums(result["table"], result.get("cell_totals", summands.cell_factors))

    def values_above(self, labels: Array, thresholds: Array, cells: HostArray | None) -> Entries:
        """The values above `thresholds[labels[cell], gene]`. Follows a pass of `sums`."""
        thresholds = self._in_column_order(thresholds, np.inf)
        found = Entries(**self._run(ValuesAbove(self.reading, cells, labels, thresholds)))
        if self.columns is None:
            return found
        gene_of = self._in_column_order(self.xp.arange(len(self.columns))[None], 0)[0]
        return found._replace(genes=gene_of[found.genes])

    def in_gene_order(self, stack: Array) -> Array:
        return self.xp.ascontiguousarray(stack if self.columns is None else stack[:, self.columns])

    def verify(self) -> None:
        """Raise what the passes so far have noticed. This waits for the device."""
        faults = int(self._faults[0])
        raise_for(faults, self.reading.name)
        if faults & Fault.DUPLICATES:
            raise _DuplicateEntries

    def retrying(self, work: Callable[[], Result]) -> Result:
        """Do work that ends in `verify`, and do it again the slow way if entries repeat."""
        try:
            return work()
        except _DuplicateEntries:
            self.reading = replace(self.reading, merge_duplicates=True)
            self._faults = self.xp.zeros(1, np.uint32)
        return work()

    @cached_property
    def _cell_totals(self) -> Array:
        return self._run(CellTotals(self.reading, None))["cell_totals"]

    def _run(self, reduction: Pass) -> Partial:
        return {name: self.xp.asarray(part) for name, part in self.source.reduce(reduction).items()}

    def _in_column_order(self, stack: Array, fill: float) -> Array:
        if self.columns is None:
            return self.xp.ascontiguousarray(stack)
        wide = self.xp.full((len(stack), self.source.shape[1]), fill, stack.dtype)
        wide[:, self.columns] = stack
        return wide
