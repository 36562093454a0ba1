"""Draws of the residual flavors: interpolated sums give the scores of separate runs."""

import numpy as np
import pytest
import scipy.sparse as sp

import glp_gpu as glp
from glp_gpu.common.arrays import to_host
from glp_gpu.flavors import residual_sums
from glp_gpu.sources.memory import MemorySource
from glp_gpu.statistics.stack import Stack
from tests import naive

N_CELLS = 600


@pytest.fixture
def counts(rng):
    """With all that strains the interpolation."""
    counts = rng.poisson(np.outer(rng.lognormal(0, 1, N_CELLS), rng.lognormal(-3, 2.5, 80)))
    counts[:, 0] = rng.poisson(400, N_CELLS) * (np.arange(N_CELLS) < 60)  # one donor's, abundant
    counts[::9, 0] += 1
    counts[[5, 300], [1, 2]] = 20_000, 700  # clipped, and they move their gene's share
    counts[7] = 0
    return counts.astype("f4")


def dense_scores(counts, flavor):
    counts, theta = counts.astype(float), flavor.theta
    mu = naive.expectation(counts)
    if isinstance(flavor, glp.PearsonResiduals):
        residuals = (counts - mu) / np.sqrt(np.where(mu > 0, mu + mu**2 / theta, 1))
        return residuals.clip(-np.sqrt(len(mu)), np.sqrt(len(mu))).var(axis=0)
    own = counts * np.log(np.where(counts > 0, counts, 1) / np.where(mu > 0, mu, 1))
    if np.isinf(theta):
        return 2 * (own - counts + mu).sum(axis=0)
    return 2 * (own - (counts + theta) * np.log((counts + theta) / (mu + theta))).sum(axis=0)


def assert_as_separate_runs(matrix, counts, flavor, **options):
    samples, score = [], type(flavor).score

    def score_and_keep(self, stack):
        scores = score(self, stack)
        rows = np.where(to_host(stack.eligible), to_host(scores.score), np.nan)
        samples.extend((stack.holds(sample), row) for sample, row in enumerate(rows))
        return scores

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(flavor), "score", score_and_keep)
        glp.select(matrix, flavor, n_top_genes=5, **options)
    assert len(samples) > 10
    for cells, scores in samples:
        expected = np.where(np.isnan(scores), np.nan, dense_scores(counts[cells], flavor))
        assert np.isfinite(scores).sum() > 20
        np.testing.assert_allclose(scores, expected, rtol=residual_sums.TOLERANCE)


@pytest.fixture
def interpolating(monkeypatch):
    """Matrices this small would be summed directly."""
    monkeypatch.setattr(residual_sums._Nodes, "cost", lambda _: 0)
    monkeypatch.delattr(Stack, "residual_sums")


@pytest.mark.usefixtures("interpolating")
@pytest.mark.parametrize("by", [None, np.arange(N_CELLS) // 60], ids=["cells", "donors"])
@pytest.mark.parametrize(
    "flavor",
    [glp.PearsonResiduals(), glp.PearsonResiduals(2), glp.NBDeviance(), glp.NBDeviance(np.inf)],
    ids=repr,
)
def test_draws(counts, flavor, by):
    stability = glp.Stability(12, by=by)
    assert_as_separate_runs(sp.csr_matrix(counts), counts, flavor, stability=stability)


@pytest.mark.usefixtures("interpolating")
@pytest.mark.parametrize("layout", [sp.csr_matrix, sp.csc_matrix])
@pytest.mark.parametrize("flavor", [glp.PearsonResiduals(20), glp.NBDeviance()], ids=repr)
def test_batches_masks_and_several_nodes_in_a_pass(counts, device, layout, flavor, monkeypatch):
    start = MemorySource.__init__

    def as_if_streamed(source, matrix):
        start(source, matrix)
        source.resident = False

    monkeypatch.setattr(MemorySource, "__init__", as_if_streamed)
    counts = np.minimum(counts, 60)
    options = {
        "batch_key": np.arange(N_CELLS) % 2,
        "mask_obs": np.arange(N_CELLS) % 11 > 0,
        "stability": glp.Stability(6, by=np.arange(N_CELLS) // 30),
    }
    assert_as_separate_runs(layout(counts), counts, flavor, device=device, **options)


@pytest.mark.parametrize("theta", [1e4, np.inf])
def test_clipped_zeros_are_not_interpolated(counts, theta, monkeypatch):
    monkeypatch.setattr(residual_sums._Nodes, "cost", lambda _: 0)
    flavor = glp.PearsonResiduals(theta)
    assert_as_separate_runs(sp.csr_matrix(counts), counts, flavor, stability=glp.Stability(10))


@pytest.mark.parametrize("flavor", [glp.PearsonResiduals(), glp.NBDeviance()], ids=repr)
def test_many_shallow_cells_take_the_shortcuts(rng, flavor, monkeypatch):
    """Draws are interpolated unasked, and cells with the same total are taken together."""
    monkeypatch.delattr(Stack, "residual_sums")
    counts = rng.poisson(np.outer(rng.uniform(0.5, 1, 20_000), rng.uniform(0.1, 1, 24))).astype(
        "f4"
    )
    stability = glp.Stability(30, by=np.arange(len(counts)) % 50)
    assert_as_separate_runs(sp.csr_matrix(counts), counts, flavor, stability=stability)
