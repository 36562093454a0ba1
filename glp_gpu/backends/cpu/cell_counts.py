"""The hottest loop: it checks a block of cells, and adds up their counts.

Their squares (if `min_count` is given) and their scaled values (if `scaling` is) cost so little
that they are added on the way, to the next layers of the table.
"""

from typing import Any

import numpy as np

from glp_gpu.backends.cpu.instructions import BATCH, add_pair, batch_is_counts
from glp_gpu.backends.cpu.jit import ONE, helper, kernel, separate, signed, unsigned
from glp_gpu.backends.cpu.lines import LineRoom, batch_in_order, line_faults, open_line
from glp_gpu.backends.cpu.scaled import Scaling, add_scaled, move_pairs
from glp_gpu.backends.cpu.segments import Segments, fetch_ahead, row_start, visit_cell
from glp_gpu.backends.cpu.words import add_words, move_words
from glp_gpu.common.arrays import Array


@kernel
def count_cells(
    stored: Array,
    indices: Any,
    pointers: Array,
    first_gene: int,
    whole_numbers: bool,
    segments: Segments,
    table: Array,
    first_row: Array,
    room: LineRoom,
    words: Array,
    fewest_packed: int,
    min_count: float | None,
    scaling: Scaling | None,
) -> int:
    """Return the faults. Segments of under `fewest_packed` cells go straight to the table."""
    width, stride = unsigned(len(words)), unsigned(2 * table.shape[2])
    lowest_counted = None if min_count is None else signed(np.ceil(min(min_count, 2.0**30)))
    for segment in range(len(segments.rows)):
        sums, row = table, segments.rows[segment]
        if row == segments.rows[0]:
            sums, row = first_row, signed(0)
        base = row_start(sums, row, first_gene, signed(0))
        scaled_sums = (sums, base + unsigned(2 if min_count is None else 4), stride)
        turns = range(segments.bounds[segment], segments.bounds[segment + 1])
        packs = len(turns) >= fewest_packed
        for turn in turns:
            cell, upcoming = visit_cell(stored, indices, pointers, segments.cells, turn)
            start, stop = unsigned(pointers[cell]), unsigned(pointers[cell + ONE])
            values, genes, start, stop = open_line(
                stored, indices, start, stop, room.values, room.places
            )
            upcoming = start if indices is None else upcoming

            at, fits_words = start, packs
            while at + unsigned(BATCH) <= stop:
                if fits_words:
                    span = (start, at, stop, upcoming)
                    reached = _add_small_values(words, values, genes, span, lowest_counted)
                    at, fits_words = reached, reached > at  # a cell of large values is given up
                if at + unsigned(BATCH) > stop:
                    break
                fetch_ahead(values, genes, at, stop, upcoming)
                previous = signed(genes[at - ONE]) if at > start else signed(-1)
                in_order = batch_in_order(genes, at, previous, width)
                if not (in_order & batch_is_counts(values, at, whole_numbers)):
                    break
                for step in range(BATCH):
                    k = at + unsigned(step)
                    _add_value(sums, base + stride * unsigned(genes[k]), values[k], min_count)
                at += unsigned(BATCH)
            if at < stop:
                checked = (start, at, stop)
                faults = line_faults(values, genes, checked, whole_numbers, None, room.seen, turn)
                if faults:
                    return faults
                for k in range(at, stop):
                    _add_value(sums, base + stride * unsigned(genes[k]), values[k], min_count)
            if scaling is not None:
                target = (scaling.pairs, unsigned(0), unsigned(2)) if packs else scaled_sums
                add_scaled(values, genes, start, stop, scaling, cell, target)
        if packs:
            move_words(words, sums, base, stride, min_count)
            if scaling is not None:
                move_pairs(scaling.pairs, scaled_sums)
    return 0


@separate
def _add_small_values(words: Array, values: Array, genes: Array, span: Any, min_count: Any) -> Any:
    """Go on through a cell for as long as its batches are sound and fit the words. Say how far."""
    (start, at, stop, upcoming), width = span, unsigned(len(words))
    previous, last = signed(genes[at - ONE]) if at > start else signed(-1), stop - unsigned(BATCH)
    while at <= last:
        fetch_ahead(values, genes, at, stop, upcoming)
        if not batch_in_order(genes, at, previous, width):
            return at
        previous = signed(genes[at + unsigned(BATCH - 1)])
        if not add_words(words, values, genes, at, 0, min_count):
            return at
        at += unsigned(BATCH)
    # Less than a batch is left. Take the cell's last, without what is added already.
    if at < stop and batch_in_order(genes, last, signed(-1), width):
        return stop if add_words(words, values, genes, last, at - last, min_count) else at
    return at


@helper
def _add_value(table: Array, place: Any, stored: Any, min_count: float | None) -> None:
    value = np.float64(stored)
    add_pair(table, place, 1.0 if value > 0 else 0.0, value)
    if min_count is not None:
        add_pair(table, place + unsigned(2), 1.0 if value >= min_count else 0.0, value * value)
