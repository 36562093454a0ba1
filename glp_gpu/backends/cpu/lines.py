"""Reading and checking the lines of a block: its cells, or its genes."""

from typing import NamedTuple

import numpy as np

from glp_gpu.backends.contracts.passes import MAX_VALUE, Fault
from glp_gpu.backends.cpu.instructions import BATCH, batch_ascends, fetch_batch, nonzero_bits
from glp_gpu.backends.cpu.jit import ONE, helper, signed, unsigned
from glp_gpu.backends.cpu.numba_internals import trailing_zeros
from glp_gpu.common.arrays import Array, HostArray
from glp_gpu.common.blocks import Block, check_pointers, line_ranges

#: How many values ahead of the work memory is asked for.
FETCH_AHEAD = 512
#: The same in bytes, for dense lines, whose zeros pass quickly.
DENSE_FETCH_AHEAD = 4096
#: The values of a block are shared out among the threads in tasks.
SMALLEST_TASK, MOST_TASKS = 1 << 20, 64
SAMPLED_VALUES = 2000
NOT_FINITE, NEGATIVE, FRACTIONAL, TOO_LARGE, BAD_INDEX, _, DUPLICATES, _ = map(int, Fault)


class Lines(NamedTuple):
    """A block as flat arrays. A dense one has no `indices`."""

    values: HostArray
    indices: HostArray | None
    pointers: HostArray
    width: int

    @property
    def mean_length(self) -> float:
        """The stored values of a line."""
        return int(self.pointers[-1] - self.pointers[0]) / max(len(self.pointers) - 1, 1)

    def share_at_least(self, bound: int) -> float:
        """Of the non-zeros, judging by a sample."""
        sample = self.values[:: max(1, self.values.size // SAMPLED_VALUES)]
        return int(np.count_nonzero(sample >= bound)) / max(int(np.count_nonzero(sample)), 1)


class LineRoom(NamedTuple):
    """What a thread needs to read and check lines."""

    #: The non-zeros of a dense line.
    values: HostArray
    places: HostArray
    #: For each place, 1 + the number of the last unsorted line that held it.
    seen: HostArray

    @classmethod
    def of(cls, lines: Lines) -> "LineRoom":
        size = lines.width if lines.indices is None else 0
        place_type = np.int32 if lines.indices is None else lines.indices.dtype
        values, places = np.empty(size, lines.values.dtype), np.empty(size, place_type)
        return cls(values, places, np.zeros(lines.width, np.int32))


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


def task_size(n_values: int) -> int:
    """How many of some values a thread takes at a time."""
    return max(SMALLEST_TASK, n_values // MOST_TASKS + 1)


def tasks(pointers: HostArray) -> list[tuple[int, int]]:
    """Ranges of lines for the threads. They follow from the data alone, and so do the sums."""
    return line_ranges(pointers, task_size(int(pointers[-1] - pointers[0])))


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
            fetch_batch(values, at + unsigned(DENSE_FETCH_AHEAD // values.itemsize + batch))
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
def batch_in_order(places: Array, at: Array, previous: int, width: Array) -> bool:
    """Whether a batch of places rises strictly, from above `previous` to below `width`."""
    first, last = signed(places[at]), signed(places[at + unsigned(BATCH - 1)])
    return bool((first > previous) & (unsigned(last) < width) & batch_ascends(places, at))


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
    """The `Fault` bits of a line. `span` is its start, the end of what is checked, and its stop.

    `seen` is that of a `LineRoom`. Values at places labelled -1 do not matter.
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
            if seen[place] == line + 1:
                faults = DUPLICATES
            seen[place] = line + 1
    if odd:
        for k in range(start, stop):
            if labels is None or labels[places[k]] >= 0:
                faults |= value_fault(values[k], whole_numbers)
    return faults
