"""Comparing cells with their neighbours."""

from typing import Any

import numpy as np

from glp_gpu.backends.contracts.neighbors import Graph, Links
from glp_gpu.backends.cpu.jit import helper, kernel, unsigned
from glp_gpu.backends.cpu.lines import lines_of
from glp_gpu.common.arrays import Array, HostArray
from glp_gpu.common.blocks import Block, line_ranges
from glp_gpu.common.threads import ordered_map

#: Whole counts up to this have their logarithm looked up.
TABLED_COUNTS = 8
TASK_VALUES = 1 << 19


def agreement(counts: Block, scales: HostArray, graph: Graph, columns: HostArray) -> HostArray:
    values, cells, pointers, n_cells = lines_of(counts)
    logs = np.log1p(np.arange(TABLED_COUNTS + 1)[:, None] * scales)
    sums = np.empty((len(columns), 3))

    def add_up(task: tuple[int, int]) -> None:
        own, scratch = slice(*task), (np.zeros(n_cells), np.empty(len(graph.batch_sizes)))
        _agree(values, cells, pointers, columns[own], scales, logs, graph, *scratch, sums[own])

    work = np.append(0, np.cumsum(np.diff(pointers)[columns]))
    list(ordered_map(add_up, line_ranges(work, TASK_VALUES)))
    return sums.T


@helper
def _around(levels: Array, neighbors: Array, cell: Any) -> float:
    """In three sums, so that the loads need not wait for one another's additions."""
    first = second = third = 0.0
    own, j = neighbors[cell], 0
    while j + 3 <= len(own):
        first += levels[np.uint32(own[unsigned(j)])]
        second += levels[np.uint32(own[unsigned(j + 1)])]
        third += levels[np.uint32(own[unsigned(j + 2)])]
        j += 3
    while j < len(own):
        first += levels[np.uint32(own[unsigned(j)])]
        j += 1
    return first + second + third


@helper
def _linked(links: Links, row: Any, means: Array) -> float:
    """The sum of the batch means at the other ends of a row's edges."""
    total = 0.0
    for k in range(unsigned(links.pointers[row]), unsigned(links.pointers[row + unsigned(1)])):
        total += links.n_edges[k] * means[np.uint32(links.batches[k])]
    return total


@kernel
def _agree(
    values: Array,
    cells: Any,
    pointers: Array,
    columns: Array,
    scales: Array,
    logs: Array,
    graph: Graph,
    levels: Array,
    means: Array,
    sums: Array,
) -> None:
    """Over the edges, Σ (L − m)(L' − m') = Σ LL' − Σ (Lm' + mL') + Σ mm', which skips the zeros."""
    for gene in range(len(columns)):
        start, stop = unsigned(pointers[columns[gene]]), unsigned(pointers[columns[gene] + 1])
        means[:] = 0.0
        squares = 0.0
        for k in range(start, stop):
            cell, count = unsigned(np.uint32(cells[k])), values[k]
            whole = unsigned(np.int64(min(count, TABLED_COUNTS)))
            level = logs[whole, cell] if whole == count else np.log1p(count * scales[cell])
            levels[cell] = level
            means[np.uint32(graph.batch_of[cell])] += level
            squares += level * level
        scatter, products = squares, 0.0
        for batch in range(len(means)):
            scatter -= means[batch] * means[batch] / graph.batch_sizes[batch]
            means[batch] /= graph.batch_sizes[batch]
        for batch in range(len(means)):
            if means[batch] != 0:  # each edge is among the links of both its ends
                products += means[batch] * _linked(graph.batch_links, unsigned(batch), means) / 2
        for k in range(start, stop):
            cell = unsigned(np.uint32(cells[k]))
            around = _around(levels, graph.neighbors, cell)
            products += levels[cell] * (around - _linked(graph.cell_links, cell, means))
        for k in range(start, stop):
            levels[np.uint32(cells[k])] = 0.0
        sums[gene, 0] = products / graph.neighbors.shape[1]
        sums[gene, 1], sums[gene, 2] = scatter, squares
