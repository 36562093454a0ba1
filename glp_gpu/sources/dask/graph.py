"""Every use of Dask's internals: the nodes of an array's graph, and graphs of our own."""

import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from dask.array.core import getter
from dask.delayed import Delayed
from dask.task_spec import Alias, DataNode, Task, TaskRef
from scipy import sparse

from glp_gpu.common.blocks import Block, check_pointers

Graph = dict[Any, Any]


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

    @property
    def is_slice(self) -> bool:
        """Whether the recipe only cuts the chunk out of a matrix, as after `from_array`."""
        if self.recipe is None or self.recipe.func is not getter or len(self.recipe.args) != 2:
            return False
        matrix, region = self.recipe.args
        is_cut = isinstance(region, DataNode) and region.value == (self.cells, self.genes)
        return is_cut and isinstance(matrix, TaskRef)

    def block(self, inputs: dict[Any, Any]) -> Block:
        if self.is_slice and (view := self._view(inputs[self.recipe.args[0].key])) is not None:
            return view
        matrix = inputs[self.key] if self.recipe is None else self.recipe(inputs)
        block = Block.of(matrix, self.cells.start, self.genes.start)
        if (block.cells, block.genes) != (self.cells, self.genes):
            raise ValueError(
                f"A chunk of the Dask array has the shape {block.shape}, "
                "which is not what the array's `chunks` say."
            )
        return block

    def _view(self, matrix: Any) -> Block | None:
        """SciPy would copy the lines of a sparse matrix, which takes longer than counting them."""
        if not (sparse.issparse(matrix) and matrix.format in ("csr", "csc")):
            return None
        whole = Block.of(matrix)
        lines, across = (self.cells, self.genes)[:: 1 if whole.by_cell else -1]
        if across != slice(0, whole.width):
            return None
        pointers = matrix.indptr[lines.start : lines.stop + 1]
        check_pointers(
            pointers, lines.stop - lines.start, min(matrix.data.size, matrix.indices.size)
        )
        return whole.lines(lines.start, lines.stop)


def graph_of(array: Any) -> Graph:
    return dict(array.__dask_optimize__(array.dask, array.__dask_keys__()))


def empty_chunk_of(array: Any) -> Any:
    return array._meta


def chunks_of(array: Any, graph: Graph) -> list[Chunk]:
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


def literal(value: Any) -> Any:
    """An argument of a task that Dask passes on as it is."""
    return DataNode(None, value)


def result_of(key: Any) -> Any:
    """An argument of a task that stands for another task's result."""
    return TaskRef(key)


def fold_and_merge(
    graph: Graph,
    shared: Any,
    fold: Callable[..., Any],
    arguments: Sequence[Sequence[Any]],
    merge: Callable[..., Any],
) -> Any:
    """Run `fold(shared, *these)` for each of `arguments`, and `merge(shared, a, b)` in a tree."""
    # A node of its own: it holds a label for every cell, and so goes to each worker only once.
    own, folds, merges = (f"glp_{label}-{uuid.uuid4().hex}" for label in ("pass", "fold", "merge"))
    graph = {**graph, own: DataNode(own, shared)}
    keys = [(folds, number) for number in range(len(arguments))]
    for key, these in zip(keys, arguments, strict=True):
        graph[key] = Task(key, fold, TaskRef(own), *these)

    def merged(start: int, stop: int) -> Any:
        if stop - start == 1:
            return keys[start]
        middle = (start + stop) // 2
        key, halves = (merges, middle), (merged(start, middle), merged(middle, stop))
        graph[key] = Task(key, merge, TaskRef(own), *map(TaskRef, halves))
        return key

    return Delayed(merged(0, len(keys)), graph).compute()
