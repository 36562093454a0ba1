"""The counts of a dense block of cells. Adding the zeros too is quicker than skipping them."""

import numpy as np

from glp_gpu.backends.contracts.passes import MAX_VALUE
from glp_gpu.backends.cpu.instructions import add_pair
from glp_gpu.backends.cpu.jit import kernel, signed, unsigned
from glp_gpu.backends.cpu.lines import value_fault
from glp_gpu.backends.cpu.segments import Segments, row_start
from glp_gpu.common.arrays import Array


@kernel
def count_dense_cells(
    stored: Array,
    first_gene: int,
    whole_numbers: bool,
    segments: Segments,
    table: Array,
    first_row: Array,
    detected: Array,
    totals: Array,
) -> int:
    """Return the faults. `detected` and `totals` are zeros, one for each gene of the block."""
    width, stride = unsigned(len(totals)), unsigned(2 * table.shape[2])
    for segment in range(len(segments.rows)):
        sums, row = table, segments.rows[segment]
        if row == segments.rows[0]:
            sums, row = first_row, signed(0)
        for turn in range(segments.bounds[segment], segments.bounds[segment + 1]):
            start = width * unsigned(segments.cells[turn] if len(segments.cells) else turn)
            is_sound = True
            for gene in range(width):  # free of branches, so that it is vectorised
                value = stored[start + gene]
                is_sound &= (value >= np.float32(0)) & (value <= np.float32(MAX_VALUE))
                is_sound &= (np.floor(value) == value) | (not whole_numbers)
                detected[gene] += value > 0
                totals[gene] += value
            faults = 0
            for gene in range(unsigned(0) if is_sound else width):
                faults |= value_fault(stored[start + gene], whole_numbers)
            if faults:
                return faults
        base = row_start(sums, row, first_gene, signed(0))
        for gene in range(width):
            add_pair(sums, base + stride * gene, detected[gene], totals[gene])
            detected[gene], totals[gene] = 0, 0.0
    return 0
