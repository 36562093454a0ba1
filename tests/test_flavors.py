"""The other flavors, against scanpy and dense computations."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import scipy.sparse as sp
from scipy import stats
from skmisc.loess import loess

import glp_gpu as glp
from tests import naive
from tests.support import REAL_SETS, SHARED, assert_same

pytestmark = pytest.mark.filterwarnings("ignore:Variable names are not unique")
EVERY_GENE = glp.Eligibility(min_cells=1)
SCANPY_FLAVORS = ["seurat", "cell_ranger", "seurat_v3", "pearson_residuals"]
#: The flavors that give each gene a score of its own.
SCORING_FLAVORS = [name for name, flavor in glp.flavors.FLAVORS.items() if flavor.votes]


def scores_of(data, flavor, **options):
    selection = glp.select(data, flavor, n_top_genes=20, eligibility=EVERY_GENE, **options)
    return selection.genes["hvg_score"].to_numpy()


def scanpy_scores(matrix, flavor, n_top_genes):
    adata = anndata.AnnData(sp.csr_matrix(matrix, dtype=float))
    if flavor == "pearson_residuals":
        sc.experimental.pp.highly_variable_genes(adata, n_top_genes=n_top_genes)
        return adata.var["residual_variances"], adata.var["highly_variable"]
    if by_dispersion := flavor in ("seurat", "cell_ranger"):
        sc.pp.normalize_total(adata, target_sum=1e4)
        sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, flavor=flavor, n_top_genes=n_top_genes)
    column = "dispersions_norm" if by_dispersion else "variances_norm"
    return adata.var[column], adata.var["highly_variable"]


def assert_as_scanpy(matrix, flavor, n_top_genes, min_cells=1, device="cpu"):
    matrix = matrix[:, np.asarray((matrix > 0).sum(axis=0)).ravel() >= min_cells]
    expected, chosen = scanpy_scores(matrix, flavor, n_top_genes)
    options = {"n_top_genes": n_top_genes, "eligibility": EVERY_GENE, "device": device}
    genes = glp.select(matrix, flavor, **options).genes
    np.testing.assert_allclose(genes["hvg_score"], expected, rtol=0, atol=1e-5)
    differing = expected[chosen.to_numpy() != genes["highly_variable"].to_numpy()]
    np.testing.assert_allclose(differing, expected[chosen].min(), rtol=1e-6)


@pytest.fixture
def counts(adata):
    dense = adata.X.toarray().astype(float)
    dense[7] = 0  # an empty cell
    return dense[:, dense.any(axis=0)]


@pytest.mark.parametrize("flavor", SCANPY_FLAVORS)
def test_as_scanpy(adata, device, flavor):
    counts = adata.X.toarray()
    counts[3, :40] += 60  # some to be clipped
    assert_as_scanpy(counts, flavor, 50, device=device)


@pytest.mark.parametrize("flavor", SCANPY_FLAVORS)
@pytest.mark.parametrize("name", REAL_SETS)
def test_as_scanpy_on_real_data(real_data, name, flavor):
    matrix = real_data(name).X
    if (name, flavor) != ("worm_neuron", "seurat_v3"):
        assert_as_scanpy(matrix, flavor, 1000, min_cells=3)
    else:
        with pytest.raises(ValueError, match=r"singular|reciprocal"):
            scanpy_scores(matrix, flavor, 1000)


@pytest.fixture(scope="module")
def shallow():
    """Counts so thin that most genes tie at a few cells, and that some cells are empty."""
    matrix = glp.simulate(600, 2500, seed=2).X.astype(np.int64)
    matrix.data = np.random.default_rng(0).binomial(matrix.data, 0.01)
    matrix.eliminate_zeros()
    totals = np.asarray(matrix.sum(axis=0)).ravel()
    assert (totals == 1).sum() > 0.3 * (totals > 0).sum()
    assert (matrix.sum(axis=1) == 0).any()
    return matrix


@pytest.mark.parametrize("min_cells", [1, 3])
@pytest.mark.parametrize("flavor", SCORING_FLAVORS)
def test_many_tied_genes_have_one_order_on_both_devices(shallow, flavor, min_cells):
    options = {"n_top_genes": 400, "eligibility": glp.Eligibility(min_cells)}
    selection = glp.select(shallow, flavor, **options)
    assert np.isfinite(selection.genes["hvg_score"].iloc[selection.top]).sum() == 400
    assert_same(glp.select(shallow, flavor, device="gpu", **options), selection, tolerance=1e-7)


@pytest.mark.parametrize("flavor", ["seurat_v3", "cell_ranger"])
@pytest.mark.filterwarnings("ignore:Some cells have zero counts")
def test_those_ties_are_too_many_for_scanpy(shallow, flavor):
    # Every gene that one cell detects is there twice, so that normalised means are tied as well.
    singles = shallow[:, np.flatnonzero(shallow.sum(axis=0) == 1)]
    matrix = sp.hstack([shallow, singles], format="csr")
    with pytest.raises(ValueError, match=r"singular|reciprocal|unique"):
        scanpy_scores(matrix, flavor, 400)
    assert len(glp.select(matrix, flavor, n_top_genes=400, eligibility=EVERY_GENE).top) == 400


@pytest.mark.parametrize("min_cells", [1, 3])
@pytest.mark.parametrize("flavor", SCORING_FLAVORS)
def test_many_tied_genes_in_real_data(real_data, flavor, min_cells):
    rule = glp.Eligibility(min_cells)
    selection = glp.select(real_data("worm_neuron"), flavor, eligibility=rule)
    assert np.isfinite(selection.genes["hvg_score"].iloc[selection.top]).sum() == 1000


@pytest.mark.filterwarnings("ignore:Some cells have zero counts")
def test_cell_ranger_without_the_logarithm_is_zhengs_recipe(counts, device):
    adata = anndata.AnnData(counts.copy())
    sc.pp.normalize_total(adata)
    sc.pp.highly_variable_genes(adata, flavor="cell_ranger", n_top_genes=20)
    found = scores_of(counts, glp.CellRanger(scale="normalized"), device=device)
    np.testing.assert_allclose(found, adata.var["dispersions_norm"], rtol=1e-6, atol=1e-6)


def test_cell_ranger_keeps_tied_genes_in_one_bin(device):
    # Three patterns of equal mean, and so one bin, in which most genes have one dispersion.
    counts = np.array([[1, 1, 1, 1], [2, 2, 0, 0], [4, 0, 0, 0]]).T[:, [0] * 5 + [1] * 30 + [2] * 5]
    counts = counts.astype(np.float64, order="C")
    flavor = glp.CellRanger(scale="counts")
    np.testing.assert_array_equal(scores_of(counts, flavor, device=device), 0)
    scores = scores_of(np.c_[counts, counts[:, [0, -1] * 15]], flavor, device=device)
    np.testing.assert_allclose(scores[[0, 5, 39]], np.array([-1, 0, 2]) * stats.norm.ppf(0.75))


def test_the_span_widens_past_ties(counts, rng, device):
    singles = np.arange(400)[:, None] == rng.integers(0, 400, 400)
    options = {"n_top_genes": 20, "eligibility": EVERY_GENE, "device": device}
    counts = np.c_[counts, singles]
    assert 0.4 < (counts.sum(axis=0) == 1).mean() < 0.5
    assert glp.select(counts, "seurat_v3", **options).params["span"] == 0.5


def test_batches_as_scanpys_seurat_v3_paper():
    adata = glp.simulate(3300, 1500, n_donors=3)
    sc.pp.highly_variable_genes(adata, flavor="seurat_v3_paper", n_top_genes=200, batch_key="donor")
    selection = glp.select(
        adata, "seurat_v3_paper", n_top_genes=200, batch_key="donor", eligibility=EVERY_GENE
    )
    # scanpy orders the ties within a batch arbitrarily, so its scores are merged again.
    batches = [adata.X[adata.obs["donor"].to_numpy() == f"donor{k}"] for k in range(3)]
    scores = np.array([scanpy_scores(batch, "seurat_v3", 200)[0] for batch in batches])
    order, _ = naive.merged_order(scores, 200)
    assert selection.top.tolist() == order[:200]
    assert adata.var["highly_variable"].iloc[selection.top].sum() >= 198


def test_batches_as_seurats_integration_features(real_data):
    adata = real_data("pbmc3k")
    adata.var_names_make_unique()
    sc.pp.filter_genes(adata, min_cells=3)
    theirs = pd.read_csv(SHARED / "reference" / "peers" / "seurat_hvg_v3_batch.csv")["x"]
    options = {"batch_key": np.minimum(np.arange(2700) // 500, 4), "eligibility": EVERY_GENE}
    selection = glp.select(adata, "seurat_v3_paper", n_top_genes=2000, **options)
    assert adata.var_names[selection.top].isin(theirs).sum() >= 1990


@pytest.mark.parametrize("theta", [100, 3, np.inf])
@pytest.mark.parametrize("n_cells", [400, 12])
def test_pearson_residuals_with_clipped_zeros(counts, device, theta, n_cells):
    counts = counts[:n_cells, counts[:n_cells].any(axis=0)]
    counts[::2, 0] = 3000
    mu = naive.expectation(counts)
    residuals = (counts - mu) / np.sqrt(np.where(mu > 0, mu + mu**2 / theta, 1))
    expected = residuals.clip(-np.sqrt(n_cells), np.sqrt(n_cells)).var(axis=0)
    found = scores_of(counts, glp.PearsonResiduals(theta), device=device)
    np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("theta", [100, 0.5, np.inf])
def test_deviance(counts, device, theta):
    def likelihood(mean):
        if np.isinf(theta):
            return stats.poisson.logpmf(counts, mean)
        return stats.nbinom.logpmf(counts, theta, theta / (theta + mean))

    expected = 2 * (likelihood(counts) - likelihood(naive.expectation(counts))).sum(axis=0)
    found = scores_of(counts, glp.NBDeviance(theta), device=device)
    np.testing.assert_allclose(found, expected, rtol=1e-8)


def trend(x, y):
    model = loess(x, y, span=0.3, degree=2)
    model.fit()
    return model.outputs.fitted_values


def test_regularized_dispersion(counts, device):
    values, detected = naive.normalized(counts), (counts > 0).sum(axis=0)
    dispersion = np.log(values.var(axis=0, ddof=1) / values.mean(axis=0))
    excess = dispersion - trend(np.log10(values.mean(axis=0)), dispersion)
    found = scores_of(counts, glp.RegularizedDispersion(prior_cells=7), device=device)
    np.testing.assert_allclose(found, excess * detected / (detected + 7), atol=1e-8)


@pytest.mark.parametrize("scale", ["counts", "normalized", "log1p"])
def test_excess_variance(counts, device, scale):
    scaled = naive.normalized(counts)
    values = {"counts": counts, "normalized": scaled, "log1p": np.log1p(scaled)}[scale]
    mean, variance = values.mean(axis=0), values.var(axis=0, ddof=1)
    fitted = 10 ** trend(np.log10(mean), np.log10(variance))
    for given, expected in ((None, fitted), (lambda m: 2 * m, 2 * mean)):
        found = scores_of(counts, glp.ExcessVariance(given, scale), device=device)
        np.testing.assert_allclose(found, (variance - expected) / np.sqrt(expected), 1e-7, 1e-7)


@pytest.mark.parametrize("flavor", ["excess_variance", "regularized_dispersion"])
def test_genes_on_the_trend_are_tied_on_both_devices(device, flavor):
    # With three distinct means, the quadratic runs through every gene.
    counts = np.tile(np.tril(np.ones((4, 3))), 40)
    selection = glp.select(counts, flavor, n_top_genes=9, eligibility=EVERY_GENE, device=device)
    np.testing.assert_array_equal(selection.genes["hvg_score"], 0)
    assert selection.top.tolist() == list(range(9))


def test_constant_genes(counts, device):
    counts[:, 0], counts[:, 1] = 1, 10_000
    np.testing.assert_array_equal(scores_of(counts, "seurat_v3", device=device)[:2], 0)
    assert (scores_of(counts, glp.ExcessVariance(scale="counts"), device=device)[:2] < 0).all()
    for flavor in (
        "seurat",
        "cell_ranger",
        "seurat_v3",
        "excess_variance",
        "regularized_dispersion",
    ):
        with pytest.raises(ValueError, match="no eligible gene varies"):
            scores_of(np.tile(np.arange(1, 300), (9, 1)), flavor, device=device)


@pytest.mark.parametrize("bad", [lambda m: m - 5, lambda m: m * np.nan, lambda m: m[:3]])
def test_a_bad_trend_is_refused(counts, bad):
    with pytest.raises(ValueError, match="`trend` must give"):
        scores_of(counts, glp.ExcessVariance(bad))


@pytest.mark.parametrize(
    "flavor", [name for name in SCORING_FLAVORS if glp.flavors.FLAVORS[name]().is_relative]
)
def test_masked_genes_count_toward_library_size(counts, flavor):
    kept = np.arange(counts.shape[1]) < 400
    lumped = np.c_[counts[:, kept], counts[:, ~kept].sum(axis=1)]
    expected = scores_of(lumped, flavor, mask_var=kept[:401])[:400]
    np.testing.assert_allclose(scores_of(counts, flavor, mask_var=kept)[:400], expected, 1e-9, 1e-9)


@pytest.fixture(scope="module")
def planted():
    return glp.simulate(4000, 5000)


@pytest.mark.parametrize("flavor", SCORING_FLAVORS)
def test_planted_markers_are_found_far_above_chance(planted, flavor):
    found = planted.var["marker"].iloc[glp.select(planted, flavor, n_top_genes=200).top]
    # These two scores grow with expression, and the markers are only moderately expressed.
    times_chance = 5 if flavor in ("nb_deviance", "poisson_gene_selection") else 8
    assert found.mean() > times_chance * planted.var["marker"].mean()


def test_compare(adata, device, monkeypatch):
    passes, sums = [], glp.statistics.counts.Counts.sums
    monkeypatch.setattr(
        glp.statistics.counts.Counts, "sums", lambda *a: passes.append(a) or sums(*a)
    )
    flavors = ["glp", glp.GLP(degree=2), "seurat", glp.ExcessVariance(scale="log1p")]
    comparison = glp.compare(adata, flavors, n_top_genes=50, device=device)
    assert len(passes) == 1
    labels = ["glp", "glp(degree=2)", "seurat", "excess_variance(scale=log1p)"]
    assert list(comparison.selections) == labels
    apart = [glp.select(adata, flavor, n_top_genes=50) for flavor in flavors]
    for label, selection in zip(labels, apart, strict=True):
        assert_same(comparison.selections[label], selection, tolerance=1e-7)
    assert comparison.overlap.loc["glp", "seurat"] == len({*apart[0].top} & {*apart[2].top})
    scores = [selection.genes["hvg_score"].astype("f4") for selection in apart]
    expected = stats.spearmanr(scores[0], scores[2], nan_policy="omit").statistic
    assert comparison.rank_correlation.loc["glp", "seurat"] == pytest.approx(expected)
    votes = sum(selection.genes["highly_variable"].to_numpy(int) for selection in apart)
    np.testing.assert_array_equal(comparison.genes["n_methods"], votes)


def test_compare_needs_two_distinct_labels(adata):
    with pytest.raises(ValueError, match="at least two"):
        glp.compare(adata, "glp")
    with pytest.raises(ValueError, match="distinct labels"):
        glp.compare(adata, ["glp", glp.GLP()])
    assert glp.compare(adata, {"a": "glp", "b": "glp"}, n_top_genes=9).overlap.loc["a", "b"] == 9
