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
