"""Pooling small batches. One of a few dozen cells could only vote for abundant genes."""

import numpy as np

from glp_gpu.common.arrays import HostArray

#: A pool is full at this many cells, or at this share of all cells if that is fewer.
POOL_CELLS, POOL_SHARE = 200, 0.25


def voters_of(sizes: HostArray) -> HostArray:
    """Each batch's voter. Both are numbered by first appearance."""
    full = min(POOL_CELLS, POOL_SHARE * sizes.sum())
    pool_of, n_closed, held = np.empty(len(sizes), np.int64), 0, 0
    for batch in np.argsort(sizes, kind="stable").tolist():
        pool_of[batch], held = n_closed, held + sizes[batch]
        if held >= full:
            n_closed, held = n_closed + 1, 0
    pool_of = np.minimum(pool_of, n_closed - 1)  # what is left joins the last pool
    return np.argsort(np.argsort(np.unique(pool_of, return_index=True)[1]))[pool_of]


def voter_name(batches: list[str]) -> str:
    return " + ".join(batches if len(batches) <= 3 else [*batches[:2], f"{len(batches) - 2} more"])
