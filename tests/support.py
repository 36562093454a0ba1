"""Helpers that several test files use."""

import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import scipy.sparse as sp

from glp_gpu.flavors import FLAVORS

VOTING_FLAVORS = [name for name, flavor in FLAVORS.items() if flavor.votes]
ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
REAL_SETS = [
    "cellbench_5cl",
    "cellbench_rnamix",
    "kang_ifnb",
    "mca_bladder",
    "pbmc3k",
    "worm_neuron",
    "zheng_facs",
]


def read_only(matrix):
    for array in (matrix.data, matrix.indices, matrix.indptr) if sp.issparse(matrix) else [matrix]:
        array.flags.writeable = False
    return matrix


def use_threads(monkeypatch, count):
    """Not through the real environment: Numba refuses a change once scanpy has run its threads."""
    system = SimpleNamespace(environ={"NUMBA_NUM_THREADS": str(count)}, getpid=os.getpid)
    monkeypatch.setattr("glp_gpu.common.threads.os", system)


def corrected(counts):
    """Fractional counts, as after a share of ambient RNA has been taken off each gene."""
    left = np.random.default_rng(0).uniform(0.8, 1, counts.shape[1]).astype("f4")
    return sp.csr_matrix(counts.multiply(left))


def on_gpu(matrix):
    """A copy on the device, with the same layout and entries."""
    import cupy
    import cupyx.scipy.sparse as gpu_sparse

    if not sp.issparse(matrix):
        return cupy.asarray(matrix)
    copy = getattr(gpu_sparse, f"{matrix.format}_matrix")(type(matrix)(matrix.shape, dtype="f4"))
    for name in ("data", "indices", "indptr"):
        setattr(copy, name, cupy.asarray(getattr(matrix, name)))
    return copy


def assert_same(first, second, tolerance=1e-8):
    """The same genes in the same order, and the same table."""
    np.testing.assert_array_equal(first.top, second.top)
    assert list(first.genes.columns) == list(second.genes.columns)
    for name in first.genes.columns.drop("gene_symbol", errors="ignore"):
        a, b = (selection.genes[name].to_numpy(float) for selection in (first, second))
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, err_msg=name)
