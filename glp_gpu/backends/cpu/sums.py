"""Per-gene sums for groups of cells.

A gene's two sums lie side by side as float64, so a non-zero costs one vector addition. That is as
quick as packing both into one integer, and it cannot overflow.
"""

from typing import Any, NamedTuple

import numpy as np

from glp_gpu.arrays import Array, HostArray
from glp_gpu.backends.cpu.jit import add_pair, helper, kernel, prefetch, signed, unsigned
from glp_gpu.backends.cpu.lines import (
    BAD_INDEX,
    Lines,
    line_faults,
    lines_of,
    open_line,
    read_only,
    tasks,
)
from glp_gpu.backends.cpu.terms import COUNTS, NORMALIZED, PEARSON, SQUARES, term_pair
from glp_gpu.backends.records import Summands
from glp_gpu.blocks import Block
from glp_gpu.threads import ordered_map

#: Copies of each sum within a gene. One alone would make every addition wait for the last.
LANES = 4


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
    factors = summands.cell_factors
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


def _scratch(lines: Lines) -> tuple[HostArray, HostArray, HostArray]:
    """Room for a packed dense line, and for noticing duplicates."""
    room = lines.width if lines.indices is None else 0
    seen = np.zeros(lines.width, np.int32)
    place_type = np.int32 if lines.indices is None else lines.indices.dtype
    return np.empty(room, lines.values.dtype), np.empty(room, place_type), seen


def _add_cells(lines: Lines, job: Job, table: HostArray) -> int:
    """Threads take runs of the cells, sorted by row, and write to the table directly.

    Only a run's first row can be shared with the run before, so that one is summed apart.
    """
    cells = np.argsort(job.rows, kind="stable")[np.count_nonzero(job.rows < 0) :]
    if cells.size == 0:
        return 0

    def add_run(run: tuple[int, int]) -> tuple[int, HostArray, int]:
        own = cells[slice(*run)]
        first_row = np.zeros((len(table), 1, *table.shape[2:]))
        found = _walk_cells(*lines[:3], own, job, table, first_row, *_scratch(lines))
        return job.rows[own[0]], first_row, found

    faults = 0
    runs = tasks(np.r_[0, np.cumsum(np.diff(lines.pointers)[cells])])
    for row, first_row, found in ordered_map(add_run, runs):
        table[:, row] += first_row[:, 0]
        faults |= found
    return faults


def _add_genes(lines: Lines, job: Job, table: HostArray) -> int:
    def add_run(run: tuple[int, int]) -> int:
        lanes = np.zeros((table.shape[1] + 1, LANES, 2))
        return _walk_genes(*lines[:3], *run, job, table, lanes, *_scratch(lines))

    return int(np.bitwise_or.reduce([0, *ordered_map(add_run, tasks(lines.pointers))]))


