"""Adding up the groups of each sample: the product of a 0/1 matrix and the table of sums.

BLAS would multiply by every 0 and 1 in float64, and leave its threads spinning beside ours. This
only adds, a tile of columns at a time. Where a tile holds whole numbers, it adds them as int32, and
takes a sample that is the complement of the one before as the total less that one.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from glp_gpu.backends.cpu.jit import helper, kernel, separate, signed, unsigned, vectorised
from glp_gpu.backends.cpu.portions import MOST_VALUES, for_each
from glp_gpu.common.arrays import Array, HostArray
from glp_gpu.common.threads import n_threads

#: About this many numbers of each group make a tile. With 512 groups, it fits the second cache.
TILE = 128


class Members(NamedTuple):
    """The samples of one piece."""

    #: Each sample's groups, sample after sample, and where each sample's start.
    groups: HostArray
    starts: HostArray
    #: Whether a sample holds just the groups that the one before does not.
    is_complement: HostArray


def sum_groups(table: HostArray, pieces: Sequence[tuple[slice, HostArray]]) -> HostArray:
    _, n_columns, n_sums = table.shape
    sums = np.empty((n_sums, sum(len(membership) for _, membership in pieces), n_columns))
    rows, step = table.reshape(len(table), -1), max(TILE // n_sums, 1)
    tasks, first = [], 0
    for groups, membership in pieces:
        members = _members(membership)
        n_parts = min(len(members.groups) * n_columns // (8 * MOST_VALUES), n_threads()) or 1
        edges = [n_columns * part // n_parts for part in range(n_parts + 1)]
        tasks += [(rows[groups], members, first, *edge) for edge in pairwise(edges)]
        first += len(membership)

    def add(task: tuple[HostArray, Members, int, int, int]) -> None:
        own, members, first, start, stop = task
        # For a few samples, making the int32 tile would cost more than it saves.
        n_whole = len(own) + 2 if len(members.is_complement) > 4 else 0
        room = np.empty((n_whole, step * n_sums), np.int32), np.empty(step * n_sums)
        _sum_tiles(own, members, first, start, stop, sums, *room)

    for_each(add, tasks)
    return sums


def _members(membership: HostArray) -> Members:
    n_samples, n_groups = membership.shape
    taken, is_complement = np.flatnonzero(membership), np.zeros(n_samples, bool)
    if n_samples > 1:
        is_complement[1:] = (membership[1:] != membership[:-1]).all(axis=1)
    starts = np.searchsorted(taken, np.arange(0, membership.size + 1, n_groups))
    return Members(taken % n_groups, starts, is_complement)


@vectorised
def _as_whole(values: Array, start: Any, width: Any, whole: Array, total: Array) -> bool:
    """Copy to int32, and add to the total. Returns whether the copy is exact."""
    misses = 0.0
    for i in range(width):
        value = values[start + i]
        whole[i] = number = np.int32(value if (value > 0) & (value < 2.0**31) else 0.0)
        misses += abs(number - value)
        total[i] += value
    return misses == 0


@helper
def _load_whole(rows: Array, start: Any, width: Any, whole: Array, total: Array) -> bool:
    """Whether the tile and its total fit int32. They are then the first rows of `whole`."""
    for i in range(width):
        total[i] = 0.0
    for group in range(len(rows)):
        if not _as_whole(rows[group], start, width, whole[group], total):
            return False
    return _as_whole(total, unsigned(0), width, whole[len(rows)], total)


@separate
def _add_rows(rows: Array, start: Any, width: Any, groups: Array, total: Array) -> None:
    """Eight rows a turn, so that the total is seldom loaded and stored."""
    for i in range(width):
        total[i] = 0
    n_eights = len(groups) // 8 * 8
    for k in range(0, n_eights, 8):
        a, b, c, d = rows[groups[k]], rows[groups[k + 1]], rows[groups[k + 2]], rows[groups[k + 3]]
        e, f = rows[groups[k + 4]], rows[groups[k + 5]]
        g, h = rows[groups[k + 6]], rows[groups[k + 7]]
        for i in range(width):
            j = start + i
            total[i] += ((a[j] + b[j]) + (c[j] + d[j])) + ((e[j] + f[j]) + (g[j] + h[j]))
    for k in range(n_eights, len(groups)):
        a = rows[groups[k]]
        for i in range(width):
            total[i] += a[start + i]


@helper
def _store(total: Array, sums: Array, sample: int, column: int, n_columns: int) -> None:
    n_sums = unsigned(len(sums))
    for which in range(n_sums):
        if n_sums == 2:  # GLP's case: a constant stride allows vector instructions
            for i in range(unsigned(n_columns)):
                sums[which, unsigned(sample), unsigned(column) + i] = total[i + i + which]
            continue
        for i in range(unsigned(n_columns)):
            sums[which, unsigned(sample), unsigned(column) + i] = total[i * n_sums + which]


@kernel
def _sum_tiles(
    rows: Array,
    members: Members,
    first_sample: int,
    first_column: int,
    last_column: int,
    sums: Array,
    whole: Array,
    total: Array,
) -> None:
    step = len(total) // len(sums)
    for column in range(first_column, last_column, step):
        n_columns = min(step, last_column - column)
        start, width = unsigned(column * len(sums)), unsigned(n_columns * len(sums))
        is_whole = len(whole) > 0 and _load_whole(rows, start, width, whole, total)
        for sample in range(len(members.is_complement)):
            groups = members.groups[members.starts[sample] : members.starts[sample + 1]]
            if not is_whole:
                _add_rows(rows, start, width, groups, total)
                _store(total, sums, first_sample + sample, signed(column), n_columns)
                continue
            of_all, own = whole[len(rows)], whole[len(rows) + 1]
            if members.is_complement[sample]:
                for i in range(width):
                    own[i] = of_all[i] - own[i]
            else:
                _add_rows(whole, unsigned(0), width, groups, own)
            _store(own, sums, first_sample + sample, signed(column), n_columns)
