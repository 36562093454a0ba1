"""Any one term, over a block of cells. Short cells share a piece, so that its vectors are full."""

from typing import Any

import numpy as np

from glp_gpu.backends.cpu.instructions import BATCH, add_pair, batch_is_counts
from glp_gpu.backends.cpu.jit import ONE, helper, kernel, signed, unsigned
from glp_gpu.backends.cpu.lines import LineRoom, batch_in_order, line_faults, open_line
from glp_gpu.backends.cpu.segments import Segments, fetch_ahead, row_start, visit_cell
from glp_gpu.backends.cpu.terms import (
    DEVIANCE,
    NORMALIZED,
    PEARSON,
    PIECE,
    Piece,
    TermInputs,
    fill_pairs,
    looked_up_deviance,
)
from glp_gpu.common.arrays import Array


@kernel
def sum_term_of_cells(
    stored: Array,
    indices: Any,
    pointers: Array,
    first_gene: int,
    whole_numbers: bool,
    segments: Segments,
    table: Array,
    first_row: Array,
    room: LineRoom,
    term: int,
    layer: int,
    inputs: TermInputs,
    piece: Piece,
) -> int:
    """Return the faults."""
    width, stride = unsigned(len(room.seen)), unsigned(2 * table.shape[2])
    for segment in range(len(segments.rows)):
        sums, row = table, segments.rows[segment]
        shares = inputs.shares[inputs.share_rows[row] if term >= PEARSON else 0, first_gene:]
        if term == PEARSON:
            piece.clips[:] = inputs.clips[row]
        if row == segments.rows[0]:
            sums, row = first_row, signed(0)
        base, size = row_start(sums, row, first_gene, layer), unsigned(0)
        for turn in range(segments.bounds[segment], segments.bounds[segment + 1]):
            cell, upcoming = visit_cell(stored, indices, pointers, segments.cells, turn)
            start, stop = unsigned(pointers[cell]), unsigned(pointers[cell + ONE])
            values, genes, start, stop = open_line(
                stored, indices, start, stop, room.values, room.places
            )
            upcoming = start if indices is None else upcoming
            span = (
                start,
                _sound_end(values, genes, start, stop, upcoming, width, whole_numbers),
                stop,
            )
            faults = line_faults(values, genes, span, whole_numbers, None, room.seen, turn)
            if faults:
                return faults
            if term == DEVIANCE and _has_logs(inputs, inputs.cell_totals[cell]):
                logs = inputs.logs_by_total[unsigned(np.int64(inputs.cell_totals[cell]))]
                for k in range(start, stop):
                    gene = unsigned(genes[k])
                    added = looked_up_deviance(np.float64(values[k]), logs[gene], inputs)
                    add_pair(sums, base + stride * gene, added, 0.0)
                continue
            while start < stop:
                taken = min(stop - start, unsigned(PIECE) - size)
                _take(term, values, genes, start, taken, inputs, shares, cell, piece, size)
                start, size = start + taken, size + taken
                if size == PIECE:
                    _add_piece(term, inputs, piece, size, sums, base, stride)
                    size = unsigned(0)
        _add_piece(term, inputs, piece, size, sums, base, stride)
    return 0


@helper
def _has_logs(inputs: TermInputs, total: float) -> bool:
    return bool((total >= 0) & (total < len(inputs.logs_by_total)) & (np.floor(total) == total))


@helper
def _sound_end(
    values: Array, genes: Array, start: Any, stop: Any, upcoming: Any, width: Any, whole: bool
) -> Any:
    """How far whole batches show a cell to be free of faults. The last overlaps the one before."""
    at, last_gene = start, signed(-1)
    while at < stop and start + unsigned(BATCH) <= stop:
        fetch_ahead(values, genes, at, stop, upcoming)
        first = min(at, stop - unsigned(BATCH))
        in_order = batch_in_order(genes, first, last_gene if first == at else signed(-1), width)
        if not (in_order & batch_is_counts(values, first, whole)):
            break
        at = first + unsigned(BATCH)
        last_gene = signed(genes[at - ONE])
    return at


@helper
def _take(
    term: int,
    values: Array,
    genes: Array,
    start: Any,
    taken: Any,
    inputs: TermInputs,
    shares: Array,
    cell: Any,
    piece: Piece,
    size: Any,
) -> None:
    """Append some values of a cell to the `size` that a piece holds."""
    if term >= PEARSON:
        total = inputs.cell_totals[cell]
        for i in range(taken):
            gene = unsigned(genes[start + i])
            piece.values[size + i], piece.places[size + i] = values[start + i], gene
            piece.expected[size + i] = total * shares[gene]
    else:
        scale = inputs.cell_scales[cell] if term >= NORMALIZED else 1.0
        for i in range(taken):
            piece.values[size + i] = values[start + i] * scale
            piece.places[size + i] = genes[start + i]


@helper
def _add_piece(
    term: int, inputs: TermInputs, piece: Piece, size: Any, sums: Array, base: Any, stride: Any
) -> None:
    fill_pairs(term, inputs, piece, size)
    for i in range(size):
        add_pair(sums, base + stride * unsigned(piece.places[i]), piece.first[i], piece.second[i])
