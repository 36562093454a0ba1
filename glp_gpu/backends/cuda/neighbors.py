"""Launchers of the kernels that gather a sketch and compare neighbours."""

from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from glp_gpu.backends.contracts.neighbors import Graph, entry_floors
from glp_gpu.backends.cuda.modules import ceil_div, device_limits, launch
from glp_gpu.backends.cuda.passes import line_arguments, line_grid
from glp_gpu.common.arrays import Array
from glp_gpu.common.blocks import Block

THREADS, WARP = 256, 32
#: The cells that are searched first. Each search raises the floors for a larger one.
FIRST_CELLS, GROWTH = 1024, 8
#: The dot products that are held at once.
STRIPE_VALUES = 1 << 26
#: Each has a value for every cell of the sketch, which should stay in the cache.
AGREEMENT_BLOCKS_PER_MULTIPROCESSOR = 2
AGREEMENT_THREADS = 512


def keep_largest(block: Block, wanted: Array, slots: Array, largest: Array) -> None:
    types, lines = line_arguments(block)
    slots, first = slots[block.genes], 0
    while first < block.n_lines:
        last = max(FIRST_CELLS, GROWTH * first) if block.by_cell else block.n_lines
        launch(
            "sketch.cu",
            f"keep_largest<{types}>",
            line_grid(block),
            THREADS,
            **lines,
            first_line=first,
            n_lines=min(last, block.n_lines) - first,
            by_cell=block.by_cell,
            first_cell=block.first_cell,
            wanted=wanted[block.cells],
            slots=slots,
            floors=entry_floors(slots, largest),
            n_kept=largest.shape[1],
            largest=largest,
        )
        first = last


def gather_cells(blocks: Sequence[Block], row_of: Array, shape: tuple[int, int]) -> Block:
    # The sizes of the genes, after a 0, and last whether float32 is too narrow.
    counters = cupy.zeros(shape[1] + 2, np.int64)

    def visit(cursors: Array, rows: Array | None, copies: Array | None) -> None:
        is_wide = copies is not None and copies.dtype == np.float64
        for block in blocks:
            types, lines = line_arguments(block)
            launch(
                "sketch.cu",
                f"copy_cells<{types}>",
                line_grid(block),
                THREADS,
                **lines,
                n_lines=block.n_lines,
                by_cell=block.by_cell,
                row_of=row_of[block.cells],
                cursors=cursors[block.genes].view(np.uint64),
                n_inexact=counters[-1:].view(np.uint64),
                rows=rows,
                floats=None if is_wide else copies,
                doubles=copies if is_wide else None,
            )

    visit(counters[1:-1], None, None)
    running = cupy.cumsum(counters)
    n_values, with_inexact = running[-2:].tolist()  # waits for the device
    values = cupy.empty(n_values, np.float32 if with_inexact == n_values else np.float64)
    indices = cupy.empty(n_values, np.int32)
    if n_values:
        visit(running[:-2].copy(), indices, values)
    return Block(values, indices, running[:-1], shape, by_cell=False)


def linear_map(block: Block) -> Any:
    """Dense, for cuBLAS."""
    matrix = cupy.zeros((block.n_lines, block.width))
    lines = cupy.searchsorted(block.pointers, cupy.arange(block.values.size), side="right") - 1
    matrix[lines, block.indices] = block.values
    return matrix


def nearest(points: Array, k: int) -> Array:
    n_points, lengths = len(points), (points * points).sum(axis=1)
    neighbors: Array = cupy.empty((n_points, k), np.int32)
    height = ceil_div(n_points, ceil_div(n_points * n_points, STRIPE_VALUES))
    for first in range(0, n_points, height):
        dots = points[first : first + height] @ points.T
        launch(
            "neighbors.cu",
            "find_nearest",
            (ceil_div(len(dots) * WARP, THREADS),),
            THREADS,
            dots=cupy.ascontiguousarray(dots),
            lengths=lengths,
            n_points=n_points,
            first=first,
            n_rows=len(dots),
            k=k,
            neighbors=neighbors,
        )
        del dots  # so that the next stripe takes its memory
    return neighbors


def agreement(counts: Block, scales: Array, graph: Graph, columns: Array) -> Array:
    n_blocks = min(len(columns), AGREEMENT_BLOCKS_PER_MULTIPROCESSOR * device_limits()[0])
    n_cells, n_batches = counts.width, len(graph.batch_sizes)
    is_wide = counts.values.dtype == np.float64
    sums: Array = cupy.zeros((3, len(columns)))
    links = {
        f"{kind}_{name}": array
        for kind, own in (("cell", graph.cell_links), ("batch", graph.batch_links))
        for name, array in own._asdict().items()
    }
    launch(
        "neighbors.cu",
        "add_agreement",
        (n_blocks,),
        AGREEMENT_THREADS,
        floats=None if is_wide else counts.values,
        doubles=counts.values if is_wide else None,
        cells=counts.indices,
        pointers=counts.pointers,
        columns=columns,
        n_genes=len(columns),
        scales=scales,
        neighbors=graph.neighbors,
        n_cells=n_cells,
        k=graph.neighbors.shape[1],
        batch_of=graph.batch_of,
        batch_sizes=graph.batch_sizes,
        n_batches=n_batches,
        **links,
        scratch=cupy.zeros((n_blocks, n_cells + n_batches)),
        sums=sums,
    )
    return sums


def neighbor_means(values: Array, neighbors: Array) -> Array:
    total = values[neighbors[:, 0]]
    for j in range(1, neighbors.shape[1]):
        total += values[neighbors[:, j]]
    total /= neighbors.shape[1]
    return total
