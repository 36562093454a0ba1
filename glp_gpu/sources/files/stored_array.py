"""Arrays on disk, read into buffers that are used again."""

import math
import weakref
from abc import ABC, abstractmethod
from collections import deque
from contextlib import suppress
from functools import cached_property
from itertools import product
from operator import floordiv
from typing import Any

import numpy as np

from glp_gpu.common.arrays import HostArray
from glp_gpu.common.threads import ordered_map

#: What a thread reads at a time: enough to hide the cost of handing it the work.
TASK_BYTES = 1 << 21
#: A slice for each axis, with a start and a stop.
Region = tuple[slice, ...]

#: Memory that earlier reads have finished with, oldest first, and the largest piece that is kept.
_spare: deque[HostArray] = deque(maxlen=6)
MAX_SPARE_BYTES = 40 << 20


def spare_array(size: int, dtype: np.dtype[Any]) -> HostArray:
    """Like `np.empty`, in memory that is used again once no view of the array is left.

    Fresh memory for each small file would cost more in page faults than reading it does.
    """
    n_bytes = size * dtype.itemsize
    if not 1 << 17 <= n_bytes <= MAX_SPARE_BYTES:
        return np.empty(size, dtype)
    memory = _take_spare(n_bytes)
    # Through a memoryview, so that NumPy keeps `array` itself alive as the base of its views.
    array = np.frombuffer(memory.data, dtype, size)
    weakref.finalize(array, _spare.append, memory)
    return array


def _take_spare(n_bytes: int) -> HostArray:
    with suppress(IndexError):  # Another thread took the last one.
        for _ in range(len(_spare)):
            memory = _spare.popleft()
            if n_bytes <= memory.size <= 8 * n_bytes:
                return memory
            _spare.append(memory)
    return np.empty(n_bytes + n_bytes // 4, np.uint8)


class StoredArray(ABC):
    """A zarr array or an HDF5 dataset, read through its own library."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.shape: tuple[int, ...] = tuple(array.shape)
        self.dtype: np.dtype[Any] = np.dtype(array.dtype)
        #: The unit of reading. Without chunks, that is one step along the first axis.
        self.chunks: tuple[int, ...] = tuple(array.chunks or (1, *self.shape[1:]))

    @property
    @abstractmethod
    def is_complete(self) -> bool:
        """Whether every chunk is stored. Both libraries read a missing one as zeros."""

    def read_into(self, region: Region, out: HostArray) -> None:
        """Fill a contiguous `out`. The region starts and ends at the edges of chunks."""
        try:
            self.ask_library(region, out)
        except (MemoryError, PermissionError):
            raise
        except Exception as error:  # Each codec has its own kind.
            raise ValueError(
                f"a chunk of {self.array.name} is corrupt or truncated, or needs a codec that is "
                f"not installed ({error})"
            ) from error

    def ask_library(self, region: Region, out: HostArray) -> None:
        out[...] = self.array[region]


class ChunkedArray(StoredArray):
    """An array whose chunks are decoded here, on all cores."""

    @cached_property
    def chunk_bytes(self) -> int:
        return math.prod(self.chunks) * self.dtype.itemsize

    @property
    @abstractmethod
    def fill_value(self) -> Any:
        """What a chunk that was never written holds."""

    @abstractmethod
    def read_chunk(self, index: tuple[int, ...]) -> HostArray | None:
        """A chunk's decoded bytes, or None if it was never written."""

    def read_into(self, region: Region, out: HostArray) -> None:
        axes = list(zip(region, self.chunks, strict=True))
        corners = list(product(*(range(axis.start, axis.stop, chunk) for axis, chunk in axes)))
        per_task = max(1, TASK_BYTES // self.chunk_bytes)

        def read(first: int) -> None:
            for corner in corners[first : first + per_task]:
                part = tuple(
                    slice(start - axis.start, start - axis.start + chunk)
                    for start, (axis, chunk) in zip(corner, axes, strict=True)
                )
                self._place(corner, out[part])

        list(ordered_map(read, range(0, len(corners), per_task)))

    def _place(self, corner: tuple[int, ...], out: HostArray) -> None:
        # This is a shortcut. Whether a chunk that it cannot decode is damaged, the library says.
        with suppress(Exception):
            content = self.read_chunk(tuple(map(floordiv, corner, self.chunks)))
            if content is None:
                out[...] = self.fill_value
            else:
                chunk = content.view(self.dtype).reshape(self.chunks)
                out[...] = chunk[tuple(map(slice, out.shape))]
            return
        StoredArray.read_into(self, tuple(map(slice, corner, np.add(corner, out.shape))), out)


class Buffers:
    """Two buffers that take turns: one is counted while the other is filled."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.buffers = [np.empty(0, dtype), np.empty(0, dtype)]

    def take(self, *shape: int) -> HostArray:
        self.buffers.reverse()
        size = math.prod(shape)
        if self.buffers[0].size < size:
            self.buffers[0] = spare_array(size + size // 8, self.buffers[0].dtype)
        return self.buffers[0][:size].reshape(shape)


class Window:
    """Moves forward over the values or indices of a sparse matrix, decoding each chunk once."""

    #: A chunk of this many zeros is taken for the missing one, if the array lacks any.
    SUSPECT_ZEROS = 1024

    def __init__(self, array: StoredArray) -> None:
        self.array = array
        self.buffers = Buffers(array.dtype)
        self.held = np.empty(0, array.dtype)
        self.start = 0

    def read(self, start: int, stop: int) -> HostArray:
        """A view that stays valid during the next call, but not after it."""
        if stop > self.start + self.held.size:
            self._advance(start, stop)
        return self.held[start - self.start : stop - self.start]

    def _advance(self, start: int, stop: int) -> None:
        (chunk,), (length,) = self.array.chunks, self.array.shape
        kept = self.held[start - self.start :]
        self.start = start if kept.size else start - start % chunk
        stop = min(stop + -stop % chunk, length)
        self.held = self.buffers.take(stop - self.start)
        self.held[: kept.size] = kept
        fresh = self.held[kept.size :]
        self.array.read_into((slice(stop - fresh.size, stop),), fresh)
        if chunk >= self.SUSPECT_ZEROS:
            self._refuse_missing_chunks(fresh, chunk)

    def _refuse_missing_chunks(self, values: HostArray, chunk: int) -> None:
        for start in np.flatnonzero(values[::chunk] == 0) * chunk:
            part = values[start : start + chunk]
            if part.size >= self.SUSPECT_ZEROS and not part.any() and not self.array.is_complete:
                raise ValueError(
                    f"a chunk of {self.array.array.name} is missing, as after an interrupted copy. "
                    "zarr also leaves out a chunk of nothing but stored zeros: if that is the "
                    "cause, call `eliminate_zeros()` and write again"
                )
