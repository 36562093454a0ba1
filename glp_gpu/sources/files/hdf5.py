"""HDF5 datasets, read and inflated on all cores.

h5py does everything under one lock. Here it only says where the chunks lie in the file.
"""

import math
import os
from collections.abc import Iterable
from functools import cached_property
from itertools import chain
from typing import Any

import deflate
import h5py
import numpy as np

from glp_gpu.common.arrays import HostArray
from glp_gpu.common.threads import ordered_map
from glp_gpu.sources.files.hdf5_file import filters_of, load_filters
from glp_gpu.sources.files.stored_array import TASK_BYTES, ChunkedArray, Region, StoredArray

GZIP, SHUFFLE = h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE


def open_hdf5_array(dataset: Any) -> StoredArray:
    """The fastest reader for this dataset. h5py is left with the unusual, and with no chunks."""
    is_plain_type = dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
    return (is_plain_type and open_chunks(dataset, dataset.dtype)) or Hdf5Array(dataset)


def descriptor_of(dataset: Any) -> int | None:
    """That of the dataset's file, if the offsets that HDF5 gives can be read from it."""
    file = dataset.file
    if not hasattr(os, "preadv") or file.driver != "sec2" or file.userblock_size:
        return None
    if file.mode != "r":
        file.flush()
    return int(file.id.get_vfd_handle())


def open_chunks(dataset: Any, dtype: np.dtype[Any]) -> "Hdf5Chunks | None":
    """A reader of the dataset's chunks as `dtype`, if we know how they are stored."""
    if dataset.chunks is None or (descriptor := descriptor_of(dataset)) is None:
        return None
    filters = filters_of(dataset)
    if not set(filters) <= {GZIP, SHUFFLE} or not _lists_chunks(dataset):
        return None
    reader = Hdf5Chunks if filters or dataset.ndim > 1 else PlainVector
    return reader(dataset, dtype, descriptor, filters)


def _lists_chunks(dataset: Any) -> bool:
    """HDF5's newer format misreports the chunks of an array that grows along a later axis."""
    grows_sideways = dataset.ndim > 1 and None in dataset.maxshape[1:]
    is_misreported = grows_sideways and h5py.h5o.get_info(dataset.id).hdr.version > 1
    return hasattr(dataset.id, "chunk_iter") and not is_misreported


def read_bytes(descriptor: int, offset: int, out: HostArray) -> HostArray:
    filled = 0
    while filled < out.size:
        n_read = os.preadv(descriptor, [out[filled:].data], offset + filled)
        if n_read == 0:
            raise ValueError("it is truncated: the data goes on past the end of the file")
        filled += n_read
    return out


class Hdf5Array(StoredArray):
    """Read through h5py."""

    def ask_library(self, region: Region, out: HostArray) -> None:
        load_filters(self.array)
        if out.flags.c_contiguous and out.size:
            self.array.read_direct(out, region)
        else:
            super().ask_library(region, out)

    @property
    def grid(self) -> list[int]:
        return [-(-length // chunk) for length, chunk in zip(self.shape, self.chunks, strict=True)]

    @cached_property
    def is_complete(self) -> bool:
        return bool(self.array.id.get_num_chunks() >= math.prod(self.grid))


class Hdf5Chunks(ChunkedArray, Hdf5Array):
    def __init__(
        self, dataset: Any, dtype: np.dtype[Any], descriptor: int, filters: list[int]
    ) -> None:
        super().__init__(dataset)
        self.dtype, self.descriptor, self.filters = dtype, descriptor, filters
        self.places = self._find_chunks()

    def _find_chunks(self) -> HostArray:
        """For each chunk: the filters it skipped, its offset and its size (0 if never written)."""
        listed: list[Any] = []
        self.array.id.chunk_iter(listed.append)
        places = np.zeros((*self.grid, 3), np.int64)
        if listed:
            corners, *fields = zip(*listed, strict=True)
            starts = np.fromiter(chain.from_iterable(corners), np.int64).reshape(len(listed), -1)
            numbers = np.fromiter(chain(*fields), np.int64).reshape(3, -1)
            places[tuple((starts // self.chunks).T)] = numbers.T
        return places

    @cached_property
    def fill_value(self) -> Any:
        return self.array.fillvalue

    def read_chunk(self, index: tuple[int, ...]) -> HostArray | None:
        skipped, offset, size = self.places[index].tolist()
        if size == 0:
            return None
        content = read_bytes(self.descriptor, offset, np.empty(size, np.uint8))
        for step, code in reversed(list(enumerate(self.filters))):
            if not skipped >> step & 1:
                content = self._undo(code, content)
        return content

    def packed_bytes(self) -> HostArray:
        """The chunks as they are stored, after all that it takes to decode them."""
        skipped, offsets, sizes = self.places.reshape(-1, 3).T
        recipe = np.array([*self.chunks, len(self.filters), *self.filters, *skipped, *sizes], "i8")
        chunks = [
            read_bytes(self.descriptor, offset, np.empty(size, np.uint8))
            for offset, size in zip(offsets.tolist(), sizes.tolist(), strict=True)
        ]
        return np.concatenate([recipe.view(np.uint8), *chunks])

    def _undo(self, code: int, content: HostArray) -> HostArray:
        if code == GZIP:
            return np.frombuffer(deflate.zlib_decompress(content, self.chunk_bytes), np.uint8)
        return np.stack(list(content.reshape(self.dtype.itemsize, -1)), axis=1).reshape(-1)


class PlainVector(Hdf5Chunks):
    """Small chunks without filters, as anndata writes them. Neighbours are read in one go."""

    def read_into(self, region: Region, out: HostArray) -> None:
        (span,), (chunk,) = region, self.chunks
        _, offsets, sizes = self.places[span.start // chunk : -(-span.stop // chunk)].T
        if not sizes.all():
            super().read_into(region, out)
            return
        firsts = np.flatnonzero(np.diff(offsets, prepend=offsets[0]) != self.chunk_bytes)
        targets = np.split(out.view(np.uint8), firsts[1:] * self.chunk_bytes)
        self._read_extents(zip(offsets[firsts].tolist(), targets, strict=True))

    def _read_extents(self, extents: Iterable[tuple[int, HostArray]]) -> None:
        """Fill byte arrays, each from its offset in the file."""
        tasks: list[list[tuple[int, HostArray]]] = []
        room = 0
        for offset, out in extents:
            for start in range(0, out.size, TASK_BYTES):
                if room <= 0:
                    tasks.append([])
                    room = TASK_BYTES
                tasks[-1].append((offset + start, out[start : start + TASK_BYTES]))
                room -= min(out.size - start, TASK_BYTES)

        def read(task: list[tuple[int, HostArray]]) -> None:
            for offset, out in task:
                read_bytes(self.descriptor, offset, out)

        list(ordered_map(read, tasks))
