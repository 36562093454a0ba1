"""A matrix as it would be without a few of its values, with no copy made."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from glp_gpu.arrays import Array, HostArray, to_host
from glp_gpu.backends.records import Entries, Summands
from glp_gpu.reader import Reader, Sums
from glp_gpu.sources.memory import MemorySource


class ReaderWithout(Reader):
    """Sums add up, so those of the removed values are taken off. Cells keep their totals."""

    def __init__(self, whole: Reader, removed: Entries) -> None:
        columns = None if whole.columns is None else to_host(whole.columns)
        super().__init__(whole.source, whole.reading, columns, whole.whole_numbers)
        # Most matrices are float32, and each further type is another kernel to compile.
        single = removed.values.astype(np.float32)
        values = single if np.array_equal(single, removed.values) else removed.values
        places = (removed.cells, removed.genes if columns is None else columns[removed.genes])
        matrix = sparse.csr_matrix((values, places), shape=whole.source.shape)
        self._removed = Reader(MemorySource(matrix), whole.reading, columns, whole.whole_numbers)
        self._removed_places = self._flat_places(removed)

    def sums(self, summands: Summands, n_rows: int, cells: HostArray | None, totals: bool) -> Sums:
        whole = super().sums(summands, n_rows, cells, totals)
        with_totals = replace(summands, cell_factors=whole.cell_totals)
        removed = self._removed.sums(with_totals, n_rows, cells, totals=False)
        return whole._replace(table=whole.table - removed.table)

    def values_above(self, labels: Array, thresholds: Array, cells: HostArray | None) -> Entries:
        found = super().values_above(labels, thresholds, cells)
        kept = self.xp.asarray(~np.isin(self._flat_places(found), self._removed_places))
        return Entries(*(column[kept] for column in found))

    def _flat_places(self, entries: Entries) -> HostArray:
        return to_host(entries.cells * self.source.shape[1] + entries.genes)
