"""The matrices of several parts, as one."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np

from glp_gpu.common.arrays import HostArray, to_host
from glp_gpu.common.blocks import Block
from glp_gpu.common.coverage import Coverage
from glp_gpu.sources.base import Dataset, Partial, Reduction, Source
from glp_gpu.sources.files.streamed import StreamedSource
from glp_gpu.sources.gene_alignment import with_genes_at
from glp_gpu.sources.memory import MemorySource


class Placed(NamedTuple):
    """A part's matrix, and where it lies in the joined one."""

    part: str
    matrix: str
    cells: slice
    #: The joined column of each of its columns. None: they are the first ones, in order.
    places: HostArray | None
    width: int
    whole_cells: bool
    on_gpu: bool
    remote: bool

    def place(self, blocks: Iterable[Block], n_genes: int) -> Iterator[Block]:
        for block in blocks:
            moved = replace(block, first_cell=block.first_cell + self.cells.start)
            if self.places is None:
                yield moved
            else:
                yield from (with_genes_at(slab, self.places, n_genes) for slab in moved.slabs())


@contextmanager
def naming(part: str) -> Iterator[None]:
    """Say in an error which part it is about, and keep the error's type."""
    try:
        yield
    except (KeyError, ValueError) as error:
        if not hasattr(error, "part") and error.args:
            error.args = (f"In the part {part!r}: {error.args[0]}", *error.args[1:])
            vars(error)["part"] = part
        raise


def placed_at(part: str, matrix: str, cells: slice, places: HostArray, source: Source) -> Placed:
    in_order = np.array_equal(places, np.arange(len(places)))
    # Moved a slab at a time, a matrix that is stored by gene no longer comes in whole cells.
    is_cut = not in_order and isinstance(source, MemorySource) and not source.block.by_cell
    return Placed(
        part=part,
        matrix=matrix,
        cells=cells,
        places=None if in_order else places,
        width=len(places),
        whole_cells=source.whole_cells and not is_cut and (in_order or not source.remote),
        on_gpu=source.on_gpu,
        remote=source.remote,
    )


class JoinedSource(Source):
    """Its first `n_genes` columns are the genes of the joined `var`."""

    def __init__(
        self,
        open_part: Callable[[str], AbstractContextManager[Dataset]],
        placed: list[Placed],
        n_genes: int,
        width: int,
    ) -> None:
        self._open, self.placed = open_part, placed
        self.shape = (placed[-1].cells.stop, width)
        self.name = ", ".join(dict.fromkeys(each.matrix for each in placed))
        self.whole_cells = all(each.whole_cells for each in placed)
        self.on_gpu = all(each.on_gpu for each in placed)
        self.remote = any(each.remote for each in placed)
        #: The genes' columns, if there are others beside them.
        self.columns = None if width == n_genes else np.arange(n_genes)
        #: Parts × columns.
        self.measured = measured = np.zeros((len(placed), width), bool)
        for row, each in zip(measured, placed, strict=True):
            row[slice(each.width) if each.places is None else each.places] = True
        sizes = [each.cells.stop - each.cells.start for each in placed]
        part_of = np.repeat(np.arange(len(placed), dtype=np.int32), sizes)
        self.coverage = Coverage.of(part_of, measured[:, :n_genes], has_fillers=False)

    def first_values(self) -> HostArray:
        """A few of each part, in a type that suits them all."""
        samples = []
        for each in self.placed:
            with self._open(each.part) as part:
                samples.append(part.matrix(each.matrix).first_values()[:1000].copy())
        floats = [sample.dtype for sample in samples if sample.dtype.kind == "f"]
        # NumPy would make float64 of int32 and float32, and so double the size of an extract.
        dtype = np.result_type(np.float32, *floats) if floats else None
        return np.concatenate(samples, dtype=dtype)

    def reduce(self, reduction: Reduction) -> Partial:
        """One fold takes all local parts, so that its sums are allocated once."""
        current: list[str] = []
        with closing(self._blocks(reduction.cells, current)) as blocks:
            try:
                results = [reduction.fold(blocks)]
            except ValueError:
                with naming(current[0]) if current else nullcontext():
                    raise
        for each in self._wanted(reduction.cells, remote=True):
            with self._open(each.part) as part:
                moved = _PlacedReduction(reduction, each, self.shape[1])
                results.append(part.matrix(each.matrix).reduce(moved))
            on_host = ({name: to_host(a) for name, a in result.items()} for result in results)
            results = [reduce(reduction.merge, on_host)]
        return results[0]

    def blocks(self, cells: HostArray | None) -> Generator[Block, None, None]:
        return self._blocks(cells, [])

    def _blocks(self, cells: HostArray | None, current: list[str]) -> Generator[Block, None, None]:
        """`current` holds the name of the part whose blocks are being given."""
        wanted = self._wanted(cells, remote=False)
        # Each part is opened, and its first block read, while the one before it is counted.
        with ThreadPoolExecutor(1, thread_name_prefix="glp_gpu_parts") as thread:
            coming = deque(thread.submit(self._start, each, cells) for each in wanted[:1])
            try:
                for each, following in zip_longest(wanted, wanted[1:]):
                    current[:] = [each.part]
                    opened, blocks = coming[0].result()
                    coming.popleft()
                    with opened:
                        if following is not None:
                            coming.append(thread.submit(self._start, following, cells))
                        yield from each.place(blocks, self.shape[1])
            finally:
                for unused in coming:
                    if unused.exception() is None:
                        unused.result()[0].close()
        current.clear()

    def _start(self, each: Placed, cells: HostArray | None) -> tuple[ExitStack, Iterator[Block]]:
        """Open a part. Returns what closes it, and its blocks."""
        with ExitStack() as opened:
            source = opened.enter_context(self._open(each.part)).matrix(each.matrix)
            if source.shape != (each.cells.stop - each.cells.start, each.width):
                raise ValueError("It has changed since it was first opened.")
            blocks = source.blocks(None if cells is None else cells[each.cells])
            opened.enter_context(closing(blocks))
            # Others may load a whole matrix, and only one of those is to be in memory at a time.
            first = deque(islice(blocks, int(isinstance(source, StreamedSource))))
            return opened.pop_all(), _handed_over(first, blocks)

    def _wanted(self, cells: HostArray | None, remote: bool) -> list[Placed]:
        return [
            each
            for each in self.placed
            if each.remote == remote
            and each.cells.stop > each.cells.start
            and (cells is None or cells[each.cells].any())
        ]


def _handed_over(first: deque[Block], others: Iterator[Block]) -> Iterator[Block]:
    """Keeps no block once it is given, so that its memory can be used again."""
    while first:
        yield first.popleft()
    yield from others


@dataclass(frozen=True)
class _PlacedReduction:
    """A pass over the joined matrix, as the workers that read one part must see it."""

    inner: Reduction
    placed: Placed
    n_genes: int

    @property
    def result_bytes(self) -> int:
        return self.inner.result_bytes

    @property
    def cells(self) -> HostArray | None:
        return None if self.inner.cells is None else self.inner.cells[self.placed.cells]

    def fold(self, blocks: Iterable[Block]) -> Partial:
        return self.inner.fold(self.placed.place(blocks, self.n_genes))

    def merge(self, first: Partial, second: Partial) -> Partial:
        return self.inner.merge(first, second)
