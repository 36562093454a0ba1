"""Calls and plots that users bring from scanpy."""

import re
import warnings

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pytest
import scanpy as sc

import glp_gpu as glp
from tests.support import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:Variable names are not unique")
TUTORIAL_CUTOFFS = {"min_mean": 0.0125, "max_mean": 3, "min_disp": 0.5}
COLUMNS = {
    "seurat": ["dispersions", "dispersions_norm"],
    "cell_ranger": ["dispersions", "dispersions_norm"],
    "seurat_v3": ["variances", "variances_norm"],
    "seurat_v3_paper": ["variances", "variances_norm"],
    "pearson_residuals": ["variances", "residual_variances"],
}


@pytest.fixture(autouse=True)
def _figures_without_a_screen():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def _logged():
    adata = glp.simulate(600, 3400, seed=3)
    adata.obs["half"] = np.repeat(["a", "b"], 300)
    detected = [(adata.X[half] > 0).sum(axis=0) for half in (slice(300), slice(300, None))]
    adata = adata[:, np.asarray(np.minimum(*detected)).ravel() >= 3].copy()
    adata.layers["counts"] = adata.X.copy()
    adata.X = adata.X.astype(float)
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    return adata


@pytest.fixture
def logged(_logged):
    """Normalised in place, with the counts in a layer. Every gene is eligible in both halves."""
    return _logged.copy()


def by_scanpy(adata, flavor, **keywords):
    adata = adata.copy()
    module = sc.experimental.pp if flavor == "pearson_residuals" else sc.pp
    layer = None if flavor in ("seurat", "cell_ranger") else "counts"
    with warnings.catch_warnings(action="ignore"):
        module.highly_variable_genes(adata, flavor=flavor, layer=layer, **keywords)
    return adata.var


@pytest.mark.parametrize("flavor", COLUMNS)
@pytest.mark.parametrize("batch_key", [None, "half"])
def test_scanpys_columns_and_plot(logged, flavor, batch_key):
    expected = by_scanpy(logged, flavor, n_top_genes=100, batch_key=batch_key)
    glp.highly_variable_genes(logged, flavor, n_top_genes=100, batch_key=batch_key)
    for name in COLUMNS[flavor]:
        # Ours is the mean over the batches. scanpy 1.12's own batches round tied means apart.
        if batch_key and (name == "variances" or flavor.startswith("seurat_v3")):
            halves = (by_scanpy(half, "seurat_v3") for half in (logged[:300], logged[300:]))
            expected[name] = np.mean([half[name] for half in halves], axis=0)
        np.testing.assert_allclose(logged.var[name], expected[name], 1e-5, 1e-5, err_msg=name)

    axes = sc.pl.highly_variable_genes(logged, show=False).figure.axes
    selected = logged.var[logged.var["highly_variable"]]
    np.testing.assert_allclose(
        axes[0].collections[0].get_offsets(), selected[["means", "hvg_score"]]
    )
    assert np.isfinite(axes[1].collections[0].get_offsets()).all()


