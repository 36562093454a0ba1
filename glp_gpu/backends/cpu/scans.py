"""Light passes over a block: cell totals, and the values above a threshold or of some genes."""

from typing import Any

import numpy as np

from glp_gpu.backends.contracts.passes import Entries
from glp_gpu.backends.cpu.instructions import BATCH, fetch_batch
from glp_gpu.backends.cpu.jit import helper, kernel, signed, unsigned, vectorised
from glp_gpu.backends.cpu.lines import FETCH_AHEAD, lines_of, read_only, tasks
from glp_gpu.common.arrays import Array, HostArray
from glp_gpu.common.blocks import BROKEN_INDICES, Block
from glp_gpu.common.threads import ordered_map


def add_cell_totals(block: Block, counted: HostArray | None, totals: HostArray) -> None:
    lines = lines_of(block)
    counted = None if counted is None else read_only(counted[block.genes])

    def add_run(run: tuple[int, int]) -> tuple[slice, HostArray]:
        cells = slice(*run) if block.by_cell else slice(0, block.shape[0])
        part = np.zeros(cells.stop - cells.start)
        _total_lines(*lines, *run, block.by_cell, counted, part)
        return cells, part

    for cells, part in ordered_map(add_run, tasks(lines.pointers)):
        totals[block.cells][cells] += part


@vectorised
def _total(values: Array, start: Any, stop: Any) -> float:
    total = 0.0
    for k in range(start, stop):
        total += values[k]
    return total


@kernel
def _total_lines(
    values: Array,
    indices: Any,
    pointers: Array,
    width: int,
    first: int,
    last: int,
    by_cell: bool,
    counted: Array | None,
    totals: Array,
) -> None:
    for line in range(first, last):
        start, stop = unsigned(pointers[line]), unsigned(pointers[line + 1])
        if by_cell and counted is None:
            totals[line - first] = _total(values, start, stop)
            continue
        for k in range(start, stop):
            place = k - start if indices is None else unsigned(indices[k])
            if place >= unsigned(width):  # `add_sums` reports it
                continue
            if counted is None or counted[place if by_cell else unsigned(line)]:
                totals[unsigned(line - first) if by_cell else place] += values[k]


def values_above(block: Block, labels: HostArray, thresholds: HostArray) -> Entries:
    lines = lines_of(block)
    labels, thresholds = read_only(labels[block.cells]), read_only(thresholds)
    # Along a gene the label changes, so values are first held against the gene's lowest threshold.
    lowest = read_only(np.empty(0, thresholds.dtype) if block.by_cell else thresholds.min(axis=0))

    def search_run(run: tuple[int, int]) -> HostArray:
        room = 1 << 18  # what is not written takes no memory, and too little means a second scan
        while True:
            found = np.empty((room, 3))
            count = _find_above(
                *lines, *run, block.by_cell, labels, thresholds, lowest, block.first_gene, found
            )
            if count <= room:
                return found[:count].copy()
            room = count

    found = np.concatenate([np.empty((0, 3)), *ordered_map(search_run, tasks(lines.pointers))])
    cells, genes = found[:, 0].astype(np.int64), found[:, 1].astype(np.int64)
    return Entries(cells + block.first_cell, genes, found[:, 2])


@helper
def _skip_low(values: Array, indices: Array, start: Any, at: Any, stop: Any, bounds: Array) -> Any:
    """Pass over the whole batches in which no value exceeds the bound of its place."""
    last = unsigned(len(bounds) - 1)
    while at + unsigned(BATCH) <= stop:
        fetch_batch(values, at + unsigned(FETCH_AHEAD))
        if indices is not None:
            fetch_batch(indices, at + unsigned(FETCH_AHEAD))
        for step in range(BATCH):
            k = at + unsigned(step)
            place = k - start if indices is None else unsigned(indices[k])
            if values[k] > bounds[min(place, last)]:
                return at
        at += unsigned(BATCH)
    return at


@kernel
def _find_above(
    values: Array,
    indices: Any,
    pointers: Array,
    width: int,
    first: int,
    last: int,
    by_cell: bool,
    labels: Array,
    thresholds: Array,
    lowest: Array,
    first_gene: int,
    found: Array,
) -> int:
    """Fill `found` with cell, gene and value as far as it goes, and count all there are."""
    count = 0
    for line in range(first, last):
        if by_cell and labels[line] < 0:
            continue
        start, stop = unsigned(pointers[line]), unsigned(pointers[line + 1])
        # No value at or below these can matter: a cell's thresholds, or a gene's lowest.
        if by_cell:
            bounds = thresholds[labels[line], first_gene : first_gene + width]
        else:
            bounds = lowest[first_gene + line : first_gene + line + 1]
        at = start
        while at < stop:
            at = _skip_low(values, indices, start, at, stop, bounds)
            for k in range(at, min(at + unsigned(BATCH), stop)):
                place = k - start if indices is None else unsigned(indices[k])
                if place >= unsigned(width):
                    continue
                cell = unsigned(line) if by_cell else place
                gene = unsigned(first_gene) + (place if by_cell else unsigned(line))
                if labels[cell] >= 0 and values[k] > thresholds[unsigned(labels[cell]), gene]:
                    if count < len(found):
                        found[count, 0], found[count, 1], found[count, 2] = cell, gene, values[k]
                    count += 1
            at += unsigned(BATCH)
    return count


def marked_positions(marks: HostArray, indices: HostArray) -> HostArray:
    found = np.empty(len(indices), np.int64)
    if (count := _find_marked(read_only(marks), read_only(indices), found)) < 0:
        raise ValueError(BROKEN_INDICES)
    return found[:count]


@kernel
def _find_marked(marks: Array, indices: Array, found: Array) -> int:
    """Every position is written and only a marked one kept, so no branch is mispredicted."""
    count = unsigned(0)
    for k in range(len(indices)):
        place = unsigned(indices[k])
        if place >= len(marks):
            return -1
        found[count] = k
        count += unsigned(marks[place])
    return int(signed(count))