@helper
def _count_cell(
    values: Array, genes: Array, start: Any, stop: Any, table: Array, base: Any, upcoming: Any
) -> None:
    """The hottest loop. It waits on the table, so it fetches the next cell meanwhile."""
    while start + unsigned(16) <= stop:
        for byte in range(0, 16 * values.itemsize, 64):
            prefetch(values, upcoming + unsigned(byte // values.itemsize))
        for byte in range(0, 16 * genes.itemsize, 64):
            prefetch(genes, upcoming + unsigned(byte // genes.itemsize))
        for step in range(16):
            k = start + unsigned(step)
            add_pair(table, base + unsigned(2) * unsigned(genes[k]), 1.0, values[k])
        start += unsigned(16)
        upcoming += unsigned(16)
    for k in range(start, stop):
        add_pair(table, base + unsigned(2) * unsigned(genes[k]), 1.0, values[k])


@helper
def _has_zero(values: Array, start: Any, stop: Any) -> bool:
    found = False
    for k in range(start, stop):
        found |= values[k] == np.float32(0)
    return found


@helper
def _sum_cell(
    term: int, values: Array, genes: Array, span: Any, job: Job, cell: int, table: Array, base: Any
) -> None:
    row = unsigned(job.rows[cell])
    factor = job.factors[cell] if term >= NORMALIZED else 0.0
    clip = job.clips[row] if term >= PEARSON else 0.0
    for k in range(span[0], span[1]):
        gene = unsigned(genes[k])
        share = job.shares[row, unsigned(job.first_gene) + gene] if term >= PEARSON else 0.0
        first, second = term_pair(term, np.float64(values[k]), factor, share, clip, job.setting)
        add_pair(table, base + unsigned(2) * gene, first, second)


@kernel
def _walk_cells(
    stored: Array,
    indices: Array,
    pointers: Array,
    cells: Array,
    job: Job,
    shared_table: Array,
    first_row: Array,
    packed: Array,
    places: Array,
    seen: Array,
) -> int:
    faults = 0
    for at in range(len(cells)):
        cell = cells[at]
        upcoming = unsigned(pointers[cells[min(at + 1, len(cells) - 1)]])
        values, genes, start, stop = open_line(
            stored, indices, unsigned(pointers[cell]), unsigned(pointers[cell + 1]), packed, places
        )
        faults |= line_faults(values, genes, start, stop, job.whole_numbers, None, seen, at + 1)
        if faults:
            break
        if indices is None:
            upcoming = unsigned(0)
        table, row = shared_table, np.int64(job.rows[cell])
        if row == job.rows[cells[0]]:
            table, row = first_row, signed(0)
        for layer in range(len(job.terms)):
            term, span = job.terms[layer], (start, stop)
            base = unsigned(2 * ((layer * table.shape[1] + row) * table.shape[2] + job.first_gene))
            # A constant term lets the compiler drop the others from the loop.
            if term == COUNTS and not _has_zero(values, start, stop):
                _count_cell(values, genes, start, stop, table, base, upcoming)
            elif term == SQUARES:
                _sum_cell(signed(SQUARES), values, genes, span, job, cell, table, base)
            elif term == NORMALIZED:
                _sum_cell(signed(NORMALIZED), values, genes, span, job, cell, table, base)
            else:
                _sum_cell(term, values, genes, span, job, cell, table, base)
    return faults


@helper
def _sum_gene(
    term: int, values: Array, cells: Array, span: Any, job: Job, gene: int, lanes: Array
) -> None:
    """Cells without a row add to the lanes of row -1, which nobody reads."""
    for k in range(span[0], span[1]):
        cell = unsigned(cells[k])
        row = job.rows[cell]
        factor = job.factors[cell] if term >= NORMALIZED else 0.0
        share = job.shares[row, gene] if term >= PEARSON and row >= 0 else 0.0
        clip = job.clips[row] if term >= PEARSON else 0.0
        first, second = term_pair(term, np.float64(values[k]), factor, share, clip, job.setting)
        lane = unsigned(row + 1) * unsigned(LANES) + k % unsigned(LANES)
        add_pair(lanes, unsigned(2) * lane, first, second)


@kernel
def _walk_genes(
    stored: Array,
    indices: Array,
    pointers: Array,
    first: int,
    last: int,
    job: Job,
    table: Array,
    lanes: Array,
    packed: Array,
    places: Array,
    seen: Array,
) -> int:
    faults = 0
    for line in range(first, last):
        values, cells, start, stop = open_line(
            stored, indices, unsigned(pointers[line]), unsigned(pointers[line + 1]), packed, places
        )
        faults |= line_faults(
            values, cells, start, stop, job.whole_numbers, job.rows, seen, line + 1
        )
        if faults & BAD_INDEX:
            break
        gene, span = job.first_gene + line, (start, stop)
        for layer in range(len(job.terms) if start < stop else 0):
            term = job.terms[layer]
            if term == COUNTS:
                _sum_gene(signed(COUNTS), values, cells, span, job, gene, lanes)
            else:
                _sum_gene(term, values, cells, span, job, gene, lanes)
            for row in range(table.shape[1]):
                for lane in range(LANES):
                    for half in range(2):
                        table[layer, row, gene, half] += lanes[row + 1, lane, half]
                        lanes[row + 1, lane, half] = 0.0
    return faults
