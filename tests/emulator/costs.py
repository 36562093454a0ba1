"""How many kernels, fills and copies CuPy queues for an operation.

The numbers follow the sources of CuPy 14, Thrust and CUB. Tile sizes vary with the GPU, so those
for sorts may be off by a pass.
"""

import math

import numpy as np

_FREE = {"empty", "empty_like"}
#: These launch although their result may lie in the memory of an argument.
_IN_PLACE = {"copyto", "fill"}
_JOINING = {"column_stack", "concatenate", "hstack", "stack", "vstack"}
_THROUGH_CUB = {"amax", "amin", "argmax", "argmin", "max", "mean", "min", "prod", "sum"}
#: Those that CuPy builds from several others.
_COMPOSITE = {
    "append": 2,
    "bincount": 7,
    "count_nonzero": 2,
    "cumsum": 3,
    "eye": 2,
    "flatnonzero": 5,
    "isin": 25,
    "lexsort": 25,
    "median": 25,
    "nonzero": 5,
    "repeat": 2,
    "take_along_axis": 5,
    "unique": 25,
}
_MERGE_TILE, _RADIX_TILE = 1024, 4096


def of_call(name: str, args: tuple, kwargs: dict, result: object) -> int:
    """For a function, method or operator, from the NumPy arrays behind its arguments."""
    if name in _FREE:
        return 0
    if name in ("sort", "argsort"):
        return of_sort(args[0], gives_order=name == "argsort") + (name == "sort")
    if name in _JOINING:  # a copy for each, or three uploads and one kernel for many
        return len(args[0]) if len(args[0]) <= 8 else 4
    if name in _THROUGH_CUB:
        axis = kwargs.get("axis", args[1] if len(args) > 1 else None)
        return 2 if axis in (None, -1, args[0].ndim - 1) else 1
    if name == "where":
        return _COMPOSITE["nonzero"] if len(args) == 1 else 1 + (args[0].dtype != bool)
    writes = name in _IN_PLACE or name.startswith("__i") or "out" in kwargs
    if not writes and args and _is_view(result, args[0]):
        return 0
    return _COMPOSITE.get(name, 1)


def of_sort(array: np.ndarray, gives_order: bool) -> int:
    """A flat array of integers gets a radix sort, and all else a merge sort."""
    preparation = 2 * gives_order + (array.ndim > 1)  # a copy, the positions, the row numbers
    if array.ndim == 1 and array.dtype.kind in "biu":
        return preparation + (1 if array.size <= _RADIX_TILE else 3 + 2 * array.itemsize)
    return preparation + 1 + 2 * math.ceil(math.log2(max(array.size / _MERGE_TILE, 1)))


def of_indexing(indices: list[np.ndarray], n_from_host: int) -> int:
    """To gather or scatter by some index arrays."""
    if any(index.dtype == bool for index in indices):
        return n_from_host + _COMPOSITE["nonzero"]
    return n_from_host + (1 if len(indices) == 1 else 2 + len(indices))


def _is_view(result: object, of: object) -> bool:
    both_are_arrays = isinstance(result, np.ndarray) and isinstance(of, np.ndarray)
    return both_are_arrays and (result is of or np.may_share_memory(result, of))
