"""The median absolute deviation in a sliding window.

The window is a set of residual ranks, held as bits. Three cursors rest on its median and on both
ends of its central half. Each gene that enters or leaves moves them by about a step.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from glp_gpu.backends.cpu.jit import ONE, helper, kernel, signed, unsigned
from glp_gpu.common.arrays import Array, HostArray


def window_mad(x: HostArray, residuals: HostArray, n: HostArray) -> HostArray:
    mad = np.zeros(x.shape)
    for sample, size in enumerate(n):
        order = np.argsort(residuals[sample, :size])
        ranks, bits = np.empty(size, np.int64), np.zeros(size // 64 + 1, np.uint64)
        _slide(x[sample], residuals[sample], order, ranks, np.empty(size), bits, mad[sample])
    return mad


@helper
def _next(bits: Array, rank: int) -> int:
    """The lowest rank in the window that is not below this one. There must be one."""
    word = rank >> 6
    rest = bits[word] >> unsigned(rank & 63) << unsigned(rank & 63)
    while rest == 0:
        word += 1
        rest = bits[word]
    return 64 * word + int(signed(trailing_zeros(rest)))


@helper
def _previous(bits: Array, rank: int) -> int:
    """The highest rank in the window that is below this one. There must be one."""
    word = rank >> 6
    rest = bits[word] & ((ONE << unsigned(rank & 63)) - ONE)
    while rest == 0:
        word -= 1
        rest = bits[word]
    return 64 * word + 63 - int(signed(leading_zeros(rest)))


@helper
def _seek(bits: Array, rank: int, below: int, wanted: int) -> tuple[int, int]:
    """Move a cursor, which has `below` members under it, onto the member with `wanted` under it."""
    while below > wanted:
        rank, below = _previous(bits, rank), below - 1
    rank = _next(bits, rank)
    while below < wanted:
        rank, below = _next(bits, rank + 1), below + 1
    return rank, below


@kernel
def _slide(
    x: Array, residuals: Array, order: Array, ranks: Array, ranked: Array, bits: Any, mad: Array
) -> None:
    n = len(order)
    for rank in range(n):
        ranks[order[rank]], ranked[rank] = rank, residuals[order[rank]]
    start = stop = 0
    centre = low = high = below_centre = below_low = below_high = 0
    deviation = 0.0
    for gene in range(n):
        if not residuals[gene] > 0:
            continue
        extent, moved = x[n - 1] - x[0], False
        while True:
            if stop < n and 10.0 * (x[stop] - x[gene]) <= extent:
                rank, change, stop = ranks[stop], 1, stop + 1
            elif 10.0 * (x[gene] - x[start]) > extent:
                rank, change, start = ranks[start], -1, start + 1
            else:
                break
            bits[rank >> 6] ^= ONE << unsigned(rank & 63)
            below_centre += change * (rank < centre)
            below_low += change * (rank < low)
            below_high += change * (rank < high)
            moved = True
        if moved:
            size = stop - start
            half, is_even = (size - 1) // 2, size % 2 == 0
            centre, below_centre = _seek(bits, centre, below_centre, half)
            median = 0.5 * (ranked[centre] + ranked[_next(bits, centre + is_even)])
            # Slide a run of half + 1 members until it holds those nearest to the median.
            low, below_low = _seek(bits, low, below_low, min(below_low, size - 1 - half))
            high, below_high = _seek(bits, high, below_high, below_low + half)
            under = over = np.inf
            while below_high + 1 < size:
                beyond = _next(bits, high + 1)
                if not median - ranked[low] > ranked[beyond] - median:
                    over = ranked[beyond] - median
                    break
                low, high = _next(bits, low + 1), beyond
                below_low, below_high = below_low + 1, below_high + 1
            while below_low > 0:
                beyond = _previous(bits, low)
                if median - ranked[beyond] > ranked[high] - median:
                    under = median - ranked[beyond]
                    break
                over = ranked[high] - median
                low, high = beyond, _previous(bits, high)
                below_low, below_high = below_low - 1, below_high - 1
            deviation = max(median - ranked[low], ranked[high] - median)
            if is_even:
                deviation = 0.5 * (deviation + min(under, over))
        mad[gene] = deviation
