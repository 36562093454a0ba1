"""LOESS, the windowed MAD and the rolling score on both devices, against naive versions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glp_gpu as glp
from glp_gpu.common.arrays import to_host
from glp_gpu.flavors.loess import SortedGenes
from glp_gpu.statistics.ordering import best_first
from tests import naive
from tests.support import use_threads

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
    axis = SortedGenes(xs, ys, xs > 0)
    knots = axis.knots(spans, span)
    count, matrix = int(knots.counts[0, 0]), naive.smoother(x, span, degree)
    assert (count == 0) == (matrix is None)
    if matrix is None:
        return
    np.testing.assert_array_equal(to_host(knots.positions)[0, 0, :count], naive.knots(x, span))
    rss, trace = backend.fits.fit_errors(axis.x, ys, axis.n, knots, axis.fit(knots, degree))
    assert float(rss[0, 0]) == pytest.approx(((y - matrix @ y) ** 2).sum(), rel=1e-6)
    assert float(trace[0, 0]) == pytest.approx(np.trace(matrix), rel=1e-6)
    curve = to_host(axis.curve(knots, axis.fit(knots, degree, kepts)))[0]
    expected = naive.smoother(x, span, degree, kept) @ y
    np.testing.assert_allclose(curve, expected, rtol=1e-6, atol=1e-12)  # a curve may cross 0


@given(seed=seeds, span=st.sampled_from([0.01, 0.02, 0.1]))
def test_knots_fit_their_room_however_ties_unbalance_the_tree(seed, span):
    rng = np.random.default_rng(seed)
    run = int(20_000 * span * rng.uniform(0.05, 0.3))
    x = np.repeat(np.arange(20_000.0), np.where(rng.random(20_000) < 0.3, run, 1))[None, :20_000]
    knots = SortedGenes(x, x, x >= 0).knots(np.array([[span]]), span)
    assert 0 < knots.counts[0, 0] == len(naive.knots(x[0], span)) <= knots.positions.shape[2]


def check_inliers(on, x, residuals, mads, padding=0):
    n_cells, limits = np.quantile(x, 0.98), mads * naive.window_mad(x, residuals) + 1e-9 * x
    padded = (np.r_[row, np.full(padding, np.inf)] for row in (x, x, residuals))
    backend, *arguments = stacks(on, *padded, len(x), [n_cells])
    expected = np.r_[(residuals <= limits) & (100 * x <= 99 * n_cells), np.zeros(padding, bool)]
    np.testing.assert_array_equal(to_host(backend.fits.inliers(*arguments, mads))[0], expected)


@both_devices
@given(
    seed=seeds,
    tied=st.booleans(),
    padding=st.integers(0, 40),
    mads=st.sampled_from([0.5, 1.0, 2.0]),
)
def test_inliers(on, seed, tied, padding, mads):
    x, _, rng = points(seed, 900)
    residuals = rng.integers(-2, 4, len(x)).astype(float) if tied else rng.normal(x % 7, x)
    check_inliers(on, x, residuals, mads, padding)


@both_devices
@given(seed=seeds)
def test_inliers_turn_on_the_exact_mad(on, seed):
    x, _, rng = points(seed)
    residuals, gene = rng.normal(0, x), rng.integers(len(x))
    residuals[gene] = 10 * x[-1]
    critical = residuals[gene] / max(naive.window_mad(x, residuals)[gene], 1e-3)
    for nudge in (1 - 1e-7, 1 + 1e-7):
        check_inliers(on, x, residuals, critical * nudge)


@both_devices
def test_inliers_among_residuals_that_differ_only_in_late_bits(on, rng):
    x = np.sort(rng.integers(1, 400, 1500)).astype(float) * 1e-6
    check_inliers(on, x, 1 + rng.normal(0, 1e-7, len(x)), mads=1.5e7)


@both_devices
@given(seed=seeds)
def test_rolling_score_survives_a_huge_value_and_a_flat_stretch(on, seed):
    _, y, rng = points(seed, 900)
    excess = rng.normal(0, 1, len(y))
    excess[: len(y) // 2] = 0.1
    excess[rng.integers(len(y))] = 2.0**31
    trend, places = y - excess, rng.permutation(len(y))
    backend, *arguments = stacks(on, y, trend, len(y), places)
    found, excess = to_host(backend.fits.rolling_score(*arguments))[0, places], y - trend
    np.testing.assert_allclose(found, naive.rolling_score(excess, y), rtol=0, atol=1e-9)


@both_devices
def test_ranking_rounds_to_float32_and_breaks_ties_by_position(on):
    scores = [1.0, np.nan, -0.0, 1 + 1e-12, 0.0, -3.0, 1e300, -1e-30, -1e300, 2.0]
    _, stack = stacks(on, scores)
    assert to_host(best_first(stack))[0].tolist() == [6, 9, 0, 3, 2, 4, 7, 5, 8, 1]


@both_devices
@given(seed=seeds, n_samples=st.integers(1, 5), n_genes=st.sampled_from([1, 2, 64, 65, 300]))
def test_best_genes_to_any_depth(on, seed, n_samples, n_genes):
    rng, backend = np.random.default_rng(seed), glp.backends.backend_for(on)
    scores = rng.normal(0, 3, (n_samples, n_genes)).round(rng.integers(3))
    scores[rng.random(scores.shape) < rng.random()] = np.nan
    depths = rng.integers(1, n_genes + 1, n_samples)
    found = to_host(backend.fits.best_genes(backend.xp.asarray(scores), depths))
    for row, order, depth in zip(scores, found, depths, strict=True):
        genes = np.argsort(-row, kind="stable")[:depth]
        np.testing.assert_array_equal(
            order[:depth], np.where(np.isnan(row[genes]), -1 - genes, genes)
        )


@both_devices
@given(seed=seeds, n_samples=st.integers(1, 5), bits=st.sampled_from([0, 3, 13, 30, 42]))
def test_genes_are_sorted_stably(on, seed, n_samples, bits):
    rng, xp, largest = np.random.default_rng(seed), glp.backends.backend_for(on).xp, 2**bits - 1
    x = rng.choice(
        np.r_[rng.integers(-largest, largest + 1, 40), -largest, largest], (n_samples, 128)
    )
    taking_part = rng.random(x.shape) < rng.choice([0, 0.7, 1], (n_samples, 1))
    axis = SortedGenes(xp.asarray(1.0 * x), xp.asarray(-2.0 * x), xp.asarray(taking_part), largest)
    order = np.argsort(np.where(taking_part, x, np.inf), axis=1, kind="stable")
    np.testing.assert_array_equal(to_host(axis.places), order + 128 * np.arange(n_samples)[:, None])
    np.testing.assert_array_equal(to_host(axis.x), np.take_along_axis(x, order, axis=1))
    np.testing.assert_array_equal(to_host(axis.y), -2 * to_host(axis.x))
    np.testing.assert_array_equal(to_host(axis.n), taking_part.sum(axis=1))


@both_devices
@given(
    seed=seeds,
    n_sums=st.sampled_from([2, 4, 6]),
    odd_value=st.sampled_from([1, 0.5, 2**31 - 9, 2**40]),
)
def test_sums_of_groups_are_exact_whatever_fits_int32(on, seed, n_sums, odd_value):
    rng, backend = np.random.default_rng(seed), glp.backends.backend_for(on)
    table = rng.poisson(5, (60, 450, n_sums)).astype(float)
    table[rng.integers(60), rng.integers(450)] = odd_value
    halves = np.repeat(rng.random((5, 37)) < 0.5, 2, axis=0) ^ (np.arange(10) % 2 == 1)[:, None]
    pieces = [(slice(1, 38), halves[:9]), (slice(38, 39), np.ones((1, 1), bool))]
    pieces.append((slice(40, 60), rng.random((3, 20)) < 0.8))
    expected = np.hstack([np.einsum("sg,gck->ksc", mask, table[groups]) for groups, mask in pieces])
    np.testing.assert_array_equal(
        to_host(backend.fits.sum_groups(backend.xp.asarray(table), pieces)), expected
    )


@both_devices
def test_unscored_genes_and_samples_are_blanked_in_a_copy(on):
    backend = glp.backends.backend_for(on)
    given = (np.ones((3, 2)), np.array([[True, False], [True, True], [False, False]]), [0, 4, 4])
    scores, eligible, status = map(backend.xp.asarray, given)
    blanked, new_status = backend.fits.blank_unscored(scores, eligible, status, 2)
    np.testing.assert_array_equal(to_host(blanked), [[1, np.nan], [np.nan] * 2, [np.nan] * 2])
    assert (new_status.tolist(), status.tolist(), float(scores.sum())) == ([0, 4, 2], [0, 4, 4], 6)


@pytest.mark.parametrize("n_threads", [1, 2, 5])
def test_portions_give_the_whole_stack_even_if_only_one_has_trends(monkeypatch, rng, n_threads):
    use_threads(monkeypatch, n_threads)
    detected = rng.integers(1, 900, (9, 9000)).astype(float)
    sums = (detected, detected + rng.poisson(detected), detected >= 3, np.full((9, 1), 1000.0))
    primitives, whole = glp.backends.backend_for("cpu").fits, glp.GLP().score_sums(*sums)
    found = primitives.map_samples(glp.GLP().score_sums, *sums, np.arange(9) == 7)
    np.testing.assert_array_equal(found.score, whole.score)
    np.testing.assert_array_equal(found.trend[7], whole.trend[7])
    # A primitive that shares out its own work must not wait for the pool from within it.
    nested = primitives.map_samples(
        lambda part: best_first(np.tile(part, (8, 1)))[: len(part)], whole.score
    )
    np.testing.assert_array_equal(nested, best_first(whole.score))


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize(("n_cells", "n_genes"), [(400, 700), (25, 700), (400, 120)])
@pytest.mark.filterwarnings("ignore:With .* eligible genes")
def test_glp_as_a_whole(adata, device, degree, n_cells, n_genes):
    counts = adata.X[:n_cells, :n_genes].toarray()
    scores, span = naive.glp(counts, degree)
    selection = glp.select(counts, glp.GLP(degree=degree), n_top_genes=20, device=device)
    assert selection.params["span"] == span
    np.testing.assert_allclose(selection.genes["hvg_score"], scores, rtol=0, atol=1e-7)
