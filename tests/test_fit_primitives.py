"""LOESS, the windowed MAD and the rolling score on both devices, against naive versions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glp_gpu as glp
from glp_gpu.common.arrays import to_host
from glp_gpu.common.ordering import best_first
from glp_gpu.flavors.loess import SortedGenes
from tests import naive

both_devices = pytest.mark.parametrize("on", ["cpu", "gpu"])
seeds = st.integers(0, 2**32)


def points(seed, most=300):
    """Sorted x, with anything from no ties to little else, and a noisy y."""
    rng = np.random.default_rng(seed)
    x = np.ceil(rng.lognormal(rng.uniform(0, 6), rng.uniform(0.3, 2), rng.integers(20, most)))
    return np.sort(x), np.sort(x) + rng.poisson(3, len(x)) * np.ceil(np.sqrt(np.sort(x))), rng


def stacks(on, *rows):
    backend = glp.backends.backend_for(on)
    return backend, *(backend.xp.asarray(np.asarray(row)[None]) for row in rows)


@both_devices
@given(seed=seeds, span=st.sampled_from([0.1, 0.2, 0.3, 0.55, 1.0]), degree=st.integers(1, 2))
def test_loess(on, seed, span, degree):
    x, y, rng = points(seed)
    # Without the upper genes, whole neighbourhoods are empty.
    kept = (rng.random(len(x)) < 0.8) & (x <= np.quantile(x, rng.uniform(0.5, 1)))
    backend, xs, ys, kepts, spans = stacks(on, x, y, kept, [span])
    axis = SortedGenes(xs, xs > 0)
    knots = axis.knots(spans, span)
    count, matrix = int(knots.counts[0, 0]), naive.smoother(x, span, degree)
    assert (count == 0) == (matrix is None)
    if matrix is None:
        return
    np.testing.assert_array_equal(to_host(knots.positions)[0, 0, :count], naive.knots(x, span))
    rss, trace = backend.fits.fit_errors(axis.x, ys, axis.n, knots, axis.fit(ys, knots, degree))
    assert float(rss[0, 0]) == pytest.approx(((y - matrix @ y) ** 2).sum(), rel=1e-6)
    assert float(trace[0, 0]) == pytest.approx(np.trace(matrix), rel=1e-6)
    curve = to_host(axis.curve(knots, axis.fit(ys, knots, degree, kepts)))[0]
    np.testing.assert_allclose(curve, naive.smoother(x, span, degree, kept) @ y, rtol=1e-6)


@given(seed=seeds, span=st.sampled_from([0.01, 0.02, 0.1]))
def test_knots_fit_their_room_however_ties_unbalance_the_tree(seed, span):
    rng = np.random.default_rng(seed)
    run = int(20_000 * span * rng.uniform(0.05, 0.3))
    x = np.repeat(np.arange(20_000.0), np.where(rng.random(20_000) < 0.3, run, 1))[None, :20_000]
    knots = SortedGenes(x, x >= 0).knots(np.array([[span]]), span)
    assert 0 < knots.counts[0, 0] == len(naive.knots(x[0], span)) <= knots.positions.shape[2]


@both_devices
@given(seed=seeds, tied=st.booleans(), padding=st.integers(0, 40))
def test_window_mad(on, seed, tied, padding):
    x, _, rng = points(seed)
    residuals = rng.integers(-2, 4, len(x)).astype(float) if tied else rng.normal(x % 7, x)
    padded = (np.r_[row, np.full(padding, np.inf)] for row in (x, residuals))
    backend, *arguments = stacks(on, *padded, len(x))
    expected = np.where(residuals > 0, naive.window_mad(x, residuals), 0)
    np.testing.assert_array_equal(
        to_host(backend.fits.window_mad(*arguments))[0, : len(x)], expected
    )


@both_devices
@given(seed=seeds)
def test_rolling_score_survives_a_huge_value_and_a_flat_stretch(on, seed):
    _, y, rng = points(seed, 900)
    excess = rng.normal(0, 1, len(y))
    excess[: len(y) // 2] = 0.1
    excess[rng.integers(len(y))] = 2.0**31
    backend, *arguments = stacks(on, excess, y, len(y))
    found = to_host(backend.fits.rolling_score(*arguments))[0]
    np.testing.assert_allclose(found, naive.rolling_score(excess, y), rtol=0, atol=1e-9)


@both_devices
def test_ranking_rounds_to_float32_and_breaks_ties_by_position(on):
    scores = [1.0, np.nan, -0.0, 1 + 1e-12, 0.0, -3.0, 1e300, -1e-30, -1e300, 2.0]
    _, stack = stacks(on, scores)
    assert to_host(best_first(stack))[0].tolist() == [6, 9, 0, 3, 2, 4, 7, 5, 8, 1]


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize(("n_cells", "n_genes"), [(400, 700), (25, 700), (400, 120)])
@pytest.mark.filterwarnings("ignore:With .* eligible genes")
def test_glp_as_a_whole(adata, device, degree, n_cells, n_genes):
    counts = adata.X[:n_cells, :n_genes].toarray()
    scores, span = naive.glp(counts, degree)
    selection = glp.select(counts, glp.GLP(degree=degree), n_top_genes=20, device=device)
    assert selection.params["span"] == span
    np.testing.assert_allclose(selection.genes["hvg_score"], scores, rtol=0, atol=1e-7)
