"""Per-gene sums for groups of cells.

A gene's two sums lie side by side as float64, so a non-zero costs one vector addition. That is
about as quick as packing both into one integer, and it cannot overflow.
"""

from typing import Any, NamedTuple

import numpy as np

from glp_gpu.backends.contracts.passes import MAX_VALUE, Summands
from glp_gpu.backends.cpu.instructions import (
    BATCH,
    add_pair,
    batch_ascends,
    batch_is_counts,
    prefetch,
)
from glp_gpu.backends.cpu.jit import ONE, helper, kernel, signed, unsigned
from glp_gpu.backends.cpu.lines import (
    FETCH_AHEAD,
    Lines,
    fetch_batch,
    line_faults,
    lines_of,
    open_line,
    read_only,
    tasks,
)
from glp_gpu.backends.cpu.terms import COUNTS, NORMALIZED, PEARSON, SQUARES, cheap_pair, fill_pairs
from glp_gpu.common.arrays import Array, HostArray
from glp_gpu.common.blocks import Block
from glp_gpu.common.threads import ordered_map

#: Copies of each sum within a gene. One alone would make every addition wait for the last.
LANES = 4
#: Values whose terms are worked out together, with vector instructions.
PIECE = 512

Scratch = tuple[HostArray, HostArray, HostArray, HostArray]


class Job(NamedTuple):
    """`Summands` for one block, as Numba takes them. Per-cell arrays start at its first cell."""

    terms: HostArray
    rows: HostArray
    whole_numbers: bool
    setting: float
    factors: HostArray
    shares: HostArray
    clips: HostArray
    first_gene: int


def add_sums(block: Block, summands: Summands, table: HostArray, faults: HostArray) -> None:
    lines = lines_of(block)
    labels = summands.labels
    labels = np.zeros(block.shape[0], np.int16) if labels is None else labels[block.cells]
    factors = summands.cell_totals if summands.cell_scales is None else summands.cell_scales
    job = Job(
        terms=np.array(summands.terms),
        rows=read_only(labels),
        whole_numbers=summands.whole_numbers,
        setting=summands.min_count if summands.shares is None else summands.overdispersion,
        factors=read_only(np.empty(0) if factors is None else factors[block.cells]),
        shares=read_only(np.empty((0, 0)) if summands.shares is None else summands.shares),
        clips=read_only(np.empty(0) if summands.clips is None else summands.clips),
        first_gene=block.first_gene,
    )
    add = _add_cells if block.by_cell else _add_genes
    if summands.targets is None:
        faults |= add(lines, job, table)
        return
    for targets in summands.targets:
        rows = np.append(targets, np.int16(-1))[labels]
        faults |= add(lines, job._replace(rows=read_only(rows)), table)


def _scratch(lines: Lines) -> Scratch:
    """Room for a packed dense line, for noticing duplicates, and for a piece's terms."""
    room = lines.width if lines.indices is None else 0
    seen = np.zeros(lines.width, np.int32)
    place_type = np.int32 if lines.indices is None else lines.indices.dtype
    return (
        np.empty(room, lines.values.dtype),
        np.empty(room, place_type),
        seen,
        np.empty((2, PIECE)),
    )


def _add_cells(lines: Lines, job: Job, table: HostArray) -> int:
    """Threads take runs of the cells, sorted by row, and write to the table directly.

    Only a run's first row can be shared with the run before, so that one is summed apart.
    """
    cells = np.argsort(job.rows, kind="stable")[np.count_nonzero(job.rows < 0) :]
    if cells.size == 0:
        return 0

    def add_run(run: tuple[int, int]) -> tuple[int, HostArray, int]:
        own = cells[slice(*run)]
        first_row = np.zeros((1, *table.shape[1:]))
        found = _walk_cells(*lines[:3], own, job, table, first_row, _scratch(lines))
        return job.rows[own[0]], first_row, found

    faults = 0
    runs = tasks(np.r_[0, np.cumsum(np.diff(lines.pointers)[cells])])
    for row, first_row, found in ordered_map(add_run, runs):
        table[row] += first_row[0]
        faults |= found
    return faults


