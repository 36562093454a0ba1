"""A keyed permutation, which each cell works out for itself."""

from typing import Any

import numpy as np

from glp_gpu.backends.contracts.sampling import SHUFFLE_ROUNDS, Deal
from glp_gpu.backends.cpu.jit import ONE, helper, kernel, unsigned
from glp_gpu.common.arrays import Array
from glp_gpu.common.threads import ordered_map

TASK_CELLS = 1 << 16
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
def _deal(deal: Deal, cells: Array | None, low: int, high: int, group_of: Array) -> None:
    for run in range(len(deal.keys)):
        start, size, n_bits = deal.starts[run], deal.starts[run + 1] - deal.starts[run], 2
        while 1 << n_bits < size:
            n_bits += 1
        for at in range(max(start, low), min(start + size, high)):
            group = deal.first_groups[run]
            if deal.n_groups[run] > 1:
                turn = _shuffled(unsigned(at - start), unsigned(size), n_bits, deal.keys[run])
                group += np.uint32(turn) % np.uint32(deal.n_groups[run])
            group_of[at if cells is None else cells[at]] = group


def deal_cells(deal: Deal, n_cells: int) -> Array:
    group_of, runs = np.empty(n_cells, np.int32), deal._replace(cells=None)

    def deal_some(low: int) -> None:
        _deal(runs, deal.cells, low, low + TASK_CELLS, group_of)

    list(ordered_map(deal_some, range(0, n_cells, TASK_CELLS)))
    return group_of
