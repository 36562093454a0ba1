"""AnnDatas that release 0.1.0 annotated: those in `stored/` were written by it."""

import anndata
import numpy as np
import pytest

import glp_gpu as glp
from tests.support import ROOT
from tests.test_plots import drawn, points
from tests.test_report import report


def stored(name):
    return anndata.read_h5ad(ROOT / "tests" / "stored" / f"{name}_by_0.1.0.h5ad")


def test_a_list_that_repeats_is_plotted_diagnosed_and_reported(tmp_path):
    adata = stored("annotated")
    for plot in ("trend", "bic", "stability", "positive_ratios", "replication"):
        assert drawn(plot, adata).has_data()
    page, diagnosis = report(adata, None, tmp_path)
    names = adata.var.query("highly_variable").sort_values("highly_variable_rank").index
    assert diagnosis.filter.index.tolist() == names.tolist()
    assert diagnosis.with_draws.params["n_scored_draws"] == 10
    assert "glp_gpu 0.1.0" in page.sections["methods"][1]
    assert sum("too few draws" in text for text in page.sections["genes"]) == 3


def test_a_list_by_weighted_votes_says_why_it_does_not_repeat():
    adata = stored("batched")
    assert len(points(drawn("trend", adata), "selected")) == 40
    assert len(drawn("bic", adata).lines) == 3
    with pytest.raises(ValueError, match=r"0\.1\.0.*equal votes.*pooled.*select again"):
        glp.diagnose(adata)
    glp.highly_variable_genes(adata, n_top_genes=40, batch_key="plate")
    assert len(glp.diagnose(adata).filter) == 40


def as_if_old(adata, **options):
    glp.highly_variable_genes(adata, n_top_genes=40, **options)
    adata.uns["hvg"]["version"] = "0.1.0"
    return adata.uns["hvg"]


def test_a_share_of_cells_below_three(adata):
    as_if_old(adata, eligibility=glp.Eligibility(1))["eligibility"]["min_cells"] = 0.001
    with pytest.raises(ValueError, match="another: a share for `min_cells` never means fewer"):
        glp.diagnose(adata)


def test_features_of_unknown_type(adata):
    is_known = np.arange(adata.n_vars) >= 50
    del as_if_old(adata, mask_var=is_known)["mask_var"]
    adata.var["feature_types"] = np.where(is_known, "Gene Expression", None)
    with pytest.raises(ValueError, match="another: features of unknown type"):
        glp.diagnose(adata)


def test_antibodies_in_feature_type(adata):
    as_if_old(adata)
    is_gene = np.arange(adata.n_vars) >= 50
    adata.var["feature_type"] = np.where(is_gene, "Gene Expression", "Antibody Capture")
    with pytest.raises(ValueError, match="another: features that `feature_type` marks"):
        glp.diagnose(adata)


def test_fractions_beside_counts(adata):
    counts, adata.X = adata.X, adata.X * 0.7
    as_if_old(adata, check_values=False)
    adata.layers["counts"] = counts
    with pytest.raises(ValueError, match="another: the whole counts in layers/counts"):
        glp.diagnose(adata)


def test_an_edited_list_is_not_blamed_on_the_release():
    adata = stored("annotated")
    adata.var.loc[adata.var["highly_variable"].idxmax(), "highly_variable"] = False
    with pytest.raises(ValueError, match="has been changed for 1 "):
        glp.diagnose(adata)
