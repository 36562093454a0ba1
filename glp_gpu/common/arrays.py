"""What differs between NumPy and CuPy arrays, without importing CuPy."""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, Protocol, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

#: A NumPy or a CuPy array. CuPy ships no types, and follows NumPy's.
Array: TypeAlias = NDArray[Any]
#: An array that is known to be in host memory.
HostArray: TypeAlias = NDArray[Any]
Function: TypeAlias = Callable[..., Array]


class Ufunc(Protocol):
    def __call__(self, *operands: Any, **options: Any) -> Array: ...

    def at(self, target: Array, places: Any, values: Any, /) -> None: ...


class Namespace(Protocol):
    """The part of `numpy` and `cupy` that code for both devices uses."""

    abs: Function
    append: Function
    arange: Function
    argsort: Function
    asarray: Function
    ascontiguousarray: Function
    bincount: Function
    broadcast_to: Function
    ceil: Function
    clip: Function
    concatenate: Function
    count_nonzero: Function
    cumsum: Function
    diff: Function
    empty: Function
    empty_like: Function
    exp: Function
    expm1: Function
    eye: Function
    flatnonzero: Function
    floor: Function
    full: Function
    full_like: Function
    hstack: Function
    isfinite: Function
    isin: Function
    isnan: Function
    lexsort: Function
    log: Function
    log10: Function
    log1p: Function
    matmul: Function
    median: Function
    ones: Function
    ones_like: Function
    outer: Function
    repeat: Function
    rint: Function
    searchsorted: Function
    sort: Function
    sqrt: Function
    stack: Function
    take: Function
    take_along_axis: Function
    tile: Function
    vstack: Function
    where: Function
    zeros: Function
    zeros_like: Function
    add: Ufunc
    maximum: Ufunc
    minimum: Ufunc
    nonzero: Callable[..., tuple[Array, ...]]
    #: An array, or with options a tuple of them.
    unique: Callable[..., Any]
    linalg: Any


def is_on_gpu(array: object) -> bool:
    """Whether this is a CuPy array or a `cupyx` sparse matrix."""
    cupy, sparse = sys.modules.get("cupy"), sys.modules.get("cupyx.scipy.sparse")
    if cupy is not None and isinstance(array, cupy.ndarray):
        return True
    return sparse is not None and bool(sparse.issparse(array))


def namespace_of_device(device: str) -> Namespace:
    return cast("Namespace", import_module("cupy" if device == "gpu" else "numpy"))


def namespace(array: object) -> Namespace:
    """The `numpy` or the `cupy` module, whichever holds this array."""
    return cast("Namespace", sys.modules["cupy"] if is_on_gpu(array) else np)


def is_host(xp: Namespace) -> bool:
    return cast("object", xp) is np


def device_id(array: Array) -> int:
    """The number of the GPU that holds a CuPy array."""
    return int(cast("Any", array).device.id)


def all_to_host(arrays: Sequence[Array | None]) -> list[Any]:
    """Several arrays in host memory, for one wait and one transfer. None stays None."""
    present = [array for array in arrays if array is not None]
    if not is_on_gpu(present[0]):
        return list(arrays)
    xp = namespace(present[0])
    pieces = [xp.ascontiguousarray(array).reshape(-1).view(np.uint8) for array in present]
    ends = np.cumsum([piece.size for piece in pieces])
    fetched = iter(np.split(to_host(xp.concatenate(pieces)), ends))
    return [
        None if array is None else next(fetched).copy().view(array.dtype).reshape(array.shape)
        for array in arrays
    ]


def to_host(array: Any) -> HostArray:
    """The array in host memory. For a CuPy array this waits for the device."""
    return np.asarray(array.get() if is_on_gpu(array) else array)
