"""Run CUDA kernels, and the CuPy code that launches them, on a machine without a GPU.

Each kernel is compiled twice from unchanged source: by NVRTC, which judges whether it is valid
CUDA and what it may be launched with, and by g++, whose build runs with one fiber per CUDA thread.
A launch raises `KernelError` on a race, a divergent barrier, an out-of-bounds or misaligned
access, a read of uninitialised shared memory or a signed overflow. The stand-in for CuPy keeps its
arrays in NumPy, raises where host and device data are mixed, and counts synchronisations.
It raises `PinnedMemoryError` where pinned memory is reused before the copy from it was awaited.

Not modelled: speed, the order of kernels in different streams, several devices, fused
multiply-add, flushing of subnormals, the rounding of CUDA's maths library, CUB, cooperative groups
and inline PTX. An overflow from one shared array into the next through a pointer goes unnoticed.

Needs Linux, g++ 12 or newer, binutils, and the real CuPy with NVRTC (neither needs a driver).
"""

from . import modules, nvrtc, real_cupy, streams
from .raw import KernelError
from .state import settings, stats
from .streams import PinnedMemoryError

__all__ = ["KernelError", "PinnedMemoryError", "install", "nvrtc", "settings", "stats", "streams"]


def install() -> bool:
    """Put the stand-ins in place of `cupy` and `cupyx`, unless a GPU is usable.

    Returns whether the stand-ins are in use. Call it before importing anndata, scanpy or Dask;
    calling it again is harmless.
    """
    if modules.are_replaced():
        return True
    if real_cupy.has_gpu():
        return False
    modules.replace()
    return True
