"""Which genes lie close enough to the curve, judged by the MAD in a sliding window.

The window is a set of residual ranks. Three cursors rest on its median and on both ends of its
central half, and follow them as genes enter and leave. Few genes are near the limit, so bounds
on the MAD, which hold for a while, spare most of that work.
"""

from typing import Any

import numpy as np

from glp_gpu.backends.contracts.fits import NEGLIGIBLE, SATURATED_PERCENT
from glp_gpu.backends.cpu.jit import ONE, helper, kernel, separate, signed, unsigned
from glp_gpu.backends.cpu.radix import Room, item, position_in, room_to_sort, sort_items
from glp_gpu.backends.cpu.rank_set import seek, toggle
from glp_gpu.common.arrays import Array, HostArray

#: Residuals are first sorted on this many of their 64 bits, which leaves few out of order.
LEADING_BITS = 24
#: Bounds hold until one in this many of the window's genes has changed.
SLACK = 64


def inliers(
    x: HostArray, y: HostArray, residuals: HostArray, n: HostArray, n_cells: HostArray, mads: float
) -> HostArray:
    n_genes, kept = x.shape[1], np.zeros(x.shape, bool)
    window = np.empty(n_genes, np.int32), np.empty(n_genes), np.empty(n_genes // 64 + 1, np.uint64)
    _find(x, y, residuals, n, n_cells, mads, kept, room_to_sort(n_genes), *window)
    return kept


@separate
def _sort_on_bits(residuals: Array, room: Room, n: int, low: int, high: int) -> None:
    """Reorder the room's items by some bits of a key that ascends with their residuals."""
    items, spare, counts = room
    for i in range(unsigned(n)):
        gene = position_in(items[i])
        bits = np.float64(residuals[gene]).view(np.int64)
        key = unsigned(bits ^ (bits >> 63 | -(1 << 63)))
        items[i] = item(key << unsigned(64 - high) >> unsigned(64 - high + low), gene)
    sort_items(items, spare, counts, n, high - low)


@helper
def _finish_by_insertion(residuals: Array, order: Array, ranked: Array, n: int) -> bool:
    """Fill `ranked`, and mend the order on the way. Gives up if that takes too many moves."""
    moves_left = 32 * n
    for i in range(unsigned(n)):
        moved, place = order[i], i
        value = residuals[position_in(moved)]
        while place > 0 and ranked[place - ONE] > value:
            order[place], ranked[place] = order[place - ONE], ranked[place - ONE]
            place -= ONE
        order[place], ranked[place] = moved, value
        moves_left -= signed(i - place)
        if moves_left < 0:
            return False
    return True


@helper
def _rank(residuals: Array, n: int, room: Room, ranks: Array, ranked: Array) -> None:
    """Each gene's rank among the residuals, and the residuals in ascending order."""
    order, split = room[0], signed(64 - LEADING_BITS)
    for gene in range(unsigned(n)):
        order[gene] = gene
    while True:
        _sort_on_bits(residuals, room, n, split, signed(64))
        if _finish_by_insertion(residuals, order, ranked, n):
            break
        # After a sort on the other bits, the one on the leading bits leaves nothing to mend.
        _sort_on_bits(residuals, room, n, signed(0), split)
    for rank in range(unsigned(n)):
        ranks[position_in(order[rank])] = rank


@separate
def _central_run(
    bits: Array,
    ranked: Array,
    size: int,
    median: float,
    start: int,
    low: int,
    high: int,
    stride: int,
) -> Any:
    """Slide a run of just over half the members until it holds those nearest to the median.

    The run is from `low` to `high`, with `start` members below it. Returns those, and the MAD.
    """
    last_start = size - 1 - (size - 1) // 2
    while True:
        # A move pays if the last member that it drops is farther off than the last that it adds.
        up, down = min(stride, last_start - start), min(stride, start)
        under = over = np.inf
        if up > 0:
            dropped, added = seek(bits, low, up - 1), seek(bits, high, up)
            over = ranked[added] - median
            if median - ranked[dropped] > over:
                start, low, high = start + up, seek(bits, dropped, signed(1)), added
                continue
        if down > 0:
            dropped, added = seek(bits, high, 1 - down), seek(bits, low, -down)
            under = median - ranked[added]
            if ranked[dropped] - median > under:
                start, low, high = start - down, added, seek(bits, dropped, signed(-1))
                continue
        if stride == 1:
            break
        stride //= 2
    mad = max(median - ranked[low], ranked[high] - median)
    return start, low, high, 0.5 * (mad + min(under, over)) if size % 2 == 0 else mad


@helper
def _bounds(bits: Array, ranked: Array, cursors: Any, size: int, slack: int) -> tuple[float, float]:
    """On the MAD, for as long as at most `slack` genes enter or leave.

    The median stays within `slack` members of the centre. The central run, cut short by as much
    at either end, never holds over half of the members, and extended by as much it always does.
    """
    low, centre, high, below_low = cursors
    least, most = ranked[seek(bits, centre, -slack)], ranked[seek(bits, centre, slack + 1)]
    lower = min(least - ranked[seek(bits, low, slack)], ranked[seek(bits, high, -slack)] - most)
    upper = np.inf
    if slack <= below_low < size // 2 - slack - 1:
        upper = max(
            most - ranked[seek(bits, low, -slack)], ranked[seek(bits, high, slack + 1)] - least
        )
    return max(lower, 0.0), upper


@helper
def _toggle_all(bits: Array, ranks: Array, start: Any, stop: Any, cursors: Any) -> Any:
    """Let some genes enter or leave. Returns how many of them are below each cursor."""
    below_low = below_centre = below_high = 0
    for gene in range(start, stop):
        rank = signed(ranks[gene])
        toggle(bits, rank)
        below_low += rank < cursors[0]
        below_centre += rank < cursors[1]
        below_high += rank < cursors[2]
    return below_low, below_centre, below_high


@separate
def _slide(
    x: Array, y: Array, residuals: Array, n: int, most_x: float, mads: float, kept: Array, room: Any
) -> None:
    ranks, ranked, bits = room
    extent, end = x[n - 1] - x[0], unsigned(n)
    # The window of the gene in hand, and the earlier one that the set and its cursors describe.
    start = stop = held_start = held_stop = unsigned(0)
    # Each cursor is a rank, with the number of members below it.
    low = centre = high = below_low = below_centre = below_high = signed(0)
    lower, upper, slack = 0.0, np.inf, signed(-1)
    for gene in range(end):
        at, excess = x[gene], residuals[gene] - NEGLIGIBLE * y[gene]
        if 100.0 * at > most_x:
            break
        while stop < end and 10.0 * (x[stop] - at) <= extent:
            stop += ONE
        while 10.0 * (at - x[start]) > extent:
            start += ONE
        n_changes = signed(start - held_start) + signed(stop - held_stop)
        kept[gene] = is_within = excess <= (mads * lower if n_changes <= slack else 0.0)
        if is_within or (n_changes <= slack and excess > mads * upper):
            continue

        entered = _toggle_all(bits, ranks, held_stop, stop, (low, centre, high))
        left = _toggle_all(bits, ranks, held_start, start, (low, centre, high))
        below_low += entered[0] - left[0]
        below_centre += entered[1] - left[1]
        below_high += entered[2] - left[2]
        held_start, held_stop, size = start, stop, signed(stop - start)
        half = (size - 1) // 2
        centre, below_centre = seek(bits, centre, half - below_centre), half
        median = 0.5 * (ranked[centre] + ranked[seek(bits, centre, 1 - size % 2)])
        wanted = min(below_low, size - 1 - half)
        low, high = (
            seek(bits, low, wanted - below_low),
            seek(bits, high, wanted + half - below_high),
        )
        stride = 1 + min(n_changes, size) // 16
        below_low, low, high, mad = _central_run(
            bits, ranked, size, median, wanted, low, high, stride
        )
        below_high, kept[gene] = below_low + half, excess <= mads * mad
        # Tied genes share a window, and bounds that are the MAD itself then settle them all.
        lower, upper, slack = mad, mad, size // SLACK if n_changes else 0
        if slack:
            lower, upper = _bounds(bits, ranked, (low, centre, high, below_low), size, slack)


@kernel
def _find(
    x: Array,
    y: Array,
    residuals: Array,
    sizes: Array,
    n_cells: Array,
    mads: float,
    kept: Array,
    room: Room,
    ranks: Array,
    ranked: Array,
    bits: Array,
) -> None:
    for sample in range(len(x)):
        n, own = sizes[sample], residuals[sample]
        if n == 0 or own[0] == np.inf:
            continue
        _rank(own, n, room, ranks, ranked)
        for word in range(len(bits)):
            bits[word] = 0
        most_x = SATURATED_PERCENT * n_cells[sample, 0]
        _slide(x[sample], y[sample], own, n, most_x, mads, kept[sample], (ranks, ranked, bits))
