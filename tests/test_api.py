"""Options, the choice of matrix, and what is written to an AnnData."""

import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import pytest

import glp_gpu as glp
from tests.support import assert_same, corrected, on_gpu

PLAIN_COLUMNS = [
    "highly_variable",
    "highly_variable_rank",
    "hvg_score",
    "hvg_trend",
    "hvg_eligible",
    "hvg_outlier",
    "means",
    "positive_ratio",
]


def select(data, flavor="glp", n_top_genes=50, **options):
    return glp.select(data, flavor, n_top_genes=n_top_genes, **options)


def test_the_table(adata, device):
    selection = select(adata, device=device)
    genes, counts = selection.genes, adata.X.toarray().astype(float)
    assert list(genes.columns) == PLAIN_COLUMNS
    assert genes.index.equals(adata.var_names)
    np.testing.assert_array_equal(genes["means"], counts.mean(axis=0))
    np.testing.assert_array_equal(genes["positive_ratio"], (counts > 0).mean(axis=0))
    np.testing.assert_array_equal(genes["hvg_eligible"], (counts > 0).sum(axis=0) >= 3)
    np.testing.assert_array_equal(genes["hvg_score"].isna(), ~genes["hvg_eligible"])
    np.testing.assert_array_equal(genes["hvg_trend"].isna(), ~genes["hvg_eligible"])
    ranks = genes["highly_variable_rank"]
    assert ranks.dtype == np.float32
    assert ranks.iloc[selection.top].tolist() == list(range(50))
    assert ranks.notna().equals(genes["highly_variable"])
    assert list(selection.names) == list(genes["hvg_score"].astype("f4").nlargest(50).index)
    bic = selection.params["bic"]
    assert selection.params["span"] == float(min(bic, key=bic.get))


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (glp.Eligibility(min_cells=10), lambda x: (x > 0).sum(0) >= 10),
        (glp.Eligibility(min_cells=0), lambda x: x.any(0)),
        (glp.Eligibility(min_cells=0.07), lambda x: (x > 0).sum(0) >= 28),
        (glp.Eligibility(min_cells=2, min_count=2), lambda x: (x >= 2).sum(0) >= 2),
        (glp.Eligibility(min_total=20), lambda x: ((x > 0).sum(0) >= 3) & (x.sum(0) >= 20)),
    ],
)
def test_eligibility(adata, device, rule, expected):
    selection, eligible = (
        select(adata, eligibility=rule, device=device),
        expected(adata.X.toarray()),
    )
    np.testing.assert_array_equal(selection.genes["hvg_eligible"], eligible)
    alone = select(adata[:, eligible], eligibility=glp.Eligibility(1))
    assert list(selection.names) == list(alone.names)


def test_masks_act_as_subsets(adata, rng, device):
    adata.obs["keep"], adata.var["keep"] = rng.random(400) < 0.7, rng.random(700) < 0.8
    expected = select(adata[adata.obs["keep"], adata.var["keep"]].copy())
    by_name = select(adata, mask_obs="keep", mask_var="keep", device=device)
    assert list(by_name.names) == list(expected.names)
    assert by_name.params["n_cells"] == adata.obs["keep"].sum()
    masks = {"mask_obs": adata.obs["keep"].astype("boolean"), "mask_var": list(adata.var["keep"])}
    assert_same(select(adata, **masks), by_name)


def test_a_series_in_another_order_is_refused(adata):
    with pytest.raises(ValueError, match="`batch_key` is a Series in another order"):
        select(adata, batch_key=adata.obs["donor"][::-1])


def test_included_genes_take_the_last_places(adata, device):
    plain = select(adata)
    weak, never = plain.genes["hvg_score"].idxmin(), plain.genes["hvg_eligible"].idxmin()
    selection = select(adata, include=iter([never, plain.names[3], weak]), device=device)
    assert list(selection.names) == [*plain.names[:48], weak, never]
    assert list(select(adata, include=weak, min_score=100).names) == [weak]


