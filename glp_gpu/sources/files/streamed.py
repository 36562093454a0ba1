"""Matrices on disk, streamed block by block in memory that does not grow with the file."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from glp_gpu.common.arrays import HostArray
from glp_gpu.common.blocks import Block, check_pointers, line_ranges
from glp_gpu.sources.base import Partial, Reduction, Source
from glp_gpu.sources.files.damage import blaming
from glp_gpu.sources.files.stored_array import Buffers, StoredArray, Window
from glp_gpu.sources.files.stored_table import read_array, text_attribute
from glp_gpu.sources.memory import FIRST_VALUES, first_values_of

#: Stored values in a block. Two blocks are in memory at a time, however many cores there are.
BLOCK_VALUES = 1 << 23

#: The cells and the genes of a block.
Tile = tuple[slice, slice]


def open_stored_matrix(node: Any, file: object) -> "StreamedSource":
    """A matrix as anndata stores it, in HDF5 or zarr: a dense array or a sparse group."""
    with blaming(file):
        if hasattr(node, "dtype"):
            return DenseSource(node, file)
        layout = text_attribute(node, "encoding-type") or text_attribute(node, "h5sparse_format")
        if layout not in ("csr_matrix", "csc_matrix", "csr", "csc"):
            raise ValueError(f"{node.name} is no dense, CSR or CSC matrix, but {layout!r}")
        n_cells, n_genes = node.attrs["shape" if "shape" in node.attrs else "h5sparse_shape"]
        return SparseSource(node, file, (int(n_cells), int(n_genes)), layout.startswith("csr"))


def _open_array(array: Any, n_axes: int, shortcuts: bool = True) -> StoredArray:
    """Without `shortcuts` it is read through its library, which is ready sooner."""
    if len(array.shape) != n_axes or array.dtype.kind not in "biuf":
        raise ValueError(
            f"{array.name} should hold real numbers along {n_axes} axes, "
            f"but its dtype is {array.dtype} and its shape {array.shape}"
        )
    if hasattr(array, "store_path"):
        from glp_gpu.sources.files.zarr_folder import ZarrArray, open_zarr_array

        return open_zarr_array(array) if shortcuts else ZarrArray(array)
    from glp_gpu.sources.files.hdf5 import Hdf5Array, open_hdf5_array

    return open_hdf5_array(array) if shortcuts else Hdf5Array(array)


class StreamedSource(Source):
    #: What errors call the file.
    file: object

    @property
    @abstractmethod
    def tiles(self) -> list[Tile]:
        """The blocks that cover the matrix, in the order of the file."""

    @abstractmethod
    def tile_loader(self) -> Callable[[Tile], Block]:
        """A function that reads tiles in order. A block is valid until the next but one."""

    def tiles_with(self, cells: HostArray | None) -> list[Tile]:
        return [tile for tile in self.tiles if cells is None or cells[tile[0]].any()]

    def blocks(self, cells: HostArray | None) -> Generator[Block, None, None]:
        return self.read_tiles(self.tiles_with(cells))

    def reduce(self, reduction: Reduction) -> Partial:
        with closing(self.blocks(reduction.cells)) as blocks:
            return reduction.fold(blocks)

    def read_tiles(self, tiles: Sequence[Tile]) -> Generator[Block, None, None]:
        """Read each block while the one before it is counted."""
        if not tiles:
            return
        with blaming(self.file):
            read = self.tile_loader()

        def read_or_explain(tile: Tile) -> Block:
            with blaming(self.file):
                return read(tile)

        if len(tiles) == 1:
            yield read_or_explain(tiles[0])
            return
        # A thread of its own, because reading hands work to the pool.
        with ThreadPoolExecutor(1, thread_name_prefix="glp_gpu_reader") as thread:
            coming = thread.submit(read_or_explain, tiles[0])
            for tile in tiles[1:]:
                block = coming.result()
                coming = thread.submit(read_or_explain, tile)
                yield block
            yield coming.result()


class SparseSource(StreamedSource):
    """A group with `data`, `indices` and `indptr`."""

    def __init__(self, group: Any, file: object, shape: tuple[int, int], by_cell: bool) -> None:
        self.group, self.file, self.shape = group, file, shape
        self.by_cell = self.whole_cells = by_cell

    @cached_property
    def values(self) -> StoredArray:
        return _open_array(self.group["data"], n_axes=1)

    @cached_property
    def indices(self) -> StoredArray:
        return _open_array(self.group["indices"], n_axes=1)

    @cached_property
    def pointers(self) -> HostArray:
        with blaming(self.file):
            stored = self.group["indptr"]
            pointers = read_array(stored).astype(np.int64)
            n_lines, width = self.shape if self.by_cell else self.shape[::-1]
            n_stored = min(self.values.shape + self.indices.shape)
            check_pointers(pointers, n_lines, n_stored)
            # A lost first chunk passes that check: it reads as empty lines before a very long one.
            is_odd = np.diff(pointers, append=n_stored).max() > width
            if is_odd and stored.chunks and not _open_array(stored, 1, shortcuts=False).is_complete:
                raise ValueError(
                    f"a chunk of {stored.name} is missing, as after an interrupted copy"
                )
        return pointers

    @cached_property
    def tiles(self) -> list[Tile]:
        lines = [slice(*bounds) for bounds in line_ranges(self.pointers, BLOCK_VALUES)]
        if self.by_cell:
            return [(cells, slice(0, self.shape[1])) for cells in lines]
        return [(slice(0, self.shape[0]), genes) for genes in lines]

    def first_values(self) -> HostArray:
        with blaming(self.file):
            stored = _open_array(self.group["data"], n_axes=1, shortcuts=False)
            values = np.empty(min(FIRST_VALUES, *stored.shape), stored.dtype)
            stored.read_into((slice(0, values.size),), values)
        return values

    def tile_loader(self) -> Callable[[Tile], Block]:
        values, indices = Window(self.values), Window(self.indices)

        def read(tile: Tile) -> Block:
            cells, genes = tile
            lines = cells if self.by_cell else genes
            pointers = self.pointers[lines.start : lines.stop + 1]
            start, stop = int(pointers[0]), int(pointers[-1])
            arrays = (values.read(start, stop), indices.read(start, stop), pointers - start)
            shape = (cells.stop - cells.start, genes.stop - genes.start)
            return Block(*arrays, shape, self.by_cell, cells.start, genes.start)

        return read


class DenseSource(StreamedSource):
    def __init__(self, array: Any, file: object, genes_in_rows: bool = False) -> None:
        self.file, self.genes_in_rows = file, genes_in_rows
        self.array = _open_array(array, n_axes=2)
        axes = slice(None, None, -1 if genes_in_rows else 1)
        n_cells, n_genes = self.array.shape[axes]
        self.shape = (n_cells, n_genes)
        # Tiles are made of whole chunks, and hold whole cells unless the chunks are too tall.
        height, width = (max(length, 1) for length in self.array.chunks[axes])
        self.whole_cells = height * n_genes <= 2 * BLOCK_VALUES or width >= n_genes
        if self.whole_cells:
            width = max(n_genes, 1)
            height *= max(1, BLOCK_VALUES // (height * width))
        else:
            width *= max(1, BLOCK_VALUES // (height * width))
        self.tile_shape = (height, width)

    @cached_property
    def tiles(self) -> list[Tile]:
        cells, genes = (
            [slice(start, min(start + step, length)) for start in range(0, length, step)]
            for length, step in zip(self.shape, self.tile_shape, strict=True)
        )
        return list(product(cells, genes))

    def first_values(self) -> HostArray:
        if not self.tiles:
            return np.empty(0, self.array.dtype)
        with blaming(self.file):
            return first_values_of(self.tile_loader()(self.tiles[0]))

    def tile_loader(self) -> Callable[[Tile], Block]:
        buffers, stored = Buffers(self.array.dtype), Buffers(self.array.dtype)

        def read(tile: Tile) -> Block:
            cells, genes = tile
            values = buffers.take(cells.stop - cells.start, genes.stop - genes.start)
            if self.genes_in_rows:
                by_gene = stored.take(*values.T.shape)
                self.array.read_into((genes, cells), by_gene)
                for first in range(0, len(by_gene), 256):  # in strips that stay in the cache
                    values[:, first : first + 256] = by_gene[first : first + 256].T
            else:
                self.array.read_into(tile, values)
            return Block.of(values, cells.start, genes.start)

        return read
