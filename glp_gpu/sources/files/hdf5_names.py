"""A fingerprint of an HDF5 list of names, without making a Python string of each.

Reading 30,000 names with h5py takes longer than selecting from the 2,000 cells that go with them.
Files with equal fingerprints need their names read only once.
"""

import hashlib
import os
from itertools import pairwise
from typing import Any

import h5py
import numpy as np

from glp_gpu.backends.cpu.jit import helper, kernel, signed, unsigned
from glp_gpu.common.arrays import HostArray
from glp_gpu.sources.files.hdf5 import Hdf5Chunks, open_direct, read_bytes
from glp_gpu.sources.files.stored_array import spare_array

#: How HDF5 stores a string of variable length: as the place of an object in one of its heaps.
REFERENCE = np.dtype([("length", "<u4"), ("heap", "<u8"), ("object", "<u4")])
#: A heap and each object in it start with 16 bytes, of which the second 8 are the size.
HEADER_BYTES = 16
HEAP_SIGNATURE = b"GCOL\x01"
MAX_HEAP_BYTES = 1 << 24
MAX_NAME_BYTES = 255


def fingerprint(*arrays: Any) -> bytes | None:
    """Equal only for arrays with equal names. None if it cannot be had cheaply."""
    digest = hashlib.sha256()
    for array in arrays:
        if (content := _content(array)) is None:
            return None
        digest.update(f"{array.dtype.str} {array.shape} {content.size} ".encode())
        digest.update(content.data)
    return digest.digest()


def _content(array: Any) -> HostArray | None:
    if not isinstance(array, h5py.Dataset) or array.ndim != 1 or not array.size:
        return None
    is_fixed = array.dtype.kind == "S"
    if not is_fixed and (
        h5py.check_string_dtype(array.dtype) is None
        or array.file.id.get_create_plist().get_sizes() != (8, 8)
    ):
        return None
    if (stored := open_direct(array, array.dtype if is_fixed else REFERENCE)) is None:
        return None
    if is_fixed and isinstance(stored, Hdf5Chunks):
        return stored.packed_bytes()
    entries = spare_array(array.size, stored.dtype)
    stored.read_into((slice(0, array.size),), entries)
    return entries.view(np.uint8) if is_fixed else _strings(entries, stored.descriptor)


def _strings(references: HostArray, descriptor: int) -> HostArray | None:
    """The heap objects that the references name, one after another, each after its length."""
    addresses = references["heap"]
    # The references come in runs that use one heap. A heap with room left is used again later.
    run_starts = np.r_[0, np.flatnonzero(addresses[1:] != addresses[:-1]) + 1, len(addresses)]
    heaps, run_heaps = np.unique(addresses[run_starts[:-1]], return_inverse=True)
    headers = [os.pread(descriptor, HEADER_BYTES, address) for address in heaps.tolist()]
    sizes = [int.from_bytes(header[8:], "little") for header in headers]
    if sum(sizes) > MAX_HEAP_BYTES or not all(h.startswith(HEAP_SIGNATURE) for h in headers):
        return None
    bounds = np.cumsum([0, *sizes])
    content, out = (spare_array(sum(sizes), np.dtype(np.uint8)) for _ in range(2))
    for address, (start, stop) in zip(heaps.tolist(), pairwise(bounds.tolist()), strict=True):
        read_bytes(descriptor, address, content[start:stop])
    places = np.zeros(content.size // HEADER_BYTES + 1, np.int32)
    _find_objects(content, bounds, places)
    fields, first_slots = references.view("<u4"), bounds[run_heaps] // HEADER_BYTES
    n_copied = _copy_objects(fields, run_starts, first_slots, places, content, out)
    return out[:n_copied] if n_copied >= 0 else None


@kernel
def _find_objects(content: HostArray, bounds: HostArray, places: HostArray) -> None:
    """Note where each object starts. A heap has a slot for every 16 of its bytes."""
    for heap in range(bounds.size - 1):
        at, end = bounds[heap] + HEADER_BYTES, bounds[heap + 1]
        while at + HEADER_BYTES <= end:
            number, size = _little_endian(content, at, 2), _little_endian(content, at + 8, 4)
            slot = bounds[heap] // HEADER_BYTES + number
            at += HEADER_BYTES
            if number == 0 or slot >= end // HEADER_BYTES or at + size > end:
                break  # Object 0 is the heap's unused end.
            places[unsigned(slot)] = at
            at += (size + 7) // 8 * 8


@kernel
def _copy_objects(
    fields: HostArray,
    run_starts: HostArray,
    first_slots: HostArray,
    places: HostArray,
    content: HostArray,
    out: HostArray,
) -> int:
    """The number of bytes written, or -1 if a reference leads nowhere."""
    written = 0
    for run in range(first_slots.size):
        for entry in range(run_starts[run], run_starts[run + 1]):
            length, slot = signed(fields[4 * entry]), first_slots[run] + fields[4 * entry + 3]
            start = signed(places[unsigned(slot)]) if slot < places.size else 0
            if start == 0 or length > MAX_NAME_BYTES or max(start, written + 1) + length > out.size:
                return -1
            out[unsigned(written)] = length
            for step in range(length):
                out[unsigned(written + 1 + step)] = content[unsigned(start + step)]
            written += 1 + length
    return written


@helper
def _little_endian(content: HostArray, start: int, n_bytes: int) -> int:
    value = 0
    for step in range(n_bytes):
        value += signed(content[unsigned(start + step)]) << 8 * step
    return value
