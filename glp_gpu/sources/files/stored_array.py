"""Arrays on disk, read into buffers that are used again."""

import math
from abc import ABC, abstractmethod
from itertools import product
from typing import Any

import numpy as np

from glp_gpu.common.arrays import HostArray
from glp_gpu.common.threads import ordered_map

#: What a thread reads at a time: enough to hide the cost of handing it the work.
TASK_BYTES = 1 << 21
#: A slice for each axis, with a start and a stop.
Region = tuple[slice, ...]


class StoredArray:
    """A zarr array or an HDF5 dataset, read through its own library."""

    def __init__(self, array: Any) -> None:
        self.array = array
        self.shape: tuple[int, ...] = tuple(array.shape)
        self.dtype: np.dtype[Any] = np.dtype(array.dtype)
        #: The unit of reading. Without chunks, that is one step along the first axis.
        self.chunks: tuple[int, ...] = tuple(array.chunks or (1, *self.shape[1:]))

    @property
    def is_complete(self) -> bool:
        """Whether every chunk is known to be there. zarr may leave out those that hold only 0."""
        return False

    def read_into(self, region: Region, out: HostArray) -> None:
        """Fill a contiguous `out`. The region starts and ends at the edges of chunks."""
        try:
            out[...] = self.array[region]
        except (OSError, RuntimeError, ValueError) as error:
            raise ValueError(
                f"a chunk of {self.array.name} is corrupt, or needs a codec that is not installed "
                f"({error})"
            ) from error


class ChunkedArray(StoredArray, ABC):
    """An array whose chunks are decoded here, on all cores."""

    def __init__(self, array: Any, fill_value: Any) -> None:
        super().__init__(array)
        self.fill_value = fill_value
        self.chunk_bytes = math.prod(self.chunks) * self.dtype.itemsize

    @abstractmethod
    def read_chunk(self, index: tuple[int, ...]) -> HostArray | None:
        """A chunk's decoded bytes, or None if it was never written."""

    def index_of(self, corner: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(start // chunk for start, chunk in zip(corner, self.chunks, strict=True))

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
                self._place(self.index_of(corner), out[part])

        list(ordered_map(read, range(0, len(corners), per_task)))

    def _place(self, index: tuple[int, ...], out: HostArray) -> None:
        try:
            if (content := self.read_chunk(index)) is None:
                out[...] = self.fill_value
            else:
                chunk = content.view(self.dtype).reshape(self.chunks)
                out[...] = chunk[tuple(map(slice, out.shape))]
        except (MemoryError, PermissionError):
            raise
        except Exception as error:  # Each codec has its own kind.
            raise ValueError(
                f"a chunk of {self.array.name} is corrupt or truncated "
                f"(number {', '.join(map(str, index))}: {error})"
            ) from error


class Buffers:
    """Two buffers that take turns: one is counted while the other is filled.

    Fresh memory for each block would cost more in page faults than reading it does.
    """

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.buffers = [np.empty(0, dtype), np.empty(0, dtype)]

    def take(self, *shape: int) -> HostArray:
        self.buffers.reverse()
        size = math.prod(shape)
        if self.buffers[0].size < size:
            self.buffers[0] = np.empty(size + size // 8, self.buffers[0].dtype)
        return self.buffers[0][:size].reshape(shape)


class Window:
    """Moves forward over the values or indices of a sparse matrix, decoding each chunk once."""

    #: A chunk of this many zeros is taken for a missing one, which both libraries read as zeros.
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
        if chunk >= self.SUSPECT_ZEROS and not self.array.is_complete:
            self._refuse_missing_chunks(fresh, chunk)

    def _refuse_missing_chunks(self, values: HostArray, chunk: int) -> None:
        for start in np.flatnonzero(values[::chunk] == 0) * chunk:
            part = values[start : start + chunk]
            if part.size >= self.SUSPECT_ZEROS and not part.any():
                raise ValueError(
                    f"a chunk of {self.array.array.name} is missing, as after an interrupted copy. "
                    "If it really holds nothing but zeros, call `eliminate_zeros()` and write again"
                )
