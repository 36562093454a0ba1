"""Knot placement: R's k-d tree over sorted x, and the neighbourhood radius at each knot."""

import math

import numpy as np

from glp_gpu.backends.contracts.fits import MIN_NEIGHBOURS, Knots
from glp_gpu.backends.cpu.jit import helper, kernel, signed, unsigned
from glp_gpu.common.arrays import Array, HostArray

#: The tree never gets this deep: each split takes a quarter off a cell, or cuts out a run of ties.
MAX_DEPTH = 256


def place_knots(x: HostArray, n: HostArray, spans: HostArray, capacity: int) -> Knots:
    counts = np.zeros((len(x), spans.shape[1]), np.int32)
    positions, radii = np.empty((2, *counts.shape, capacity))
    pending = np.empty(MAX_DEPTH, np.int64), np.empty(MAX_DEPTH)
    _place(x, n, spans, positions, radii, counts, *pending)
    # The capacity is for the worst case, and the fits would take ten times their room in it.
    used = slice(int(counts.max(initial=0)))
    return Knots(positions[:, :, used].copy(), radii[:, :, used].copy(), counts)


@helper
def count_below(x: Array, low: int, high: int, value: float, or_equal: bool) -> int:
    """The first position in low … high whose x is not below (or equal to) the value."""
    while low < high:
        middle = (low + high) >> 1
        if x[unsigned(middle)] < value or (or_equal and x[unsigned(middle)] == value):
            low = middle + 1
        else:
            high = middle
    return low


@helper
def _split(x: Array, low: int, high: int) -> int:
    """The nearest end of the middle's run of ties, trying upward first, or else the middle."""
    middle = (low + high) // 2
    if x[middle] != x[middle + 1]:
        return middle
    up = count_below(x, middle, high + 1, x[middle], True) - 1
    down = count_below(x, low, middle, x[middle], False) - 1
    if up - middle <= middle - down:
        return up if up < high else middle
    return down if down >= low else middle


@helper
def _nearest_run(x: Array, n: int, knot: float, neighbours: int, low: int, high: int) -> int:
    """Where the run of genes that are nearest to the knot starts, which is within low … high."""
    high = min(high, n - neighbours)
    while low < high:
        start = (low + high) >> 1
        if knot - x[unsigned(start)] > x[unsigned(start + neighbours)] - knot:
            low = start + 1
        else:
            high = start
    return low


@kernel
def _place(
    stack: Array,
    sizes: Array,
    spans: Array,
    positions: Array,
    radii: Array,
    counts: Array,
    ends: Array,
    bounds: Array,
) -> None:
    for sample in range(len(counts)):
        x, n = stack[sample], signed(sizes[sample])
        for column in range(spans.shape[1]):
            span = spans[min(sample, len(spans) - 1), column]
            neighbours = min(n, math.floor(n * span + 1e-5))
            if neighbours < MIN_NEIGHBOURS:
                continue
            leaf, pad = math.floor(n * span * 0.2), 0.005 * (x[n - 1] - x[0])
            # Cells are visited left to right. `ends` and `bounds` stack those still to come.
            knot, low, first, depth, count = x[0] - pad, signed(0), signed(0), 0, 0
            ends[0], bounds[0] = n - 1, x[n - 1] + pad
            while True:
                first = _nearest_run(x, n, knot, neighbours, first, low)
                radius = max(abs(x[first] - knot), abs(x[first + neighbours - 1] - knot))
                if radius <= 0:
                    count = 0
                    break
                if count < positions.shape[2]:
                    positions[sample, column, count], radii[sample, column, count] = knot, radius
                count += 1
                if depth < 0:
                    break
                while ends[depth] - low + 1 > leaf:
                    split = _split(x, low, ends[depth])
                    if x[split] == knot or x[split] == bounds[depth]:
                        break
                    depth += 1
                    ends[depth], bounds[depth] = split, x[split]
                knot, low = bounds[depth], ends[depth] + 1
                depth -= 1
            counts[sample, column] = count
