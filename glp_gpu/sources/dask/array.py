"""Dask arrays in any chunking, reduced on the user's scheduler."""

import math
from collections import defaultdict
from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import dask
import numpy as np
from toolz import identity

from glp_gpu.common.arrays import HostArray, is_on_gpu
from glp_gpu.common.blocks import Block
from glp_gpu.sources.base import Partial, Reduction, Source
from glp_gpu.sources.dask.graph import (
    Chunk,
    Graph,
    chunks_of,
    empty_chunk_of,
    graph_of,
    literal,
    result_of,
)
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


class DaskSource(Source):
    remote = True

    def __init__(self, array: Any) -> None:
        if array.ndim != 2:
            raise ValueError(f"Expected a cells × genes matrix, but the shape is {array.shape}.")
        if np.isnan(array.shape).any():
            raise ValueError("The Dask array's shape is unknown: call `compute_chunk_sizes()`.")
        self.array = array
        self.shape = (int(array.shape[0]), int(array.shape[1]))
        self.on_gpu = is_on_gpu(empty_chunk_of(array))
        self.whole_cells = array.numblocks[1] == 1

    @cached_property
    def _plan(self) -> tuple[Graph, list[Chunk], Any]:
        """The graph, its chunks, and what keeps the first of them alive."""
        graph = graph_of(self.array)
        chunks = chunks_of(self.array, graph)
        if chunks[0].is_slice:  # which costs next to nothing to make again
            return graph, chunks, None
        # Kept where it was computed, so that looking at it does not compute it twice.
        kept = dask.delayed(identity)(self.array.blocks[0, 0].to_delayed()[0, 0]).persist()
        return (
            graph | dict(kept.dask),
            [replace(chunks[0], key=kept.key, recipe=None), *chunks[1:]],
            kept,
        )

    @cached_property
    def _sample(self) -> tuple[HostArray, float]:
        graph, chunks, _ = self._plan
        found = reduce_on_workers(_Inspection(), _blocks_of, [_arguments(chunks[:1])], graph)
        return found["values"], float(found["bytes_per_place"])

    def first_values(self) -> HostArray:
        return self._sample[0]

    def reduce(self, reduction: Reduction) -> Partial:
        graph, chunks, _ = self._plan
        if (wanted := reduction.cells) is not None:
            chunks = [chunk for chunk in chunks if wanted[chunk.cells].any()]

        arguments = list(map(_arguments, self._shares(chunks, reduction)))
        return reduce_on_workers(reduction, _blocks_of, arguments, graph)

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


class _Inspection:
    """The first values of one block, and the bytes that each of its places takes on average."""

    result_bytes, cells = 0, None

    def fold(self, blocks: Iterable[Block]) -> Partial:
        (block,) = blocks
        n_bytes = block.values.nbytes + (0 if block.indices is None else block.indices.nbytes)
        per_place = np.array(n_bytes / max(block.shape[0] * block.shape[1], 1))
        return {"values": first_values_of(block), "bytes_per_place": per_place}

    def merge(self, first: Partial, second: Partial) -> Partial:
        return first


def _arguments(chunks: Sequence[Chunk]) -> list[Any]:
    needs = list({key for chunk in chunks for key in chunk.needs})
    return [literal((chunks, needs)), *map(result_of, needs)]


def _blocks_of(work: tuple[list[Chunk], list[Any]], *values: Any) -> Generator[Block, None, None]:
    chunks, keys = work
    inputs = dict(zip(keys, values, strict=True))
    return (chunk.block(inputs) for chunk in chunks)
