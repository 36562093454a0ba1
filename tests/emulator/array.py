"""`cupy.ndarray`: NumPy underneath, but no NumPy subclass, so a mix-up with host data raises."""

# Lists of names read better as words than as one quoted name a line.
# ruff: noqa: SIM905

import sys
from collections.abc import Callable
from types import EllipsisType, NoneType, SimpleNamespace

import numpy as np

from . import costs, real_cupy
from .device import Device
from .state import stats

SCALARS = (int, float, complex, np.generic)
_PLAIN_VALUES = (*SCALARS, str, type, np.dtype, slice, NoneType, EllipsisType)

# CuPy forwards most NumPy functions to its own. Only those that Dask and anndata call on their
# chunks are forwarded here, so that `np.sum(device_array)` shows up as the slip it usually is.
_FORWARDED = {"concatenate", "empty_like", "full_like", "ones_like", "zeros_like"}


def _host_attribute(name: str) -> property:
    return property(lambda self: getattr(self._host, name))


class ndarray:
    __module__ = "cupy"
    __array_ufunc__ = None
    __hash__ = None

    _host: np.ndarray

    def __new__(cls, shape, dtype=float, *, order="C"):
        return wrap(poison(np.empty(shape, dtype, order)), cls)

    def __init__(self, *args, **kwargs):
        """Does nothing, as in CuPy; anndata's view class passes its own arguments on."""

    shape = _host_attribute("shape")
    dtype = _host_attribute("dtype")
    size = _host_attribute("size")
    ndim = _host_attribute("ndim")
    nbytes = _host_attribute("nbytes")
    itemsize = _host_attribute("itemsize")
    strides = _host_attribute("strides")
    flags = _host_attribute("flags")

    @property
    def T(self):
        return wrap(self._host.T)

    @property
    def device(self):
        return Device()

    @property
    def data(self):
        return SimpleNamespace(ptr=self._host.ctypes.data if self.size else 0)

    @property
    def __cuda_array_interface__(self):
        return self._host.__array_interface__

    def view(self, dtype=None, type=None):
        return wrap(self._host.view(self.dtype if dtype is None else dtype), type or ndarray)

    def sort(self, axis=-1, kind=None):
        if not self.flags.c_contiguous:
            raise NotImplementedError("Sorting non-contiguous array is not supported.")
        stats.operations["sort"] += costs.of_sort(self._host, gives_order=False)
        self._host.sort(axis, stable_kind(kind))

    def argsort(self, axis=-1, kind=None):
        stats.operations["argsort"] += costs.of_sort(self._host, gives_order=True)
        return wrap(self._host.argsort(axis, stable_kind(kind)))

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[position] for position in range(len(self)))

    def __repr__(self):
        return f"cupy.{self._host!r}"

    def __reduce__(self):
        return upload, (self._host,)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")

    def __array_function__(self, function, types, args, kwargs):
        if function.__name__ not in _FORWARDED:
            return NotImplemented
        return getattr(sys.modules["cupy"], function.__name__)(*args, **kwargs)

    # Everything that brings a value to the host goes through `get`, and so counts as a sync.

    def get(self, *, order="C"):
        stats.syncs += 1
        stats.operations["download"] += 1 + (not self.flags.forc)
        return self._host.copy(order)

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __format__(self, specification):
        return format(self.get(), specification)

    def __getitem__(self, index):
        parts = host_index(index)
        stats.operations["gather"] += _cost_of_indexing(index, parts)
        result = self._host[parts]
        # NumPy gives `a[:, columns]` in Fortran order; CuPy gathers into C order.
        return wrap(np.asarray(result, order="C") if _arrays_in(parts) else result)

    def __setitem__(self, index, value):
        parts = host_index(index)
        check_operand(value)
        value = unwrap(value)
        stats.operations["assign"] += _cost_of_indexing(index, parts) or 1
        if np.ndim(value) and any(array.dtype != bool for array in _arrays_in(parts)):
            targets = np.arange(self.size).reshape(self.shape)[parts]
            if np.unique(targets).size < targets.size:
                raise ValueError("repeated indices in assignment: the winner is undefined on a GPU")
        with np.errstate(all="ignore"):
            self._host[parts] = value


def wrap(host: np.ndarray | np.generic, cls: type = ndarray) -> ndarray:
    """Present host memory as a device array, without a copy. A scalar becomes 0-d, as in CuPy."""
    host = np.asarray(host)
    if host.dtype.kind not in "biufc":
        raise TypeError(f"Unsupported dtype {host.dtype}")
    array = object.__new__(cls)
    array._host = host
    return array


