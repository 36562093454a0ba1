"""A fingerprint of an HDF5 list of names, without making a Python string of each.

Reading 30,000 names with h5py takes longer than selecting from the 2,000 cells that go with them.
Files with equal fingerprints need their names read only once.
"""

import hashlib
from typing import Any

import h5py
import numpy as np

from glp_gpu.backends.cpu.jit import kernel, unsigned
from glp_gpu.common.arrays import HostArray
from glp_gpu.sources.files.hdf5 import open_direct, read_bytes
from glp_gpu.sources.files.stored_array import spare_array

#: How HDF5 stores a string of variable length: as the place of an object in one of its heaps.
REFERENCE = np.dtype([("length", "<u4"), ("heap", "<u8"), ("object", "<u4")])
#: A heap and each object in it start with 16 bytes, of which the second 8 are the size.
HEADER_BYTES = 16
HEAP_SIGNATURE = b"GCOL\x01"
#: Heaps that are spread further than this are not worth reading.
MAX_SPAN_BYTES = 1 << 24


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
    entries = spare_array(array.size, stored.dtype)
    stored.read_into((slice(0, array.size),), entries)
    return entries.view(np.uint8) if is_fixed else _strings(entries, stored.descriptor)


def _strings(references: HostArray, descriptor: int) -> HostArray | None:
    """The heap objects that the references name, one after another, each after its size."""
    heaps = references["heap"]
    first, last = int(heaps[0]), int(heaps[-1])
    if not 0 < first <= last < first + MAX_SPAN_BYTES:
        return None
    header = read_bytes(descriptor, last, np.empty(HEADER_BYTES, np.uint8))
    n_bytes = last - first + int(header.view("<u8")[1])
    if not header.tobytes().startswith(HEAP_SIGNATURE) or n_bytes > MAX_SPAN_BYTES:
        return None
    span = read_bytes(descriptor, first, spare_array(n_bytes, np.dtype(np.uint8)))
    out = spare_array(n_bytes, span.dtype)
    n_copied = _copy_objects(references.view("<u4"), first, span, out)
    return out[:n_copied] if n_copied >= 0 else None


@kernel
def _copy_objects(references: HostArray, first: int, span: HostArray, out: HostArray) -> int:
    """The number of bytes written, or -1 unless the objects lie in order within the span."""
    heap, at, written = -1, 0, 0
    for field in range(0, references.size, 4):
        length, wanted = int(references[field]), int(references[field + 3])
        address = int(references[field + 1]) + (int(references[field + 2]) << 32) - first
        if address < max(heap, 0):
            return -1
        if address > heap:
            heap, at = address, address + HEADER_BYTES
        number, size, start = -1, 0, 0
        while number != wanted:
            if number == 0 or at + HEADER_BYTES > span.size:  # Object 0 is a heap's free end.
                return -1
            number = int(span[at]) + (int(span[at + 1]) << 8)
            size = int(span[at + 8]) + (int(span[at + 9]) << 8) + (int(span[at + 10]) << 16)
            start = at + HEADER_BYTES
            at = start + (size + 7) // 8 * 8
        if size != length or length > 255 or at > span.size or written + length >= out.size:
            return -1
        out[written] = length
        for step in range(length):
            out[unsigned(written + 1 + step)] = span[unsigned(start + step)]
        written += 1 + length
    return written
