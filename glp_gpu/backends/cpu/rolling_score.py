"""Each gene's z-score among its neighbours in x."""

import math

import numpy as np

from glp_gpu.backends.contracts.fits import NEGLIGIBLE, SCORE_REACH
from glp_gpu.backends.cpu.jit import kernel, unsigned
from glp_gpu.common.arrays import Array, HostArray

WINDOW = 2 * SCORE_REACH + 1


def rolling_score(y: HostArray, trend: HostArray, n: HostArray, places: HostArray) -> HostArray:
    scores = np.empty(y.shape)
    _roll(y, trend, n, places, scores.reshape(-1), np.empty((5, WINDOW)))
    return scores


@kernel
def _roll(
    ys: Array, trends: Array, sizes: Array, places: Array, scores: Array, room: Array
) -> None:
    """The windows of `WINDOW` genes in a row all hold the middle one, the pivot. So each is a sum
    that runs down from the pivot, plus one that runs up from it.

    Unlike a sliding sum, that never subtracts, so a huge value spoils no window but its own.
    """
    lower, lower_squares, upper, upper_squares, z = room[0], room[1], room[2], room[3], room[4]
    for sample in range(len(sizes)):
        y, trend, n = ys[sample], trends[sample], sizes[sample]
        for first in range(0, n, WINDOW):
            pivot, count = first + SCORE_REACH, min(WINDOW, n - first)
            origin = y[min(pivot, n - 1)] - trend[min(pivot, n - 1)]
            down = down_squares = up = up_squares = 0.0
            for step in range(WINDOW):
                below, above = unsigned(pivot - step), unsigned(pivot + step)
                if below < unsigned(n):
                    offset = y[below] - trend[below] - origin
                    down, down_squares = down + offset, down_squares + offset * offset
                if above < unsigned(n):
                    offset = y[above] - trend[above] - origin
                    up, up_squares = up + offset, up_squares + offset * offset
                mirrored = unsigned(WINDOW - 1 - step)
                lower[mirrored], lower_squares[mirrored] = down, down_squares
                upper[unsigned(step)], upper_squares[unsigned(step)] = up, up_squares
            for i in range(unsigned(count)):
                gene = unsigned(first) + i
                at = np.float64(np.int32(gene))
                size = min(at + SCORE_REACH, n - 1.0) - max(at - SCORE_REACH, 0.0) + 1.0
                total, squares = lower[i] + upper[i], lower_squares[i] + upper_squares[i]
                mean = total / size
                sd = math.sqrt(max(squares - total * mean, 0.0) / (size - 1))
                score = (y[gene] - trend[gene] - origin - mean) / sd
                z[i] = score if sd > NEGLIGIBLE * y[gene] else 0.0
            for i in range(unsigned(count)):
                scores[unsigned(places[sample, unsigned(first) + i])] = z[i]
        for i in range(unsigned(n), unsigned(len(y))):
            scores[unsigned(places[sample, i])] = np.nan
