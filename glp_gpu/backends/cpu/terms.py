"""The pair of numbers that each value adds to its gene's sums."""

import math
from typing import Any, NamedTuple

import numpy as np

from glp_gpu.backends.contracts.passes import Summands, Term
from glp_gpu.backends.cpu.jit import fused, helper, signed, unsigned
from glp_gpu.backends.cpu.lines import read_only
from glp_gpu.common.arrays import HostArray
from glp_gpu.common.blocks import Block

COUNTS, SQUARES, NORMALIZED, LOG1P, PEARSON, DEVIANCE = map(int, Term)
#: Values whose terms are worked out together, with vector instructions.
PIECE = 256
#: Whole values below this have their own part of the deviance looked up.
TABULATED = 1024
#: The most entries of `TermInputs.logs_by_total`.
MOST_LOGS = 1 << 20

ATANH_SERIES = tuple(2 / power for power in range(1, 22, 2))
MANTISSA_BITS = 52
#: Adding a small integer to these bits adds it to the float. Most CPUs convert no int64 vectors.
ROUND_FLOAT = 1.5 * 2.0**MANTISSA_BITS
ROUND_BITS = int(np.float64(ROUND_FLOAT).view(np.int64))


class TermInputs(NamedTuple):
    """`Summands` for one block, as Numba takes them. Per-cell arrays start at its first cell."""

    min_count: float
    cell_scales: HostArray
    cell_totals: HostArray
    shares: HostArray
    share_rows: HostArray
    clips: HostArray
    overdispersion: float
    #: `_own_deviance` of 0, 1, 2 and so on.
    own_deviances: HostArray
    #: See `_logs_by_total`.
    logs_by_total: HostArray

    @classmethod
    def of(cls, summands: Summands, block: Block, n_rows: int) -> "TermInputs":
        def by_cell(array: HostArray | None) -> HostArray:
            return read_only(np.empty(0) if array is None else array[block.cells])

        share_rows, overdispersion = summands.share_rows, float(summands.overdispersion)
        values = np.arange(TABULATED if Term.DEVIANCE in summands.terms else 0, dtype=float)
        grown = values * overdispersion
        saturated = (values + 1 / overdispersion) * np.log1p(grown) if overdispersion else values
        return cls(
            float(summands.min_count),
            by_cell(summands.cell_scales),
            by_cell(summands.cell_totals),
            read_only(np.empty((1, 0)) if summands.shares is None else summands.shares),
            read_only(np.arange(n_rows, dtype=np.int16) if share_rows is None else share_rows),
            read_only(np.zeros(n_rows) if summands.clips is None else summands.clips),
            overdispersion,
            values * np.log(np.maximum(values, 1)) - saturated,
            _logs_by_total(summands, block),
        )


def _logs_by_total(summands: Summands, block: Block) -> HostArray:
    """ln(1/expectation + 1/θ), as cell totals from 0 × the block's genes. It may have no rows.

    A panel has few genes and few distinct totals, so its deviance needs few logarithms.
    """
    shares, totals, n_genes = summands.shares, summands.cell_totals, block.shape[1]
    is_wanted = Term.DEVIANCE in summands.terms and summands.whole_numbers and block.by_cell
    if not is_wanted or shares is None or totals is None or len(shares) > 1:
        return np.empty((0, 0))
    n_totals, totals = min(MOST_LOGS, block.values.size // 16) // n_genes, totals[block.cells]
    if not 0 < 2 * totals.mean() < n_totals:
        return np.empty((0, 0))
    expected = np.arange(min(n_totals, totals.max() + 1))[:, None] * shares[0, block.genes]
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(1 / expected + summands.overdispersion))


class Piece(NamedTuple):
    """Room for `PIECE` values, with what goes into their terms and what comes out."""

    #: For the normalised terms, times their cell's scale.
    values: HostArray
    expected: HostArray
    clips: HostArray
    first: HostArray
    second: HostArray
    places: HostArray

    @classmethod
    def empty(cls) -> "Piece":
        values, expected, clips, first, second = np.zeros((5, PIECE))
        return cls(values, expected, clips, first, second, np.empty(PIECE, np.uint32))


