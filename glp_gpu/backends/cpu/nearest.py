"""Exact nearest neighbours: BLAS rules most pairs out in float32, and the rest are measured."""

from typing import Any

import numpy as np
from scipy import sparse

from glp_gpu.backends.contracts.neighbors import NEIGHBOR_ROW_BITS, NO_KEY
from glp_gpu.backends.cpu.jit import kernel, unsigned, vectorised
from glp_gpu.backends.cpu.sketch import insert_key
from glp_gpu.common.arrays import Array, HostArray
from glp_gpu.common.blas import single_threaded_blas
from glp_gpu.common.blocks import Block
from glp_gpu.common.threads import ordered_map

#: The pairs of one matrix product, which stay in a core's cache until they are searched.
TILE_HEIGHT, TILE_WIDTH = 256, 512
#: The pairs that are ruled out at once. It divides `TILE_WIDTH`.
RUN = 32


def linear_map(block: Block) -> Any:
    arrays = (block.values, block.indices, block.pointers)
    return sparse.csr_matrix(arrays, shape=(block.n_lines, block.width))


def nearest(points: HostArray, k: int) -> HostArray:
    n_points, n_axes = points.shape
    # Shrinking the squared lengths by float32's worst error makes each product a lower bound.
    lengths = (points * points).sum(axis=1) * (
        1 - 2 * (n_axes + 4) * np.finfo(np.float32).eps.item()
    )
    left = np.column_stack([points, lengths, np.ones(n_points)]).astype(np.float32)
    right = np.zeros((n_points + -n_points % TILE_WIDTH, n_axes + 2), np.float32)
    right[:n_points] = np.column_stack([-2 * points, np.ones(n_points), lengths])
    tiles = np.ascontiguousarray(right.reshape(-1, TILE_WIDTH, n_axes + 2).transpose(0, 2, 1))
    keys = np.full((n_points, k), NO_KEY)

    def search(first: int) -> None:
        own = left[first : first + TILE_HEIGHT]
        bounds = np.empty((len(own), TILE_WIDTH), np.float32)
        for number, tile in enumerate(tiles):
            np.matmul(own, tile, out=bounds)
            _search_tile(bounds, points, first, number * TILE_WIDTH, keys)

    with single_threaded_blas():
        list(ordered_map(search, range(0, n_points, TILE_HEIGHT)))
    return np.asarray(keys & ((1 << NEIGHBOR_ROW_BITS) - 1), np.int32)


@vectorised
def _squared_distance(points: Array, first: int, second: int) -> float:
    total = 0.0
    for axis in range(points.shape[1]):
        total += (points[first, axis] - points[second, axis]) ** 2
    return total


@kernel
def _search_tile(bounds: Array, points: Array, first: int, first_other: int, keys: Array) -> None:
    width = min(TILE_WIDTH, len(points) - first_other)
    for row in range(len(bounds)):
        point = first + row
        reach = np.float32(keys[point, -1] >> NEIGHBOR_ROW_BITS)
        for start in range(0, width, RUN):
            is_near = False
            for step in range(RUN):
                is_near |= bounds[row, unsigned(start + step)] < reach
            if not is_near:
                continue
            for column in range(start, min(start + RUN, width)):
                other = first_other + column
                if bounds[row, column] < reach and other != point:
                    distance = np.int64(np.rint(_squared_distance(points, point, other)))
                    key = distance << NEIGHBOR_ROW_BITS | other
                    if key < keys[point, -1]:
                        insert_key(keys, point, key)
                        reach = np.float32(keys[point, -1] >> NEIGHBOR_ROW_BITS)
