"""Whether a GPU can be used, and what to install if not."""

NO_GPU = (
    "A GPU was asked for, but {problem}. It takes an NVIDIA driver and CuPy: in a clone of "
    "glp_gpu, run `pip install '.[cuda12]'` or `pip install '.[cuda13]'`, for the CUDA version "
    "that `nvidia-smi` shows. The CPU selects the same genes."
)


class NoGPUError(ValueError, RuntimeError):
    """A GPU was asked for where there is none."""


def require_gpu() -> None:
    try:
        import cupy
    except ImportError as error:
        raise NoGPUError(NO_GPU.format(problem="CuPy cannot be imported")) from error
    if not cupy.cuda.is_available():
        raise NoGPUError(NO_GPU.format(problem="CuPy finds none"))
