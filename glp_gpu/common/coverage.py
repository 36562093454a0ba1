"""Which genes were measured in which cells."""

from typing import NamedTuple

import numpy as np

from glp_gpu.common.arrays import HostArray


class Coverage(NamedTuple):
    """Cells fall into a few kinds, each with its own set of genes."""

    #: Each cell's row in `measured`.
    kind_of: HostArray
    #: Kinds × genes.
    measured: HostArray
    #: Whether the matrix may hold values where it was not measured, which must then not count.
    has_fillers: bool

    @classmethod
    def of(cls, row_of: HostArray, rows: HostArray, has_fillers: bool) -> "Coverage | None":
        """From each cell's row of a table in which rows may repeat. None if nothing is missing."""
        if rows.all():
            return None
        kinds: dict[bytes, int] = {}
        kind_of = np.array([kinds.setdefault(row.tobytes(), len(kinds)) for row in rows], np.int32)
        distinct = np.frombuffer(b"".join(kinds), bool).reshape(len(kinds), -1)
        return cls(kind_of[row_of], distinct, has_fillers)

    def together_with(self, other: "Coverage | None") -> "Coverage | None":
        """What both say was measured."""
        if other is None:
            return self
        pairs = self.kind_of.astype(np.int64) * len(other.measured) + other.kind_of
        pairs, row_of = np.unique(pairs, return_inverse=True)
        own, others = np.divmod(pairs, len(other.measured))
        rows = self.measured[own] & other.measured[others]
        return Coverage.of(row_of, rows, self.has_fillers or other.has_fillers)

    def cells_measuring(self, cells: HostArray) -> HostArray:
        """For each gene, how many of some cells (a mask) measure it."""
        sizes = np.bincount(self.kind_of[cells], minlength=len(self.measured))
        return np.asarray(np.einsum("k,kg->g", sizes, self.measured))

    def kinds_in(self, labels: HostArray | None, n_labels: int) -> HostArray:
        """Labels × kinds: whether a label has such cells. -1 is no label, and None is 0 for all."""
        holds = np.zeros((n_labels + 1, len(self.measured)), bool)
        holds[0 if labels is None else labels, self.kind_of] = True
        return holds[:-1]

    def measured_by_all(self, holds: HostArray) -> HostArray:
        """For each row of kinds, the genes that they all measure."""
        distinct = {row.tobytes(): row for row in holds}
        genes = {key: self.measured[row].all(axis=0) for key, row in distinct.items()}
        return np.stack([genes[row.tobytes()] for row in holds])
