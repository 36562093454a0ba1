"""Host data on its way to the device, through two pinned buffers."""

import threading

import cupy
import cupyx
import numpy as np
import pytest
import scipy.sparse as sp

import glp_gpu as glp
from glp_gpu.backends.cuda import upload
from glp_gpu.common.blocks import Block
from glp_gpu.statistics import passes
from tests.support import assert_same, use_threads


@pytest.fixture(autouse=True)
def _small_slabs(monkeypatch):
    monkeypatch.setattr(passes, "SLAB_VALUES", 2000)
    monkeypatch.setattr(upload, "FEWEST_THREAD_BYTES", 1000)
    use_threads(monkeypatch, 3)


def slabs_of(matrix):
    return passes.PassSettings("X", matrix.shape, "gpu").readable_blocks(Block.of(matrix))


@pytest.mark.parametrize("dtype", ["f4", "f2", ">f8", "?", "i2"])
@pytest.mark.parametrize("view", [np.s_[:], np.s_[::2, 1::3]])
def test_dense_slabs_arrive_whole(rng, dtype, view):
    matrix = rng.poisson(1, (300, 101)).astype(dtype)[view]
    slabs = [slab.values.get() for slab in slabs_of(matrix)]
    assert len(slabs) > 1
    np.testing.assert_array_equal(np.vstack(slabs), matrix)


def test_sparse_slabs_share_two_buffers(adata, monkeypatch):
    sizes, allocate = [], cupyx.empty_pinned
    monkeypatch.setattr(cupyx, "empty_pinned", lambda n, *a: sizes.append(n) or allocate(n, *a))
    slabs = [
        sp.csr_array((slab.values.get(), slab.indices.get(), slab.pointers.get()), slab.shape)
        for slab in slabs_of(adata.X)
    ]
    assert len(slabs) > len(sizes) == 2
    np.testing.assert_array_equal(sp.vstack(slabs).toarray(), adata.X.toarray())


def test_a_matrix_without_entries():
    (slab,) = slabs_of(sp.csr_array((3, 4), dtype="f4"))
    assert (slab.values.size, slab.pointers.tolist()) == (0, [0, 0, 0, 0])


def test_stopping_early_awaits_the_copies(adata):
    slabs = slabs_of(adata.X)
    next(slabs)
    slabs.close()
    cupy.cuda.Device().synchronize()  # where the emulator would raise
    assert not [t for t in threading.enumerate() if t.name.startswith("glp_gpu_upload")]


def test_the_emulator_notices_a_missing_wait(adata, emulated_device, monkeypatch):
    monkeypatch.setattr(emulated_device.streams, "_under_way", [])
    monkeypatch.setattr(upload._PinnedBuffer, "wait", lambda self: None)
    with pytest.raises(emulated_device.PinnedMemoryError, match="overwritten"):
        list(slabs_of(adata.X))


def test_a_file_in_the_callers_stream(adata, tmp_path):
    adata.write_h5ad(tmp_path / "counts.h5ad")
    with cupy.cuda.Stream(non_blocking=True):
        selection = glp.select(tmp_path / "counts.h5ad", n_top_genes=50, device="gpu")
    assert selection.params["device"] == "gpu"
    assert_same(selection, glp.select(adata, n_top_genes=50))