def _add_genes(lines: Lines, job: Job, table: HostArray) -> int:
    def add_run(run: tuple[int, int]) -> int:
        lanes = np.zeros((len(table) + 1, LANES, 2))
        return _walk_genes(*lines[:3], run, job, table, lanes, _scratch(lines))

    return int(np.bitwise_or.reduce([0, *ordered_map(add_run, tasks(lines.pointers))]))


@helper
def _place(table: Array, row: int, gene: int, layer: int) -> Any:
    return unsigned(2 * ((row * table.shape[1] + gene) * table.shape[2] + layer))


@helper
def _add_count(
    second: int, table: Array, place: Any, value: float, factor: float, min_count: float
) -> None:
    add_pair(table, place, 1.0, value)
    if second != COUNTS:
        pair = cheap_pair(second, value, factor, min_count)
        add_pair(table, place + unsigned(2), pair[0], pair[1])


@helper
def _fetch_short_cell(
    values: Array, indices: Array, pointers: Array, cells: Array, at: int, job: Job
) -> None:
    """A short cell is over before the next one arrives, so ask several cells ahead."""
    near, far = cells[min(at + 8, len(cells) - 1)], unsigned(cells[min(at + 16, len(cells) - 1)])
    prefetch(pointers, far)
    prefetch(job.rows, far)
    if pointers[near + 1] - pointers[near] < FETCH_AHEAD:
        for position in range(pointers[near], pointers[near + 1] + BATCH, BATCH):
            fetch_batch(values, unsigned(position))
            if indices is not None:
                fetch_batch(indices, unsigned(position))


@helper
def _add_sound_start(
    second: int, values: Array, genes: Array, span: Any, job: Job, cell: int, sums: Any
) -> Any:
    """The hottest loop: check a batch, and add its counts and a cheap `second` term.

    It stops at the first value that is not plain, and returns where. It waits on the table more
    than on anything else, so it fetches the values to come meanwhile, the next cell's too.
    """
    at, stop, upcoming = span
    table, base, width = sums
    stride, lowest = unsigned(2 if second == COUNTS else 2 * table.shape[2]), 0
    is_long = stop - at >= unsigned(FETCH_AHEAD)
    factor = job.factors[cell] if second == NORMALIZED else 0.0
    while at + unsigned(BATCH) <= stop:
        ahead = at + unsigned(FETCH_AHEAD)
        ahead = ahead if ahead < stop else upcoming + (ahead - stop)
        if is_long:
            fetch_batch(values, ahead)
            fetch_batch(genes, ahead)
        last = signed(genes[at + unsigned(BATCH - 1)])
        in_range = (signed(genes[at]) >= lowest) & (unsigned(last) < width)
        if not (
            in_range & batch_ascends(genes, at) & batch_is_counts(values, at, job.whole_numbers)
        ):
            break
        for step in range(BATCH):
            value = np.float64(values[at + unsigned(step)])
            place = base + stride * unsigned(genes[at + unsigned(step)])
            _add_count(second, table, place, value, factor, job.setting)
        at, lowest = at + unsigned(BATCH), last + 1
    while at < stop:
        value, gene = np.float64(values[at]), signed(genes[at])
        is_count = (value > 0) & (value <= MAX_VALUE)
        is_count &= (np.floor(value) == value) | (not job.whole_numbers)
        if not (is_count & (gene >= lowest) & (unsigned(gene) < width)):
            break
        _add_count(second, table, base + stride * unsigned(gene), value, factor, job.setting)
        at, lowest = at + ONE, gene + 1
    return at


