"""`cupy.RawModule` and its kernels. Unlike CuPy's, a launch checks everything it is given."""

import ctypes
import functools
import itertools
import math
import operator
import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from . import build
from .array import ndarray
from .nvrtc import KernelResources, compile_for
from .state import settings, stats

ARCHITECTURE = 90
_DYNAMIC_SHARED_CAPACITY = 232448  # as in cpp/interface.h
_THREAD_ORDERS = ("forward", "reverse", "shuffled")  # as in cpp/interface.h
_LAUNCH_LOCK = threading.Lock()  # the runtime holds the state of one launch


class KernelError(RuntimeError):
    """A launch that a GPU would refuse, or whose result on a GPU is undefined."""


# These three mirror the structs of cpp/interface.h.
class _Parameter(ctypes.Structure):
    _fields_ = (
        ("kind", ctypes.c_char),
        ("itemsize", ctypes.c_uint8),
        ("is_pointer", ctypes.c_bool),
        ("is_writable", ctypes.c_bool),
    )


class _Buffer(ctypes.Structure):
    _fields_ = (
        ("begin", ctypes.c_void_p),
        ("bytes", ctypes.c_uint64),
        ("itemsize", ctypes.c_uint64),
        ("is_writable", ctypes.c_bool),
    )


class _Launch(ctypes.Structure):
    _fields_ = (
        ("kernel", ctypes.c_void_p),
        ("arguments", ctypes.POINTER(ctypes.c_void_p)),
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("dynamic_shared", ctypes.c_void_p),
        ("dynamic_shared_bytes", ctypes.c_uint64),
        ("buffers", ctypes.POINTER(_Buffer)),
        ("buffer_count", ctypes.c_uint64),
        ("order", ctypes.c_uint),
        ("seed", ctypes.c_uint),
        ("check_races", ctypes.c_bool),
        ("fault_offset", ctypes.c_uint64),
    )


@dataclass(frozen=True)
class Parameter:
    """A parameter of a kernel, as its C++ type describes it."""

    dtype: np.dtype | None  # None for `void*`
    is_pointer: bool
    is_writable: bool

    def accepts(self, argument: object) -> bool:
        if not self.is_pointer:
            # As in CuPy, a Python int arrives as int64 and a Python float as float64.
            is_scalar = isinstance(argument, int | float | np.generic)
            return is_scalar and np.array(argument).dtype == self.dtype
        if not isinstance(argument, ndarray):
            return argument is None
        return _extent(argument) is not None and (
            self.dtype is None or argument.dtype == self.dtype
        )

    def __str__(self) -> str:
        if self.is_pointer:
            items = "any type" if self.dtype is None else self.dtype
            return f"a contiguous device array of {items}"
        return f"a host scalar of {self.dtype}"


@functools.cache
def _runtime() -> ctypes.CDLL:
    library = ctypes.CDLL(str(build.runtime_library()))
    library.emu_launch.restype = ctypes.c_char_p
    return library


class RawModule:
    """Compiles on first use, as CuPy's does."""

    def __init__(
        self,
        *,
        code: str,
        options: tuple[str, ...] = (),
        backend: str = "nvrtc",
        name_expressions: Sequence[str] | None = None,
    ):
        if not isinstance(options, tuple):
            raise TypeError("options must be a tuple")
        if backend != "nvrtc":
            raise ValueError("only the nvrtc backend is emulated")
        self.code = code
        self.options = options
        self.name_expressions = tuple(name_expressions or ())
        self._kernels: dict[str, Kernel] | None = None
        self._lock = threading.Lock()

    def compile(self) -> None:
        with self._lock:
            if self._kernels is not None:
                return
            resources = compile_for(self.code, ARCHITECTURE, self.options, self.name_expressions)
            # A kernel with a mangled name and no name expression cannot be asked for.
            names = [name for name in resources if not name.startswith("_Z")]
            library = ctypes.CDLL(str(build.module_library(self.code, self.options, names)))
            library.emu_dynamic_shared_address.restype = ctypes.c_void_p
            self._kernels = {
                name: Kernel(library, index, name, resources[name])
                for index, name in enumerate(names)
            }

    def get_function(self, name: str) -> "Kernel":
        self.compile()
        if name not in self._kernels:
            raise KernelError(f"no kernel named {name!r} among {list(self._kernels)}")
        return self._kernels[name]


