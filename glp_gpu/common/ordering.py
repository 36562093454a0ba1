"""Sorting the genes of every sample in a stack at once."""

import numpy as np

from glp_gpu.common.arrays import Array, namespace
from glp_gpu.common.limits import MAX_GENES

#: Keys lie strictly between this and its negative, so that a position fits below them in 64 bits.
LAST_KEY = (1 << 62) // MAX_GENES


def stable_order(keys: Array) -> Array:
    """Each row's positions by ascending int64 key, ties by position.

    Sorting keys packed with their positions is many times quicker than a stable `argsort`.
    """
    xp = namespace(keys)
    packed: Array = keys * MAX_GENES + xp.arange(keys.shape[1])
    packed.sort(axis=1)
    return packed & (MAX_GENES - 1)


def best_first(scores: Array) -> Array:
    """Each row's positions by descending score, with NaN last.

    Scores are rounded to float32, so that mathematical ties stay ties on every device.
    """
    xp = namespace(scores)
    largest = float(np.finfo(np.float32).max)
    rounded = xp.clip(scores, -largest, largest).astype(np.float32)
    bits = rounded.view(np.int32).astype(np.int64)
    descending = xp.where(bits < 0, bits + (1 << 31), -bits)
    return stable_order(xp.where(xp.isnan(scores), LAST_KEY, descending))


def flat_places(order: Array, width: int | None = None) -> Array:
    """Positions within rows as positions in the flattened stack."""
    rows = namespace(order).arange(len(order))[:, None]
    places: Array = order + rows * (order.shape[1] if width is None else width)
    return places


def gather(stack: Array, places: Array) -> Array:
    return stack.reshape(-1).take(places)


def scatter(stack: Array, places: Array) -> Array:
    """Undo `gather`, for places that are a permutation."""
    result = namespace(stack).empty(stack.size, stack.dtype)
    result[places] = stack
    return result.reshape(stack.shape)
