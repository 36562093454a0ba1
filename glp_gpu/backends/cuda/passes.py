"""Launchers of the kernels that read the matrix."""

from typing import Any, NamedTuple

import cupy
import numpy as np

from glp_gpu.backends.contracts.passes import Entries, Summands, Term
from glp_gpu.backends.cuda.modules import PACKED_CELLS, ceil_div, device_limits, launch
from glp_gpu.common.arrays import Array, device_id, namespace
from glp_gpu.common.blocks import BROKEN_POINTERS, Block, check_indices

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
WARP = 32
#: The threads of a thread block: for `sum_cells`, which fills a multiprocessor, and for the rest.
CELL_THREADS, THREADS = 1024, 256
#: Thread blocks for each multiprocessor: enough to even out slices of deep and shallow cells.
WAVES = 8
#: Fewer cells would not repay clearing a tile and adding it to the table.
FEWEST_SLICE_CELLS = 64
#: A larger tile would leave the L1 cache, which shares its memory, little room for loads in flight.
TILE_BYTES = 160 << 10
#: The shared memory of kernels that want several thread blocks on a multiprocessor.
SMALL_SHARED_BYTES = 32 << 10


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


def _team(block: Block, n_tiles: int = 1) -> int:
    """The threads that share a line. Short cells get fewer, and a warp reads several at once."""
    if not block.by_cell:
        return THREADS
    entries = block.values.size / max(block.n_lines * n_tiles, 1)
    # A thread takes eight entries a turn, and a cell should last for more than one turn.
    return next((team for team in (WARP, 16, 8) if entries >= 12 * team), 4)


def _team_grid(block: Block, team: int) -> tuple[int]:
    return (min(ceil_div(block.n_lines * team, THREADS), line_grid(block)[0]),)


def _of_cells(per_cell: Array | None, block: Block) -> Array | None:
    return None if per_cell is None else per_cell[block.cells]


def add_sums(block: Block, summands: Summands, table: Array, faults: Array) -> None:
    types, lines = line_arguments(block)
    if 0 in block.shape:
        return
    assert list(summands.terms) == sorted(set(summands.terms)), "terms must rise"
    n_layers, n_groups = (1, len(table)) if summands.targets is None else summands.targets.shape
    if block.by_cell:
        plan = _plan_by_cell(block, summands, n_groups, types, lines)
    else:
        plan = _plan_by_gene(block, summands, len(table))
    launch(
        "sums.cu",
        f"{plan.kernel}<{types}, {sum(1 << term for term in summands.terms)}>",
        (plan.width, n_layers, plan.depth),
        plan.threads,
        plan.shared_bytes,
        **lines,
        **plan.arguments,
        targets=summands.targets,
        n_groups=n_groups,
        whole_numbers=summands.whole_numbers,
        min_count=summands.min_count,
        overdispersion=summands.overdispersion,
        cell_scales=_of_cells(summands.cell_scales, block),
        cell_totals=_of_cells(summands.cell_totals, block),
        clips=summands.clips,
        shares=summands.shares,
        share_rows=summands.share_rows,
        first_gene=block.first_gene,
        n_genes=table.shape[1],
        table=table,
        faults=faults,
    )
    if block.indices is not None:
        _find_duplicates(block, types, lines, faults)


class _Plan(NamedTuple):
    """What differs between summing a block of cells and a block of genes."""

    kernel: str
    #: The grid's x and z.
    width: int
    depth: int
    threads: int
    shared_bytes: int
    arguments: dict[str, Any]


def _gene_bytes(summands: Summands) -> int:
    """The shared memory that a gene takes in a tile, as tile.cuh lays it out."""
    terms = set(summands.terms)
    count_words = 2 + (summands.min_count > 0) if Term.SQUARES in terms else Term.COUNTS in terms
    return WORD_BYTES * count_words + PAIR_BYTES * len(terms - {Term.COUNTS, Term.SQUARES})


