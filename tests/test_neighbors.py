"""The flavors `glp_neighbors` and `panel`, and the sketch behind them."""

from dataclasses import replace
from itertools import pairwise

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import example, given, settings
from hypothesis import strategies as st

import glp_gpu as glp
from glp_gpu import GLPNeighbors, Panel
from glp_gpu.api import opened
from glp_gpu.backends.contracts.passes import Entries
from glp_gpu.backends.cpu import sketch as cpu_sketch
from glp_gpu.backends.cuda import neighbors as cuda_neighbors
from glp_gpu.common.arrays import to_host
from glp_gpu.flavors import glp_neighbors
from glp_gpu.flavors import panel as panel_module
from glp_gpu.sources.files import streamed
from glp_gpu.statistics import sketch_passes
from glp_gpu.statistics.sketch import draw_sketch
from glp_gpu.workflow.problem import Request, resolve
from glp_gpu.workflow.run import run
from tests import naive_neighbors as naive
from tests.support import on_gpu, use_threads

SKETCHED = {"n_seed_genes": 30, "n_sketch_cells": 200}


def scores_of(selection):
    return selection.genes["hvg_score"].to_numpy()


def assert_scores(selection, expected):
    np.testing.assert_allclose(scores_of(selection), expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("batch_key", [None, "donor"])
@pytest.mark.parametrize("options", [{}, SKETCHED], ids=["all cells", "sketch"])
def test_scores_equal_a_dense_computation(adata, device, options, batch_key):
    flavor = GLPNeighbors(**options)
    found = glp.select(adata, flavor=flavor, n_top_genes=50, batch_key=batch_key, device=device)
    batches = batch_key and adata.obs[batch_key]
    assert_scores(found, naive.neighborhood(adata.X.toarray(), flavor, batches).scores)


@pytest.mark.parametrize("batch_key", [None, "donor"])
def test_a_panel_equals_repeated_least_squares(adata, device, batch_key):
    found = glp.select(adata, flavor=Panel(), n_top_genes=12, batch_key=batch_key, device=device)
    dense = naive.neighborhood(adata.X.toarray(), Panel(), batch_key and adata.obs[batch_key])
    genes, shares = naive.panel(dense, 12, 2000)
    np.testing.assert_array_equal(found.top, genes)
    np.testing.assert_allclose(scores_of(found)[genes], shares, rtol=0, atol=1e-8)
    np.testing.assert_allclose(found.params["explained"], np.cumsum(shares), rtol=0, atol=1e-8)


@pytest.mark.parametrize("on", ["cpu", "gpu"])
@settings(max_examples=8)
@given(
    n_points=st.sampled_from([2, 33, 90]),
    n_axes=st.sampled_from([1, 3, 50]),
    k=st.sampled_from([1, 15, 32, 33, 70]),
    n_levels=st.sampled_from([2, 1000]),
)
@example(n_points=1100, n_axes=5, k=3, n_levels=4)
def test_nearest_neighbours_are_exact_with_ties_by_position(on, n_points, n_axes, k, n_levels):
    backend, k = glp.backends.backend_for(on), min(k, n_points - 1)
    # Far from the origin, so that float32 cannot tell the distances apart.
    points = 1e5 + np.random.default_rng(k).integers(0, n_levels, (n_points, n_axes))
    found = backend.neighbors.nearest(backend.xp.asarray(points), k)
    np.testing.assert_array_equal(to_host(found), naive.nearest(points, k))


@pytest.fixture
def sketches(monkeypatch):
    """The sketches that are drawn, on the host."""
    drawn = []

    def record(*arguments):
        sketch = draw_sketch(*arguments)
        counts = sketch.counts
        arrays = map(to_host, (counts.values, counts.indices, counts.pointers))
        matrix = sp.csc_matrix(tuple(arrays), counts.shape).toarray()[:, sketch.columns]
        drawn.append((sketch.cells, matrix))
        return sketch

    monkeypatch.setattr(glp_neighbors, "draw_sketch", record)
    return drawn


def with_repeated_entries(matrix):
    """Each count split in two, in descending order, with stored zeros."""
    halves = np.column_stack([matrix.data // 2, matrix.data - matrix.data // 2])
    flipped = sp.csr_matrix((halves.ravel(), matrix.indices.repeat(2), 2 * matrix.indptr))
    for start, stop in pairwise(flipped.indptr):
        for array in (flipped.data, flipped.indices):
            array[start:stop] = array[start:stop][::-1]
    return flipped


def written(adata, folder, matrix):
    anndata.AnnData(matrix, obs=adata.obs).write_h5ad(folder / "counts.h5ad")
    return folder / "counts.h5ad"


def with_wider_raw(adata):
    wide = anndata.AnnData(sp.hstack([sp.csr_matrix((adata.n_obs, 5)), adata.X[:, ::-1]], "csr"))
    wide.var_names = [*"abcde", *adata.var_names[::-1]]
    logged = anndata.AnnData(adata.X.log1p(), var=adata.var)
    logged.raw = wide
    return logged


LAYOUTS = {
    "csr": lambda adata, _: adata.X,
    "csc": lambda adata, _: adata.X.tocsc(),
    "dense": lambda adata, _: adata.X.toarray(),
    "dense by gene": lambda adata, _: np.asfortranarray(adata.X.toarray()),
    "repeated entries": lambda adata, _: with_repeated_entries(adata.X),
    "file": lambda adata, folder: written(adata, folder, adata.X),
    "csc file": lambda adata, folder: written(adata, folder, adata.X.tocsc()),
    "dask": lambda adata, _: da.from_array(adata.X.toarray(), chunks=(150, 300)),
    "parts": lambda adata, _: [adata[:130].copy(), adata[130:, ::-1].copy()],
    "view": lambda adata, _: anndata.concat([adata, adata], index_unique="-")[adata.n_obs :],
    "raw": lambda adata, _: with_wider_raw(adata),
}
CASES = [("cpu", name) for name in LAYOUTS] + [("gpu", name) for name in ("csc", "dense", "dask")]


@pytest.mark.parametrize(("on", "layout"), CASES)
def test_the_sketch_is_the_same_for_any_layout(adata, sketches, tmp_path, monkeypatch, on, layout):
    monkeypatch.setattr(streamed, "BLOCK_VALUES", 3000)
    monkeypatch.setattr(sketch_passes, "MAX_PIECES", 4)
    monkeypatch.setattr(cpu_sketch, "TASK_VALUES", 1000)
    monkeypatch.setattr(cuda_neighbors, "FIRST_CELLS", 16)
    use_threads(monkeypatch, 3)
    flavor, counts, kept = GLPNeighbors(**SKETCHED), adata.X.toarray(), np.arange(400) % 7 > 0
    data = LAYOUTS[layout](adata, tmp_path)
    found = glp.select(data, flavor, n_top_genes=50, mask_obs=kept, device=on)
    dense = naive.neighborhood(counts[kept], flavor)
    cells, gathered = sketches[-1]
    np.testing.assert_array_equal(cells, np.flatnonzero(kept)[dense.cells])
    np.testing.assert_array_equal(gathered, counts[cells])
    assert_scores(found, dense.scores)


def test_fractional_counts_keep_their_precision(adata, device, rng, sketches):
    counts = adata.X[:100].astype(np.float64)
    counts.data += rng.random(counts.nnz)
    found = glp.select(counts, GLPNeighbors(), n_top_genes=50, check_values=False, device=device)
    np.testing.assert_array_equal(sketches[0][1], counts.toarray())
    assert_scores(found, naive.neighborhood(counts.toarray(), GLPNeighbors()).scores)


def test_a_sketch_holds_no_empty_cells_and_never_outgrows_its_size(adata, sketches):
    counts = adata.X.toarray() * (np.arange(400) % 2)[:, None]
    flavor = GLPNeighbors(n_sketch_cells=60)
    found = glp.select(counts, flavor, n_top_genes=50)
    cells, _ = sketches[0]
    assert len(cells) == found.params["n_sketch_cells"] == 60
    assert (cells % 2).all()


def test_the_sketch_seeks_out_a_rare_type():
    adata = glp.simulate(12_000, 1500, rare_types=[12], n_donors=1)
    flavor = GLPNeighbors(n_seed_genes=100, n_sketch_cells=1000)
    selected = glp.select(adata, flavor, n_top_genes=300).genes["highly_variable"]
    assert selected[adata.var["marker_of"] == "rare0"].all()


def test_a_draw_finds_its_own_seeds_and_neighbours(adata, device):
    flavor, draw = GLPNeighbors(**SKETCHED), np.arange(400) % 3 > 0
    stability = glp.Stability(draws=draw[None])
    options = {"n_top_genes": 200, "batch_key": "donor", "device": device}
    found = glp.select(adata, flavor, stability=stability, **options)
    scores = naive.neighborhood(adata.X.toarray(), flavor, adata.obs["donor"], draw=draw).scores
    frequency = found.genes["hvg_selection_frequency"]
    assert set(np.flatnonzero(frequency)) == set(np.argsort(-scores)[:200])
    assert_scores(found, scores_of(glp.select(adata, flavor, **options)))


def test_a_batch_adds_nothing_to_a_gene_that_it_does_not_measure(adata, device):
    donors = adata.obs["donor"]
    measured = pd.DataFrame(True, adata.var_names, donors.cat.categories)
    measured.iloc[::3, 0] = measured.iloc[::5, 1] = False
    options = {"batch_key": "donor", "measured": measured, "device": device}
    flavor = GLPNeighbors(**SKETCHED)
    dense = naive.neighborhood(adata.X.toarray(), flavor, donors, measured[donors].to_numpy().T)
    assert_scores(glp.select(adata, flavor, n_top_genes=50, **options), dense.scores)
    panel = glp.select(adata, Panel(**SKETCHED), n_top_genes=8, **options)
    np.testing.assert_array_equal(panel.top, naive.panel(dense, 8, 2000)[0])


def test_removed_values_leave_the_sketch(adata, device):
    counts, flavor = adata.X.toarray(), GLPNeighbors(**SKETCHED)
    genes = glp.select(adata, n_top_genes=20).top
    cells = counts[:, genes].argmax(axis=0)
    with opened(adata) as dataset:
        problem = resolve(dataset, Request(n_top_genes=50, device=device))
        fewer = problem.counts.without(Entries(cells, genes, counts[cells, genes]))
        ((outcome,),) = run(replace(problem, counts=fewer), [flavor])
    totals = counts.sum(axis=1, dtype=float)
    counts[cells, genes] = 0
    expected = naive.neighborhood(counts, flavor, totals=totals).scores
    np.testing.assert_allclose(outcome.genes.score, expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("flavor", [GLPNeighbors(**SKETCHED), Panel(**SKETCHED)], ids=repr)
def test_both_devices_agree(adata, flavor):
    options = {"n_top_genes": 30, "batch_key": "donor", "stability": glp.Stability(2)}
    assert glp.check_parity(adata[:, :300].copy(), flavor=flavor, **options).ok


def test_a_gene_that_only_differs_between_batches_is_not_selected(rng):
    adata = glp.simulate(1500, 1000, n_donors=2)
    in_first = (adata.obs["donor"].cat.codes == 0).to_numpy()
    depth = np.asarray(adata.X.sum(axis=1)) / adata.X.sum(axis=1).mean()
    shifted = rng.poisson(np.where(in_first, 6, 0.3)[:, None] * depth, (1500, 10))
    counts = sp.hstack([adata.X, sp.csr_matrix(shifted)], "csr", np.float32)
    for flavor, n in ((GLPNeighbors(), 100), (Panel(), 20)):
        assert (glp.select(counts, flavor, n_top_genes=n).top >= 1000).any()
        assert (glp.select(counts, flavor, n_top_genes=n, batch_key=in_first).top < 1000).all()


def test_a_panel_starts_from_the_included_genes(adata, monkeypatch):
    monkeypatch.setattr(panel_module, "N_CANDIDATES", 100)
    dense = naive.neighborhood(adata.X.toarray(), Panel())
    # One that a panel would choose anyway, and one that is not even a candidate.
    include = np.sort(np.argsort(-dense.scores)[[0, 300]])
    found = glp.select(adata, Panel(), n_top_genes=8, include=adata.var_names[include])
    genes, shares = naive.panel(dense, 8, 100, include)
    assert set(found.top[:2]) == set(include)
    np.testing.assert_array_equal(found.top, genes)
    np.testing.assert_allclose(found.params["explained"], np.cumsum(shares), rtol=0, atol=1e-8)


def test_a_panel_passes_over_copies_of_its_genes(adata, device):
    counts = adata.X[:150, :100]
    doubled = sp.hstack([counts, counts], "csr")
    assert (glp.select(doubled, Panel(), n_top_genes=30, device=device).top < 100).all()


def test_a_panel_beyond_the_rank_is_filled_up_and_says_so(adata, device):
    counts = adata.X[:30]
    with pytest.warns(UserWarning, match="21 of the panel's 50 genes add nothing"):
        found = glp.select(counts, Panel(), n_top_genes=50, device=device)
    shares = naive.panel(naive.neighborhood(counts.toarray(), Panel()), 29, 2000)[1]
    np.testing.assert_allclose(found.params["explained"], np.cumsum(shares), rtol=0, atol=1e-8)
    by_agreement = glp.select(counts, GLPNeighbors(), n_top_genes=50).top
    rest = by_agreement[~np.isin(by_agreement, found.top[:29])]
    np.testing.assert_array_equal(found.top[29:], rest[:21])


@pytest.mark.filterwarnings("ignore:.*add nothing")
def test_rounding_does_not_decide_the_last_gene_of_a_panel(real_data, rng, monkeypatch):
    adata = real_data("cellbench_rnamix")  # fewer cells than the panel has genes
    expected, exact = glp.select(adata, Panel()).top, panel_module._products

    def rounded_otherwise(*arguments):
        return [each * (1 + 1e-15 * rng.normal(size=np.shape(each))) for each in exact(*arguments)]

    monkeypatch.setattr(panel_module, "_products", rounded_otherwise)
    np.testing.assert_array_equal(glp.select(adata, Panel()).top, expected)


def constant_genes(counts):
    """Cells of one depth, whose first genes have the same count everywhere."""
    filler = counts.sum(axis=1).max() - counts.sum(axis=1, keepdims=True)
    return np.hstack([np.full((len(counts), 3), 7), counts, filler]).astype(np.float32)


AWKWARD = {
    "10 cells": lambda counts: counts[:10],
    "25 cells": lambda counts: counts[:25],
    "2 genes": lambda counts: counts[:60, np.argsort(-counts.sum(axis=0))[:2]],
    "12 genes": lambda counts: counts[:120, np.argsort(-counts.sum(axis=0))[:12]],
    "duplicated cells": lambda counts: np.tile(counts[:40], (3, 1)),
    "two kinds of cell": lambda counts: np.tile(counts[:2], (30, 1)),
    "constant genes": lambda counts: constant_genes(counts[:100]),
    "zeros and ones": lambda counts: np.minimum(counts[:100], 1),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_data_gives_a_sound_list(adata, device, case):
    counts = sp.csr_matrix(AWKWARD[case](adata.X[:, :200].toarray()))
    found = glp.select(counts, GLPNeighbors(), n_top_genes=2, device=device)
    assert_scores(found, naive.neighborhood(counts.toarray(), GLPNeighbors()).scores)
    panel = glp.select(counts, Panel(), n_top_genes=1, device=device)
    assert 0 < panel.params["explained"][0] < 1 + 1e-9


@pytest.mark.parametrize("flavor", [GLPNeighbors(), Panel()], ids=["glp_neighbors", "panel"])
def test_hopeless_data_is_refused_with_its_cause(adata, flavor):
    counts = adata.X.toarray()
    for hopeless, cause in (
        (counts[:9], "fewer than 10 cells"),
        (counts * (np.arange(400) < 9)[:, None], "fewer than 10 cells"),
        (np.tile(counts[:1], (50, 1)), "no eligible gene varies"),
        (counts[:2], "no gene is eligible"),
    ):
        with pytest.raises(ValueError, match=cause):
            glp.select(hopeless, flavor, n_top_genes=5, stability=glp.Stability(2))


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_a_corrupt_matrix_is_refused_before_any_cell_is_gathered(adata, device, layout):
    counts = adata.X.asformat(layout, copy=True)
    counts.indices[5000] = 10**6
    with pytest.raises(ValueError, match="out of range"):
        glp.select(on_gpu(counts) if device == "gpu" else counts, GLPNeighbors(**SKETCHED))


@pytest.mark.parametrize(
    ("option", "value", "allowed"),
    [
        ("n_sketch_cells", 100_001, "from 10 to 100,000"),
        ("n_sketch_cells", 9, "from 10 to 100,000"),
        ("n_neighbors", 0, "from 1 to 200"),
        ("n_pcs", 2.5, "from 1 to 200"),
        ("n_seed_genes", "all", "from 1 up"),
        ("seed", -1, "from 0 up"),
    ],
)
def test_options_have_stated_limits(option, value, allowed):
    with pytest.raises(ValueError, match=f"`{option}` must be a whole number {allowed}"):
        Panel(**{option: value})


def test_pbmc3k_has_its_t_cell_markers_and_replicates(real_data):
    adata = real_data("pbmc3k")
    found = glp.select(adata, GLPNeighbors(), stability=glp.Stability(4))
    assert {"CD3D", "IL7R", "CD8A"} <= set(adata.var_names[found.top[:300]])
    assert found.params["replication"] >= 0.75


def test_no_gene_of_poisson_noise_scores(real_data, rng):
    counts = real_data("pbmc3k").X
    shares = np.asarray(counts.sum(axis=0, dtype=float)).ravel() / counts.sum(dtype=float)
    depths = rng.poisson(np.asarray(counts.sum(axis=1)).ravel())
    genes = rng.choice(len(shares), depths.sum(), p=shares / shares.sum())
    cells = np.repeat(np.arange(len(depths)), depths)
    noise = sp.csr_matrix((np.ones(len(genes), np.float32), (cells, genes)), counts.shape)
    assert np.nanmax(scores_of(glp.select(noise, GLPNeighbors()))) < 0.1
