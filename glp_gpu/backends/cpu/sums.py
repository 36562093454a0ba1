"""Per-gene sums for groups of cells: which kernel adds what, and on which thread."""

import numpy as np

from glp_gpu.backends.contracts.passes import Summands, Term
from glp_gpu.backends.cpu.cell_counts import count_cells
from glp_gpu.backends.cpu.cell_terms import sum_term_of_cells
from glp_gpu.backends.cpu.dense_counts import count_dense_cells
from glp_gpu.backends.cpu.gene_sums import LANES, sum_genes
from glp_gpu.backends.cpu.lines import LineRoom, Lines, lines_of, read_only, tasks
from glp_gpu.backends.cpu.scaled import Scaling, has_small_values
from glp_gpu.backends.cpu.segments import Segments, segments_by_task
from glp_gpu.backends.cpu.terms import Piece, TermInputs
from glp_gpu.backends.cpu.words import word_type
from glp_gpu.common.arrays import HostArray
from glp_gpu.common.blocks import Block
from glp_gpu.common.threads import ordered_map


def add_sums(block: Block, summands: Summands, table: HostArray, faults: HostArray) -> None:
    lines, inputs = lines_of(block), TermInputs.of(summands, block, len(table))
    labels = None if summands.labels is None else summands.labels[block.cells]
    add = _add_cells if block.by_cell else _add_genes
    if summands.targets is None:
        faults |= add(block, lines, labels, summands, inputs, table)
        return
    for targets in summands.targets:
        if labels is not None:
            rows = np.append(targets, np.int16(-1)).take(labels)
        elif targets[0] == 0:
            rows = None
        else:
            rows = np.full(block.shape[0], targets[0])
        faults |= add(block, lines, rows, summands, inputs, table)


def _cheap_terms(summands: Summands, lines: Lines) -> list[Term]:
    """The first terms, which `count_cells` adds: the counts, their squares, and one scaled term."""
    if Term.COUNTS not in summands.terms:
        return []
    cheap = [Term.COUNTS, Term.SQUARES, Term.NORMALIZED]
    may_log = Term.LOG1P in summands.terms and Term.NORMALIZED not in summands.terms
    if may_log and summands.whole_numbers and has_small_values(lines):
        cheap.append(Term.LOG1P)
    return [term for term in summands.terms if term in cheap]


def _add_cells(
    block: Block,
    lines: Lines,
    rows: HostArray | None,
    summands: Summands,
    inputs: TermInputs,
    table: HostArray,
) -> int:
    """Threads take runs of the cells, sorted by row, and write to the table directly.

    Only a run's first row can be shared with the run before, so that one is summed apart.
    """
    terms = summands.terms
    cheap = _cheap_terms(summands, lines)
    word = word_type(lines, has_squares=Term.SQUARES in cheap)
    is_scaled = Term.NORMALIZED in cheap or Term.LOG1P in cheap
    matrix = (lines.values, lines.indices, lines.pointers, block.first_gene, summands.whole_numbers)

    def add_run(segments: Segments) -> tuple[int, HostArray, int]:
        first_row, faults = np.zeros((1, *table.shape[1:])), 0
        if lines.indices is None and cheap == [Term.COUNTS]:
            faults |= count_dense_cells(
                lines.values,
                block.first_gene,
                summands.whole_numbers,
                segments,
                table,
                first_row,
                detected=np.zeros(lines.width, np.int32),
                totals=np.zeros(lines.width),
            )
        elif cheap:
            faults |= count_cells(
                *matrix,
                segments,
                table,
                first_row,
                LineRoom.of(lines),
                words=np.zeros(lines.width, word),
                # Emptying the words costs about as much as one value for each gene.
                fewest_packed=int(lines.width / max(lines.mean_length, 1)),
                min_count=inputs.min_count if Term.SQUARES in cheap else None,
                scaling=Scaling.of(cheap[-1], lines, inputs) if is_scaled else None,
            )
        for layer in range(len(cheap), len(terms)):
            faults |= sum_term_of_cells(
                *matrix,
                segments,
                table,
                first_row,
                LineRoom.of(lines),
                term=int(terms[layer]),
                layer=layer,
                inputs=inputs,
                piece=Piece.empty(),
            )
        return segments.rows[0], first_row, faults

    faults = 0
    for row, first_row, found in ordered_map(add_run, segments_by_task(lines, rows, len(table))):
        table[row] += first_row[0]
        faults |= found
    return faults


def _add_genes(
    block: Block,
    lines: Lines,
    rows: HostArray | None,
    summands: Summands,
    inputs: TermInputs,
    table: HostArray,
) -> int:
    matrix = (lines.values, lines.indices, lines.pointers, block.first_gene, summands.whole_numbers)
    row_of_cell = read_only(np.zeros(lines.width, np.int16) if rows is None else rows)

    def add_run(run: tuple[int, int]) -> int:
        return sum_genes(
            *matrix,
            run,
            row_of_cell,
            table,
            lanes=np.zeros((1 + len(table), LANES, 2)),
            room=LineRoom.of(lines),
            terms=np.array(summands.terms),
            inputs=inputs,
            piece=Piece.empty(),
        )

    return int(np.bitwise_or.reduce([0, *ordered_map(add_run, tasks(lines.pointers))]))