def _plan_by_cell(
    block: Block, summands: Summands, n_groups: int, types: str, lines: dict[str, Any]
) -> _Plan:
    multiprocessors, shared_bytes = device_limits()
    gene_bytes = _gene_bytes(summands)
    # Tiles hold an even number of genes, and are as few and as equal as can be.
    n_gene_pairs = ceil_div(block.width, 2)
    n_tiles = ceil_div(n_gene_pairs, min(shared_bytes, TILE_BYTES) // (2 * gene_bytes))
    tile_width = 2 * ceil_div(n_gene_pairs, n_tiles)
    # Slices come in whole waves, so that the last wave leaves no multiprocessor idle.
    waves = max(ceil_div(WAVES, n_tiles), ceil_div(block.n_lines, PACKED_CELLS * multiprocessors))
    n_slices = min(waves * multiprocessors, ceil_div(block.n_lines, FEWEST_SLICE_CELLS))

    tiling = {"n_lines": block.n_lines, "tile_width": tile_width, "n_tiles": n_tiles}
    splits = None
    if n_tiles > 1 and block.indices is not None:
        splits = cupy.empty((block.n_lines, n_tiles - 1), np.int32)
        name, grid = f"split_cells<{types}>", (ceil_div(block.n_lines, THREADS),)
        launch("sums.cu", name, grid, THREADS, **lines, **tiling, splits=splits)

    labels = _of_cells(summands.labels, block)
    grouping = {"in_group": labels, "cells": None, "starts": None}
    if labels is not None and n_groups > 1:
        cells = cupy.argsort(labels)
        starts = cupy.searchsorted(labels[cells], cupy.arange(n_groups + 1, dtype=np.int16))
        grouping = {"in_group": None, "cells": cells, "starts": starts}
    arguments = {**tiling, **grouping, "splits": splits, "team": _team(block, n_tiles)}
    return _Plan(
        "sum_cells", n_tiles * n_slices, 1, CELL_THREADS, tile_width * gene_bytes, arguments
    )


def _plan_by_gene(block: Block, summands: Summands, n_rows: int) -> _Plan:
    row_bytes = PAIR_BYTES * len(summands.terms)
    n_held = min(n_rows, min(SMALL_SHARED_BYTES, device_limits()[1]) // row_bytes)
    labels = _of_cells(summands.labels, block)
    arguments = {"n_rows": n_rows, "n_held_rows": n_held, "labels": labels}
    depth = ceil_div(n_rows, n_held)
    return _Plan("sum_genes", block.n_lines, depth, THREADS, n_held * row_bytes, arguments)


def _find_duplicates(block: Block, types: str, lines: dict[str, Any], faults: Array) -> None:
    team = WARP if block.by_cell else THREADS
    word_bytes = WORD_BYTES * THREADS // team  # each team has words of its own
    n_words = min(ceil_div(block.width, 32), SMALL_SHARED_BYTES // word_bytes)
    launch(
        "duplicates.cu",
        f"find_duplicates<{types}>",
        _team_grid(block, team),
        THREADS,
        n_words * word_bytes,
        **lines,
        n_lines=block.n_lines,
        by_cell=block.by_cell,
        n_words=n_words,
        faults=faults,
    )


def add_cell_totals(block: Block, counted: Array | None, totals: Array) -> None:
    (types, lines), team = line_arguments(block), _team(block)
    launch(
        "scans.cu",
        f"total_cells<{types}>",
        _team_grid(block, team),
        THREADS,
        **lines,
        n_lines=block.n_lines,
        team=team,
        by_cell=block.by_cell,
        counted=None if counted is None else counted[block.genes],
        totals=totals[block.cells],
    )


def values_above(block: Block, labels: Array, thresholds: Array) -> Entries:
    (types, lines), team = line_arguments(block), _team(block)
    room, lowest = min(block.values.size, 1 << 20), thresholds.min()
    while True:
        found, counter = cupy.empty((room, 3)), cupy.zeros(1, np.uint64)
        launch(
            "scans.cu",
            f"find_above<{types}>",
            _team_grid(block, team),
            THREADS,
            **lines,
            n_lines=block.n_lines,
            team=team,
            by_cell=block.by_cell,
            labels=labels[block.cells],
            thresholds=thresholds,
            lowest=lowest,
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


def marked_positions(marks: Array, indices: Array) -> Array:
    check_indices(indices, len(marks))
    return namespace(marks).flatnonzero(marks.take(indices))
