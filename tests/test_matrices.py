"""Every container, dtype and oddity of a matrix gives the same genes, or a clear error."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp

import glp_gpu as glp
from tests.support import assert_same, on_gpu, read_only, use_threads

LAYOUTS = {
    "csr": sp.csr_matrix,
    "csc": sp.csc_matrix,
    "dense": np.ascontiguousarray,
    "fortran": np.asfortranarray,
}
sparse_layouts = pytest.mark.parametrize("layout", ["csr", "csc"])
all_layouts = pytest.mark.parametrize("layout", LAYOUTS)


def select(matrix, device="cpu", flavor="glp", **options):
    matrix = on_gpu(matrix) if device == "gpu" else read_only(matrix)
    selection = glp.select(matrix, flavor, n_top_genes=50, **options)
    assert selection.params["device"] == device
    return selection


@pytest.fixture
def counts(adata):
    return np.minimum(adata.X.toarray(), 100)


@all_layouts
@pytest.mark.parametrize("flavor", glp.flavors.FLAVORS)
def test_layouts(counts, device, layout, flavor):
    assert_same(select(LAYOUTS[layout](counts), device, flavor), select(counts, flavor=flavor))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u4", "i8", "u8", "f2", "f8"])
def test_dtypes_do_not_overflow(counts, device, dtype):
    matrix = (
        counts.astype(dtype) if dtype in ("u1", "u8", "f2") else sp.csr_array(counts, dtype=dtype)
    )
    expected = select(counts, flavor="seurat_v3")
    assert_same(select(matrix, device, "seurat_v3"), expected)
    np.testing.assert_array_equal(expected.genes["means"], counts.sum(0, dtype=float) / len(counts))


@pytest.mark.parametrize("dtype", [">f4", ">i4", np.longdouble])
def test_dtypes_that_the_kernels_lack(counts, dtype):
    assert_same(select(counts.astype(dtype)), select(counts))


@sparse_layouts
def test_wide_indices(counts, device, layout):
    matrix = LAYOUTS[layout](counts)
    matrix.indices, matrix.indptr = matrix.indices.astype("i8"), matrix.indptr.astype("i8")
    assert_same(select(matrix, device), select(counts))


@pytest.mark.parametrize("view", [np.s_[::2, :], np.s_[:, 50:650], np.s_[::-1, ::-1]])
def test_strided_views(counts, view):
    expected = select(counts[view].copy())
    assert_same(select(counts[view]), expected)
    assert_same(glp.select(on_gpu(counts)[view], n_top_genes=50), expected)


@all_layouts
@pytest.mark.parametrize("flavor", ["glp", "seurat"])
def test_data_is_moved_to_the_device_that_was_asked_for(counts, layout, flavor, monkeypatch):
    monkeypatch.setattr(glp.statistics.passes, "SLAB_VALUES", 5000)
    matrix, expected = LAYOUTS[layout](counts), select(counts, flavor=flavor)
    assert_same(glp.select(matrix, flavor, n_top_genes=50, device="gpu"), expected)
    assert_same(glp.select(on_gpu(matrix), flavor, n_top_genes=50, device="cpu"), expected)


@sparse_layouts
@pytest.mark.parametrize("oddity", ["zeros", "unsorted", "duplicates", "all"])
@pytest.mark.parametrize("flavor", ["glp", "seurat_v3", "pearson_residuals"])
def test_zeros_disorder_and_duplicates(counts, rng, device, layout, oddity, flavor):
    lines = counts if layout == "csr" else counts.T
    line, place = np.nonzero((lines > 0) | (rng.random(lines.shape) < 0.1 * (oddity != "unsorted")))
    values = lines[line, place]
    if oddity in ("duplicates", "all"):
        line, place = np.repeat(line, 2), np.repeat(place, 2)
        values = np.c_[values // 2, values - values // 2].ravel()
    order = np.arange(len(line))
    if oddity in ("unsorted", "all"):
        order = np.lexsort([rng.random(len(line)), line])
    pointers = np.searchsorted(line, np.arange(len(lines) + 1))
    matrix = LAYOUTS[layout]((values[order], place[order], pointers), shape=counts.shape)
    assert matrix.nnz == len(values)
    assert_same(select(matrix, device, flavor), select(counts, flavor=flavor))


@all_layouts
@pytest.mark.parametrize("flavor", ["glp", "seurat", "nb_deviance"])
@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (np.nan, "NaN"),
        (np.inf, "infinite"),
        (-1, "negative values, as scaled"),
        (0.5, "fractional values"),
        (2.0**33, "above the limit"),
    ],
)
def test_one_bad_value_is_found(counts, device, layout, flavor, value, cause):
    counts[-1, -1] = value
    with pytest.raises(ValueError, match=cause):
        select(LAYOUTS[layout](counts), device, flavor)
    if value != 0.5:
        with pytest.raises(ValueError, match=cause):
            select(LAYOUTS[layout](counts), device, flavor, check_values=False)


@all_layouts
@pytest.mark.parametrize("flavor", ["glp", "pearson_residuals"])
def test_masked_cells_may_hold_anything(counts, device, layout, flavor):
    expected = select(counts[1:].copy(), flavor=flavor)
    counts[0, :3] = np.nan, -1, 0.5
    used = np.arange(len(counts)) > 0
    assert_same(select(LAYOUTS[layout](counts), device, flavor, mask_obs=used), expected)


@all_layouts
def test_fractional_counts(counts, rng, device, layout):
    values = counts * rng.uniform(0.5, 1, counts.shape)
    selection = select(LAYOUTS[layout](values), device, check_values=False)
    np.testing.assert_allclose(selection.genes["means"], values.mean(axis=0), rtol=1e-12)
    assert_same(selection, select(values, check_values=False))


@sparse_layouts
@pytest.mark.parametrize("flavor", ["glp", "seurat", "seurat_v3"])
@pytest.mark.parametrize(
    ("array", "position", "value"),
    [
        ("indices", 0, -1),
        ("indices", 500, 2**31 - 1),
        ("indices", -1, 700),
        ("indptr", 0, -5),
        ("indptr", 7, 0),
        ("indptr", -1, 2**30),
    ],
)
def test_corrupt_structure(counts, device, layout, flavor, array, position, value):
    matrix = LAYOUTS[layout](counts)
    getattr(matrix, array)[position] = value
    with pytest.raises(ValueError, match=f"corrupt.*`{array}`"):
        select(matrix, device, flavor)


@pytest.mark.parametrize("dtype", [bool, "f4"])
def test_a_binary_matrix_has_no_signal(counts, device, dtype):
    with pytest.raises(ValueError, match=r"0/1 matrix.*no signal"):
        select((counts > 0).astype(dtype), device)
    as_floats = select((counts > 0).astype("f8"), flavor="seurat")
    assert_same(select((counts > 0).astype(dtype), device, "seurat"), as_floats)


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (np.zeros((0, 5)), "empty"),
        (sp.csr_matrix((5, 0)), "empty"),
        (np.zeros(5), "cells × genes"),
        (np.zeros((5, 5), complex), "real numbers"),
        (sp.coo_matrix((5, 5)), "tocsr"),
        (sp.csr_matrix((50, 500)), "no gene is eligible"),
        (np.arange(1, 101).reshape(10, 10), "too few eligible genes"),
        (sp.csr_matrix((5, 2**20 + 1)), "limit is 1,048,576"),
    ],
)
def test_matrices_that_cannot_be_scored(matrix, cause):
    with pytest.raises(ValueError, match=cause):
        glp.select(matrix)


def test_bulk_like_data_is_refused(rng, device):
    counts = rng.poisson(50, (4000, 60))
    counts[np.arange(4000)[:, None] < np.arange(60) % 30] = 0
    with pytest.raises(ValueError, match="bulk"):
        select(counts, device)


@pytest.fixture(scope="module")
def large():
    return glp.simulate(4000, 8000).X


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_thread_counts_give_the_very_same_result(large, monkeypatch, layout):
    matrix, results = (large * np.float32(0.37)).asformat(layout), []
    for threads in ("1", "2", "7"):
        use_threads(monkeypatch, threads)
        results.append(select(matrix, check_values=False, stability=glp.Stability(10)))
    assert_same(results[0], results[1], tolerance=0)
    assert_same(results[0], results[2], tolerance=0)
    np.testing.assert_allclose(results[0].genes["means"], matrix.astype(float).mean(0).A1, 1e-12)


def test_calls_from_several_threads(large):
    expected = select(large)
    with ThreadPoolExecutor(4) as pool:
        for selection in pool.map(select, [large] * 8):
            assert_same(selection, expected)


@pytest.mark.parametrize("layout", ["csr", "csc", "dense"])
def test_the_matrix_is_not_copied(large, layout):
    matrix = large.toarray() if layout == "dense" else large.asformat(layout)
    select(matrix)
    tracemalloc.start()
    select(matrix)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < large.data.nbytes / 2
