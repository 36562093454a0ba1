"""What differs between NumPy and CuPy arrays, without importing CuPy."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

#: A NumPy or a CuPy array.
Array: TypeAlias = Any
HostArray: TypeAlias = NDArray[Any]


def is_on_gpu(array: Array) -> bool:
    """Whether this is a CuPy array or a `cupyx` sparse matrix."""
    cupy, sparse = sys.modules.get("cupy"), sys.modules.get("cupyx.scipy.sparse")
    if cupy is not None and isinstance(array, cupy.ndarray):
        return True
    return sparse is not None and bool(sparse.issparse(array))


def namespace(array: Array) -> Any:
    """The `numpy` or the `cupy` module, whichever holds this array."""
    return sys.modules["cupy"] if is_on_gpu(array) else np


def to_host(array: Array) -> HostArray:
    """The array in host memory. For a CuPy array this waits for the device."""
    return np.asarray(array.get() if is_on_gpu(array) else array)
