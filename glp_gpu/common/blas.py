"""BLAS without threads of its own."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

# The setting is the whole process's, so two threads must not save and restore it at once.
_turn = threading.RLock()


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """For small matrices, which its threads slow down, and for products on the package's pool."""
    with _turn, _libraries().limit(limits=1):
        yield