@fused
def log_ratio(above: float, below: float) -> float:
    """ln(above / below) to rounding error. The C library's logarithm cannot be vectorised.

    `below` is scaled by the power of two that brings it nearest to `above`, which their bits
    show. What is left is 2 atanh of a small number.
    """
    bits = np.float64(below).view(np.int64)
    difference = np.float64(above).view(np.int64) - bits + (1 << (MANTISSA_BITS - 1))
    doublings = difference >> MANTISSA_BITS
    near = signed(bits + (doublings << MANTISSA_BITS)).view(np.float64)
    small = (above - near) / (above + near)
    square, even, odd = small * small, ATANH_SERIES[-1], 0.0
    for k in range(len(ATANH_SERIES) - 2, 0, -2):  # two short chains are quicker than a long one
        odd = odd * (square * square) + ATANH_SERIES[k]
        even = even * (square * square) + ATANH_SERIES[k - 1]
    series = even + odd * square
    exponent = signed(ROUND_BITS + doublings).view(np.float64) - ROUND_FLOAT
    return float(exponent * math.log(2.0) + small * series)


@helper
def _own_deviance(value: float, overdispersion: float) -> float:
    """The part of half a value's deviance that does not depend on its expectation."""
    grown = value * overdispersion
    rounded = 1.0 + grown
    log1p = log_ratio(rounded, 1.0) + (grown - (rounded - 1.0)) / rounded
    saturated = (value + 1.0 / overdispersion) * log1p if overdispersion > 0 else value
    return value * log_ratio(value, 1.0) - saturated


@fused
def looked_up_deviance(value: float, log: float, inputs: TermInputs) -> float:
    """The deviance term of a whole value, given its entry of `logs_by_total`."""
    if value < TABULATED:
        own = inputs.own_deviances[unsigned(np.int64(value))]
    else:
        own = _own_deviance(value, inputs.overdispersion)
    return float(2.0 * (value * log + own)) if log < np.inf else 0.0


@fused
def fill_pairs(term: int, inputs: TermInputs, piece: Piece, size: Any) -> None:
    """Work out `first` and `second` for the first `size` values of a piece."""
    values, first, second = piece.values, piece.first, piece.second
    overdispersion = inputs.overdispersion
    if term == SQUARES:
        for i in range(size):
            first[i], second[i] = 1.0 if values[i] >= inputs.min_count else 0.0, values[i] ** 2
    elif term == NORMALIZED:
        for i in range(size):
            first[i], second[i] = values[i], values[i] ** 2
    elif term == LOG1P:
        for i in range(size):
            logged = log_ratio(1.0 + values[i], 1.0)
            first[i], second[i] = logged, logged * logged
    elif term == PEARSON:
        for i in range(size):
            value, expected, clip = values[i], piece.expected[i], piece.clips[i]
            scale = 1.0 / math.sqrt(expected + expected * expected * overdispersion)
            scale = scale if expected > 0 else 0.0
            residual = min(max((value - expected) * scale, -clip), clip)
            of_zero = max(-expected * scale, -clip)
            first[i], second[i] = residual - of_zero, (residual - of_zero) * (residual + of_zero)
    else:
        _fill_own_deviances(inputs, values, first, size)
        for i in range(size):
            value, expected = values[i], piece.expected[i]
            half = value * log_ratio(1.0 + expected * overdispersion, expected) + first[i]
            first[i], second[i] = 2.0 * half if (value > 0) & (expected > 0) else 0.0, 0.0


@helper
def _fill_own_deviances(inputs: TermInputs, values: HostArray, own: HostArray, size: Any) -> None:
    are_tabulated = True
    for i in range(size):
        value = values[i]
        are_tabulated &= (value >= 0) & (value < TABULATED) & (np.floor(value) == value)
    if are_tabulated:
        for i in range(size):
            own[i] = inputs.own_deviances[unsigned(np.int32(values[i]))]
    else:
        for i in range(size):
            own[i] = _own_deviance(values[i], inputs.overdispersion)
