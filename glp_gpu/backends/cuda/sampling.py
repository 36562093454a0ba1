"""The launcher of the kernel that shuffles cells."""

import numpy as np

from glp_gpu.backends.contracts.sampling import Deal
from glp_gpu.backends.cuda.modules import ceil_div, launch
from glp_gpu.common.arrays import Array, namespace

THREADS = 256


def deal_cells(deal: Deal, n_cells: int) -> Array:
    group_of, grid = namespace(deal.keys).empty(n_cells, np.int32), (ceil_div(n_cells, THREADS),)
    launch(
        "sampling.cu",
        "deal_cells",
        grid,
        THREADS,
        **deal._asdict(),
        n_runs=len(deal.keys),
        group_of=group_of,
    )
    return group_of
