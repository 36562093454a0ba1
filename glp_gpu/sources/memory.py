"""Matrices in host or device memory."""

from collections.abc import Generator
from typing import Any

from glp_gpu.common.arrays import HostArray, is_on_gpu, to_host
from glp_gpu.common.blocks import Block
from glp_gpu.sources.base import Partial, Reduction, Source

FIRST_VALUES = 1 << 16


def first_values_of(block: Block) -> HostArray:
    if block.pointers is not None:
        return to_host(block.values[:FIRST_VALUES])
    return to_host(block.values[: 1 + 16 * FIRST_VALUES // max(block.width, 1)]).ravel()


class MemorySource(Source):
    """The user's own arrays, read in place as a single block."""

    def __init__(self, matrix: Any) -> None:
        self.block = Block.of(matrix)
        self.shape = self.block.shape
        self.on_gpu = is_on_gpu(matrix)
        self.whole_cells = self.resident = True

    def first_values(self) -> HostArray:
        return first_values_of(self.block)

    def reduce(self, reduction: Reduction) -> Partial:
        return reduction.fold([self.block])

    def blocks(self, cells: HostArray | None) -> Generator[Block, None, None]:
        yield self.block
