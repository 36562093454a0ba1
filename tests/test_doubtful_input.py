"""Input that used to give a wrong list without a word."""

import warnings

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import glp_gpu as glp
from tests import naive
from tests.support import SHARED, assert_same, corrected, on_gpu

ALL_SETS = sorted(path.stem for path in (SHARED / "data").glob("*.h5ad"))


def select(data, **options):
    return glp.select(data, n_top_genes=50, **options)


def the_one_warning(data, **options):
    with pytest.warns(UserWarning) as warned:
        select(data, **options)
    assert len(warned) == 1
    return str(warned[0].message)


def transformed(counts, function=np.log1p):
    return sp.csr_matrix(function(naive.normalized(counts.toarray())).astype("f4"))


@pytest.mark.parametrize("column", ["feature_types", "feature_type"])
@pytest.mark.parametrize(
    ("gene", "other"),
    [("Gene Expression", "Antibody Capture"), ("GEX", "Nanobody"), ("protein_coding", "ADT")],
)
def test_only_what_is_known_to_be_no_gene_is_left_out(adata, column, gene, other):
    expected = select(adata[:, :680].copy(), flavor="seurat")
    adata.var[column] = [None, "", "nan", "lncRNA"] * 50 + [gene] * 480 + [other] * 20
    selection = select(adata, flavor="seurat")
    pd.testing.assert_frame_equal(selection.genes[:680], expected.genes)
    assert not selection.genes["hvg_eligible"][680:].any()
    assert (selection.params["n_other_features"], expected.params["n_other_features"]) == (20, 0)


def test_biotypes_change_nothing(adata):
    expected = select(adata)
    kinds = ["protein_coding", "lncRNA", "IG_V_gene", "TEC", "artifact", "synthetic", "sRNA"]
    adata.var["feature_type"] = pd.Categorical(kinds * 100)
    assert_same(select(adata), expected)


@pytest.mark.parametrize("first", [lambda x: transformed(x, np.positive), transformed, corrected])
def test_whole_counts_are_preferred_to_fractional_ones(adata, first):
    adata.layers["counts"], adata.X = adata.X, first(adata.X)
    assert select(adata, check_values=False).params["matrix"] == "layers/counts"


@pytest.mark.parametrize("check_values", [True, False])
def test_later_rows_that_are_logged_lead_to_the_layer(device, check_values):
    adata = glp.simulate(900, 1500)
    adata.layers["counts"] = adata.X
    assert select(adata, check_values=check_values).params["matrix"] == "X"
    adata.X = sp.vstack([adata.X[:800], transformed(adata.X[800:])], "csr")
    with pytest.raises(ValueError, match=r"X holds fractional.*pass `layer='counts'`\.$"):
        select(adata, check_values=check_values, device=device)
    counts = adata.layers.pop("counts")
    assert "raw in some cells" in the_one_warning(adata, check_values=False)
    assert (glp.recover_counts(adata.X) != counts).nnz == 0


@pytest.mark.parametrize("on", [lambda x: x, lambda x: x.tocsc(), on_gpu])
@pytest.mark.parametrize(
    ("function", "word"),
    [
        (np.log1p, "log-transformed"),
        (lambda x: np.log2(1 + x), "log-transformed"),
        (np.positive, "normalised"),
    ],
)
def test_the_error_for_logged_values_gives_a_way_back(adata, on, function, word):
    expected = select(adata)
    adata.X = on(transformed(adata.X, function))
    with pytest.raises(ValueError, match=f"X looks {word}") as error:
        select(adata)
    assert "check_values" not in str(error.value)
    assert f"X looks {word}" in the_one_warning(adata, check_values=False)
    exec(
        next(code for code in str(error.value).split("`") if "recover" in code),
        {"glp": glp, "adata": adata},
    )
    assert_same(select(adata), expected)