class Kernel:
    """What `RawModule.get_function` returns."""

    def __init__(self, library: ctypes.CDLL, index: int, name: str, resources: KernelResources):
        self.name = name
        self.num_regs = resources.registers
        self.shared_size_bytes = resources.static_shared_bytes
        self.local_size_bytes = resources.stack_bytes
        self._launch_bound = resources.max_threads
        self._library = library
        self._address = ctypes.cast(library[f"emu_run_{index}"], ctypes.c_void_p)
        self._parameters = _read_parameters(library, index)
        self._opted_in_bytes: int | None = None

    @property
    def max_threads_per_block(self) -> int:
        registers_per_warp = 32 * _round_up(self.num_regs, 8)
        warps = settings.attributes["MaxRegistersPerBlock"] // registers_per_warp
        warps -= warps % 4  # each of the four schedulers has its own registers
        return min(self._launch_bound, 32 * warps, settings.attributes["MaxThreadsPerBlock"])

    @property
    def max_dynamic_shared_size_bytes(self) -> int:
        if self._opted_in_bytes is None:
            return settings.attributes["MaxSharedMemoryPerBlock"] - self.shared_size_bytes
        return self._opted_in_bytes

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, size: int) -> None:
        if not 0 <= size <= self._dynamic_shared_limit():
            raise KernelError(
                f"{self.name}: cannot opt in to {size} bytes of dynamic shared memory, "
                f"the device leaves {self._dynamic_shared_limit()}"
            )
        self._opted_in_bytes = size

    def __call__(self, grid: tuple, block: tuple, args: Sequence, *, shared_mem: int = 0) -> None:
        grid, block = _three_dimensions(grid), _three_dimensions(block)
        self._check_configuration(grid, block, shared_mem)
        values, buffers = self._pack(args)
        launch = _Launch(
            kernel=self._address,
            arguments=(ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values)),
            grid=grid,
            block=block,
            dynamic_shared=self._library.emu_dynamic_shared_address(),
            dynamic_shared_bytes=shared_mem,
            buffers=(_Buffer * len(buffers))(*buffers),
            buffer_count=len(buffers),
            order=_THREAD_ORDERS.index(settings.thread_order),
            seed=settings.seed,
            check_races=settings.check_races,
        )
        with _LAUNCH_LOCK:
            stats.launches += 1
            fault = _runtime().emu_launch(ctypes.byref(launch))
        if fault:
            message = f"{self.name}: {fault.decode()}"
            if launch.fault_offset:
                lines = build.source_lines(self._library._name, launch.fault_offset)
                message += " at " + " <- ".join(lines)
            raise KernelError(message)

    def _dynamic_shared_limit(self) -> int:
        total = min(settings.attributes["MaxSharedMemoryPerBlockOptin"], _DYNAMIC_SHARED_CAPACITY)
        return total - self.shared_size_bytes

    def _check_configuration(self, grid: tuple, block: tuple, shared_mem: int) -> None:
        shared_limit = min(self.max_dynamic_shared_size_bytes, self._dynamic_shared_limit())
        if math.prod(block) > self.max_threads_per_block or block[2] > 64:
            problem = f"block {block}, with at most {self.max_threads_per_block} threads allowed"
        elif grid[0] >= 2**31 or max(grid[1:]) > 65535:
            problem = f"grid {grid}"
        elif not 0 <= shared_mem <= shared_limit:
            problem = f"{shared_mem} bytes of dynamic shared memory, with {shared_limit} allowed"
        else:
            return
        raise KernelError(f"{self.name}: invalid launch: {problem}")

    def _pack(self, args: Sequence) -> tuple[list[np.ndarray], list[_Buffer]]:
        """The bytes of each argument, and the memory the kernel may touch."""
        if len(args) != len(self._parameters):
            raise TypeError(f"{self.name} takes {len(self._parameters)} arguments, got {len(args)}")
        values, buffers = [], []
        for position, (argument, parameter) in enumerate(zip(args, self._parameters, strict=True)):
            if not parameter.accepts(argument):
                raise TypeError(
                    f"{self.name}: argument {position} needs {parameter}, got {_describe(argument)}"
                )
            if not parameter.is_pointer:
                values.append(np.array(argument))
            elif argument is None:
                values.append(np.array(0, np.uintp))
            else:
                address, extent = argument.data.ptr, _extent(argument)
                values.append(np.array(address, np.uintp))
                buffers.append(_Buffer(address, extent, argument.itemsize, parameter.is_writable))
        # The first match counts, so an array passed as both input and output is checked as output.
        buffers.sort(key=lambda buffer: not buffer.is_writable)
        return values, buffers


def _read_parameters(library: ctypes.CDLL, index: int) -> list[Parameter]:
    describe = library[f"emu_parameters_{index}"]
    describe.restype = ctypes.POINTER(_Parameter)
    parameters = []
    for entry in itertools.takewhile(lambda entry: entry.kind != b"\0", describe()):
        dtype = None if entry.kind == b"V" else np.dtype(f"{entry.kind.decode()}{entry.itemsize}")
        parameters.append(Parameter(dtype, entry.is_pointer, entry.is_writable))
    return parameters


def _extent(array: ndarray) -> int | None:
    """The bytes from the first item to the end of the last, if a bare pointer can reach them.

    Besides contiguous arrays, that holds for a matrix with gaps between its rows.
    """
    if array.flags.forc:
        return array.nbytes
    if array.ndim == 2 and array.strides[0] > 0 and array[0].flags.c_contiguous:
        return (len(array) - 1) * array.strides[0] + array[0].nbytes
    return None


def _three_dimensions(sizes: tuple) -> tuple[int, ...]:
    if not isinstance(sizes, tuple) or not 1 <= len(sizes) <= 3:
        raise TypeError(f"grid and block must be tuples of one to three sizes, got {sizes!r}")
    if min(sizes) < 0:
        raise KernelError(f"invalid launch: negative size in {sizes}")
    # CuPy turns a size of 0 into 1, so such a launch does run.
    return tuple(max(1, operator.index(size)) for size in (*sizes, 1, 1)[:3])


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def _describe(argument: object) -> str:
    text = f"{type(argument).__module__}.{type(argument).__name__}"
    if isinstance(argument, ndarray | np.ndarray):
        text += f" of {argument.dtype}, shape {argument.shape}, strides {argument.strides}"
    return text
