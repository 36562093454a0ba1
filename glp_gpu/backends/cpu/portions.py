"""Sharing the samples of a stack among the cores."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from glp_gpu.backends.contracts.fits import Stacks
from glp_gpu.common.arrays import Array
from glp_gpu.common.threads import n_threads, ordered_map

Task = TypeVar("Task")

#: Samples × genes in a portion: enough to be worth a thread, and few enough to stay in its cache.
FEWEST_VALUES, MOST_VALUES = 1 << 14, 1 << 17

_thread = threading.local()


def for_each(work: Callable[[Task], object], tasks: Sequence[Task]) -> None:
    """On all cores. Within such a task, where the pool is taken, on this core alone."""
    if len(tasks) == 1 or getattr(_thread, "is_in_task", False):
        for task in tasks:
            work(task)
        return

    def run(task: Task) -> None:
        _thread.is_in_task = True
        try:
            work(task)
        finally:
            _thread.is_in_task = False

    for _ in ordered_map(run, tasks, ahead=len(tasks)):
        pass


def portions(stack: Array, is_light: bool = False) -> list[slice]:
    """Light work has no temporaries to keep in the cache, so it takes a portion a core."""
    n_samples, n_genes = len(stack), max(stack.shape[1], 1)
    step = -(-n_samples // n_threads())
    if not is_light:
        step = min(-(-step // 2), MOST_VALUES // n_genes, 64)
    step = max(step, (MOST_VALUES if is_light else FEWEST_VALUES) // n_genes, 1)
    return [slice(start, start + step) for start in range(0, max(n_samples, 1), step)]


def map_samples(function: Callable[..., Stacks], *stacks: Array) -> Stacks:
    n_samples = len(stacks[0])
    if len(tasks := portions(stacks[0])) == 1:
        return function(*stacks)
    joined: dict[int, Array] = {}
    kinds: set[Any] = set()

    def work(rows: slice) -> None:
        result: Any = function(*(stack[rows] for stack in stacks))
        kinds.add(type(result))
        for place, field in enumerate(result if isinstance(result, tuple) else (result,)):
            if field is None:
                continue
            if place not in joined:  # of two threads that get here, only the first one's stays
                joined.setdefault(place, np.empty((n_samples, *field.shape[1:]), field.dtype))
            joined[place][rows] = field

    for_each(work, tasks)
    kind = kinds.pop()
    whole: Any = (
        joined[0] if kind is np.ndarray else kind._make(map(joined.get, range(len(kind._fields))))
    )
    stacked: Stacks = whole
    return stacked
