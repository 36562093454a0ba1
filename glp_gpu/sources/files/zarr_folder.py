"""Zarr arrays in a local folder, read and inflated on all cores.

zarr passes every chunk through one event loop. Here it only says how the chunks are stored.
"""

import math
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
import zarr

from glp_gpu.common.arrays import HostArray
from glp_gpu.sources.files.stored_array import ChunkedArray, StoredArray

COMPRESSORS = ("blosc", "gzip", "lz4", "zlib", "zstd")
#: The offset that a shard's index gives for a chunk that it does not hold.
ABSENT = 2**64 - 1


def open_zarr_array(array: Any) -> StoredArray:
    """The fastest reader for this array. Other stores and unusual codecs are left to zarr."""
    metadata = array.metadata.to_dict()
    if metadata["zarr_format"] == 2:
        steps = _steps_v2(metadata)
    else:
        steps = _steps_v3(metadata) + ["swap bytes"] * (array.dtype.str[0] == ">")
    if type(array.store) is not zarr.storage.LocalStore or not set(steps) <= set(COMPRESSORS):
        return ZarrArray(array)
    return FolderArray(array, steps)


def _steps_v2(metadata: dict[str, Any]) -> list[str]:
    """What was done to a chunk's bytes, in order."""
    codecs = [*(metadata["filters"] or ()), metadata["compressor"]]
    return ["transpose"] * (metadata["order"] != "C") + [codec["id"] for codec in codecs if codec]


def _steps_v3(metadata: dict[str, Any]) -> list[str]:
    codecs = metadata["codecs"]
    if [codec["name"] for codec in codecs] == ["sharding_indexed"]:
        shards = codecs[0]["configuration"]
        if shards["index_location"] == "end" and _names(shards["index_codecs"]) == ["crc32c"]:
            codecs = shards["codecs"]
    return _names(codecs)


def _names(codecs: list[dict[str, Any]]) -> list[str]:
    """Without the step that leaves little-endian numbers as they are."""
    return [
        codec["name"]
        for codec in codecs
        if codec["name"] != "bytes" or codec.get("configuration", {}).get("endian") == "big"
    ]


class ZarrArray(StoredArray):
    """Read through zarr."""

    @cached_property
    def is_complete(self) -> bool:
        return bool(self.array.nchunks_initialized >= self.array.nchunks)


class FolderArray(ChunkedArray, ZarrArray):
    def __init__(self, array: Any, compressors: list[str]) -> None:
        super().__init__(array)
        self.folder: Path = array.store.root / array.path
        # Their streams say how they were compressed, so decoding needs no settings.
        self.codecs = [numcodecs.get_codec({"id": name}) for name in reversed(compressors)]
        self.shard_shape = array.shards and tuple(np.floor_divide(array.shards, self.chunks))
        self.shard_indexes: dict[tuple[int, ...], HostArray] = {}

    @cached_property
    def is_complete(self) -> bool:
        # A shard is written whole, so the chunks that it lacks are zeros.
        files = np.ceil(np.divide(self.shape, self.array.shards or self.chunks)).astype(int)
        return all(self._path(index).exists() for index in np.ndindex(*files))

    @property
    def fill_value(self) -> Any:
        return self.array.fill_value or 0

    def read_chunk(self, index: tuple[int, ...]) -> HostArray | None:
        try:
            content = self._read_from_shard(index) if self.shard_shape else self._read_file(index)
        except FileNotFoundError:
            return None
        if content is None:
            return None
        for codec in self.codecs:
            content = codec.decode(content)
        return np.frombuffer(content, np.uint8)

    def _path(self, index: tuple[int, ...]) -> Path:
        return self.folder / str(self.array.metadata.encode_chunk_key(index))

    def _read_file(self, index: tuple[int, ...]) -> bytes:
        return self._path(index).read_bytes()

    def _read_from_shard(self, index: tuple[int, ...]) -> bytes | None:
        shard, within = (tuple(part.tolist()) for part in np.divmod(index, self.shard_shape))
        with self._path(shard).open("rb") as file:
            if shard not in self.shard_indexes:
                file.seek(-(16 * math.prod(self.shard_shape) + 4), os.SEEK_END)
                places = np.frombuffer(numcodecs.CRC32C().decode(file.read()), "<u8")
                self.shard_indexes[shard] = places.reshape(*self.shard_shape, 2)
            offset, size = self.shard_indexes[shard][within].tolist()
            if offset == ABSENT:
                return None
            file.seek(offset)
            return file.read(size)
