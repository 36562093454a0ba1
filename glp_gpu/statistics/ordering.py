"""Sorting the genes of every sample in a stack at once."""

import numpy as np

from glp_gpu.backends import backend_of
from glp_gpu.common.arrays import Array, namespace
from glp_gpu.common.limits import MAX_GENES


def stable_order(keys: Array) -> Array:
    """Each row's positions by ascending int64 key, ties by position. |key| is below 2⁴².

    Sorting keys packed with their positions is many times quicker than a stable `argsort`.
    """
    xp = namespace(keys)
    packed: Array = keys * MAX_GENES + xp.arange(keys.shape[1])
    packed.sort(axis=1)
    return packed & (MAX_GENES - 1)


def best_first(scores: Array) -> Array:
    """Each row's positions by descending score, rounded to float32, with NaN last."""
    depths = np.full(len(scores), scores.shape[1])
    scores = namespace(scores).ascontiguousarray(scores, np.float64)
    return genes_in(backend_of(scores).fits.best_genes(scores, depths))


def genes_in(order: Array) -> Array:
    """The genes of an order from `best_genes`, which has those without a score as -1 - gene."""
    return namespace(order).maximum(order, ~order, dtype=np.int64)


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
