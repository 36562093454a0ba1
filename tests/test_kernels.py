"""The CUDA kernels: they compile, stay on the device, and their counters cannot overflow."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import example, given, settings
from hypothesis import strategies as st

import glp_gpu as glp
from glp_gpu.backends.contracts.passes import Summands, Term
from glp_gpu.backends.cuda import modules, passes
from glp_gpu.common.arrays import to_host
from glp_gpu.common.blocks import Block
from tests.emulator.nvrtc import compile_for
from tests.emulator.real_cupy import nvrtc
from tests.support import assert_same, on_gpu

MATRICES = ["float, int, false", "double, long long, false", "unsigned char, int, true"]
# Sets of terms, a bit each: the counts alone, with the squares, with the normalised sums, and all.
TEMPLATES = {"sum_cells": ["1", "3", "5", "63"], "sum_genes": ["63"]}
FILES = sorted(path.name for path in modules.kernel_folder().glob("*.cu"))


@pytest.mark.parametrize("architecture", [80, 90])
@pytest.mark.parametrize("file", FILES)
def test_every_kernel_compiles(file, architecture):
    code = modules.source(file)
    plain = re.findall(rf'extern "C"\s+{modules.KERNEL_HEAD}(\w+)\(', code)
    instances = [
        f"{name}<{', '.join([matrix, *filter(None, [rest])])}>"
        for name in re.findall(rf">\s+{modules.KERNEL_HEAD}(\w+)\(", code)
        for matrix in MATRICES
        for rest in TEMPLATES.get(name, [""])
    ]
    kernels = compile_for(code, architecture, modules.OPTIONS, instances)
    assert set(kernels) == {*plain, *instances} != set()
    for name, kernel in kernels.items():
        assert kernel.registers * kernel.max_threads <= 65536, name
        if re.fullmatch("sum_cells<float, int, false, [13]>", name):
            assert kernel.spill_bytes == 0, "the headline kernels must fit their registers"


def table_of(on, matrix, summands, n_rows=1):
    backend = glp.backends.backend_for(on)
    table = backend.xp.zeros((n_rows, matrix.shape[1], len(summands.terms), 2))
    faults = backend.xp.zeros(1, np.uint32)
    backend.passes.add_sums(
        Block.of(on_gpu(matrix) if on == "gpu" else matrix), summands, table, faults
    )
    assert int(faults[0]) == 0
    return np.moveaxis(to_host(table), 2, 0)


@pytest.mark.parametrize("on", ["cpu", "gpu"])
@settings(max_examples=12)
@given(
    n_cells=st.sampled_from([1, 4094, 4095, 4096, 8190, 8191]),
    min_count=st.sampled_from([0.5, 2, 15.5, 16, 17, 256, 2.0**31]),
)
@example(n_cells=4095, min_count=16)
@example(n_cells=4096, min_count=1)
def test_packed_counters_at_their_edges(on, n_cells, min_count):
    row = np.array([1, 15, 16, 17, 255, 256, 257, 2**20, 2**24 + 1, 2**31, 2**32], float)
    summands = Summands((Term.COUNTS, Term.SQUARES), min_count=min_count)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passes, "WAVES", 0)  # as few thread blocks as the counters allow
        table = table_of(on, sp.csr_array(np.tile(row, (n_cells, 1))), summands)[:, 0]
    np.testing.assert_array_equal(table[0], n_cells * np.c_[row > 0, row])
    np.testing.assert_array_equal(table[1, :, 0], n_cells * (row >= min_count))
    np.testing.assert_array_equal(table[1, :8, 1], n_cells * row[:8] ** 2)
    np.testing.assert_allclose(table[1, :, 1], n_cells * row**2, rtol=1e-12)


@pytest.mark.parametrize("on", ["cpu", "gpu"])
@given(
    seed=st.integers(0, 2**32),
    layout=st.sampled_from(["csr", "csc", "C", "F"]),
    n_groups=st.integers(1, 40),
    shared_bytes=st.sampled_from([64, 400, 200_000]),
)
def test_grouped_sums_in_any_tiling(on, seed, layout, n_groups, shared_bytes):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 150, 2)
    counts = (rng.geometric(0.02, shape) * (rng.random(shape) < rng.random())).astype("f4")
    matrix = (
        np.asarray(counts, order=layout)
        if layout in "CF"
        else sp.coo_array(counts).asformat(layout)
    )
    labels = rng.integers(-1, n_groups, shape[0]).astype(np.int16)
    summands = Summands((Term.COUNTS,), glp.backends.backend_for(on).xp.asarray(labels))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passes, "device_limits", lambda: (2, min(shared_bytes, 48_000)))
        table = table_of(on, matrix, summands, n_groups)[0]
    members = (labels == np.arange(n_groups)[:, None]).astype(float)
    np.testing.assert_array_equal(table, np.stack([members @ (counts > 0), members @ counts], -1))


def test_duplicates_are_found_beyond_the_first_tile(adata, monkeypatch):
    monkeypatch.setattr(passes, "SMALL_SHARED_BYTES", 64)
    matrix = adata.X.copy()
    matrix.indices[-1] = matrix.indices[-3]
    expected = glp.select(matrix.toarray(), n_top_genes=50)
    assert_same(glp.select(on_gpu(matrix), n_top_genes=50), expected)


@pytest.mark.parametrize("batched", [False, True])
def test_glp_does_not_wait_for_the_device_between_its_kernels(
    adata, emulated_device, monkeypatch, batched
):
    stats, waits = emulated_device.stats, []
    function = modules._function
    monkeypatch.setattr(modules, "_function", lambda *a: waits.append(stats.syncs) or function(*a))
    matrix, launches = on_gpu(adata.X[:, :300]), []
    for n_draws in (2, 8):
        waits.clear()
        before = stats.syncs
        batches = np.arange(adata.n_obs) % 2 if batched else None
        glp.select(matrix, n_top_genes=20, batch_key=batches, stability=glp.Stability(n_draws))
        # The sizes of batches are counted on the device, and read before the first kernel.
        assert set(waits) == {waits[0] if batched else before}
        launches.append(len(waits))
    assert launches[0] == launches[1], "more draws must not mean more launches"


def test_parity_shows_every_stage(adata):
    parity = glp.check_parity(adata, n_top_genes=50, stability=glp.Stability(2))
    assert parity.ok
    assert (parity.cpu.params["device"], parity.gpu.params["device"]) == ("cpu", "gpu")
    assert {"totals", "span", "weights", "scores", "ranks", "frequencies"} < set(
        parity.stages.index
    )
    assert "agree" in str(parity)


def test_parity_names_the_stage_that_differs(adata, monkeypatch):
    cuda = glp.backends.backend_for("gpu").fits
    honest = cuda.rolling_score
    monkeypatch.setattr(cuda, "rolling_score", lambda *stacks: honest(*stacks) + 1e-7)
    parity = glp.check_parity(adata, n_top_genes=50)
    assert not parity.ok
    assert parity.stages.index[~parity.stages["ok"]][0] == "scores"
    assert parity.stages.loc["scores", "difference"] == pytest.approx(1e-7, rel=1e-3)


def test_a_missing_gpu_says_what_to_install(adata, monkeypatch):
    monkeypatch.setattr("cupy.cuda.is_available", lambda: False)
    with pytest.raises(ValueError, match=r"CuPy finds none.*pip install '\.\[cuda12\]'"):
        glp.select(adata, device="gpu")


def test_a_matrix_on_another_gpu_is_refused(adata, monkeypatch):
    matrix = on_gpu(adata.X)
    current = SimpleNamespace(cuda=SimpleNamespace(Device=lambda: SimpleNamespace(id=99)))
    monkeypatch.setattr(passes, "cupy", current)
    with pytest.raises(ValueError, match="not CuPy's current device"):
        glp.select(matrix)


@pytest.mark.parametrize("capability", ["60", "70"])
def test_cuda_13_sends_an_old_gpu_to_cuda_12(adata, emulated_device, monkeypatch, capability):
    if nvrtc.getVersion()[0] < 13:
        pytest.skip("this NVRTC compiles for them")
    monkeypatch.setattr("cupy.cuda.Device.compute_capability", capability)
    with pytest.raises(ValueError, match=r"cannot compile.*V100 or P100.*'\.\[cuda12\]'"):
        glp.select(adata, device="gpu")
