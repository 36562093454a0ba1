"""What a flavor may know about a whole run, beyond the stack in hand."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glp_gpu.common.arrays import HostArray, namespace, to_host
from glp_gpu.common.coverage import Coverage
from glp_gpu.sampling.design import Design
from glp_gpu.statistics.counts import Counts


@dataclass(frozen=True)
class Job:
    counts: Counts
    design: Design
    #: None if every cell measures every gene.
    coverage: Coverage | None
    n_top_genes: int
    #: A mask of the genes that are always selected.
    forced: HostArray | None

    @cached_property
    def batch_of(self) -> HostArray:
        """Each cell's batch, from 0 and never pooled. -1 for a cell that is not in use."""
        return self.design.by_cell(self.design.group_batch)

    def batches_of(self, cells: HostArray) -> HostArray:
        """`batch_of` for a few cells that are in use, without a look at the others."""
        if (group_of := self.design.group_of) is None:
            return np.zeros(len(cells), np.int64)
        return self.design.group_batch[to_host(group_of[namespace(group_of).asarray(cells)])]

    @cached_property
    def batch_measures(self) -> HostArray | None:
        """Batches × genes: whether all of a batch's cells measure the gene. None: always."""
        if self.coverage is None:
            return None
        holds = self.coverage.kinds_in(self.batch_of, int(self.batch_of.max()) + 1)
        return self.coverage.measured_by_all(holds)
