"""Each gene's z-score among its neighbours in x."""

import math

import numpy as np

from glp_gpu.backends.contracts.fits import SCORE_REACH
from glp_gpu.backends.cpu.jit import kernel
from glp_gpu.common.arrays import Array, HostArray


def rolling_score(excess: HostArray, y: HostArray, n: HostArray) -> HostArray:
    scores = np.full(excess.shape, np.nan)
    _roll(excess, y, n, scores, np.empty((4 * SCORE_REACH + 1, 2)))
    return scores


@kernel
def _roll(stack: Array, y: Array, sizes: Array, scores: Array, sums: Array) -> None:
    """Sums run outward from a pivot that a whole stretch of windows share.

    Unlike a sliding sum, that never subtracts, so a huge value spoils no window but its own.
    """
    for sample in range(len(sizes)):
        excess, n = stack[sample], sizes[sample]
        for first in range(0, n, 2 * SCORE_REACH + 1):
            pivot = min(first + SCORE_REACH, n - 1)
            origin = pivot - 2 * SCORE_REACH
            for step, end in ((-1, max(origin, 0) - 1), (1, min(pivot + 2 * SCORE_REACH + 1, n))):
                total = squares = 0.0
                for gene in range(pivot, end, step):
                    offset = excess[gene] - excess[pivot]
                    total, squares = total + offset, squares + offset * offset
                    sums[gene - origin, 0], sums[gene - origin, 1] = total, squares
            for gene in range(first, min(first + 2 * SCORE_REACH + 1, n)):
                low, high = max(gene - SCORE_REACH, 0), min(gene + SCORE_REACH, n - 1)
                size = high - low + 1
                total = sums[low - origin, 0] + sums[high - origin, 0]
                squares = sums[low - origin, 1] + sums[high - origin, 1]
                sd = math.sqrt(max(squares - total * total / size, 0.0) / (size - 1))
                deviation = excess[gene] - excess[pivot] - total / size
                scores[sample, gene] = deviation / sd if sd > 1e-9 * y[sample, gene] else 0.0
