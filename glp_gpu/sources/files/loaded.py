"""Matrices in text files, which have no blocks and are loaded whole."""

from collections.abc import Callable, Generator
from typing import Any

from glp_gpu.common.arrays import HostArray
from glp_gpu.common.blocks import Block
from glp_gpu.sources.base import Partial, Reduction, Source
from glp_gpu.sources.files.damage import blaming


class LoadedSource(Source):
    """Loaded by the first pass, as a CSR matrix, and kept for the next until `release`."""

    whole_cells = resident = True

    def __init__(
        self,
        file: object,
        shape: tuple[int, int],
        load: Callable[[], Any],
        peek: Callable[[], HostArray],
    ) -> None:
        self.file, self.shape, self._load, self._peek = file, shape, load, peek
        self._loaded: Block | None = None

    def first_values(self) -> HostArray:
        with blaming(self.file):
            return self._peek()

    def blocks(self, cells: HostArray | None) -> Generator[Block, None, None]:
        if self._loaded is None:
            with blaming(self.file):
                self._loaded = Block.of(self._load())
        yield self._loaded

    def reduce(self, reduction: Reduction) -> Partial:
        return reduction.fold(self.blocks(reduction.cells))

    def release(self) -> None:
        self._loaded = None
