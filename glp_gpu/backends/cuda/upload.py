"""Streaming blocks from host memory to the device.

The device can only copy from pinned memory at full speed. So threads fill one pinned buffer, and
convert the values on the way, while the other is being copied.
"""

from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple, cast

import cupy
import cupyx
import numpy as np

from glp_gpu.backends.contracts.passes import kernel_dtype
from glp_gpu.backends.cuda.modules import ceil_div
from glp_gpu.common.arrays import Array, HostArray
from glp_gpu.common.blocks import Block
from glp_gpu.common.threads import n_threads, ordered_map

#: Each array starts at a multiple of this many bytes, as it would in an allocation of its own.
ALIGNMENT = 256
#: Fewer bytes are not worth handing to another thread.
FEWEST_THREAD_BYTES = 1 << 20


class _Field(NamedTuple):
    """One of a block's arrays, and where it lies in a buffer."""

    name: str
    source: HostArray
    dtype: np.dtype[Any]
    start: int
    stop: int

    def view(self, buffer: Array) -> Array:
        return buffer[self.start : self.stop].view(self.dtype).reshape(self.source.shape)


def _fields(block: Block) -> list[_Field]:
    fields: list[_Field] = []
    for name in ("values", "indices", "pointers"):
        if (source := getattr(block, name)) is not None:
            dtype = np.dtype(np.int64) if name == "pointers" else kernel_dtype(source.dtype)
            start = ALIGNMENT * ceil_div(fields[-1].stop if fields else 0, ALIGNMENT)
            fields.append(_Field(name, source, dtype, start, start + source.size * dtype.itemsize))
    return fields


def _fill(buffer: HostArray, fields: list[_Field]) -> None:
    thread_bytes = max(FEWEST_THREAD_BYTES, ceil_div(fields[-1].stop, n_threads()))
    pieces: list[tuple[HostArray, HostArray]] = []
    for field in fields:
        n_pieces = max(1, round((field.stop - field.start) / thread_bytes))
        targets, sources = (np.array_split(a, n_pieces) for a in (field.view(buffer), field.source))
        pieces += zip(targets, sources, strict=True)
    for _ in ordered_map(lambda piece: np.copyto(*piece), pieces):
        pass


class _PinnedBuffer:
    def __init__(self, n_bytes: int) -> None:
        self.memory: HostArray = cupyx.empty_pinned(n_bytes, np.uint8)
        self._copied: Any = None

    def send(self, n_bytes: int) -> Array:
        """Queue a copy on the current stream, ahead of the kernels that will read it."""
        on_device = cupy.empty(n_bytes, np.uint8)
        stream = cupy.cuda.get_current_stream()
        on_device.set(self.memory[:n_bytes], stream)
        self._copied = stream.record()
        return cast("Array", on_device)

    def wait(self) -> None:
        """Until then the memory must be neither written nor freed."""
        if self._copied is not None:
            self._copied.synchronize()
            self._copied = None


def upload_blocks(blocks: Sequence[Block]) -> Generator[Block, None, None]:
    """Host blocks on the current device, in types that the kernels read."""
    if not blocks:
        return
    layouts = [_fields(block) for block in blocks]
    n_bytes = max(ALIGNMENT, *(fields[-1].stop for fields in layouts))
    buffers = [_PinnedBuffer(n_bytes) for _ in blocks[:2]]
    try:
        # A thread of its own, so that the filling goes on while the caller queues its kernels.
        with ThreadPoolExecutor(1, thread_name_prefix="glp_gpu_upload") as filler:
            filled = filler.submit(_fill, buffers[0].memory, layouts[0])
            for number, (block, fields) in enumerate(zip(blocks, layouts, strict=True)):
                filled.result()
                on_device = buffers[number % 2].send(max(ALIGNMENT, fields[-1].stop))
                if number + 1 < len(blocks):
                    other = buffers[(number + 1) % 2]
                    other.wait()
                    filled = filler.submit(_fill, other.memory, layouts[number + 1])
                arrays: dict[str, Any] = {field.name: field.view(on_device) for field in fields}
                yield replace(block, **arrays)
    finally:
        for buffer in buffers:
            buffer.wait()
