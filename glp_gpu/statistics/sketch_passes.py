"""The two passes behind a sketch. Each needs `cells`, and follows a pass that checked them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from glp_gpu.backends import backend_for, backend_of
from glp_gpu.backends.contracts.neighbors import NO_KEY
from glp_gpu.common.arrays import Array, HostArray, namespace
from glp_gpu.common.blocks import Block
from glp_gpu.sources.base import Partial
from glp_gpu.statistics.passes import Pass

#: Gathered pieces are joined once they are this many, since each has a pointer for every gene, or
#: hold this many values, since the allocator keeps the memory of smaller arrays after their use.
MAX_PIECES, MAX_PIECE_VALUES = 64, 1 << 23
#: About what a gathered cell takes, for sources that plan by it: 2,000 values and their indices.
CELL_BYTES = 16_000


@dataclass(frozen=True)
class LargestCounts(Pass):
    """The `n_kept` largest counts in each of some distinct `columns`, as keys."""

    #: `cells`, on either device.
    wanted: Array
    columns: HostArray
    n_kept: int

    @property
    def result_bytes(self) -> int:
        return 8 * len(self.columns) * self.n_kept

    def fold(self, blocks: Iterable[Block]) -> Partial:
        backend = backend_for(self.settings.device)
        xp, slot_of = backend.xp, np.full(self.settings.shape[1], -1, np.int32)
        slot_of[self.columns] = np.arange(len(self.columns))
        wanted, slots = xp.asarray(self.wanted), xp.asarray(slot_of)
        keys = xp.full((len(self.columns), self.n_kept), NO_KEY, np.int64)
        for block in blocks:
            if slot_of[block.genes].max(initial=-1) >= 0:
                for part in self.settings.readable_blocks(block):
                    backend.neighbors.keep_largest(part, wanted, slots, keys)
        return {"keys": keys}

    def _join(self, name: str, first: Array, second: Array) -> Array:
        xp = namespace(first)
        return xp.sort(xp.concatenate([first, second], axis=1), axis=1)[:, : self.n_kept]


@dataclass(frozen=True)
class GatherCells(Pass):
    """The counts of the cells at some ascending `positions`, stored gene after gene."""

    positions: HostArray

    @property
    def result_bytes(self) -> int:
        return len(self.positions) * min(CELL_BYTES, 8 * self.settings.shape[1])

    def fold(self, blocks: Iterable[Block]) -> Partial:
        backend = backend_for(self.settings.device)
        xp, gather = backend.xp, backend.neighbors.gather_cells
        row_of = xp.full(self.settings.shape[0], -1, np.int32)
        row_of[xp.asarray(self.positions)] = xp.arange(len(self.positions), dtype=np.int32)
        joined: list[Block] = []
        pieces: list[Block] = []
        for block in filter(self._has_cells, blocks):
            for part in filter(self._has_cells, self.settings.readable_blocks(block)):
                pieces.append(gather([part], row_of, self._shape))
                n_values = sum(piece.values.size for piece in pieces)
                if len(pieces) == MAX_PIECES or n_values >= MAX_PIECE_VALUES:
                    joined, pieces = [*joined, self._joined(pieces)], []
        return _as_partial(self._joined(joined + pieces or [gather([], row_of, self._shape)]))

    def merge(self, first: Partial, second: Partial) -> Partial:
        return _as_partial(self._joined([self.block_of(first), self.block_of(second)]))

    def block_of(self, result: Partial) -> Block:
        return Block(result["values"], result["rows"], result["pointers"], self._shape, False)

    @property
    def _shape(self) -> tuple[int, int]:
        return len(self.positions), self.settings.shape[1]

    def _has_cells(self, block: Block) -> bool:
        first, last = np.searchsorted(self.positions, [block.cells.start, block.cells.stop])
        return bool(first < last)

    def _joined(self, pieces: Sequence[Block]) -> Block:
        if len(pieces) == 1:
            return pieces[0]
        backend = backend_of(pieces[0].values)
        same_rows = backend.xp.arange(len(self.positions), dtype=np.int32)
        return backend.neighbors.gather_cells(pieces, same_rows, self._shape)


def _as_partial(block: Block) -> Partial:
    assert block.indices is not None and block.pointers is not None
    return {"values": block.values, "rows": block.indices, "pointers": block.pointers}
