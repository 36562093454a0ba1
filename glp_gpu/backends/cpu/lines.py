"""Reading and checking the lines of a block: its cells, or its genes."""

from typing import NamedTuple

import numpy as np

from glp_gpu.backends.contracts.passes import MAX_VALUE, Fault
from glp_gpu.backends.cpu.instructions import BATCH, nonzero_bits, prefetch
from glp_gpu.backends.cpu.jit import ONE, helper, unsigned
from glp_gpu.backends.cpu.numba_internals import trailing_zeros
from glp_gpu.common.arrays import Array, HostArray
from glp_gpu.common.blocks import Block, check_pointers, line_ranges

#: How many values ahead of the work memory is asked for.
FETCH_AHEAD = 512
NOT_FINITE, NEGATIVE, FRACTIONAL, TOO_LARGE, BAD_INDEX, _, DUPLICATES, _ = map(int, Fault)


class Lines(NamedTuple):
    """A block as flat arrays. A dense one has no `indices`."""

    values: HostArray
    indices: HostArray | None
    pointers: HostArray
    width: int


def read_only(array: HostArray) -> HostArray:
    """Numba compiles anew for writable arrays, so kernels only ever get this kind."""
    view = array.view()
    view.flags.writeable = False
    return view


def lines_of(block: Block) -> Lines:
    values = read_only(block.values.reshape(-1))
    if block.pointers is None or block.indices is None:
        return Lines(values, None, np.arange(block.n_lines + 1) * block.width, block.width)
    pointers = block.pointers.astype(np.int64)
    check_pointers(pointers, block.n_lines, min(values.size, block.indices.size))
    return Lines(values, read_only(block.indices), pointers, block.width)


def tasks(pointers: HostArray) -> list[tuple[int, int]]:
    """Ranges of lines for the threads. They follow from the data alone, and so do the sums."""
    return line_ranges(pointers, max(1 << 20, int(pointers[-1] - pointers[0]) // 64 + 1))


@helper
def open_line(
    values: Array, indices: Array, start: Array, stop: Array, packed: Array, places: Array
) -> tuple[Array, Array, Array, Array]:
    """A line's values, places and range. A dense line's non-zeros are first packed together."""
    if indices is not None:
        return values, indices, start, stop
    count, at = unsigned(0), start
    while at + unsigned(64) <= stop:
        for batch in range(0, 64, BATCH):
            fetch_batch(values, at + unsigned(4096 // values.itemsize + batch))
        bits = nonzero_bits(values, at)
        while bits:
            found = at + unsigned(trailing_zeros(bits))
            packed[count], places[count] = values[found], found - start
            count += ONE
            bits &= bits - ONE
        at += unsigned(64)
    for found in range(at, stop):
        packed[count], places[count] = values[found], found - start
        count += unsigned(values[found] != 0)
    return packed, places, unsigned(0), count


@helper
def fetch_batch(array: Array, position: Array) -> None:
    for byte in range(0, BATCH * array.itemsize, 64):
        prefetch(array, position + unsigned(byte // array.itemsize))


@helper
def value_fault(value: Array, whole_numbers: bool) -> int:
    if not np.isfinite(value):
        return NOT_FINITE
    if value < 0:
        return NEGATIVE
    if value > MAX_VALUE:
        return TOO_LARGE
    return FRACTIONAL if whole_numbers and np.floor(value) != value else 0


@helper
def line_faults(
    values: Array,
    places: Array,
    span: tuple[Array, Array, Array],
    whole_numbers: bool,
    labels: Array | None,
    seen: Array,
    line: int,
) -> int:
    """Check a line's span: its start, the end of what is known to be sound, and its stop.

    `seen` has the line's width. Values at places labelled -1 do not matter.
    """
    start, sound, stop = span
    if sound == stop:
        return 0
    odd = value_fault(values[start], whole_numbers) != 0
    unsorted = places[start] < 0 or places[stop - ONE] >= len(seen)
    for k in range(max(start + ONE, sound), stop):  # free of branches, so that it is vectorised
        value = values[k]
        odd |= (not value >= np.float32(0)) | (value > np.float32(MAX_VALUE))
        odd |= whole_numbers & (np.floor(value) != value)
        unsorted |= places[k] <= places[k - ONE]
    faults = 0
    if unsorted:
        for k in range(start, stop):
            place = unsigned(places[k])
            if place >= len(seen):
                return BAD_INDEX
            if seen[place] == line:
                faults = DUPLICATES
            seen[place] = line
    if odd:
        for k in range(start, stop):
            if labels is None or labels[places[k]] >= 0:
                faults |= value_fault(values[k], whole_numbers)
    return faults
