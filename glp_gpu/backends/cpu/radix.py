"""A stable radix sort of genes by whole-number keys.

An item is a key with a gene's position in the bits below it. Counts of cells need only one or
two passes, and nothing is compared.
"""

from typing import Any

import numpy as np

from glp_gpu.backends.cpu.jit import ONE, helper, separate, unsigned
from glp_gpu.common.arrays import Array, HostArray
from glp_gpu.common.limits import MAX_GENES

POSITION_BITS = (MAX_GENES - 1).bit_length()
#: The most bits that one pass sorts on. Their counters must fit in the fastest cache.
DIGIT_BITS = 12

Room = tuple[HostArray, HostArray, HostArray]


def room_to_sort(n_genes: int) -> Room:
    """The items, as much again to move them to, and the counters."""
    items, spare = np.empty((2, n_genes), np.uint64)
    return items, spare, np.empty(1 << DIGIT_BITS, np.uint32)


@helper
def item(key: Any, position: Any) -> Any:
    return unsigned(key) << unsigned(POSITION_BITS) | unsigned(position)


@helper
def position_in(item: Any) -> Any:
    return item & unsigned(MAX_GENES - 1)


@helper
def key_in(item: Any) -> Any:
    return item >> unsigned(POSITION_BITS)


@separate
def sort_items(items: Array, spare: Array, counts: Array, n: int, key_bits: int) -> None:
    """Sort the first n items."""
    n_passes = (key_bits + DIGIT_BITS - 1) // DIGIT_BITS
    digit_bits = (key_bits + n_passes - 1) // max(n_passes, 1)
    mask = (ONE << unsigned(digit_bits)) - ONE
    if n_passes % 2:  # each pass moves them to the other array
        for i in range(unsigned(n)):
            spare[i] = items[i]
        items, spare = spare, items
    for digit in range(n_passes):
        shift = unsigned(POSITION_BITS + digit * digit_bits)
        for value in range(mask + ONE):
            counts[value] = 0
        for i in range(unsigned(n)):
            counts[items[i] >> shift & mask] += 1
        total = 0
        for value in range(mask + ONE):
            counts[value], total = total, total + counts[value]
        for i in range(unsigned(n)):
            value = items[i] >> shift & mask
            place = counts[value]
            spare[place], counts[value] = items[i], place + 1
        items, spare = spare, items
