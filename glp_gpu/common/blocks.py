"""A block: a rectangle of the count matrix, as the arrays that the kernels read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from glp_gpu.common.arrays import Array, is_on_gpu, namespace, to_host

#: Stored values in a slab, the most that is ever copied or converted at once.
SLAB_VALUES = 1 << 22

BROKEN_INDICES = "The sparse matrix is corrupt: one of its `indices` is out of range."
BROKEN_POINTERS = (
    "The sparse matrix is corrupt: its `indptr` must never decrease, and must stay within its data."
)


@dataclass(frozen=True)
class Block:
    """Consecutive cells × consecutive genes, stored line after line.

    A line is a cell (CSR, or dense in C order) or a gene (CSC, or dense in Fortran order). A dense
    block has a two-dimensional `values`, lines × width, and no `indices` or `pointers`.
    """

    values: Array
    indices: Array | None
    pointers: Array | None
    shape: tuple[int, int]
    by_cell: bool
    first_cell: int = 0
    first_gene: int = 0

    @classmethod
    def of(cls, matrix: Any, first_cell: int = 0, first_gene: int = 0) -> "Block":
        """View a SciPy, NumPy, `cupyx` or CuPy matrix as a block, without copying it."""
        if len(matrix.shape) != 2:
            raise ValueError(f"Expected a cells × genes matrix, but the shape is {matrix.shape}.")
        if matrix.dtype.kind not in "biuf":
            raise ValueError(f"Counts must be real numbers, but the dtype is {matrix.dtype}.")
        shape = (int(matrix.shape[0]), int(matrix.shape[1]))
        layout = getattr(matrix, "format", None)
        if layout is None:
            matrix = matrix if is_on_gpu(matrix) else np.asarray(matrix)
            by_cell = matrix.flags.c_contiguous or abs(matrix.strides[0]) >= abs(matrix.strides[1])
            lines = matrix if by_cell else matrix.T
            return cls(lines, None, None, shape, by_cell, first_cell, first_gene)
        if layout not in ("csr", "csc"):
            raise ValueError(f"The sparse format is {layout!r}: convert it with `.tocsr()`.")
        arrays = (matrix.data, matrix.indices, matrix.indptr)
        return cls(*arrays, shape, layout == "csr", first_cell, first_gene)

    @property
    def n_lines(self) -> int:
        return self.shape[0 if self.by_cell else 1]

    @property
    def width(self) -> int:
        return self.shape[1 if self.by_cell else 0]

    @property
    def cells(self) -> slice:
        return slice(self.first_cell, self.first_cell + self.shape[0])

    @property
    def genes(self) -> slice:
        return slice(self.first_gene, self.first_gene + self.shape[1])

    def lines(self, start: int, stop: int) -> "Block":
        """A view of some lines. Sparse lines must have valid pointers."""
        if self.by_cell:
            shape = (stop - start, self.width)
            part = replace(self, shape=shape, first_cell=self.first_cell + start)
        else:
            shape = (self.width, stop - start)
            part = replace(self, shape=shape, first_gene=self.first_gene + start)
        if self.pointers is None or self.indices is None:
            return replace(part, values=self.values[start:stop])
        stored = slice(int(self.pointers[start]), int(self.pointers[stop]))
        return replace(
            part,
            values=self.values[stored],
            indices=self.indices[stored],
            pointers=self.pointers[start : stop + 1] - self.pointers[start],
        )

    def slabs(self, n_values: int = SLAB_VALUES) -> Iterator["Block"]:
        """Views of about `n_values` stored values each, in whole lines."""
        if self.pointers is None or self.indices is None:
            pointers = np.arange(self.n_lines + 1) * self.width
        else:
            pointers = to_host(self.pointers)
            check_pointers(pointers, self.n_lines, min(self.values.size, self.indices.size))
        for start, stop in line_ranges(pointers, n_values):
            yield self.lines(start, stop)

    def as_sparse(self) -> "Block":
        """The block itself if it is sparse, or else a copy of its non-zeros."""
        if self.pointers is not None:
            return self
        xp = namespace(self.values)
        lines, places = xp.nonzero(self.values != 0)
        pointers = xp.searchsorted(lines, xp.arange(self.n_lines + 1))
        values, indices = self.values[lines, places], places.astype(np.int32)
        return replace(self, values=values, indices=indices, pointers=pointers)

    def lines_of_values(self) -> Array:
        """The line of each stored value of a sparse slab."""
        xp = namespace(self.values)
        return xp.searchsorted(self.pointers, xp.arange(self.values.size), side="right") - 1

    def with_duplicates_merged(self) -> "Block":
        """A copy in which entries at the same place are added up."""
        if self.pointers is None or self.indices is None or self.values.size == 0:
            return self
        check_indices(self.indices, self.width)
        xp = namespace(self.values)
        flat = self.lines_of_values() * self.width + self.indices.astype(np.int64)
        places, slot = xp.unique(flat, return_inverse=True)
        values = xp.zeros(places.size)
        xp.add.at(values, slot, self.values.astype(np.float64))
        pointers = xp.searchsorted(places, xp.arange(self.n_lines + 1) * self.width)
        return replace(self, values=values, indices=places % self.width, pointers=pointers)


def check_indices(indices: Array, width: int) -> None:
    """For code other than the kernels, which check as they read."""
    if indices.size and (indices.min() < 0 or indices.max() >= width):
        raise ValueError(BROKEN_INDICES)


def check_pointers(pointers: Array, n_lines: int, n_stored: int) -> None:
    """Refuse a host `indptr` that would lead outside the stored values."""
    if (
        pointers.shape != (n_lines + 1,)
        or pointers[0] < 0
        or pointers[-1] > n_stored
        or (pointers[1:] < pointers[:-1]).any()
    ):
        raise ValueError(BROKEN_POINTERS)


def line_ranges(pointers: Array, n_values: int) -> list[tuple[int, int]]:
    """Cut lines into consecutive (start, stop) ranges of about `n_values` stored values."""
    targets = np.arange(int(pointers[0]) + n_values, int(pointers[-1]), n_values)
    cuts = np.unique(np.r_[0, np.searchsorted(pointers, targets), len(pointers) - 1])
    return list(pairwise(cuts.tolist()))
