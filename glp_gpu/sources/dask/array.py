"""Dask arrays in any chunking, reduced on the user's scheduler."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import dask
import numpy as np
from dask.task_spec import Alias, DataNode, Task, TaskRef

from glp_gpu.common.arrays import HostArray, is_on_gpu
from glp_gpu.common.blocks import Block
from glp_gpu.sources.base import Partial, Reduction, Source
from glp_gpu.sources.dask.tasks import (
    INPUT_PER_RESULT,
    current_client,
    n_slots,
    reduce_on_workers,
    share_out,
    task_bytes,
)
from glp_gpu.sources.memory import first_values_of

#: The most that the scheduler is asked to gather on one worker for one task.
MAX_HANDED_BYTES = 1 << 28
#: Chunk sizes are guessed from the first chunk, which may be nearly empty.
MIN_BYTES_PER_PLACE = 0.1


@dataclass(frozen=True)
class Chunk:
    cells: slice
    genes: slice
    #: Its key in the array, and the key under which the scheduler has it.
    name: Any
    key: Any
    #: The task that makes the chunk, if the fold is to run it. Or else the scheduler does.
    recipe: Any = None

    @property
    def needs(self) -> frozenset[Any]:
        return frozenset([self.key] if self.recipe is None else self.recipe.dependencies)

    def block(self, inputs: dict[Any, Any]) -> Block:
        matrix = inputs[self.key] if self.recipe is None else self.recipe(inputs)
        block = Block.of(matrix, self.cells.start, self.genes.start)
        if (block.cells, block.genes) != (self.cells, self.genes):
            raise ValueError(
                f"A chunk of the Dask array has the shape {block.shape}, "
                "which is not what the array's `chunks` say."
            )
        return block


class DaskSource(Source):
    remote = True

    def __init__(self, array: Any) -> None:
        if array.ndim != 2:
            raise ValueError(f"Expected a cells × genes matrix, but the shape is {array.shape}.")
        if np.isnan(array.shape).any():
            raise ValueError("The Dask array's shape is unknown: call `compute_chunk_sizes()`.")
        self.array = array
        self.shape = (int(array.shape[0]), int(array.shape[1]))
        self.on_gpu = is_on_gpu(array._meta)
        self.whole_cells = array.numblocks[1] == 1

    @cached_property
    def _first_chunk(self) -> Any:
        """Kept where it was computed, so that looking at it does not compute it twice."""
        return dask.delayed(_same)(self.array.blocks[0, 0].to_delayed()[0, 0]).persist()

    @cached_property
    def _sample(self) -> tuple[HostArray, float]:
        sample: tuple[HostArray, float] = dask.delayed(_inspect)(self._first_chunk).compute()
        return sample

    def first_values(self) -> HostArray:
        return self._sample[0]

    def reduce(self, reduction: Reduction) -> Partial:
        graph = dict(self.array.__dask_optimize__(self.array.dask, self.array.__dask_keys__()))
        chunks = _chunks_of(self.array, graph)
        chunks[0] = replace(chunks[0], key=self._first_chunk.key, recipe=None)
        graph.update(self._first_chunk.dask)
        if (wanted := reduction.cells) is not None:
            chunks = [chunk for chunk in chunks if wanted[chunk.cells].any()]

        arguments = []
        for share in self._shares(chunks, reduction):
            needs = list({key for chunk in share for key in chunk.needs})
            arguments.append([DataNode(None, (share, needs)), *map(TaskRef, needs)])
        return reduce_on_workers(reduction, _fold_chunks, arguments, graph)

    def _shares(self, chunks: list[Chunk], reduction: Reduction) -> list[Sequence[Chunk]]:
        """The chunks of each task."""
        bytes_per_place = max(self._sample[1], MIN_BYTES_PER_PLACE)
        chunk_bytes = max(1.0, bytes_per_place * math.prod(self.array.chunksize))
        per_task = int(task_bytes(reduction) / chunk_bytes)
        if homes := _homes(self.array):
            # Persisted chunks are folded where they lie.
            by_home = defaultdict(list)
            for chunk in chunks:
                by_home[homes.get(chunk.name)].append(chunk)
            slots = -(-n_slots() // max(len(by_home), 1))
            shares = [share_out(local, per_task, slots) for local in by_home.values()]
            return list(chain.from_iterable(shares)) or [[]]
        if len({chunk.needs for chunk in chunks[1:]}) > 1:
            # A task makes its own chunks one by one, but what it is handed must all be in memory.
            handed_bytes = min(INPUT_PER_RESULT * reduction.result_bytes, MAX_HANDED_BYTES)
            per_task = int(handed_bytes / chunk_bytes)
        return share_out(chunks, per_task, n_slots())


def _homes(array: Any) -> dict[Any, str]:
    """The worker that holds each chunk that has been computed on a cluster."""
    client = current_client()
    futures = [] if client is None else client.futures_of(array)
    futures = [future for future in futures if future.key[0] == array.name]
    holders = client.who_has(futures) if futures else {}
    return {key: min(workers) for key, workers in holders.items() if workers}


def _chunks_of(array: Any, graph: dict[Any, Any]) -> list[Chunk]:
    """Chunks that nothing else uses get a recipe: made inside their fold, they never travel."""
    n_users = Counter(key for node in graph.values() for key in getattr(node, "dependencies", ()))
    cells, genes = (
        [slice(*bounds) for bounds in pairwise(np.cumsum([0, *sizes]).tolist())]
        for sizes in array.chunks
    )
    # A peer-to-peer rechunk decides by itself on which worker each of its tasks runs.
    pinned = any(getattr(node, "block_fusion", False) for node in graph.values())
    chunks = []
    for row, column in np.ndindex(array.numblocks):
        key = (array.name, row, column)
        node: Any = graph.get(key)
        shared = pinned or n_users[key] > 0
        while isinstance(node, Alias) and node.target != node.key:
            node, shared = graph.get(node.target), shared or n_users[node.target] > 1
        recipe = node if isinstance(node, Task) and not shared else None
        chunks.append(Chunk(cells[row], genes[column], key, key, recipe))
    return chunks


def _same(matrix: Any) -> Any:
    return matrix


def _inspect(matrix: Any) -> tuple[HostArray, float]:
    """The first values, and the bytes that each place of the matrix takes on average."""
    block = Block.of(matrix)
    n_bytes = block.values.nbytes + (0 if block.indices is None else block.indices.nbytes)
    return first_values_of(block), n_bytes / max(block.shape[0] * block.shape[1], 1)


def _fold_chunks(
    reduction: Reduction, work: tuple[list[Chunk], list[Any]], *values: Any
) -> Partial:
    chunks, keys = work
    inputs = dict(zip(keys, values, strict=True))
    return reduction.fold(chunk.block(inputs) for chunk in chunks)
