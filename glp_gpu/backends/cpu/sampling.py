"""A keyed permutation, which each cell works out for itself."""

from typing import Any

from glp_gpu.backends.contracts.sampling import SHUFFLE_ROUNDS
from glp_gpu.backends.cpu.jit import ONE, helper, kernel, unsigned
from glp_gpu.common.arrays import Array

GOLDEN, SCRAMBLE = unsigned(0x9E3779B97F4A7C15), unsigned(0xBF58476D1CE4E5B9)


@helper
def _shuffled(place: Any, size: Any, n_bits: int, key: Any) -> Any:
    """A Feistel network permutes the numbers of `n_bits`. It is repeated until one is in range."""
    while True:
        low_bits, high_bits, salt = unsigned(n_bits // 2), unsigned(n_bits - n_bits // 2), key
        for _ in range(SHUFFLE_ROUNDS):
            low, salt = place & ((ONE << low_bits) - ONE), salt + GOLDEN
            mixed = (low + salt) * GOLDEN
            mixed = (mixed ^ (mixed >> unsigned(32))) * SCRAMBLE
            place = (low << high_bits) | (
                (place >> low_bits) ^ (mixed >> (unsigned(64) - high_bits))
            )
            low_bits, high_bits = high_bits, low_bits
        if place < size:
            return place


@kernel
def deal_cells(
    cells: Array | None, starts: Array, first_groups: Array, keys: Array, group_of: Array
) -> None:
    for batch in range(len(keys)):
        size, n_bits = starts[batch + 1] - starts[batch], 2
        while 1 << n_bits < size:
            n_bits += 1
        n_groups = unsigned(first_groups[batch + 1] - first_groups[batch])
        for place in range(size):
            turn = _shuffled(unsigned(place), unsigned(size), n_bits, keys[batch])
            cell = starts[batch] + place if cells is None else cells[starts[batch] + place]
            group_of[cell] = unsigned(first_groups[batch]) + turn % n_groups
