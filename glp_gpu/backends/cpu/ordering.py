"""Sorting each sample's genes by x, and by score."""

from typing import Any

import numpy as np

from glp_gpu.backends.contracts.fits import SortedStack
from glp_gpu.backends.cpu.jit import ONE, helper, kernel, signed, unsigned
from glp_gpu.backends.cpu.numba_internals import leading_zeros
from glp_gpu.backends.cpu.portions import for_each, portions
from glp_gpu.backends.cpu.radix import (
    DIGIT_BITS,
    Room,
    item,
    key_in,
    position_in,
    room_to_sort,
    sort_items,
)
from glp_gpu.common.arrays import Array, HostArray

LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
#: Above the key of every score.
NAN_KEY = (1 << 32) - 1


def sort_genes(x: HostArray, y: HostArray, taking_part: HostArray, largest: int) -> SortedStack:
    places, n = np.empty(x.shape, np.int64), np.empty(len(x), np.int64)
    found = SortedStack(places, np.empty(x.shape), np.empty(x.shape), n)
    _sort_genes(x, y, taking_part, largest, *found, room_to_sort(x.shape[1]))
    return found


def unsort_trend(
    trend: HostArray, kept: HostArray, n_cells: HostArray, places: HostArray
) -> tuple[HostArray, HostArray]:
    means, outliers = np.empty(trend.shape), np.empty(trend.shape, bool)
    _unsort_trend(trend, kept, n_cells, places, means.reshape(-1), outliers.reshape(-1))
    return means, outliers


def best_genes(scores: HostArray, depths: HostArray) -> HostArray:
    order = np.empty((len(scores), int(depths.max())), np.int32)

    def rank(rows: slice) -> None:
        _best_genes(scores[rows], depths[rows], order[rows], room_to_sort(scores.shape[1]))

    for_each(rank, portions(scores, is_light=True))
    return order


@kernel
def _sort_genes(
    xs: Array,
    ys: Array,
    taking_part: Array,
    largest: int,
    places: Array,
    sorted_x: Array,
    sorted_y: Array,
    sizes: Array,
    room: Room,
) -> None:
    items, spare, counts = room
    n_genes = unsigned(xs.shape[1])
    for sample in range(len(xs)):
        x, y, start = xs[sample], ys[sample], sample * xs.shape[1]
        n, lowest, highest = unsigned(0), largest, -largest
        # Both lists get every gene, and only one of them moves on, which spares a branch.
        for gene in range(n_genes):
            value = signed(x[gene])
            lowest, highest = min(lowest, value), max(highest, value)
            items[n] = spare[gene - n] = gene
            n += unsigned(taking_part[sample, gene])
        for i in range(n_genes - n):
            items[n + i] = spare[i]
        for i in range(n):
            items[i] = item(signed(x[items[i]]) - lowest, items[i])
        key_bits = 64 - signed(leading_zeros(unsigned(highest - lowest)))
        sort_items(items, spare, counts, signed(n), key_bits)
        for i in range(n_genes):
            gene = position_in(items[i])
            places[sample, i] = start + signed(gene)
            sorted_x[sample, i], sorted_y[sample, i] = x[gene], y[gene]
        sizes[sample] = n


@kernel
def _unsort_trend(
    trend: Array, kept: Array, n_cells: Array, places: Array, means: Array, outliers: Array
) -> None:
    for sample in range(len(trend)):
        for i in range(unsigned(trend.shape[1])):
            place = unsigned(places[sample, i])
            means[place], outliers[place] = (
                trend[sample, i] / n_cells[sample, 0],
                not kept[sample, i],
            )


@helper
def _score_key(score: float) -> Any:
    """32 bits that ascend as the score descends. Adding 0 makes -0 and 0 the same."""
    rounded = np.float32(min(max(score, -LARGEST_FLOAT32), LARGEST_FLOAT32)) + np.float32(0)
    bits = signed(np.float32(rounded).view(np.uint32))
    return NAN_KEY if score != score else bits if bits >= 1 << 31 else (1 << 31) - 1 - bits


@helper
def _keep_leaders(items: Array, counts: Array, depth: int) -> int:
    """Drop the items whose first digit shows that they are not among the first `depth`."""
    shift = unsigned(32 - DIGIT_BITS)
    for digit in range(len(counts)):
        counts[digit] = 0
    for i in range(unsigned(len(items))):
        counts[key_in(items[i]) >> shift] += 1
    n_digits, covered, n_kept = unsigned(0), 0, unsigned(0)
    while covered < depth:
        n_digits, covered = n_digits + ONE, covered + counts[n_digits]
    for i in range(unsigned(len(items))):
        items[n_kept] = candidate = items[i]
        n_kept += unsigned(key_in(candidate) >> shift < n_digits)
    return covered


@kernel
def _best_genes(scores: Array, depths: Array, order: Array, room: Room) -> None:
    items, spare, counts = room
    for sample in range(len(scores)):
        depth, n = depths[sample], len(items)
        for gene in range(unsigned(n)):
            items[gene] = item(_score_key(scores[sample, gene]), gene)
        if depth < n:
            n = _keep_leaders(items, counts, depth)
        sort_items(items, spare, counts, n, signed(32))
        for place in range(unsigned(depth)):
            gene = signed(position_in(items[place]))
            order[sample, place] = -1 - gene if key_in(items[place]) == NAN_KEY else gene
