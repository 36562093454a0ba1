"""How the CPU kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

#: Unsigned positions spare Numba's test for negative indices.
unsigned: Any = np.uint64
#: A helper is compiled anew for each literal and integer type, unless it is passed through this.
signed: Any = np.int64
ONE = unsigned(1)


def _compiler(**options: Any) -> Callable[[Function], Function]:
    def compile_lazily(function: Function) -> Function:
        # Kernels allocate nothing, and without `_nrt` they count no references to their arrays.
        compiled = numba.njit(
            nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False, **options
        )
        return cast("Function", compiled(function))

    return compile_lazily


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the code on disk."""
    compiled: Any = _compiler()(function)
    with suppress(RuntimeError):  # nowhere to write, as in a read-only container
        compiled.enable_caching()
    return cast("Function", compiled)


#: For functions that only kernels call.
helper = _compiler(no_cpython_wrapper=True, forceinline=True)
#: For helpers whose sums may be reordered, so that they use vector instructions.
vectorised = _compiler(no_cpython_wrapper=True, fastmath={"reassoc", "contract"})
#: For helpers that are too large to be copied into their callers.
separate = _compiler(no_cpython_wrapper=True)