def test_min_score(adata, device):
    plain = select(adata)
    least = plain.genes["hvg_score"].iloc[plain.top[9:11]].mean()
    np.testing.assert_array_equal(select(adata, min_score=least, device=device).top, plain.top[:10])


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_ties_and_repeated_names_give_exactly_n(adata, device):
    doubled = anndata.AnnData(np.tile(adata.X.toarray(), 2))
    doubled.var_names = ["same"] * doubled.n_vars
    glp.highly_variable_genes(doubled, "seurat", n_top_genes=51, device=device)
    chosen = np.flatnonzero(doubled.var["highly_variable"])
    assert (len(chosen), (chosen < 700).sum()) == (51, 26)


def test_more_genes_wanted_than_are_eligible(adata):
    with pytest.warns(UserWarning, match="genes are eligible, fewer than the 5,000"):
        genes = select(adata, n_top_genes=5000).genes
    assert genes["highly_variable"].equals(genes["hvg_eligible"])


def test_a_small_panel_is_warned_of(adata):
    with pytest.warns(UserWarning, match="favours abundant genes") as warned:
        glp.highly_variable_genes(adata[:, :150], n_top_genes=50, inplace=False)
    assert warned[0].filename == __file__


@pytest.mark.parametrize("flavor", [glp.GLP, glp.SeuratV3])
def test_a_given_span_is_used_or_refused(adata, device, flavor):
    assert select(adata, flavor(span=0.25), device=device).params["span"] == 0.25
    with pytest.raises(ValueError, match="smallest usable span is") as refusal:
        select(adata, flavor(span=0.01), device=device)
    smallest = float(str(refusal.value).split()[-1].rstrip("."))
    assert select(adata, flavor(span=smallest)).params["span"] == smallest
    with pytest.raises(ValueError, match="too small"):
        select(adata, flavor(span=round(smallest - 0.01, 2)))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n_top_genes": 0}, "n_top_genes"),
        ({"n_top_genes": -3}, "n_top_genes"),
        ({"n_top_genes": 2.5}, "n_top_genes"),
        ({"min_score": np.nan}, "min_score"),
        ({"device": "tpu"}, "device"),
        ({"flavor": "vst"}, "'seurat_v3'"),
        ({"layer": "counts", "use_raw": True}, "not both"),
        ({"stability": 100}, "glp.Stability"),
        ({"eligibility": 3}, "glp.Eligibility"),
        ({"mask_obs": np.ones(3, bool)}, "each of the 400 cells"),
        ({"mask_var": np.arange(700)}, "must be boolean"),
        ({"mask_obs": ["donor=donor0", "donor=donor1"]}, "COLUMN=A,B"),
        ({"mask_obs": "donor>=1"}, "COLUMN!=VALUE"),
        ({"mask_obs": "donor!=donor0,donor1,donor2,donor3"}, "False everywhere"),
        ({"mask_obs": "donor"}, "must be boolean"),
        ({"mask_obs": [None] + [True] * 399}, "1 missing"),
        ({"mask_obs": np.zeros(400, bool)}, "False everywhere"),
        ({"include": ["gene1", "CD3E"]}, "'CD3E'"),
        ({"include": ["gene1", "gene2"], "n_top_genes": 1}, "more than `n_top_genes`"),
    ],
)
def test_bad_options(adata, options, cause):
    with pytest.raises(ValueError, match=cause):
        select(adata, **options)


@pytest.mark.parametrize(
    ("kind", "name", "values"),
    [
        (glp.Eligibility, "min_cells", [-1, 2.5, np.nan, np.inf, "3"]),
        (glp.Eligibility, "min_count", [0, np.nan]),
        (glp.Eligibility, "min_total", [-1]),
        (glp.Stability, "n_draws", [0, 1.5]),
        (glp.Stability, "fraction", [0, 1, 50, np.nan]),
        (glp.Stability, "min_frequency", [-0.1, 80]),
        (glp.Stability, "seed", [-1, None]),
        (glp.GLP, "span", [0, 1.5]),
        (glp.GLP, "degree", [0, 3, True]),
        (glp.ExcessVariance, "scale", ["log"]),
        (glp.ExcessVariance, "trend", [3]),
        (glp.Seurat, "n_bins", [0]),
        (glp.PearsonResiduals, "theta", [0, np.nan]),
        (glp.NBDeviance, "theta", [-1]),
        (glp.RegularizedDispersion, "prior_cells", [-1, np.inf]),
    ],
)
def test_senseless_settings(kind, name, values):
    for value in values:
        with pytest.raises(ValueError, match=f"`{name}` must be"):
            kind(**{name: value})


