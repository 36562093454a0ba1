"""What a test can set on the emulator, and what it can read back."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal


def _default_attributes() -> dict[str, int]:
    # An H100's limits, but few multiprocessors: grids sized from their number stay cheap to run.
    return {
        "MultiProcessorCount": 2,
        "MaxSharedMemoryPerBlock": 49152,
        "MaxSharedMemoryPerBlockOptin": 232448,
        "MaxSharedMemoryPerMultiprocessor": 233472,
        "ReservedSharedMemoryPerBlock": 1024,
        "MaxRegistersPerBlock": 65536,
        "MaxThreadsPerBlock": 1024,
        "MaxThreadsPerMultiProcessor": 2048,
        "WarpSize": 32,
    }


@dataclass(slots=True)
class Settings:
    """Read afresh at every launch and device query, so `monkeypatch` works on it."""

    thread_order: Literal["forward", "reverse", "shuffled"] = "shuffled"
    seed: int = 0  # of the shuffled order
    check_races: bool = True  # also covers reads of uninitialised shared memory
    attributes: dict[str, int] = field(default_factory=_default_attributes)
    free_memory: int = 8 << 30  # only reported: allocations do not count against it
    total_memory: int = 8 << 30


@dataclass(slots=True)
class Stats:
    """Running totals for this process; compare the values before and after a call."""

    syncs: int = 0  # times the host would have waited for the device
    launches: int = 0  # of raw kernels
    #: The kernels, fills and copies that CuPy itself would have queued, by the operation's name.
    operations: Counter[str] = field(default_factory=Counter)

    @property
    def queued(self) -> int:
        """All launches and copies, as a profiler would count them."""
        return self.launches + self.operations.total()


settings = Settings()
stats = Stats()
