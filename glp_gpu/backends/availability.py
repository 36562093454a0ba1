"""Whether a GPU can be used, and what to install if not."""

from functools import cache

NO_GPU = (
    "A GPU was asked for, but {problem}. It takes an NVIDIA driver and CuPy: in a clone of "
    "glp_gpu, run `pip install '.[cuda12]'` or `pip install '.[cuda13]'`, for the CUDA version "
    "that `nvidia-smi` shows. A V100 or P100 needs `cuda12`, whatever it shows. "
    "The CPU selects the same genes."
)
TOO_OLD = (
    "CUDA {version} cannot compile for this GPU, whose compute capability is {capability}. A V100 "
    "or P100 needs CUDA 12, even if `nvidia-smi` shows a later version: in a new environment, run "
    "`pip install '.[cuda12]'` in a clone of glp_gpu. The CPU selects the same genes."
)


class NoGPUError(ValueError, RuntimeError):
    """A GPU was asked for where there is none that can be used."""


def require_gpu() -> None:
    try:
        import cupy
    except ImportError as error:
        raise NoGPUError(NO_GPU.format(problem="CuPy cannot be imported")) from error
    if not cupy.cuda.is_available():
        raise NoGPUError(NO_GPU.format(problem="CuPy finds none"))
    _require_compiler_for(int(cupy.cuda.Device().compute_capability))


@cache
def _require_compiler_for(capability: int) -> None:
    """A capability is CuPy's: 70 for 7.0."""
    from cupy.cuda import nvrtc

    if capability < min(nvrtc.getSupportedArchs()):
        version = nvrtc.getVersion()[0]
        raise NoGPUError(TOO_OLD.format(version=version, capability=capability / 10))