@kernel
def _walk_cells(
    stored: Array,
    indices: Any,
    pointers: Array,
    cells: Array,
    job: Job,
    shared_table: Array,
    first_row: Array,
    scratch: Scratch,
) -> int:
    packed, places, seen, pairs = scratch
    n_fused = min(len(job.terms), 2) if job.terms[0] == COUNTS else 0
    if n_fused == 2 and job.terms[1] > NORMALIZED:
        n_fused = 0
    for at in range(len(cells)):
        cell = cells[at]
        _fetch_short_cell(stored, indices, pointers, cells, at, job)
        upcoming = unsigned(pointers[cells[min(at + 1, len(cells) - 1)]])
        values, genes, start, stop = open_line(
            stored, indices, unsigned(pointers[cell]), unsigned(pointers[cell + 1]), packed, places
        )
        table, row = shared_table, signed(job.rows[cell])
        if row == job.rows[cells[0]]:
            table, row = first_row, signed(0)

        if indices is None:
            upcoming = start
        sound, span = start, (start, stop, upcoming)
        sums = (table, _place(table, row, job.first_gene, signed(0)), unsigned(len(seen)))
        # A constant term lets the compiler drop the others from the loop.
        if n_fused == 1:
            sound = _add_sound_start(signed(COUNTS), values, genes, span, job, cell, sums)
        elif n_fused == 2 and job.terms[1] == SQUARES:
            sound = _add_sound_start(signed(SQUARES), values, genes, span, job, cell, sums)
        elif n_fused == 2:
            sound = _add_sound_start(signed(NORMALIZED), values, genes, span, job, cell, sums)
        checked = (start, sound, stop)
        faults = line_faults(values, genes, checked, job.whole_numbers, None, seen, at + 1)
        if faults:
            return faults

        for layer in range(len(job.terms)):
            term, base = job.terms[layer], _place(table, row, job.first_gene, layer)
            first = sound if layer < n_fused else start
            while first < stop:
                size = min(stop - first, unsigned(PIECE))
                if term >= NORMALIZED:
                    pairs[0, :size] = job.factors[cell]
                if term >= PEARSON:
                    pairs[1, :size] = job.clips[job.rows[cell]]
                    for i in range(size):
                        gene = unsigned(job.first_gene) + unsigned(genes[first + i])
                        pairs[0, i] *= job.shares[unsigned(job.rows[cell]), gene]
                fill_pairs(term, values, first, size, job.setting, pairs)
                for i in range(size):
                    place = base + unsigned(2 * table.shape[2]) * unsigned(genes[first + i])
                    add_pair(table, place, pairs[0, i], pairs[1, i])
                first += size
    return 0


@helper
def _lane(job: Job, cell: Any, turn: Any) -> Any:
    """Cells without a row add to the lanes of row -1, which nobody reads."""
    row = unsigned(job.rows[unsigned(cell)] + 1)
    return unsigned(2) * (row * unsigned(LANES) + turn % unsigned(LANES))


@helper
def _sum_gene(
    term: int, values: Array, cells: Array, span: Any, job: Job, gene: int, work: Any
) -> None:
    (first, stop), (pairs, lanes) = span, work
    if term == COUNTS:
        for k in range(first, stop):
            add_pair(lanes, _lane(job, cells[k], k), values[k] > 0, values[k])
        return
    while first < stop:
        size = min(stop - first, unsigned(PIECE))
        for i in range(size if term >= NORMALIZED else unsigned(0)):
            cell = unsigned(cells[first + i])
            pairs[0, i] = job.factors[cell]
            if term >= PEARSON:
                pairs[0, i] *= job.shares[job.rows[cell], gene]
                pairs[1, i] = job.clips[job.rows[cell]]
        fill_pairs(term, values, first, size, job.setting, pairs)
        for i in range(size):
            add_pair(lanes, _lane(job, cells[first + i], i), pairs[0, i], pairs[1, i])
        first += size


@kernel
def _walk_genes(
    stored: Array,
    indices: Any,
    pointers: Array,
    run: tuple[int, int],
    job: Job,
    table: Array,
    lanes: Array,
    scratch: Scratch,
) -> int:
    packed, places, seen, pairs = scratch
    for line in range(run[0], run[1]):
        values, cells, start, stop = open_line(
            stored, indices, unsigned(pointers[line]), unsigned(pointers[line + 1]), packed, places
        )
        span = (start, start, stop)
        faults = line_faults(values, cells, span, job.whole_numbers, job.rows, seen, line + 1)
        if faults:
            return faults
        gene = job.first_gene + line
        for layer in range(len(job.terms) if start < stop else 0):
            _sum_gene(job.terms[layer], values, cells, (start, stop), job, gene, (pairs, lanes))
            for row in range(len(table)):
                for lane in range(LANES):
                    for half in range(2):
                        table[row, gene, layer, half] += lanes[row + 1, lane, half]
                        lanes[row + 1, lane, half] = 0.0
    return 0