@pytest.mark.parametrize(
    ("options", "listed"),
    [
        ({"layer": "nope"}, "here: X"),
        ({"use_raw": True}, "here: X"),
        ({"batch_key": "x"}, "'donor'"),
    ],
)
def test_missing_layers_and_columns_list_those_that_exist(adata, options, listed):
    with pytest.raises(KeyError, match=listed):
        select(adata, **options)


def test_an_unknown_option_is_named(adata):
    with pytest.raises(ValueError, match=r"no option `n_genes`.*n_top_genes"):
        glp.highly_variable_genes(adata, n_genes=50)


def test_the_counts_are_found(adata, caplog):
    expected, counts = select(adata), adata.X
    adata.raw = adata.copy()
    adata.X = counts.log1p()
    caplog.set_level("INFO", "glp_gpu")
    assert_same(selection := select(adata), expected)
    assert selection.params["matrix"] == "raw/X"
    assert "raw/X" in caplog.text
    with pytest.raises(
        ValueError, match=r"Found no raw counts: X holds fractional.*`use_raw=True`"
    ):
        select(adata, use_raw=False)
    adata.layers["counts"] = counts
    assert select(adata).params["matrix"] == "layers/counts"
    assert select(adata, use_raw=True).params["matrix"] == "raw/X"


def test_fractional_counts_are_told_from_logged_values(adata):
    counts = adata.X
    adata.X, adata.layers["counts"] = counts.log1p(), corrected(counts)
    assert select(adata, check_values=False).params["matrix"] == "layers/counts"
    adata.X = corrected(counts)
    assert select(adata, check_values=False).params["matrix"] == "X"


@pytest.mark.parametrize("flavor", ["glp", "seurat", "seurat_v3", "pearson_residuals"])
def test_raw_wider_than_var(adata, rng, device, flavor):
    kept = rng.permutation(700)[:500]
    reordered = adata[:, np.r_[kept, np.setdiff1d(range(700), kept)]].copy()
    expected = select(reordered, flavor, mask_var=np.arange(700) < 500)
    adata.raw = adata.copy()
    narrow = adata[:, kept].copy()
    glp.highly_variable_genes(narrow, flavor, n_top_genes=50, use_raw=True, device=device)
    pd.testing.assert_frame_equal(narrow.var[expected.genes.columns], expected.genes[:500])
    narrow.var_names = narrow.var_names.str.upper()
    with pytest.raises(ValueError, match="500 genes of `var` are not in `raw`"):
        select(narrow, use_raw=True)


def test_filtered_genes_are_ineligible(adata):
    adata.var["feature_is_filtered"] = select(adata).genes["highly_variable"]
    unfiltered = ~adata.var["feature_is_filtered"]
    assert_same(select(adata), select(adata.X, mask_var=unfiltered))


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize("flavor", ["glp", "seurat", "pearson_residuals"])
def test_antibodies_are_no_genes_and_no_part_of_a_library(adata, device, flavor, layout):
    expected = select(adata[:, :600].copy(), flavor)
    adata.X = adata.X.asformat(layout)
    adata.var["feature_types"] = ["Gene Expression"] * 600 + ["Antibody Capture"] * 100
    genes = select(adata, flavor, device=device).genes
    pd.testing.assert_frame_equal(genes[:600], expected.genes)
    assert not genes["hvg_eligible"][600:].any()


def test_annotating_again_leaves_nothing_stale(adata):
    before, own_columns = adata.X.copy(), list(adata.var.columns)
    glp.highly_variable_genes(adata, n_top_genes=30, batch_key="donor", stability=glp.Stability(2))
    adata.var["dispersions_norm"] = 1.0
    assert glp.highly_variable_genes(adata, n_top_genes=50) is None
    assert list(adata.var.columns) == own_columns + PLAIN_COLUMNS
    pd.testing.assert_frame_equal(
        adata.var[PLAIN_COLUMNS], select(before).genes.set_index(adata.var_names)
    )
    assert "stability" not in adata.uns["hvg"]
    assert (before != adata.X).nnz == 0


