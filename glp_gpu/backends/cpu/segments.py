"""The order in which a block's cells are added up: by their row of the table, in segments."""

from typing import Any, NamedTuple

import numpy as np

from glp_gpu.backends.cpu.instructions import BATCH, fetch_batch, prefetch
from glp_gpu.backends.cpu.jit import ONE, helper, unsigned
from glp_gpu.backends.cpu.lines import FETCH_AHEAD, Lines, task_size
from glp_gpu.backends.cpu.words import PACKED_CELLS
from glp_gpu.common.arrays import Array, HostArray


class Segments(NamedTuple):
    """Runs of at most `PACKED_CELLS` cells that add to one row of the table."""

    #: The cells, sorted by row. Empty if they come as they are stored.
    cells: HostArray
    #: Where each segment starts among those, and where the last one stops.
    bounds: HostArray
    rows: HostArray


def segments_by_task(lines: Lines, rows: HostArray | None, n_rows: int) -> list[Segments]:
    """Tasks for the threads. They follow from the data alone, and so do the sums.

    `rows` has each cell's row, or -1 to leave it out. None: all cells have row 0.
    """
    n_cells = len(lines.pointers) - 1
    if rows is None:
        cells, row_starts = np.empty(0, np.int64), np.array([0, n_cells])
    else:
        cells = np.argsort(rows, kind="stable")
        row_starts = np.searchsorted(rows, np.arange(n_rows, dtype=rows.dtype), sorter=cells)
        row_starts = np.append(row_starts, n_cells)
    first, per_cell = int(row_starts[0]), lines.mean_length
    step = max(1, int(task_size(int(per_cell * (n_cells - first))) / max(per_cell, 1)))
    tasks = []
    for start in range(first, n_cells, step):
        stop = min(start + step, n_cells)
        inner = row_starts[slice(*np.searchsorted(row_starts, [start, stop]))]
        bounds = np.append(np.union1d(inner, np.arange(start, stop, PACKED_CELLS)), stop)
        tasks.append(Segments(cells, bounds, np.searchsorted(row_starts, bounds[:-1], "right") - 1))
    return tasks


@helper
def visit_cell(
    values: Array, indices: Any, pointers: Array, cells: Array, at: int
) -> tuple[Any, Any]:
    """The cell whose turn it is, and the position at which to go on fetching after its end."""
    if len(cells) == 0:
        return unsigned(at), unsigned(pointers[unsigned(at) + ONE])
    # Scattered short cells are over before their values arrive, so ask several cells ahead.
    last = len(cells) - 1
    prefetch(pointers, unsigned(cells[min(at + 16, last)]))
    near = unsigned(cells[min(at + 8, last)])
    if pointers[near + ONE] - pointers[near] < FETCH_AHEAD:
        for position in range(pointers[near], pointers[near + ONE] + BATCH, BATCH):
            fetch_batch(values, unsigned(position))
            if indices is not None:
                fetch_batch(indices, unsigned(position))
    cell = unsigned(cells[at])
    if pointers[cell + ONE] - pointers[cell] < FETCH_AHEAD:  # so `fetch_ahead` asks for nothing new
        return cell, unsigned(pointers[cell + ONE] - FETCH_AHEAD)
    return cell, unsigned(pointers[unsigned(cells[min(at + 1, last)])])


@helper
def fetch_ahead(values: Array, genes: Array, at: Any, stop: Any, upcoming: Any) -> None:
    """Ask for the batch that is `FETCH_AHEAD` values on, which may be in the next cell."""
    ahead = at + unsigned(FETCH_AHEAD)
    ahead = ahead if ahead < stop else upcoming + (ahead - stop)
    fetch_batch(values, ahead)
    fetch_batch(genes, ahead)


@helper
def row_start(table: Array, row: int, first_gene: int, layer: int) -> Any:
    """The flat position in a table of the first pair that a segment adds to."""
    return unsigned(2 * ((row * table.shape[1] + first_gene) * table.shape[2] + layer))
