"""Any terms, over a block whose lines are genes."""

from typing import Any

from glp_gpu.backends.cpu.instructions import add_pair
from glp_gpu.backends.cpu.jit import helper, kernel, unsigned
from glp_gpu.backends.cpu.lines import LineRoom, line_faults, open_line
from glp_gpu.backends.cpu.terms import (
    COUNTS,
    NORMALIZED,
    PEARSON,
    PIECE,
    Piece,
    TermInputs,
    fill_pairs,
)
from glp_gpu.common.arrays import Array

#: Copies of each sum within a gene. One alone would make every addition wait for the last.
LANES = 4


@kernel
def sum_genes(
    stored: Array,
    indices: Any,
    pointers: Array,
    first_gene: int,
    whole_numbers: bool,
    run: tuple[int, int],
    rows: Array,
    table: Array,
    lanes: Array,
    room: LineRoom,
    terms: Array,
    inputs: TermInputs,
    piece: Piece,
) -> int:
    """Return the faults. `lanes` is (1 + table rows) × `LANES` × 2, and all zeros."""
    for line in range(run[0], run[1]):
        start, stop = unsigned(pointers[line]), unsigned(pointers[line + 1])
        values, cells, start, stop = open_line(
            stored, indices, start, stop, room.values, room.places
        )
        span = (start, start, stop)
        faults = line_faults(values, cells, span, whole_numbers, rows, room.seen, line)
        if faults:
            return faults
        gene = first_gene + line
        for layer in range(len(terms) if start < stop else 0):
            if terms[layer] == COUNTS:
                for k in range(start, stop):
                    add_pair(lanes, _lane(rows, cells[k], k), values[k] > 0, values[k])
            else:
                _sum_term(
                    terms[layer], values, cells, start, stop, gene, rows, inputs, piece, lanes
                )
            for row in range(len(table)):
                for lane in range(LANES):
                    for half in range(2):
                        table[row, gene, layer, half] += lanes[row + 1, lane, half]
                        lanes[row + 1, lane, half] = 0.0
    return 0


@helper
def _lane(rows: Array, cell: Any, turn: Any) -> Any:
    """A flat position in the lanes. Cells without a row add to the first, which nobody reads."""
    row = unsigned(rows[unsigned(cell)] + 1)
    return unsigned(2) * (row * unsigned(LANES) + turn % unsigned(LANES))


@helper
def _sum_term(
    term: int,
    values: Array,
    cells: Array,
    start: Any,
    stop: Any,
    gene: int,
    rows: Array,
    inputs: TermInputs,
    piece: Piece,
    lanes: Array,
) -> None:
    while start < stop:
        size = min(stop - start, unsigned(PIECE))
        for i in range(size):
            piece.values[i] = values[start + i]
        for i in range(size if term >= NORMALIZED else unsigned(0)):
            cell = unsigned(cells[start + i])
            if term >= PEARSON:
                share = inputs.shares[unsigned(inputs.share_rows[rows[cell]]), gene]
                piece.expected[i] = inputs.cell_totals[cell] * share
                piece.clips[i] = inputs.clips[rows[cell]]
            else:
                piece.values[i] *= inputs.cell_scales[cell]
        fill_pairs(term, inputs, piece, size)
        for i in range(size):
            add_pair(lanes, _lane(rows, cells[start + i], i), piece.first[i], piece.second[i])
        start += size
