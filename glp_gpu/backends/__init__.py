"""The hot primitives, once in Numba and once in CUDA. Nothing else exists twice."""

from functools import cache
from typing import NamedTuple

from glp_gpu.backends.availability import require_gpu
from glp_gpu.backends.contracts.fits import FitPrimitives
from glp_gpu.backends.contracts.neighbors import NeighborPrimitives
from glp_gpu.backends.contracts.passes import PassPrimitives
from glp_gpu.backends.contracts.sampling import SamplingPrimitives
from glp_gpu.common.arrays import Array, Namespace, is_on_gpu, namespace_of_device


class Backend(NamedTuple):
    """One device's arrays and primitives."""

    xp: Namespace
    passes: PassPrimitives
    fits: FitPrimitives
    sampling: SamplingPrimitives
    neighbors: NeighborPrimitives


@cache
def _cpu() -> Backend:
    from glp_gpu.backends.cpu import fits, neighbors, passes, sampling

    return Backend(namespace_of_device("cpu"), passes, fits, sampling, neighbors)


@cache
def _cuda() -> Backend:
    from glp_gpu.backends.cuda import fits, neighbors, passes, sampling

    return Backend(namespace_of_device("gpu"), passes, fits, sampling, neighbors)


def backend_for(device: str) -> Backend:
    if device == "cpu":
        return _cpu()
    require_gpu()
    return _cuda()


def backend_of(array: Array) -> Backend:
    """The backend of the device that holds this array."""
    return _cuda() if is_on_gpu(array) else _cpu()