def upload(host: np.ndarray) -> ndarray:
    """Copy to the device. Fortran order survives; any other layout becomes C order."""
    stats.operations["upload"] += 1
    return wrap(np.array(host, order="A"))


def unwrap(value):
    """The NumPy counterpart of an argument of a device operation. Refuses host arrays."""
    if isinstance(value, ndarray):
        return value._host
    if isinstance(value, tuple | list):
        return type(value)(map(unwrap, value))
    if isinstance(value, _PLAIN_VALUES):
        return value
    raise _host_data_error(value)


def check_operand(value) -> None:
    if not isinstance(value, (ndarray, *SCALARS)):
        raise _host_data_error(value)


def poison(host: np.ndarray) -> np.ndarray:
    """Fill fresh memory with NaN or a huge integer: on a GPU it holds whatever was there before."""
    if host.dtype.kind in "iu":
        host.fill(np.iinfo(host.dtype).max // 2)
    else:
        host.fill(np.nan)
    return host


def stable_kind(kind: str | None) -> str:
    """CuPy has one sorting algorithm, and it is stable."""
    if kind not in (None, "stable"):
        raise ValueError("kind can only be None or 'stable'")
    return "stable"


def host_index(index) -> tuple:
    """An index for NumPy. Like CuPy, this takes host arrays too: anndata subsets with them."""
    parts = []
    for part in index if isinstance(index, tuple) else (index,):
        if isinstance(part, ndarray):
            stats.syncs += int(part.dtype == bool)  # the size of the result depends on the mask
            part = part._host
        elif isinstance(part, list):
            part = np.array(part, dtype=None if part else np.intp)
        parts.append(part)
    if not any(part is ... for part in parts):
        parts.append(...)  # makes a single element a 0-d view, not a scalar
    return tuple(parts)


def call_numpy(
    function: Callable, args: tuple, kwargs: dict, *, keep_layout: bool = False, name: str = ""
):
    """Apply a NumPy function to device arguments, and give device results."""
    inputs = [value for value in (*args, *kwargs.values()) if isinstance(value, ndarray)]

    def to_device(result):
        if result is None:
            return None
        if isinstance(result, tuple):
            return tuple(map(to_device, result))
        for array in inputs:
            if result is array._host:  # in place, `out=`, or nothing to do
                return array
        # NumPy's results follow the layout of its inputs; CuPy's are in C order.
        return wrap(result if keep_layout else np.asarray(result, order="C"))

    with np.errstate(all="ignore"):  # a GPU raises no floating-point warnings
        host_args, host_kwargs = unwrap(args), {key: unwrap(value) for key, value in kwargs.items()}
        result = function(*host_args, **host_kwargs)
    name = name or function.__name__
    stats.operations[name] += costs.of_call(name, host_args, host_kwargs, result)
    return to_device(result)


def _cost_of_indexing(index, parts: tuple) -> int:
    """0 for a view."""
    given = index if isinstance(index, tuple) else (index,)
    n_from_host = sum(isinstance(part, list | np.ndarray) for part in given)
    return costs.of_indexing(arrays, n_from_host) if (arrays := _arrays_in(parts)) else 0


def _arrays_in(parts: tuple) -> list[np.ndarray]:
    return [part for part in parts if isinstance(part, np.ndarray)]


def _host_data_error(value) -> TypeError:
    return TypeError(f"Unsupported type {type(value)}: host data in a device operation")


def _method(name: str, *, keep_layout: bool) -> Callable:
    signature = real_cupy.signature_of(getattr(real_cupy.cupy.ndarray, name))

    def method(*args, **kwargs):
        signature.bind(*args, **kwargs)
        return call_numpy(getattr(np.ndarray, name), args, kwargs, keep_layout=keep_layout)

    return method


def _operator(name: str) -> Callable:
    def method(*operands):
        for operand in operands:
            check_operand(operand)
        return call_numpy(getattr(np.ndarray, name), operands, {})

    return method


def _add_methods() -> None:
    for name in "astype copy ravel reshape squeeze swapaxes transpose".split():
        setattr(ndarray, name, _method(name, keep_layout=True))
    computing = "all any argmax argmin clip cumsum dot fill flatten max mean min prod round std sum"
    for name in (*computing.split(), "take", "var"):
        setattr(ndarray, name, _method(name, keep_layout=False))

    arithmetic = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()
    operators = [prefix + name for name in arithmetic for prefix in ("", "r", "i")]
    for name in (*operators, *"lt le gt ge eq ne neg pos abs invert".split()):
        setattr(ndarray, f"__{name}__", _operator(f"__{name}__"))


_add_methods()
