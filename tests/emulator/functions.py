"""The functions of the `cupy` namespace: an allow-list, checked against CuPy's own signatures."""

# Lists of names read better as words than as one quoted name a line.
# ruff: noqa: SIM905

import functools
import sys
from collections.abc import Callable

import numpy as np

from . import real_cupy
from .array import (
    call_numpy,
    check_operand,
    host_index,
    ndarray,
    poison,
    stable_kind,
    unwrap,
    upload,
    wrap,
)
from .state import stats

# Before adding a name, read CuPy's source for where it departs from NumPy and whether it syncs.
_CREATING = set("arange empty eye full linspace ones zeros".split())
_JOINING = set("column_stack concatenate hstack stack vstack".split())
_KEEPING_LAYOUT = set(
    """ascontiguousarray asfortranarray broadcast_to empty_like expand_dims flip full_like moveaxis
    nan_to_num ones_like ravel reshape squeeze swapaxes transpose zeros_like""".split()
)
_SYNCHRONISING = set("bincount flatnonzero nanmax nanmin nonzero unique".split())
_COMPUTING = set(
    """all amax amin any append argmax argmin argsort around array_equal clip copyto count_nonzero
    cumsum diff dot isclose isin lexsort matmul max mean median min nansum outer prod repeat round
    searchsorted sort std sum take take_along_axis tensordot tile var where""".split()
)
_ALLOWED = _CREATING | _JOINING | _KEEPING_LAYOUT | _SYNCHRONISING | _COMPUTING

# Parameters that CuPy reads on the host, and parameters that it needs on the device.
_HOST_PARAMETERS = set(
    "N axes axis decimals minlength newshape num reps shape start step stop".split()
)
_OPERAND_PARAMETERS = set(
    "a_max a_min b condition element test_elements v values weights x y".split()
)

_SCATTER_DTYPES = {
    "add": "int32 int64 uint32 uint64 float16 float32 float64".split(),
    "maximum": "int32 int64 uint32 uint64 float32 float64".split(),
    "minimum": "int32 int64 uint32 uint64 float32 float64".split(),
}

# Where the function of the same name in NumPy would behave differently.
_REPLACEMENTS = {
    "empty": lambda *args, **kwargs: poison(np.empty(*args, **kwargs)),
    "empty_like": lambda *args, **kwargs: poison(np.empty_like(*args, **kwargs)),
    "sort": lambda a, axis=-1, kind=None: np.sort(a, axis, stable_kind(kind)),
    "argsort": lambda a, axis=-1, kind=None: np.argsort(a, axis, stable_kind(kind)),
}


def array(obj, dtype=None, copy=True, order="K") -> ndarray:
    if isinstance(obj, ndarray):
        host = np.array(obj._host, dtype, copy=copy or None, order=order)
        stats.operations["copy"] += host is not obj._host
        return obj if host is obj._host else wrap(host)
    if isinstance(obj, list | tuple) and any(isinstance(item, ndarray) for item in obj):
        if not all(isinstance(item, ndarray) for item in obj):
            raise TypeError("cannot build an array from both host and device values")
        obj = unwrap(obj)
    return upload(np.asarray(obj, dtype, order=order))


def asarray(a, dtype=None, order=None) -> ndarray:
    return array(a, dtype, copy=False, order=order or "K")


def asnumpy(a, *, order="C") -> np.ndarray:
    return a.get(order=order) if isinstance(a, ndarray) else np.asarray(a, order=order)


def get_array_module(*args):
    device_types = (ndarray, sys.modules["cupyx.scipy.sparse"]._spbase)
    return sys.modules["cupy"] if any(isinstance(arg, device_types) for arg in args) else np


class Ufunc:
    """Has no `reduce`, `accumulate` or `reduceat`: CuPy offers them for few ufuncs, inexactly."""

    def __init__(self, name: str):
        self._attribute = name
        self._numpy = getattr(np, name)
        self.__name__ = self._numpy.__name__

    def __reduce__(self):
        return lookup, (self._attribute,)

    def __call__(self, *operands, **kwargs):
        if unknown := kwargs.keys() - {"casting", "dtype", "out"}:
            raise TypeError(f"Wrong arguments {sorted(unknown)} for cupy.{self.__name__}")
        for operand in operands:
            check_operand(operand)
        return call_numpy(self._numpy, operands, kwargs)

    def at(self, a, indices, b) -> None:
        if self.__name__ not in _SCATTER_DTYPES:
            raise NotImplementedError(f"cupy.{self.__name__}.at is not emulated")
        if not isinstance(a, ndarray):
            raise TypeError(f"cupy.{self.__name__}.at needs a device array, got {type(a)}")
        dtypes = _SCATTER_DTYPES[self.__name__]
        if a.dtype.name not in dtypes:
            raise TypeError(f"cupy.{self.__name__}.at only supports {', '.join(dtypes)}")
        check_operand(b)
        stats.operations["at"] += 1 + (not isinstance(b, ndarray))  # a scalar is uploaded first
        with np.errstate(all="ignore"):
            # CuPy casts the values first; NumPy would compute in the wider type.
            values = np.asarray(unwrap(b)).astype(a.dtype)
            self._numpy.at(a._host, host_index(indices), values)


@functools.cache
def lookup(name: str):
    """The attribute `name` of the stand-in `cupy` module."""
    real = getattr(real_cupy.cupy, name)
    if name in _ALLOWED:
        return _function(name, real)
    if not name.startswith("_") and hasattr(np, name):
        if getattr(np, name) is real:  # dtypes, constants, finfo and the like
            return real
        if isinstance(getattr(np, name), np.ufunc):
            return Ufunc(name)
    raise AttributeError(f"cupy.{name} is not emulated; see {__name__}")


def _function(name: str, real: Callable) -> Callable:
    signature = real_cupy.signature_of(real)
    implementation = _REPLACEMENTS.get(name) or getattr(np, name)
    keep_layout = name in _KEEPING_LAYOUT or name in _CREATING

    def function(*args, **kwargs):
        arguments = signature.bind(*args, **kwargs).arguments
        _check_arguments(name, arguments)
        stats.syncs += _synchronises(name, arguments)
        return call_numpy(implementation, args, kwargs, keep_layout=keep_layout, name=name)

    # Lets pickle find it by name.
    function.__module__ = "cupy"
    function.__name__ = function.__qualname__ = name
    return function


def _check_arguments(name: str, arguments: dict) -> None:
    first = next(iter(arguments.values()))
    if name not in _CREATING:
        for value in first if name in _JOINING or name == "matmul" else (first,):
            if not isinstance(value, ndarray):
                raise TypeError(f"cupy.{name} needs a device array, got {type(value)}")
    if name == "searchsorted" and not isinstance(arguments["v"], ndarray | int | float):
        raise TypeError("cupy.searchsorted needs a device array or a Python scalar for v")
    for parameter, value in arguments.items():
        if parameter in _OPERAND_PARAMETERS and value is not None:
            check_operand(value)
        elif parameter in _HOST_PARAMETERS:
            items = value if isinstance(value, tuple | list) else (value,)
            if any(isinstance(item, ndarray) for item in items):
                raise TypeError(f"cupy.{name} needs a host value for {parameter}")


def _synchronises(name: str, arguments: dict) -> bool:
    """Whether the host must see device values, mostly to learn the size of the result."""
    if name == "where":
        return len(arguments) == 1
    if name == "repeat":
        return isinstance(arguments["repeats"], ndarray)
    return name in _SYNCHRONISING
