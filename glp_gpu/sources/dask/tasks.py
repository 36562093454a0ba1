"""What all passes on Dask share: tasks that return sums, and a tree that merges them."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.task_spec import DataNode, Task, TaskRef

from glp_gpu.common.arrays import to_host
from glp_gpu.common.threads import n_threads
from glp_gpu.sources.base import Partial, Reduction

Item = TypeVar("Item")

#: A task reads at least this much, to hide the cost of scheduling it.
MIN_TASK_BYTES = 1 << 27
#: It also reads this many times the size of its sums, to hide the cost of sending and merging them.
INPUT_PER_RESULT = 16


def new_key(label: str) -> str:
    return f"glp_{label}-{uuid.uuid4().hex}"


def current_client() -> Any:
    """The `distributed.Client` that computes by default, if there is one."""
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "who_has") else None


def n_slots() -> int:
    """How many tasks can run at once."""
    client = current_client()
    return (0 if client is None else sum(client.nthreads().values())) or n_threads()


def task_bytes(reduction: Reduction) -> int:
    return max(MIN_TASK_BYTES, INPUT_PER_RESULT * reduction.result_bytes)


def share_out(items: Sequence[Item], per_task: int, slots: int) -> list[Sequence[Item]]:
    """Even runs of at most `per_task` items, in a number that keeps `slots` threads busy."""
    n_rounds = -(-len(items) // (max(per_task, 1) * slots))
    n_tasks = max(1, min(len(items), n_rounds * slots))
    return [
        items[task * len(items) // n_tasks : (task + 1) * len(items) // n_tasks]
        for task in range(n_tasks)
    ]


def reduce_on_workers(
    reduction: Reduction,
    fold: Callable[..., Partial],
    arguments: Sequence[Sequence[Any]],
    graph: dict[Any, Any],
) -> Partial:
    """Merge `fold(reduction, *these)` for each of `arguments`, which may refer to `graph`."""
    # A node of its own: it holds a label for every cell, and so goes to each worker only once.
    shared, folds, merges = new_key("pass"), new_key("fold"), new_key("merge")
    graph = {**graph, shared: DataNode(shared, reduction)}
    keys = [(folds, number) for number in range(len(arguments))]
    for key, these in zip(keys, arguments, strict=True):
        graph[key] = Task(key, _fold_to_host, fold, TaskRef(shared), *these)

    def merged(start: int, stop: int) -> Any:
        if stop - start == 1:
            return keys[start]
        middle = (start + stop) // 2
        key, halves = (merges, middle), (merged(start, middle), merged(middle, stop))
        graph[key] = Task(key, _merge, TaskRef(shared), *map(TaskRef, halves))
        return key

    result: Partial = Delayed(merged(0, len(keys)), graph).compute()
    return result


def _fold_to_host(fold: Callable[..., Partial], *arguments: Any) -> Partial:
    """Sums travel through host memory, because each worker may have another GPU."""
    return {name: to_host(array) for name, array in fold(*arguments).items()}


def _merge(reduction: Reduction, first: Partial, second: Partial) -> Partial:
    return reduction.merge(first, second)
