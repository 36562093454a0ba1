"""The thread pool for kernels that release the GIL.

Numba's own parallel loops are not used: its fallback threading layer aborts the process when two
threads enter it at once, as Dask's do.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def n_threads() -> int:
    """`NUMBA_NUM_THREADS` if set, or else the number of cores that this process may use."""
    if wanted := os.environ.get("NUMBA_NUM_THREADS"):
        return max(1, int(wanted))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(size: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits no threads."""
    return ThreadPoolExecutor(size, thread_name_prefix="glp_gpu")


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], ahead: int | None = None
) -> Iterator[Result]:
    """Like `map`, on the pool, with at most `ahead` results waiting or under way.

    `function` must not use the pool itself.
    """
    items, size = list(items), n_threads()
    if size == 1 or len(items) <= 1:
        yield from map(function, items)
        return
    pool = _pool(size, os.getpid())
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            if len(pending) == (ahead or 2 * size):
                yield pending.popleft().result()
            pending.append(pool.submit(function, item))
        while pending:
            yield pending.popleft().result()
    finally:
        # After an error, nothing may go on using arrays or files that the caller lets go of.
        for future in pending:
            if not future.cancel():
                future.exception()
