"""Sparse times dense matrices. SciPy's product takes one core, and no vector instructions."""

from typing import Any

import numpy as np
from scipy import sparse

from glp_gpu.backends.cpu.jit import kernel, unsigned
from glp_gpu.common.arrays import Array, HostArray
from glp_gpu.common.blocks import Block, line_ranges
from glp_gpu.common.threads import ordered_map

#: The multiplications of one task.
TASK_PRODUCTS = 1 << 22


class SparseMap:
    """A matrix and its transpose, both as CSR, so that threads can share out a product's rows."""

    def __init__(self, matrix: Any, transposed: Any) -> None:
        self.matrix, self.transposed = matrix, transposed

    @property
    def T(self) -> "SparseMap":
        return SparseMap(self.transposed, self.matrix)

    def __matmul__(self, dense: HostArray) -> HostArray:
        return _product(self.matrix.data, self.matrix.indices, self.matrix.indptr, dense)


def linear_map(block: Block) -> SparseMap:
    arrays = (block.values, block.indices, block.pointers)
    matrix = sparse.csr_matrix(arrays, shape=(block.n_lines, block.width))
    return SparseMap(matrix, matrix.T.tocsr())


def neighbor_means(values: HostArray, neighbors: HostArray) -> HostArray:
    n_rows, k = neighbors.shape
    return _product(
        np.full(n_rows * k, 1 / k), neighbors.ravel(), k * np.arange(n_rows + 1), values
    )


def _product(values: HostArray, indices: HostArray, pointers: HostArray, dense: Array) -> HostArray:
    pointers, dense = pointers.astype(np.int64), np.ascontiguousarray(dense)
    result = np.zeros((len(pointers) - 1, dense.shape[1]))
    tasks = line_ranges(pointers, TASK_PRODUCTS // dense.shape[1] + 1)
    list(
        ordered_map(lambda task: _multiply(values, indices, pointers, *task, dense, result), tasks)
    )
    return result


@kernel
def _multiply(
    values: Array,
    indices: Array,
    pointers: Array,
    first: int,
    last: int,
    dense: Array,
    result: Array,
) -> None:
    for line in range(first, last):
        sums, k, stop = result[line], pointers[line], pointers[line + 1]
        while k + 4 <= stop:  # four rows for each load and store of the sums
            a, b, c, d = values[k], values[k + 1], values[k + 2], values[k + 3]
            w, x = dense[unsigned(indices[k])], dense[unsigned(indices[k + 1])]
            y, z = dense[unsigned(indices[k + 2])], dense[unsigned(indices[k + 3])]
            for j in range(len(sums)):
                sums[j] += (a * w[j] + b * x[j]) + (c * y[j] + d * z[j])
            k += 4
        for rest in range(k, stop):
            a, w = values[rest], dense[unsigned(indices[rest])]
            for j in range(len(sums)):
                sums[j] += a * w[j]
