"""The launcher of the kernel that shuffles cells."""

from glp_gpu.backends.cuda.modules import ceil_div, launch
from glp_gpu.common.arrays import Array

THREADS = 256


def deal_cells(
    cells: Array | None, starts: Array, first_groups: Array, keys: Array, group_of: Array
) -> None:
    n_cells = len(group_of if cells is None else cells)
    launch(
        "sampling.cu",
        "deal_cells",
        (ceil_div(n_cells, THREADS),),
        THREADS,
        cells=cells,
        starts=starts,
        first_groups=first_groups,
        keys=keys,
        n_batches=len(keys),
        group_of=group_of,
    )