@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
def test_annotating_a_view_leaves_its_parent_alone(adata):
    view = adata[100:]
    glp.highly_variable_genes(view, n_top_genes=50)
    assert set(view.var_names[view.var["highly_variable"]]) == set(select(adata[100:].copy()).names)
    assert "highly_variable" not in adata.var
    assert "hvg" not in adata.uns
    view.var.loc[:, "marker"] = True
    view.var.loc[:, "highly_variable"] = True
    assert not adata.var["marker"].all()


def test_every_column_can_be_edited_and_no_earlier_table_changes(adata):
    earlier = adata.var[["marker"]]
    glp.highly_variable_genes(adata, n_top_genes=50, stability=glp.Stability(2))
    for name in adata.var.columns.drop("marker_of"):
        adata.var.loc[:, name] = adata.var[name].dtype.type(1)
        adata.var.loc["gene1", name] = adata.var[name].dtype.type(0)
        assert adata.var[name].sum() == 699
    assert earlier["marker"].sum() < 20


def test_a_selection_keeps_its_own_mask(adata):
    selection = select(adata, mask_obs=(mask := np.arange(400) < 300))
    mask[:] = True
    assert_same(glp.select(adata, **selection.options), selection)


def test_an_anndata_on_the_gpu(adata):
    expected = select(adata)
    adata.X = on_gpu(adata.X)
    glp.highly_variable_genes(adata, n_top_genes=50)
    assert adata.uns["hvg"]["device"] == "gpu"
    assert adata.var["highly_variable_rank"].equals(expected.genes["highly_variable_rank"])


def test_subset_keeps_the_flagged_genes(adata, rng):
    adata.var_names = rng.permutation(adata.var_names)
    options = {"n_top_genes": 50, "batch_key": "donor"}
    table = glp.highly_variable_genes(adata, inplace=False, **options)
    flagged = table.index[table["highly_variable"]]
    assert "highly_variable" not in adata.var
    subset = glp.highly_variable_genes(adata, inplace=False, subset=True, **options)
    assert subset.index.equals(flagged)
    expected = adata[:, flagged].X.toarray()
    glp.highly_variable_genes(adata, subset=True, **options)
    assert adata.var_names.equals(flagged)
    np.testing.assert_array_equal(adata.X.toarray(), expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("writer", ["h5ad", "zarr"])
@pytest.mark.parametrize("flavor", ["glp", glp.ExcessVariance(np.sqrt), glp.NBDeviance(np.inf)])
def test_the_record_is_stored_and_repeats_the_selection(adata, rng, tmp_path, writer, flavor):
    adata.obs["batch"] = ["a/b"] * 200 + ["c"] * 199 + ["tiny"]
    mask_obs, draws = np.arange(400) > 5, rng.random((3, 400)) < 0.7
    options = {"batch_key": "batch", "mask_obs": mask_obs, "include": ("gene5",), "min_score": -1}
    stability = glp.Stability(draws=draws, min_frequency=np.float64(0.3))
    glp.highly_variable_genes(
        adata, flavor, n_top_genes=np.int64(50), stability=stability, **options
    )
    getattr(adata, f"write_{writer}")(tmp_path / f"a.{writer}")
    stored = getattr(anndata, f"read_{writer}")(tmp_path / f"a.{writer}")
    params = stored.uns["hvg"]
    assert params.keys() == adata.uns["hvg"].keys()
    assert list(params["batches"]) == ["a/b + tiny", "c"]
    assert "sha256" in params["mask_obs"]
    variables = {"glp": glp, "data": stored, "mask_obs": mask_obs, "draws": draws, "trend": np.sqrt}
    again = eval(params["call"], variables)
    assert again.genes["highly_variable_rank"].equals(stored.var["highly_variable_rank"])
    assert_same(glp.select(stored, **again.options), again, tolerance=0)


def test_importing_loads_no_heavy_library():
    heavy = "{'cupy', 'dask', 'scanpy', 'matplotlib', 'anndata', 'numba'}"
    code = f"import sys, glp_gpu; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
