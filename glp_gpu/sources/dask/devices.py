"""Which GPU a task works on.

CuPy's current device and stream belong to a thread, so Dask's threads do not inherit the caller's.
"""

import os
import socket
import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields, is_dataclass, replace
from typing import Any, NamedTuple

from glp_gpu.common.arrays import device_id, is_on_gpu, to_host
from glp_gpu.common.blocks import Block


class Caller(NamedTuple):
    """The thread that starts a pass."""

    process: tuple[str, int]
    #: Its GPU, if it uses one.
    device: int | None

    @classmethod
    def once_idle(cls) -> "Caller":
        """Wait for this thread's stream, on which the chunks may still be being written."""
        cupy = sys.modules.get("cupy")
        if cupy is None or not cupy.cuda.is_available():
            return cls(_this_process(), None)
        if (stream := cupy.cuda.get_current_stream()).ptr:  # all threads share the default one
            stream.synchronize()
        return cls(_this_process(), cupy.cuda.Device().id)

    def device_for(self, block: Block | None) -> int | None:
        """The block's own GPU, or else the caller's. A worker process keeps its own."""
        if block is not None and is_on_gpu(block.values):
            return device_id(block.values)
        return self.device if self.process == _this_process() else None


def _this_process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()


def working_on(device: int | None) -> AbstractContextManager[Any]:
    """Choosing a device takes up its memory, which a run on the CPU must not do for nothing."""
    if device is None or sys.modules["cupy"].cuda.Device().id == device:
        return nullcontext()
    chosen: AbstractContextManager[Any] = sys.modules["cupy"].cuda.Device(device)
    return chosen


def with_host_arrays(record: Any) -> Any:
    """A pass without CuPy arrays, which a scheduler without a GPU could not even unpickle."""
    if is_on_gpu(record):
        return to_host(record)
    if is_dataclass(record) and not isinstance(record, type):
        own = (field.name for field in fields(record) if field.init)
        return replace(record, **{name: with_host_arrays(getattr(record, name)) for name in own})
    if isinstance(record, tuple):
        return getattr(record, "_make", tuple)(map(with_host_arrays, record))
    return record
