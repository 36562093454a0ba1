"""The two passes behind a sketch: finding each gene's largest counts, and copying cells."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from glp_gpu.backends.contracts.neighbors import COUNT_KEY_BASE, NO_KEY, entry_floors
from glp_gpu.backends.cpu.jit import ONE, helper, kernel, signed, unsigned
from glp_gpu.backends.cpu.lines import lines_of, read_only
from glp_gpu.backends.cpu.numba_internals import trailing_zeros
from glp_gpu.common.arrays import Array, HostArray
from glp_gpu.common.blocks import Block, line_ranges
from glp_gpu.common.threads import n_threads, ordered_map

#: The fewest stored values that are worth a thread.
TASK_VALUES = 1 << 19
#: The values that one word has a bit for.
RUN = unsigned(64)


def _thread_shares(pointers: HostArray) -> list[tuple[int, int]]:
    """One range of lines a thread, as each needs a table of its own. No result depends on them."""
    n_values = int(pointers[-1] - pointers[0])
    return line_ranges(pointers, max(TASK_VALUES, n_values // n_threads() + 1))


@helper
def insert_key(keys: Array, row: Any, key: Any) -> None:
    """Put a key into a row of ascending keys, whose last one is higher and drops out."""
    at = keys.shape[1] - 1
    while at > 0 and keys[row, at - 1] > key:
        keys[row, at] = keys[row, at - 1]
        at -= 1
    keys[row, at] = key


def keep_largest(block: Block, wanted: HostArray, slots: HostArray, largest: HostArray) -> None:
    lines, n_kept = lines_of(block), largest.shape[1]
    wanted, slots = read_only(wanted[block.cells]), read_only(slots[block.genes])
    floors, to_beat = entry_floors(slots, largest), largest[:, -1:]

    def search(share: tuple[int, int]) -> HostArray:
        keys = to_beat.repeat(n_kept, axis=1)
        _find_largest(
            *lines, *share, block.by_cell, block.first_cell, wanted, slots, floors.copy(), keys
        )
        return np.where(keys < to_beat, keys, NO_KEY)

    found = np.hstack([largest, *ordered_map(search, _thread_shares(lines.pointers))])
    largest[:] = np.sort(found, axis=1)[:, :n_kept]


@kernel
def _find_largest(
    values: Array,
    indices: Any,
    pointers: Array,
    width: int,
    first: int,
    last: int,
    by_cell: bool,
    first_cell: int,
    wanted: Array,
    slots: Array,
    floors: Array,
    keys: Array,
) -> None:
    last_place = unsigned(width - 1)
    for line in range(first, last):
        if not (wanted[line] if by_cell else slots[line] >= 0):
            continue
        start, stop = unsigned(pointers[line]), unsigned(pointers[line + 1])
        for k in range(start, stop):
            place = k - start if indices is None else min(unsigned(indices[k]), last_place)
            column, count = place if by_cell else unsigned(line), np.float32(values[k])
            if not count >= floors[column]:
                continue
            cell, slot = line if by_cell else signed(place), slots[column]
            key = (COUNT_KEY_BASE - signed(np.float32(count).view(np.int32))) << 32
            key |= first_cell + cell
            if wanted[cell] and slot >= 0 and key < keys[slot, -1]:
                insert_key(keys, slot, key)
                floor = np.int32(COUNT_KEY_BASE - (keys[slot, -1] >> 32)).view(np.float32)
                floors[column] = max(floors[column], floor)


def gather_cells(blocks: Sequence[Block], row_of: HostArray, shape: tuple[int, int]) -> Block:
    """Count each task's values by gene, which tells it where to write them, and then copy."""
    tasks = []
    for block in blocks:
        lines, rows = lines_of(block), read_only(row_of[block.cells])
        copier = _copy_from_cells if block.by_cell else _copy_from_genes
        shares = _thread_shares(lines.pointers)
        tasks += [(partial(copier, *lines, *share, rows), block.genes) for share in shares]
    cursors = np.zeros((len(tasks) + 1, shape[1]), np.int64)

    def count(task: int) -> bool:
        visit, genes = tasks[task]
        return visit(cursors[task + 1, genes], None, None)

    fits_float32 = all(list(ordered_map(count, range(len(tasks)))))
    np.cumsum(cursors, axis=0, out=cursors)
    pointers = np.append(0, np.cumsum(cursors[-1]))
    cursors += pointers[:-1]
    values = np.empty(pointers[-1], np.float32 if fits_float32 else np.float64)
    indices = np.empty(pointers[-1], np.int32)

    def copy(task: int) -> None:
        visit, genes = tasks[task]
        visit(cursors[task, genes], indices, values)

    list(ordered_map(copy, range(len(tasks))))
    matrix = sparse.csc_matrix((values, indices, pointers), shape=shape)
    matrix.sort_indices()
    indices = matrix.indices.astype(np.int32, copy=False)
    return Block(matrix.data, indices, pointers, shape, by_cell=False)


@kernel
def _copy_from_cells(
    values: Array,
    indices: Any,
    pointers: Array,
    width: int,
    first: int,
    last: int,
    row_of: Array,
    cursors: Array,
    rows: Array | None,
    copies: Any,
) -> bool:
    """Advance each gene's cursor past its values, and write them there if `rows` is given.

    Returns whether float32 holds them all.
    """
    fits_float32, last_gene = True, unsigned(width - 1)
    for line in range(first, last):
        row = row_of[line]
        if row < 0:
            continue
        start, stop = unsigned(pointers[line]), unsigned(pointers[line + 1])
        for k in range(start, stop):
            gene, value = k - start if indices is None else unsigned(indices[k]), values[k]
            if value == 0 or gene > last_gene:  # `add_sums` reports a bad index
                continue
            at = unsigned(cursors[gene])
            cursors[gene] += 1
            if rows is None:
                fits_float32 &= np.float32(value) == value
            else:
                rows[at], copies[at] = row, value
    return fits_float32


@kernel
def _copy_from_genes(
    values: Array,
    indices: Any,
    pointers: Array,
    width: int,
    first: int,
    last: int,
    row_of: Array,
    cursors: Array,
    rows: Array | None,
    copies: Any,
) -> bool:
    """As `_copy_from_cells`. Which values are wanted is random, so no branch depends on it."""
    fits_float32, last_cell = True, unsigned(width - 1)
    for gene in range(first, last):
        start, stop = unsigned(pointers[gene]), unsigned(pointers[gene + 1])
        at = unsigned(cursors[gene])
        for run in range(start, stop, RUN):
            wanted = unsigned(0)
            for k in range(run, min(run + RUN, stop)):
                cell = k - start if indices is None else min(unsigned(indices[k]), last_cell)
                wanted |= unsigned((row_of[cell] >= 0) & (values[k] != 0)) << (k - run)
            while wanted:
                k = run + unsigned(trailing_zeros(wanted))
                wanted &= wanted - ONE
                if rows is None:
                    fits_float32 &= np.float32(values[k]) == values[k]
                else:
                    cell = k - start if indices is None else min(unsigned(indices[k]), last_cell)
                    rows[at], copies[at] = row_of[cell], values[k]
                at += ONE
        cursors[gene] = at
    return fits_float32
