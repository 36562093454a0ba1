"""Every use of an interface that Numba does not document. `tests/test_jit.py` names each."""

from contextlib import suppress
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from numba.core.caching import FunctionCache
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from glp_gpu._version import __version__

__all__ = ["NOT_CALLED_FROM_PYTHON", "NO_ALLOCATION", "cache", "leading_zeros", "trailing_zeros"]

#: Options of `njit`. Code that allocates nothing need not count the references to its arrays.
NO_ALLOCATION = {"_nrt": False, "no_cfunc_wrapper": True}
NOT_CALLED_FROM_PYTHON = {"no_cpython_wrapper": True}

#: What a full disk raises, and a file that was emptied or cut short.
_CACHE_FAULTS = (OSError, EOFError, UnpicklingError)


class _DispensableCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, except that a fault in it costs a compilation and not the run."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except _CACHE_FAULTS:
            self._forget()
            return None

    def save_overload(self, *arguments: Any) -> None:
        try:
            super().save_overload(*arguments)
        except _CACHE_FAULTS:
            self._forget()  # the index is written first, and may now point to older code

    def _forget(self) -> None:
        with suppress(OSError):
            Path(self._cache_file._index_path).unlink()

    def _index_key(self, *arguments: Any) -> Any:
        # Numba watches only the kernel's own file, but an upgrade may change just its helpers.
        return super()._index_key(*arguments), __version__


def cache(compiled: Any) -> None:
    """Keep a compiled function's code on disk, wherever that is possible."""
    with suppress(RuntimeError):  # nowhere to write, as in a read-only container
        compiled._cache = _DispensableCache(compiled.py_func)
