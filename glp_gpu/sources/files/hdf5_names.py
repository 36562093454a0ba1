"""A fingerprint of an HDF5 list of names, without making a Python string of each.

Reading 30,000 names with h5py takes longer than selecting from the 2,000 cells that go with them.
Files with equal fingerprints need their names read only once.
"""

import hashlib
import os
from contextlib import suppress
from itertools import pairwise
from typing import Any

import h5py
import numpy as np

from glp_gpu.backends.cpu.jit import helper, kernel, signed, unsigned
from glp_gpu.common.arrays import HostArray
from glp_gpu.sources.files.hdf5 import descriptor_of, open_chunks, read_bytes
from glp_gpu.sources.files.stored_array import spare_array

#: How HDF5 stores a string of variable length: as the place of an object in one of its heaps.
REFERENCE = np.dtype([("length", "<u4"), ("heap", "<u8"), ("object", "<u4")])
#: A heap and each object in it start with 16 bytes, of which the second 8 are the size.
HEADER_BYTES, HEADER_WORDS = 16, 2
HEAP_SIGNATURE = b"GCOL\x01"
MAX_HEAP_BYTES = 1 << 24
#: Odd numbers with well-mixed bits, one for each half of the hash.
MULTIPLIERS = (np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93))


def fingerprint(*arrays: Any) -> bytes | None:
    """Equal only for arrays with equal names. None if it cannot be had cheaply."""
    digest = hashlib.sha256()
    for array in arrays:
        content = None
        with suppress(ValueError, OSError, OverflowError):  # Whether it is damaged, h5py will say.
            content = _content(array)
        if content is None:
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
    entries = spare_array(array.size, array.dtype if is_fixed else REFERENCE)
    if chunks := open_chunks(array, entries.dtype):
        if is_fixed:
            return chunks.packed_bytes()
        chunks.read_into((slice(0, array.size),), entries)
        return _strings(entries, chunks.descriptor)
    descriptor, offset = descriptor_of(array), array.id.get_offset()
    if descriptor is None or offset is None:
        return None
    content = read_bytes(descriptor, offset, entries.view(np.uint8))
    return content if is_fixed else _strings(entries, descriptor)


def _strings(references: HostArray, descriptor: int) -> HostArray | None:
    """A hash of the heap objects that the references name, in their order."""
    addresses = references["heap"]
    # The references come in runs that use one heap. A heap with room left is used again later.
    run_starts = np.r_[0, np.flatnonzero(addresses[1:] != addresses[:-1]) + 1, len(addresses)]
    heaps, run_heaps = np.unique(addresses[run_starts[:-1]], return_inverse=True)
    headers = [os.pread(descriptor, HEADER_BYTES, address) for address in heaps.tolist()]
    sizes = [int.from_bytes(header[8:], "little") for header in headers]
    is_heap = (header.startswith(HEAP_SIGNATURE) for header in headers)
    if sum(sizes) > MAX_HEAP_BYTES or not all(is_heap) or any(size % 8 for size in sizes):
        return None
    bounds = np.cumsum([0, *sizes])
    content = spare_array(sum(sizes), np.dtype(np.uint8))
    for address, (start, stop) in zip(heaps.tolist(), pairwise(bounds.tolist()), strict=True):
        read_bytes(descriptor, address, content[start:stop])
    # From here on, places are counted in words of 8 bytes, to which heaps align their objects.
    words, bounds, fields = content.view("<u8"), bounds // 8, references.view("<u4")
    starts, state = np.zeros(words.size // HEADER_WORDS + 1, np.int32), np.zeros(2, np.uint64)
    _find_objects(words, bounds, starts)
    first_slots = bounds[run_heaps] // HEADER_WORDS
    found = _hash_objects(fields, run_starts, first_slots, starts, words, state)
    return state.view(np.uint8) if found else None


@kernel
def _find_objects(words: HostArray, bounds: HostArray, starts: HostArray) -> None:
    """Note where each object starts, in the slot of its number. A heap has one for each 2 words."""
    for heap in range(bounds.size - 1):
        at, end = bounds[heap] + HEADER_WORDS, bounds[heap + 1]
        while at + HEADER_WORDS <= end:
            number, size = signed(words[unsigned(at)]) & 0xFFFF, signed(words[unsigned(at + 1)])
            slot = bounds[heap] // HEADER_WORDS + number
            at += HEADER_WORDS
            if number == 0 or slot >= end // HEADER_WORDS or not 0 <= size <= 8 * (end - at):
                break  # Object 0 is the heap's unused end.
            starts[unsigned(slot)] = at
            at += (size + 7) >> 3


@kernel
def _hash_objects(
    fields: HostArray,
    run_starts: HostArray,
    first_slots: HostArray,
    starts: HostArray,
    words: HostArray,
    state: HostArray,
) -> bool:
    """Whether every reference leads to an object of its length."""
    low, high = MULTIPLIERS
    for run in range(first_slots.size):
        for entry in range(run_starts[run], run_starts[run + 1]):
            length, slot = signed(fields[4 * entry]), first_slots[run] + fields[4 * entry + 3]
            start = signed(starts[unsigned(slot)]) if slot < starts.size else 0
            if start == 0 or signed(words[unsigned(start - 1)]) != length:
                return False
            for at in range(start - 1, start + ((length + 7) >> 3)):  # its size, then its text
                low = _mixed(low, words[unsigned(at)], MULTIPLIERS[0])
                high = _mixed(high, words[unsigned(at)], MULTIPLIERS[1])
    state[0], state[1] = low, high
    return True


@helper
def _mixed(state: Any, word: Any, multiplier: Any) -> Any:
    product = (state ^ word) * multiplier
    return product ^ (product >> unsigned(32))
