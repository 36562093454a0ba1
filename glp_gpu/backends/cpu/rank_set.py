"""A set of ranks, held as bits, and cursors that move over its members."""

from typing import Any

from glp_gpu.backends.cpu.jit import ONE, helper, separate, signed, unsigned
from glp_gpu.backends.cpu.numba_internals import leading_zeros, trailing_zeros
from glp_gpu.common.arrays import Array


@helper
def toggle(bits: Any, rank: int) -> None:
    bits[unsigned(rank >> 6)] ^= ONE << unsigned(rank & 63)


@helper
def _count_ones(word: Any) -> int:
    """Written the way that LLVM knows as one instruction."""
    word -= word >> ONE & unsigned(0x5555555555555555)
    pairs = unsigned(0x3333333333333333)
    word = (word & pairs) + (word >> unsigned(2) & pairs)
    word = word + (word >> unsigned(4)) & unsigned(0x0F0F0F0F0F0F0F0F)
    return int(signed(word * unsigned(0x0101010101010101) >> unsigned(56)))


@separate
def seek(bits: Array, rank: int, steps: int) -> int:
    """The member that many members above a rank (0: the first from it on), or below it.

    There must be one.
    """
    word, lower_bits = unsigned(rank >> 6), (ONE << unsigned(rank & 63)) - ONE
    if steps >= 0:
        rest = bits[word] & ~lower_bits
        while _count_ones(rest) <= steps:
            steps, word = steps - _count_ones(rest), word + ONE
            rest = bits[word]
        for _ in range(steps):
            rest &= rest - ONE
        return int(64 * signed(word) + signed(trailing_zeros(rest)))
    rest = bits[word] & lower_bits
    while _count_ones(rest) < -steps:
        steps, word = steps + _count_ones(rest), word - ONE
        rest = bits[word]
    for _ in range(-1 - steps):
        rest ^= ONE << unsigned(63) - leading_zeros(rest)
    return int(64 * signed(word) + 63 - signed(leading_zeros(rest)))
