"""What all passes on Dask share: tasks that return sums, and a tree that merges them."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import reduce
from itertools import groupby
from typing import Any, TypeVar

from dask.base import get_scheduler

from glp_gpu.common.arrays import to_host
from glp_gpu.common.blocks import Block
from glp_gpu.common.threads import n_threads
from glp_gpu.sources.base import Partial, Reduction
from glp_gpu.sources.dask.devices import Caller, with_host_arrays, working_on
from glp_gpu.sources.dask.graph import Graph, fold_and_merge

Item = TypeVar("Item")

#: A task reads at least this much, to hide the cost of scheduling it.
MIN_TASK_BYTES = 1 << 27
#: It also reads this many times the size of its sums, to hide the cost of sending and merging them.
INPUT_PER_RESULT = 16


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


@dataclass(frozen=True)
class _Work:
    reduction: Reduction
    #: Gives a task's blocks, from its arguments.
    blocks_of: Callable[..., Generator[Block, None, None]]
    caller: Caller


def reduce_on_workers(
    reduction: Reduction,
    blocks_of: Callable[..., Generator[Block, None, None]],
    arguments: Sequence[Sequence[Any]],
    graph: Graph,
) -> Partial:
    """Reduce the blocks `blocks_of(*these)` for each of `arguments`, which may refer to `graph`."""
    work = _Work(with_host_arrays(reduction), blocks_of, Caller.once_idle())
    try:
        result: Partial = fold_and_merge(graph, work, _fold, arguments, _merge)
    except RuntimeError as error:
        if "deserialization of the task graph" not in str(error):
            raise
        raise RuntimeError(
            "Dask's scheduler cannot read the task graph. Install glp_gpu, at the same version, on "
            "the scheduler as well as on every worker."
        ) from error
    return result


def _fold(work: _Work, *arguments: Any) -> Partial:
    """Sums travel through host memory, because each worker, or each chunk, may have another GPU."""
    results = []
    with working_on(work.caller.device_for(None)), closing(work.blocks_of(*arguments)) as blocks:
        for device, own in groupby(blocks, work.caller.device_for):
            with working_on(device):
                results.append(_on_host(work.reduction.fold(own)))
        return reduce(work.reduction.merge, results or [_on_host(work.reduction.fold([]))])


def _on_host(result: Partial) -> Partial:
    return {name: to_host(array) for name, array in result.items()}


def _merge(work: _Work, first: Partial, second: Partial) -> Partial:
    return work.reduction.merge(first, second)
