"""Exact nearest neighbours: BLAS rules most pairs out in float32, and the rest are measured."""

from typing import Any

import numpy as np

from glp_gpu.backends.contracts.neighbors import NEIGHBOR_ROW_BITS, NO_KEY
from glp_gpu.backends.cpu.jit import helper, kernel, unsigned, vectorised
from glp_gpu.backends.cpu.sketch import insert_key
from glp_gpu.common.arrays import Array, HostArray
from glp_gpu.common.blas import single_threaded_blas
from glp_gpu.common.threads import ordered_map

#: The points of a tile. The products of two tiles stay in the cache until they are searched.
TILE = 512
#: The pairs that are ruled out at once. It divides `TILE`.
RUN = 64


def nearest(points: HostArray, k: int) -> HostArray:
    n_points, n_axes = points.shape
    n_tiles = -(-n_points // TILE)
    # With the squared lengths shrunk by float32's worst error, `left @ right.T` is a lower bound
    # of the squared distances.
    error = 2 * (n_axes + 4) * float(np.finfo(np.float32).eps)
    lengths, ones = (points * points).sum(axis=1) * (1 - error), np.ones(n_points)
    left = np.column_stack([points, lengths, ones]).astype(np.float32)
    right = np.zeros((n_tiles * TILE, n_axes + 2), np.float32)
    right[:n_points] = np.column_stack([-2 * points, ones, lengths])
    keys, reach = np.full((n_points, k), NO_KEY), np.zeros(len(right), np.float32)
    reach[:n_points] = np.inf

    def search(firsts: tuple[int, int]) -> None:
        own, others = (slice(first, first + TILE) for first in firsts)
        _search_tiles(left[own] @ right[others].T, points, *firsts, keys, reach)

    with single_threaded_blas():
        # Two tiles meet once and both gain neighbours, so in one round a tile meets one other.
        for round_ in range(n_tiles):
            pairs = ((tile, (round_ - tile) % n_tiles) for tile in range(n_tiles))
            list(ordered_map(search, [(a * TILE, b * TILE) for a, b in pairs if a <= b]))
    return np.asarray(keys & ((1 << NEIGHBOR_ROW_BITS) - 1), np.int32)


@vectorised
def _squared_distance(points: Array, first: Any, second: Any) -> float:
    total = 0.0
    for axis in range(points.shape[1]):
        difference = points[first, axis] - points[second, axis]
        total += difference * difference
    return total


@helper
def _offer(keys: Array, reach: Array, point: Any, other: Any, distance: int) -> None:
    key = distance << NEIGHBOR_ROW_BITS | np.int64(other)
    if key < keys[point, -1]:
        insert_key(keys, point, key)
        # Above all that could still be rounded to the distance of the last neighbour.
        reach[point] = ((keys[point, -1] >> NEIGHBOR_ROW_BITS) + 1) * 1.000001


@kernel
def _search_tiles(
    bounds: Array, points: Array, first: int, first_other: int, keys: Array, reach: Array
) -> None:
    for row in range(len(bounds)):
        point = unsigned(first + row)
        for start in range(0, TILE, RUN):
            own_reach, n_near = reach[point], np.int32(0)
            for step in range(RUN):
                bound = bounds[unsigned(row), unsigned(start + step)]
                is_near = (bound < own_reach) | (
                    bound < reach[unsigned(first_other + start + step)]
                )
                n_near = np.int32(n_near + np.int32(is_near))
            if not n_near:
                continue
            for column in range(start, min(start + RUN, len(points) - first_other)):
                other = unsigned(first_other + column)
                is_near = bounds[unsigned(row), unsigned(column)] < max(own_reach, reach[other])
                if is_near and point < other:
                    distance = int(np.rint(_squared_distance(points, point, other)))
                    _offer(keys, reach, point, other, distance)
                    _offer(keys, reach, other, point, distance)
