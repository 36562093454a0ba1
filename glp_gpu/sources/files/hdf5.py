"""HDF5 datasets, read and inflated on all cores.

h5py does everything under one lock. Here it only says where the chunks lie in the file.
"""

import math
import os
from functools import cached_property
from typing import Any

import deflate
import h5py
import numpy as np

from glp_gpu.common.arrays import HostArray
from glp_gpu.common.threads import ordered_map
from glp_gpu.sources.files.stored_array import TASK_BYTES, ChunkedArray, Region, StoredArray

GZIP, SHUFFLE, LZF = h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_LZF


def open_hdf5_array(dataset: Any) -> StoredArray:
    """The fastest reader for this dataset. Unusual files and filters are left to h5py."""
    file = dataset.file
    if (
        not hasattr(os, "preadv")
        or file.driver != "sec2"
        or file.userblock_size
        or dataset.id.get_type() != h5py.h5t.py_create(dataset.dtype)
    ):
        return StoredArray(dataset)
    if file.mode != "r":
        file.flush()
    if dataset.chunks is None:
        return StoredArray(dataset) if dataset.id.get_offset() is None else ContiguousArray(dataset)
    filters = set(_filters(dataset))
    if not filters <= {GZIP, SHUFFLE, LZF} or not hasattr(dataset.id, "chunk_iter"):
        return StoredArray(dataset)
    return Hdf5Chunks(dataset) if filters or dataset.ndim > 1 else PlainVector(dataset)


def _filters(dataset: Any) -> list[int]:
    properties = dataset.id.get_create_plist()
    return [properties.get_filter(step)[0] for step in range(properties.get_nfilters())]


def _read_bytes(descriptor: int, offset: int, out: HostArray) -> HostArray:
    filled = 0
    while filled < out.size:
        n_read = os.preadv(descriptor, [out[filled:].data], offset + filled)
        if n_read == 0:
            raise ValueError("it is truncated: the data goes on past the end of the file")
        filled += n_read
    return out


def _read_extents(descriptor: int, extents: list[tuple[int, HostArray]]) -> None:
    """Fill byte arrays, each from its offset in the file."""
    pieces = [
        (descriptor, offset + start, out[start : start + TASK_BYTES])
        for offset, out in extents
        for start in range(0, out.size, TASK_BYTES)
    ]
    list(ordered_map(lambda piece: _read_bytes(*piece), pieces))


class ContiguousArray(StoredArray):
    def read_into(self, region: Region, out: HostArray) -> None:
        step_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        offset = self.array.id.get_offset() + region[0].start * step_bytes
        extent = (offset, out.reshape(-1).view(np.uint8))
        _read_extents(self.array.file.id.get_vfd_handle(), [extent])


class Hdf5Chunks(ChunkedArray):
    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset, dataset.fillvalue)
        self.filters = _filters(dataset)
        self.descriptor: int = dataset.file.id.get_vfd_handle()
        self.places = self._find_chunks()

    def _find_chunks(self) -> HostArray:
        """For each chunk: its offset, its size (0 if never written) and the filters it skipped."""
        grid = [-(-length // chunk) for length, chunk in zip(self.shape, self.chunks, strict=True)]
        places = np.zeros((*grid, 3), np.int64)

        def note(chunk: Any) -> None:
            places[self.index_of(chunk.chunk_offset)] = (
                chunk.byte_offset,
                chunk.size,
                chunk.filter_mask,
            )

        self.array.id.chunk_iter(note)
        return places

    @cached_property
    def is_complete(self) -> bool:
        return bool(self.places[..., 1].all())

    def read_chunk(self, index: tuple[int, ...]) -> HostArray | None:
        offset, size, skipped = self.places[index].tolist()
        if size == 0:
            return None
        content = _read_bytes(self.descriptor, offset, np.empty(size, np.uint8))
        for step, code in reversed(list(enumerate(self.filters))):
            if not skipped >> step & 1:
                content = self._undo(code, content)
        return content

    def _undo(self, code: int, content: HostArray) -> HostArray:
        if code == GZIP:
            return np.frombuffer(deflate.zlib_decompress(content, self.chunk_bytes), np.uint8)
        if code == LZF:
            from glp_gpu.sources.files.lzf import lzf_decompress

            return lzf_decompress(content, self.chunk_bytes)
        return np.stack(list(content.reshape(self.dtype.itemsize, -1)), axis=1).reshape(-1)


class PlainVector(Hdf5Chunks):
    """Small chunks without filters, as anndata writes them. Neighbours are read in one go."""

    def read_into(self, region: Region, out: HostArray) -> None:
        (span,), (chunk,) = region, self.chunks
        offsets, sizes, _ = self.places[span.start // chunk : -(-span.stop // chunk)].T
        if not sizes.all():
            super().read_into(region, out)
            return
        firsts = np.flatnonzero(np.diff(offsets, prepend=offsets[0]) != self.chunk_bytes)
        targets = np.split(out.view(np.uint8), firsts[1:] * self.chunk_bytes)
        extents = list(zip(offsets[firsts].tolist(), targets, strict=True))
        _read_extents(self.descriptor, extents)
