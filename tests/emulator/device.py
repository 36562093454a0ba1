"""The part of `cupy.cuda` that describes the one emulated device."""

from .state import settings
from .streams import wait_for_device


class Device:
    compute_capability = "90"

    def __init__(self, device=None):
        self.id = 0 if device is None else int(device)
        _check_id(self.id)

    @property
    def attributes(self) -> dict[str, int]:
        return dict(settings.attributes)

    @property
    def mem_info(self) -> tuple[int, int]:
        return memGetInfo()

    def synchronize(self) -> None:
        deviceSynchronize()

    def use(self) -> "Device":
        return self

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        return None

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and other.id == self.id

    def __repr__(self):
        return f"<CUDA Device {self.id}>"


def is_available() -> bool:
    return True


def getDeviceCount() -> int:
    return 1


def getDevice() -> int:
    return 0


def getDeviceProperties(device: int) -> dict:
    _check_id(device)
    attributes = settings.attributes
    return {
        "name": b"Emulated GPU",
        "major": 9,
        "minor": 0,
        "totalGlobalMem": settings.total_memory,
        "multiProcessorCount": attributes["MultiProcessorCount"],
        "sharedMemPerBlock": attributes["MaxSharedMemoryPerBlock"],
        "sharedMemPerBlockOptin": attributes["MaxSharedMemoryPerBlockOptin"],
        "sharedMemPerMultiprocessor": attributes["MaxSharedMemoryPerMultiprocessor"],
        "maxThreadsPerBlock": attributes["MaxThreadsPerBlock"],
        "maxThreadsPerMultiProcessor": attributes["MaxThreadsPerMultiProcessor"],
        "warpSize": attributes["WarpSize"],
    }


def memGetInfo() -> tuple[int, int]:
    return settings.free_memory, settings.total_memory


def deviceSynchronize() -> None:
    wait_for_device()


def _check_id(device: int) -> None:
    if device != 0:
        raise RuntimeError(f"invalid device ordinal {device}")