@pytest.mark.parametrize(
    ("flavor", "keywords"),
    [
        ("seurat", TUTORIAL_CUTOFFS),
        ("seurat", {"n_top_genes": None}),
        ("seurat", {"min_mean": 0.5, "max_mean": np.inf, "max_disp": 2, "n_bins": 7}),
        ("seurat", {"min_disp": 1, "max_mean": 9, "n_bins": 200}),
        ("seurat", {"n_top_genes": 50, "n_bins": 5, **TUTORIAL_CUTOFFS}),
        ("cell_ranger", TUTORIAL_CUTOFFS),
        ("cell_ranger", {"min_disp": 0, "max_mean": 0.4}),
        ("cell_ranger", {"n_top_genes": 50, "n_bins": 20}),
        ("seurat_v3", {"n_top_genes": 50, "span": 0.6, **TUTORIAL_CUTOFFS}),
        ("seurat_v3_paper", {"n_top_genes": None}),
        ("pearson_residuals", {"n_top_genes": 50, "theta": 5, "clip": None, "chunksize": 10}),
    ],
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_scanpys_keywords_select_its_genes(logged, device, flavor, keywords):
    expected = by_scanpy(logged, flavor, **keywords)["highly_variable"]
    assert 0 < expected.sum() < len(expected)
    glp.highly_variable_genes(logged, flavor, device=device, **keywords)
    selected, scores = logged.var["highly_variable"], logged.var["hvg_score"]
    assert selected.sum() == expected.sum()
    np.testing.assert_allclose(scores[selected != expected], scores[selected].min())  # tied
    again = eval(logged.uns["hvg"]["call"], {"glp": glp, "data": logged})
    np.testing.assert_array_equal(again.genes["highly_variable"], selected)


@pytest.mark.parametrize("flavor", ["seurat", "cell_ranger"])
def test_genes_without_counts_shape_the_bins_unless_filtered(logged, device, flavor):
    counts = logged.layers["counts"]
    counts.data[counts.indices < 100] = 0
    logged.X = counts.astype(float)
    sc.pp.normalize_total(logged, target_sum=1e4)
    logged.X = logged.X.log1p()
    for filters, genes in ((False, slice(None)), (True, slice(100, None))):
        expected = by_scanpy(logged[:, genes], flavor, n_top_genes=50)["dispersions_norm"]
        options = {"n_top_genes": 50, "filter_unexpressed_genes": filters, "device": device}
        scores = glp.highly_variable_genes(logged, flavor, inplace=False, **options)["hvg_score"]
        assert scores.iloc[:100].isna().all()
        np.testing.assert_allclose(scores.iloc[100:], expected[scores.index[100:]], 1e-5, 1e-5)


@pytest.mark.parametrize(
    ("flavor", "keyword"),
    [("seurat", "min_mean"), ("glp", "max_disp"), ("seurat", "span"), ("cell_ranger", "n_bins")],
)
def test_a_keyword_without_effect_warns(logged, flavor, keyword):
    with pytest.warns(UserWarning, match=f"`{keyword}` is ignored, as in scanpy") as warned:
        glp.highly_variable_genes(logged, flavor, n_top_genes=50, **{keyword: 1})
    assert [warning.filename for warning in warned] == [__file__]
    expected = glp.select(logged, flavor, n_top_genes=50).genes["highly_variable"]
    np.testing.assert_array_equal(logged.var["highly_variable"], expected)


@pytest.mark.parametrize(
    ("flavor", "keywords", "ours"),
    [
        ("glp", {"span": 0.2}, glp.GLP(span=0.2)),
        ("glp", {"n_top_genes": None, "filter_unexpressed_genes": True}, glp.GLP()),
        (glp.GLP(degree=2), {"span": 0.2}, glp.GLP(degree=2, span=0.2)),
        ("nb_deviance", {"theta": 3}, glp.NBDeviance(3)),
        ("poisson_gene_selection", {"n_samples": 10, "chunksize": 5}, glp.PoissonGeneSelection()),
    ],
)
def test_a_setting_goes_to_any_flavor_that_has_it(logged, flavor, keywords, ours):
    glp.highly_variable_genes(logged, flavor, **keywords)
    assert_same(glp.results.annotation.selection_of(logged), glp.select(logged, ours))


@pytest.mark.parametrize(
    ("keywords", "flavors"),
    [
        (TUTORIAL_CUTOFFS, ["seurat", "glp"]),
        ({"min_mean": 0.1, "max_disp": np.inf, "batch_key": "half"}, ["seurat", "glp"]),
        ({"n_bins": 10, "n_top_genes": 50, "subset": True}, ["seurat", "glp"]),
        ({"theta": 10, "clip": 5, "eligibility": glp.Eligibility(9)}, ["pearson_residuals", "glp"]),
        ({"flavor": "m3drop", "span": 0.5}, ["seurat_v3", "m3drop"]),
        ({"flavor": "seurat", "batch_key": "half", **TUTORIAL_CUTOFFS}, ["seurat"]),
        ({"flavor": glp.PearsonResiduals(5), "clip": np.inf}, ["pearson_residuals"]),
    ],
)
def test_a_refusal_shows_calls_that_work(logged, keywords, flavors):
    with pytest.raises(ValueError, match=r"glp\.highly_variable_genes\(adata, ") as refusal:
        glp.highly_variable_genes(logged, **keywords)
    calls = re.findall(r"`(glp\.highly_variable_genes\(.*?)`", str(refusal.value))
    for call, flavor in zip(calls, flavors, strict=True):
        adata = logged.copy()
        eval(call, {"glp": glp, "adata": adata})
        assert adata.uns["hvg"]["flavor"] == flavor
        assert adata.uns["hvg"].get("batch_key") == keywords.get("batch_key")
        assert adata.var["highly_variable"].all() == keywords.get("subset", False)


@pytest.mark.parametrize(
    ("flavor", "keywords", "message"),
    [
        (glp.Seurat(5), {"n_bins": 9}, "`n_bins` is given twice"),
        ("seurat", {"min_disp": 1, "min_score": 2}, "only one of them"),
        ("seurat", {"min_disp": "high"}, "`min_disp` must be a number"),
        ("cell_ranger", {"min_mean": np.nan}, "`min_mean` must be a number"),
        ("seurat", {"min_mean": 4}, "`max_mean` must be above `min_mean`"),
        ("seurat_v3", {"span": 2}, "`span` must be"),
        ("seurat", {"n_bin": 2}, "no option `n_bin`"),
    ],
)
def test_bad_keywords_are_named(logged, flavor, keywords, message):
    with pytest.raises(ValueError, match=message):
        glp.highly_variable_genes(logged, flavor, **keywords)


def before_selection(adata, keeps_counts):
    """The steps of scanpy's PBMC tutorial up to the selection."""
    adata.var_names_make_unique()
    sc.pp.filter_cells(adata, min_genes=200)
    sc.pp.filter_genes(adata, min_cells=3)
    adata.var["mt"] = adata.var_names.str.startswith("MT-")
    sc.pp.calculate_qc_metrics(adata, qc_vars=["mt"], percent_top=None, log1p=False, inplace=True)
    adata = adata[(adata.obs.n_genes_by_counts < 2500) & (adata.obs.pct_counts_mt < 5)].copy()
    if keeps_counts:
        adata.layers["counts"] = adata.X.copy()
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    return adata


@pytest.fixture(params=["simulated", "pbmc3k"])
def pbmc(request, real_data):
    return real_data("pbmc3k") if request.param == "pbmc3k" else glp.simulate(500, 2600)


@pytest.mark.parametrize(
    "keywords",
    [
        {"flavor": "seurat", **TUTORIAL_CUTOFFS},
        {"flavor": "seurat_v3", "layer": "counts", "n_top_genes": 2000, **TUTORIAL_CUTOFFS},
    ],
)
@pytest.mark.filterwarnings("ignore:zero-centering a sparse")
def test_the_pbmc_tutorial_runs_with_our_call(pbmc, tmp_path, keywords):
    adata = before_selection(pbmc, keeps_counts=True)
    theirs = sc.pp.highly_variable_genes(adata, inplace=False, **keywords)["highly_variable"]

    glp.highly_variable_genes(adata, **keywords)
    # seurat_v3 gives no score to the few genes that cell filtering left in under three cells.
    n_differing = (adata.var["highly_variable"] != theirs).sum()
    assert n_differing <= (0 if keywords["flavor"] == "seurat" else 10)
    sc.pl.highly_variable_genes(adata, show=False)
    adata.raw = adata.copy()
    adata = adata[:, adata.var.highly_variable].copy()
    sc.pp.scale(adata, max_value=10)
    sc.tl.pca(adata, n_comps=5, svd_solver="arpack")
    assert np.isfinite(adata.obsm["X_pca"]).all()
    adata[:10].copy().write_h5ad(tmp_path / "pbmc.h5ad")
    assert anndata.read_h5ad(tmp_path / "pbmc.h5ad").uns["hvg"]["flavor"] == keywords["flavor"]


def test_the_tutorial_without_counts_is_told_how_to_keep_them():
    adata = before_selection(glp.simulate(200, 2600), keeps_counts=False)
    with pytest.raises(ValueError, match=r'layers\["counts"\]'):
        glp.highly_variable_genes(adata, flavor="seurat", **TUTORIAL_CUTOFFS)
