"""Launchers of the kernels that read the matrix."""

from typing import Any

import cupy
import numpy as np

from glp_gpu.backends.contracts.passes import Entries, Summands, Term
from glp_gpu.backends.cuda.modules import PACKED_CELLS, ceil_div, device_limits, launch
from glp_gpu.common.arrays import Array, device_id
from glp_gpu.common.blocks import BROKEN_POINTERS, Block

C_TYPES = {
    "i1": "signed char",
    "i2": "short",
    "i4": "int",
    "i8": "long long",
    "u1": "unsigned char",
    "u2": "unsigned short",
    "u4": "unsigned",
    "u8": "unsigned long long",
    "f4": "float",
    "f8": "double",
}
PAIR_BYTES, WORD_BYTES = 16, 4
#: Thread blocks for each multiprocessor: enough to even out slices of deep and shallow cells.
WAVES = 8
#: The shared memory of kernels that want several blocks on a multiprocessor.
SMALL_TILE_BYTES = 32 << 10


def line_arguments(block: Block) -> tuple[str, dict[str, Any]]:
    """The template arguments and the kernel arguments that describe a block."""
    if (holder := device_id(block.values)) != cupy.cuda.Device().id:
        raise ValueError(
            f"The matrix is on GPU {holder}, which is not CuPy's current device. "
            f"Call inside `with cupy.cuda.Device({holder}):`."
        )
    value = C_TYPES[block.values.dtype.str[1:]]
    if block.indices is None or block.pointers is None:
        return f"{value}, int, true", {
            "values": block.values,
            "indices": None,
            "pointers": None,
            "n_stored": block.values.size,
            "width": block.width,
        }
    if block.pointers.shape != (block.n_lines + 1,):
        raise ValueError(BROKEN_POINTERS)
    return f"{value}, {C_TYPES[block.indices.dtype.str[1:]]}, false", {
        "values": block.values,
        "indices": block.indices,
        "pointers": cupy.ascontiguousarray(block.pointers, dtype=np.int64),
        "n_stored": min(block.values.size, block.indices.size),
        "width": block.width,
    }


def line_grid(block: Block) -> tuple[int]:
    """The grid of a kernel that uses `for_each_line`."""
    return (min(block.n_lines, 8 * WAVES * device_limits()[0]),)


def add_sums(block: Block, summands: Summands, table: Array, faults: Array) -> None:
    types, lines = line_arguments(block)
    labels = None if summands.labels is None else summands.labels[block.cells]
    factors = summands.cell_totals if summands.cell_scales is None else summands.cell_scales
    factors = None if factors is None else factors[block.cells]
    n_rows, n_genes, n_terms, _ = table.shape
    n_layers, n_groups = (1, n_rows) if summands.targets is None else summands.targets.shape
    setting = summands.min_count if summands.shares is None else summands.overdispersion
    rest = {
        "targets": summands.targets,
        "n_groups": n_groups,
        "whole_numbers": summands.whole_numbers,
        "factors": factors,
        "shares": summands.shares,
        "share_rows": summands.share_rows,
        "clips": summands.clips,
        "setting": setting,
        "first_gene": block.first_gene,
        "n_genes": n_genes,
        "table": table,
        "n_terms": n_terms,
        "faults": faults,
    }
    multiprocessors, shared_bytes = device_limits()
    small_tile = min(SMALL_TILE_BYTES, shared_bytes)

    own: dict[str, Any]
    cells = starts = None
    if block.by_cell and labels is not None:
        cells = cupy.argsort(labels)
        starts = cupy.searchsorted(labels[cells], cupy.arange(n_groups + 1, dtype=np.int16))
    for slot, term in enumerate(summands.terms):
        if block.by_cell:
            packed = summands.whole_numbers and term in (Term.COUNTS, Term.SQUARES)
            gene_bytes = WORD_BYTES if packed else PAIR_BYTES
            n_tiles = ceil_div(block.width, shared_bytes // gene_bytes)
            tile = ceil_div(block.width, n_tiles)
            busy = min(WAVES * multiprocessors, ceil_div(block.n_lines, 64))
            n_slices = max(busy, ceil_div(block.n_lines, PACKED_CELLS))
            name = f"sum_cells<{types}, {term.value}, {str(packed).lower()}>"
            own = {"n_lines": block.n_lines, "cells": cells, "starts": starts, "tile_width": tile}
            grid, threads = (n_tiles * n_slices, n_layers, 1), 1024
            shared = tile * gene_bytes
        else:
            tile = min(n_rows, small_tile // PAIR_BYTES)
            name = f"sum_genes<{types}, {term.value}>"
            own = {"n_rows": n_rows, "labels": labels, "tile_height": tile}
            grid, threads = (block.n_lines, n_layers, ceil_div(n_rows, tile)), 256
            shared = tile * PAIR_BYTES
        launch("sums.cu", name, grid, threads, shared, **lines, **own, **rest, slot=slot)
    if block.indices is not None:
        n_words = min(ceil_div(block.width, 32), small_tile // WORD_BYTES)
        name, shared = f"find_duplicates<{types}>", n_words * WORD_BYTES
        launch(
            "duplicates.cu",
            name,
            line_grid(block),
            256,
            shared,
            **lines,
            n_lines=block.n_lines,
            n_words=n_words,
            faults=faults,
        )


def add_cell_totals(block: Block, counted: Array | None, totals: Array) -> None:
    types, lines = line_arguments(block)
    counted = None if counted is None else counted[block.genes]
    launch(
        "scans.cu",
        f"total_cells<{types}>",
        line_grid(block),
        256,
        **lines,
        n_lines=block.n_lines,
        by_cell=block.by_cell,
        counted=counted,
        totals=totals[block.cells],
    )


def values_above(block: Block, labels: Array, thresholds: Array) -> Entries:
    types, lines = line_arguments(block)
    room = min(block.values.size, 1 << 20)
    while True:
        found, counter = cupy.empty((room, 3)), cupy.zeros(1, np.uint64)
        launch(
            "scans.cu",
            f"find_above<{types}>",
            line_grid(block),
            256,
            **lines,
            n_lines=block.n_lines,
            by_cell=block.by_cell,
            labels=labels[block.cells],
            thresholds=thresholds,
            first_gene=block.first_gene,
            n_genes=thresholds.shape[1],
            room=room,
            found=found,
            count=counter,
        )
        count = int(counter[0])  # waits for the device: the result's size depends on the data
        if count <= room:
            cells, genes = found[:count, 0].astype(np.int64), found[:count, 1].astype(np.int64)
            return Entries(cells + block.first_cell, genes, found[:count, 2].copy())
        room = count
