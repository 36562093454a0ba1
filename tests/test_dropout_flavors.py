"""The flavors that look for excess zeros, against dense computations and their authors' results."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import glp_gpu as glp
from glp_gpu.flavors import nbdrop
from tests import naive
from tests.support import REAL_SETS, SHARED

pytestmark = pytest.mark.filterwarnings("ignore:Variable names are not unique")
EVERY_GENE = glp.Eligibility(min_cells=1)


def dense_m3drop(counts):
    n, values, zeros = len(counts), naive.normalized(counts), (counts == 0).mean(axis=0)
    mean, has_zeros = values.mean(axis=0), zeros > 0

    def slope_of_squares(log_constant):
        curve = 1 / (1 + mean / np.exp(log_constant))
        return ((zeros - curve) * curve * (1 - curve)).sum()

    common = optimize.brentq(slope_of_squares, -10, 15, xtol=1e-13)
    zeros = np.where(has_zeros, zeros, zeros[has_zeros].min() / 2)
    own = np.log(mean * zeros / (1 - zeros))
    relative = np.sqrt(values.var(axis=0) / n / mean**2 + (1 - zeros) / (n * zeros))
    error = np.array([-np.log(1 - each) if each < 1 - 1e-9 else 1e10 for each in relative])
    scores = (own - common) / np.hypot(error, stats.sem(own))
    return np.where(has_zeros, scores, min(scores[has_zeros].min(), 0) - 1)


def dense_nbdrop(counts, many_genes=2000):
    n, mean, mu = len(counts), counts.mean(axis=0), naive.expectation(counts)
    size = (mu**2).sum(axis=0) / (((counts - mu) ** 2).sum(axis=0) - counts.sum(axis=0))
    size[size < 0] = 10 * size.max()
    fitted = (size < size.max()) & ((mean > 16) | ((mean > 16).sum() <= many_genes))
    size = np.exp(
        np.polyval(np.polyfit(np.log(mean[fitted]), np.log(size[fitted]), 1), np.log(mean))
    )
    chance, zeros = stats.nbinom.pmf(0, size, size / (size + mu)), (counts == 0).mean(axis=0)
    variance = (chance * (1 - chance)).sum(axis=0) / n**2 + zeros * (1 - zeros) / n
    excess = zeros - np.maximum(chance.mean(axis=0), 1 / n)
    return excess / np.sqrt(np.maximum(variance, nbdrop.LEAST_VARIANCE / n**2))


def dense_poisson(counts):
    detected = stats.poisson.sf(0, naive.expectation(counts)).mean(axis=0)
    return (counts == 0).mean(axis=0) * detected


DENSE = {"m3drop": dense_m3drop, "nbdrop": dense_nbdrop, "poisson_gene_selection": dense_poisson}


def scores_of(counts, flavor, **options):
    selection = glp.select(counts, flavor, n_top_genes=5, eligibility=EVERY_GENE, **options)
    return selection.genes["hvg_score"].to_numpy()


@pytest.mark.parametrize("flavor", DENSE)
@pytest.mark.parametrize("has_empty_cell", [False, True])
def test_as_a_dense_computation(adata, device, flavor, has_empty_cell):
    counts = adata.X.toarray().astype(float)
    counts[:, :3] += 1  # genes without zeros
    counts[7] *= not has_empty_cell
    counts = counts[:, counts.any(axis=0)]
    found = scores_of(counts, flavor, device=device)
    np.testing.assert_allclose(found, DENSE[flavor](counts), rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("flavor", DENSE)
@given(seed=st.integers(0, 1000), n_cells=st.integers(8, 60), depth=st.floats(-2, 3))
def test_as_a_dense_computation_at_any_depth(flavor, seed, n_cells, depth):
    rng = np.random.default_rng(seed)
    means = np.outer(rng.lognormal(depth, 0.7, n_cells), rng.lognormal(0, 1.5, 80))
    counts = rng.poisson(means * rng.gamma(0.7, size=means.shape)).astype(float)
    counts = counts[:, counts.any(axis=0)]
    np.testing.assert_allclose(scores_of(counts, flavor), DENSE[flavor](counts), 1e-5, 1e-5)


def test_nbdrop_fits_the_abundant_genes_alone_where_there_are_many(rng, monkeypatch):
    monkeypatch.setattr(nbdrop, "MANY_GENES", 50)
    means = rng.lognormal(2.5, 1.5, 300)
    sizes = np.where(means > 16, 0.5, 3)
    counts = rng.poisson(means * rng.gamma(sizes, 1 / sizes, (100, 300))).astype(float)
    expected = dense_nbdrop(counts, many_genes=50)
    assert np.abs(expected - dense_nbdrop(counts)).max() > 0.1
    np.testing.assert_allclose(scores_of(counts, "nbdrop"), expected, atol=1e-7)


def test_nbdrop_is_poisson_where_no_gene_is_overdispersed(device):
    counts = np.tile(np.eye(10), 3)
    genes = glp.select(counts, "nbdrop", n_top_genes=5, eligibility=EVERY_GENE, device=device).genes
    np.testing.assert_allclose(genes["hvg_trend"], np.exp(-0.1))


@pytest.mark.parametrize("flavor", DENSE)
def test_genes_that_are_alike_keep_their_order(device, flavor):
    counts = np.tile(np.eye(10) + 3 * np.eye(10)[::-1], 4)
    selection = glp.select(counts, flavor, n_top_genes=9, eligibility=EVERY_GENE, device=device)
    assert selection.top.tolist() == list(range(9))


@pytest.mark.parametrize("flavor", DENSE)
def test_a_matrix_without_zeros_is_refused(rng, device, flavor):
    with pytest.raises(ValueError, match="as in bulk data"):
        scores_of(1 + rng.poisson(30, (20, 50)), flavor, device=device)


@pytest.mark.parametrize("method", ["M3Drop", "NBDrop"])
@pytest.mark.parametrize("name", ["mca_bladder", "pbmc3k", "worm_neuron", "zheng_facs"])
def test_as_the_authors_r_package(real_data, name, method):
    adata = real_data(name)
    theirs = pd.read_csv(SHARED / "reference" / "peers" / f"{method}.{name}.csv.gz")
    top = theirs.nsmallest(1000, "rank")["position"]
    assert top.isin(glp.select(adata, method.lower()).top).sum() >= 995
    # R saw only the genes in at least three cells, and its fit of K stops a little early.
    found, testable = (
        scores_of(adata.X[:, theirs["position"]], method.lower()),
        theirs["dropout"] > 0,
    )
    tolerance = 1e-3 if method == "M3Drop" else 1e-6
    np.testing.assert_allclose(found[testable], theirs["score"][testable], rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", REAL_SETS)
def test_m3drop_converges_on_real_data(real_data, monkeypatch, name):
    matrix = real_data(name).X
    found = scores_of(matrix, "m3drop")
    monkeypatch.setattr(glp.flavors.m3drop, "NEWTON_STEPS", 50)
    np.testing.assert_allclose(found, scores_of(matrix, "m3drop"), rtol=1e-9, atol=1e-9)
