"""Knot placement: R's k-d tree over sorted x, and the neighbourhood radius at each knot."""

import math

import numpy as np

from glp_gpu.backends.contracts.fits import MIN_NEIGHBOURS, Knots
from glp_gpu.backends.cpu.jit import helper, kernel, signed
from glp_gpu.common.arrays import Array, HostArray

#: A split takes a quarter off a cell or cuts out a run of ties, so 2²⁴ genes stay well above this.
MAX_DEPTH = 256


def place_knots(x: HostArray, n: HostArray, spans: HostArray, capacity: int) -> Knots:
    shape = (*spans.shape, capacity)
    knots = Knots(np.empty(shape), np.empty(shape), np.zeros(spans.shape, np.int32))
    _place(x, n, spans, *knots, np.empty(MAX_DEPTH, np.int64), np.empty(MAX_DEPTH))
    return knots


@helper
def count_below(x: Array, low: int, high: int, value: float, or_equal: bool) -> int:
    """The first position in low … high whose x is not below (or equal to) the value."""
    while low < high:
        middle = (low + high) >> 1
        if x[middle] < value or (or_equal and x[middle] == value):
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
def _radius(x: Array, n: int, knot: float, neighbours: int) -> float:
    low, high = 0, n - neighbours
    while low < high:
        start = (low + high) >> 1
        if knot - x[start] > x[start + neighbours] - knot:
            low = start + 1
        else:
            high = start
    return float(max(abs(x[low] - knot), abs(x[low + neighbours - 1] - knot)))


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
    for sample in range(spans.shape[0]):
        x, n = stack[sample], signed(sizes[sample])
        for column in range(spans.shape[1]):
            span = spans[sample, column]
            neighbours = min(n, math.floor(n * span + 1e-5))
            if neighbours < MIN_NEIGHBOURS:
                continue
            leaf, pad = math.floor(n * span * 0.2), 0.005 * (x[n - 1] - x[0])
            # Cells are visited left to right. `ends` and `bounds` stack those still to come.
            knot, low, depth, count = x[0] - pad, 0, 0, 0
            ends[0], bounds[0] = n - 1, x[n - 1] + pad
            while True:
                radius = _radius(x, n, knot, neighbours)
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
