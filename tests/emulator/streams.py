"""Streams, events, pinned memory, and copies from it.

Work is done at once, but a copy from pinned memory counts as under way until the host waits for its
stream, its device or a later event. Changing or freeing the memory before then raises.
"""

import threading
import weakref
from dataclasses import dataclass

import numpy as np

from .state import stats


class PinnedMemoryError(RuntimeError):
    """Pinned memory was reused while a copy from it may have been under way."""


class _Pinned(bytearray):
    """The owner of pinned memory. It dies with the last array that views it."""


@dataclass(eq=False)
class _Copy:
    stream: "Stream"
    owner: weakref.ref
    offset: int
    content: bytes

    def problem(self) -> str | None:
        if (owner := self.owner()) is None:
            return "freed"
        return None if owner.startswith(self.content, self.offset) else "overwritten"


_under_way: list[_Copy] = []
_lock = threading.RLock()
_thread = threading.local()


def _check_copies() -> None:
    with _lock:
        for copy in _under_way:
            if problem := copy.problem():
                _under_way.remove(copy)
                raise PinnedMemoryError(f"pinned memory was {problem} before its copy was awaited")


def _wait_for(copies: list[_Copy]) -> None:
    stats.syncs += 1
    with _lock:
        _check_copies()
        _under_way[:] = [copy for copy in _under_way if copy not in copies]


def wait_for_device() -> None:
    _wait_for(list(_under_way))


def empty_pinned(shape, dtype=float, order="C") -> np.ndarray:
    n_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, _Pinned(b"\xff" * n_bytes), order=order)


def copy_from_host(self, arr, stream=None) -> None:
    """`cupy.ndarray.set`. As on a GPU, a copy from pageable memory leaves it free at once."""
    if not isinstance(arr, np.ndarray):
        raise TypeError("Only numpy.ndarray can be set to cupy.ndarray")
    if self.dtype != arr.dtype:
        raise TypeError(f"{arr.dtype} array cannot be set to {self.dtype} array")
    if self.shape != arr.shape:
        raise ValueError(f"Shape mismatch. Old shape: {self.shape}, new shape: {arr.shape}")
    if not self.flags.forc:
        raise RuntimeError("Cannot set to non-contiguous array")
    _check_copies()
    self._host[...] = arr
    owner = arr
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, _Pinned) and arr.flags.c_contiguous:
        offset = arr.ctypes.data - np.frombuffer(owner, np.uint8).ctypes.data
        copy = _Copy(stream or get_current_stream(), weakref.ref(owner), offset, arr.tobytes())
        with _lock:
            _under_way.append(copy)


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self._copies: list[_Copy] = []

    def record(self, stream=None) -> None:
        self._copies = (stream or get_current_stream())._copies()

    def synchronize(self) -> None:
        _wait_for(self._copies)


class Stream:
    null: "Stream"

    def __init__(self, null=False, non_blocking=False, ptds=False):
        self.ptr = 0 if null else id(self)
        self._awaited: list[_Copy] = []

    def _copies(self) -> list[_Copy]:
        """Those that are done once this stream's work so far is."""
        with _lock:
            return [copy for copy in _under_way if copy.stream == self or copy in self._awaited]

    def record(self, event=None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        self._awaited = self._copies() + event._copies

    def synchronize(self) -> None:
        _wait_for(self._copies())

    def __eq__(self, other):
        return isinstance(other, Stream) and other.ptr == self.ptr

    def __hash__(self):
        return self.ptr

    def __enter__(self):
        _entered().append(self)
        return self

    def __exit__(self, *exception):
        _entered().pop()


Stream.null = Stream(null=True)


def _entered() -> list[Stream]:
    """As in CuPy, the current stream belongs to a thread."""
    return vars(_thread).setdefault("streams", [Stream.null])


def get_current_stream() -> Stream:
    return _entered()[-1]
