"""How the CPU kernels are compiled. None of them may allocate an array."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from glp_gpu.backends.cpu.numba_internals import NO_ALLOCATION, NOT_CALLED_FROM_PYTHON, cache

Function = TypeVar("Function", bound=Callable[..., Any])

#: Unsigned positions spare Numba's test for negative indices.
unsigned: Any = np.uint64
#: Numba compiles a helper anew for each literal and integer type. `signed(x)` makes them one.
signed: Any = np.int64
ONE = unsigned(1)


def _compiler(**options: Any) -> Callable[[Function], Function]:
    def compile_lazily(function: Function) -> Function:
        compiled = numba.njit(nogil=True, error_model="numpy", **NO_ALLOCATION, **options)
        return cast("Function", compiled(function))

    return compile_lazily


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the code on disk."""
    compiled = _compiler()(function)
    cache(compiled)
    return compiled


#: For functions that only kernels call.
helper = _compiler(**NOT_CALLED_FROM_PYTHON, forceinline=True)
#: For helpers whose sums may be reordered, so that they use vector instructions.
vectorised = _compiler(**NOT_CALLED_FROM_PYTHON, fastmath={"reassoc", "contract"})
#: For helpers that may round a product and a sum as one step.
fused = _compiler(**NOT_CALLED_FROM_PYTHON, forceinline=True, fastmath={"contract"})
#: For helpers that are too large to be copied into their callers.
separate = _compiler(**NOT_CALLED_FROM_PYTHON)
