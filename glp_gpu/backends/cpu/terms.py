"""The pair of numbers that each value adds to its gene's sums."""

import math
from typing import Any

import numpy as np

from glp_gpu.backends.contracts.passes import Term
from glp_gpu.backends.cpu.jit import helper, separate, signed
from glp_gpu.common.arrays import Array

COUNTS, SQUARES, NORMALIZED, LOG1P, PEARSON, DEVIANCE = map(int, Term)
ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
ATANH_SERIES = tuple(2 / power for power in range(21, 0, -2))


@helper
def _log(x: float) -> float:
    """ln x to rounding error, for normal x above 0. The C library's cannot be vectorised."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - ROOT_HALF_BITS) >> 52
    mantissa = signed(bits - (exponent << 52)).view(np.float64)
    ratio, series = (mantissa - 1.0) / (mantissa + 1.0), 0.0
    for coefficient in ATANH_SERIES:
        series = series * (ratio * ratio) + coefficient
    return float(exponent * math.log(2.0) + ratio * series)


@helper
def _log1p(x: float) -> float:
    rounded = 1.0 + x
    return _log(rounded) + (x - (rounded - 1.0)) / rounded


@helper
def cheap_pair(term: int, value: float, factor: float, min_count: float) -> tuple[float, float]:
    if term == COUNTS:
        return (1.0 if value > 0 else 0.0), value
    if term == SQUARES:
        return (1.0 if value >= min_count else 0.0), value * value
    return value * factor, (value * factor) ** 2


@separate
def fill_pairs(term: int, values: Array, at: Any, size: Any, setting: float, pairs: Array) -> None:
    """Work out the pairs of `size` values, in place of what `pairs` holds for each.

    That is its cell's factor, or for the residuals its expectation and its clip. `setting` is
    `min_count` for the squares, and 1/θ for the residuals.
    """
    first, second = pairs[0], pairs[1]
    if term <= NORMALIZED:
        for i in range(size):
            first[i], second[i] = cheap_pair(term, np.float64(values[at + i]), first[i], setting)
    elif term == LOG1P:
        for i in range(size):
            logged = _log(1.0 + values[at + i] * first[i])
            first[i], second[i] = logged, logged * logged
    elif term == PEARSON:
        for i in range(size):
            value, expected, clip = np.float64(values[at + i]), first[i], second[i]
            scale = 1.0 / math.sqrt(expected + expected * expected * setting)
            scale = scale if expected > 0 else 0.0
            residual = min(max((value - expected) * scale, -clip), clip)
            of_zero = max(-expected * scale, -clip)
            first[i], second[i] = residual - of_zero, residual * residual - of_zero * of_zero
    else:
        for i in range(size):
            value, expected = np.float64(values[at + i]), first[i]
            saturated = (value + 1.0 / setting) * _log1p(value * setting) if setting > 0 else value
            added = 2.0 * (value * _log(value * (1.0 / expected + setting)) - saturated)
            first[i], second[i] = added if (value > 0) & (expected > 0) else 0.0, 0.0
