"""The passes over a matrix. They run where its blocks are: here, or on a Dask worker."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from glp_gpu.backends import Backend, backend_for
from glp_gpu.backends.contracts.passes import Entries, Fault, Summands, Term, kernel_dtype
from glp_gpu.common import progress
from glp_gpu.common.arrays import (
    Array,
    HostArray,
    Namespace,
    is_host,
    is_on_gpu,
    namespace,
    to_host,
)
from glp_gpu.common.blocks import SLAB_VALUES, Block
from glp_gpu.sources.base import Partial
from glp_gpu.statistics.faults import raise_for

NORMALIZED_TOTAL = 1e4
NORMALIZED_TERMS = {Term.NORMALIZED, Term.LOG1P}


def cell_scales(totals: Array) -> Array:
    """What normalising multiplies each cell by. An empty cell stays empty."""
    return NORMALIZED_TOTAL / namespace(totals).where(totals > 0, totals, np.inf)


@dataclass(frozen=True)
class PassSettings:
    """How a matrix is read, in every pass."""

    name: str
    shape: tuple[int, int]
    device: str
    #: The columns that count toward a cell's total (None: all).
    counted: HostArray | None = None
    merge_duplicates: bool = False

    def readable_blocks(self, block: Block) -> Iterator[Block]:
        """The block itself if the kernels can read it, or else converted slabs of it.

        Each is valid until the next is asked for.
        """
        xp = backend_for(self.device).xp
        if block.values.dtype == bool:
            block = replace(block, values=block.values.view(np.uint8))
        arrays = [block.values] if block.indices is None else [block.values, block.indices]
        if not self.merge_duplicates and all(_is_readable(array, xp) for array in arrays):
            yield block
        elif is_host(xp) or is_on_gpu(block.values):
            slabs = block.slabs(SLAB_VALUES if is_host(xp) else 4 * SLAB_VALUES)
            yield from (self._merged(_converted(slab, xp)) for slab in slabs)
        else:
            from glp_gpu.backends.cuda.upload import upload_blocks

            # CuPy rounds pinned memory up to a power of two: these slabs of CSR fit in 64 MiB.
            with closing(upload_blocks(list(block.slabs(SLAB_VALUES * 7 // 4)))) as sent:
                yield from map(self._merged, sent)

    def _merged(self, slab: Block) -> Block:
        return slab.with_duplicates_merged() if self.merge_duplicates else slab


def _is_readable(array: Array, xp: Namespace) -> bool:
    in_place = namespace(array) is xp and array.flags.c_contiguous
    return bool(in_place and array.dtype == kernel_dtype(array.dtype))


def _converted(slab: Block, xp: Namespace) -> Block:
    """For the host's kernels, or for those of the device that holds the slab."""

    def convert(array: Array) -> Array:
        array = namespace(array).ascontiguousarray(array, dtype=kernel_dtype(array.dtype))
        return to_host(array) if is_host(xp) else array

    slab = replace(slab, values=convert(slab.values))
    if slab.indices is None or slab.pointers is None:
        return slab
    return replace(slab, indices=convert(slab.indices), pointers=convert(slab.pointers))


def _upload(array: Array | None, backend: Backend) -> Array | None:
    return None if array is None else backend.xp.asarray(array)


@dataclass(frozen=True)
class Pass(ABC):
    """A `Reduction` whose results add up."""

    settings: PassSettings
    #: The cells that matter (None: all), so that a source can skip blocks.
    cells: HostArray | None

    @property
    def result_bytes(self) -> int:
        return 8 * self.settings.shape[0]

    @abstractmethod
    def fold(self, blocks: Iterable[Block]) -> Partial: ...

    def merge(self, first: Partial, second: Partial) -> Partial:
        return {name: self._join(name, first[name], second[name]) for name in first}

    def _join(self, name: str, first: Array, second: Array) -> Array:
        return first | second if name == "faults" else first + second


@dataclass(frozen=True)
class CellTotals(Pass):
    def fold(self, blocks: Iterable[Block]) -> Partial:
        backend = backend_for(self.settings.device)
        counted = _upload(self.settings.counted, backend)
        totals = backend.xp.zeros(self.settings.shape[0])
        for block in blocks:
            for slab in self.settings.readable_blocks(block):
                backend.passes.add_cell_totals(slab, counted, totals)
        return {"cell_totals": totals}


@dataclass(frozen=True)
class GroupedSums(Pass):
    """The one pass that GLP needs."""

    summands: Summands
    n_rows: int
    #: Find the cell totals on the way, which takes blocks of whole cells.
    finds_totals: bool = False

    @property
    def _table_shape(self) -> tuple[int, ...]:
        return self.n_rows, self.settings.shape[1], len(self.summands.terms), 2

    @property
    def result_bytes(self) -> int:
        return 8 * int(np.prod(self._table_shape)) + self.finds_totals * super().result_bytes

    def fold(self, blocks: Iterable[Block]) -> Partial:
        backend = backend_for(self.settings.device)
        xp, (n_cells, n_genes) = backend.xp, self.settings.shape
        result = {"table": xp.zeros(self._table_shape), "faults": xp.zeros(1, np.uint32)}
        given, counted = self.summands, _upload(self.settings.counted, backend)
        totals = _upload(given.cell_totals, backend)
        if self.finds_totals:
            totals = result["cell_totals"] = xp.zeros(n_cells)
        scales = None if NORMALIZED_TERMS.isdisjoint(given.terms) else xp.empty(n_cells)
        summands = replace(
            given,
            labels=_upload(given.labels, backend),
            targets=_upload(given.targets, backend),
            shares=_upload(given.shares, backend),
            share_rows=_upload(given.share_rows, backend),
            clips=_upload(given.clips, backend),
            cell_totals=totals,
            cell_scales=scales,
        )
        for block in blocks:
            if self.finds_totals and not block.by_cell:
                for slab in self.settings.readable_blocks(block):
                    backend.passes.add_cell_totals(slab, counted, result["cell_totals"])
            for slab in self.settings.readable_blocks(block):
                if self.finds_totals and block.by_cell:
                    backend.passes.add_cell_totals(slab, counted, result["cell_totals"])
                if scales is not None and totals is not None:
                    scales[slab.cells] = cell_scales(totals[slab.cells])
                backend.passes.add_sums(slab, summands, result["table"], result["faults"])
                progress.advance(slab.shape[0] * slab.shape[1] / (n_cells * n_genes))
            if not is_on_gpu(block.values):  # no waiting for the device where the data lives there
                faults = int(result["faults"][0])
                raise_for(faults, self.settings.name)
                if faults & Fault.DUPLICATES:
                    break
        return result


@dataclass(frozen=True)
class ValuesAbove(Pass):
    """The values above `thresholds[labels[cell], gene]`."""

    labels: Array
    thresholds: Array

    def fold(self, blocks: Iterable[Block]) -> Partial:
        backend = backend_for(self.settings.device)
        xp = backend.xp
        labels, thresholds = xp.asarray(self.labels), xp.asarray(self.thresholds)
        found = [Entries(xp.zeros(0, np.int64), xp.zeros(0, np.int64), xp.zeros(0))]
        for block in blocks:
            found += [
                backend.passes.values_above(slab, labels, thresholds)
                for slab in self.settings.readable_blocks(block)
            ]
        columns = map(xp.concatenate, zip(*found, strict=True))
        return dict(zip(Entries._fields, columns, strict=True))

    def _join(self, name: str, first: Array, second: Array) -> Array:
        return namespace(first).concatenate([first, second])