@pytest.mark.filterwarnings("error")
def test_fractional_counts_are_sent_to_the_flag_and_not_warned_of(adata):
    adata.X = corrected(adata.X)
    with pytest.raises(ValueError, match=r"looks like fractional counts.*`check_values=False`"):
        select(adata)
    assert len(select(adata, check_values=False).top) == 50
    with pytest.raises(ValueError, match="cannot be recovered"):
        glp.recover_counts(adata.X)


@pytest.mark.parametrize("name", ["pbmc3k", "worm_neuron", "tabula_muris_kidney"])
def test_real_counts_come_back_and_are_told_from_logged_ones(real_data, name):
    counts = sp.csr_matrix(real_data(name).X[:300])
    logged = transformed(counts)
    assert (glp.recover_counts(logged) != counts).nnz == 0
    for values, looks in (
        (logged, "log-transformed"),
        (transformed(corrected(counts))[:, ::2], "log-transformed"),
        (corrected(counts), "like fractional"),
    ):
        with pytest.raises(ValueError, match=f"X looks {looks}"):
            select(values)


@pytest.mark.parametrize("ambient", [0, 3, 30])
def test_empty_droplets(rng, ambient):
    cells = glp.simulate(500, 4000).X
    profile = cells.sum(axis=0).A1 / cells.sum()
    empty = sp.csr_matrix(rng.poisson(ambient * profile, (3000, 4000)).astype("f4"))
    raw = sp.vstack([cells, empty], "csr")
    assert "3,000 of the 3,500 cells" in the_one_warning(raw)
    with warnings.catch_warnings(action="error"):
        select(raw, mask_obs=np.arange(3500) < 500)


def test_one_warning_for_real_data_with_genes_in_rows(real_data):
    assert "`adata.T`" in the_one_warning(real_data("pbmc3k").T)


def test_a_part_whose_later_rows_are_logged(adata):
    mixed = glp.simulate(900, 700)
    mixed.X = sp.vstack([mixed.X[:800], transformed(mixed.X[800:])], "csr")
    assert "part '1', X looks raw in some" in the_one_warning([adata, mixed], check_values=False)


def test_logarithms_that_were_rounded_come_back(adata):
    logged = transformed(adata.X)
    logged.data = logged.data.round(3)
    assert (glp.recover_counts(logged) != adata.X).nnz == 0


def test_features_of_which_none_is_a_gene(adata):
    adata.var["feature_types"] = "Antibody Capture"
    with pytest.raises(ValueError, match="none of the 700 features is a gene"):
        select(adata)


def test_genes_in_rows(adata, rng):
    adata.obs_names = ["".join(rng.choice(list("ACGT"), 16)) + "-1" for _ in range(400)]
    assert "`adata.T`" in the_one_warning(adata.T)


def test_an_included_gene_that_no_cell_detects(adata):
    absent = adata.var_names[adata.X.getnnz(axis=0) == 0][0]
    assert f"detects the included genes '{absent}'." in the_one_warning(adata, include=[absent])


@pytest.mark.filterwarnings("ignore:Variable names")
def test_empty_gene_names(adata):
    adata.var_names = [""] * 700
    assert "700 of the 700 gene names are empty" in the_one_warning(adata)
    adata.var_names = ["NA"] * 700
    assert "all named 'NA'" in the_one_warning(adata)


@pytest.mark.parametrize("name", ALL_SETS)
def test_clean_data_gets_no_warning(real_data, name):
    adata = real_data(name)
    with warnings.catch_warnings(action="error"):
        assert len(glp.select(adata).top) == 1000


def test_a_backed_view_is_refused_before_any_work(adata, tmp_path, monkeypatch):
    adata.write_h5ad(tmp_path / "a.h5ad")
    monkeypatch.setattr("glp_gpu.api.select", None)
    with pytest.raises(ValueError, match=r"view of a backed AnnData.*`mask_obs`"):
        glp.highly_variable_genes(anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")[:200])
