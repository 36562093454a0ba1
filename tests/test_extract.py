"""`extract`, against slicing."""

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import glp_gpu as glp
from glp_gpu.cli import extract_file, main
from glp_gpu.statistics import gene_columns
from tests.support import on_gpu

TOTAL = "total_counts_all_genes"


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(gene_columns, "HOST_SLAB_VALUES", 5000)
    monkeypatch.setattr(extract_file, "WRITTEN_VALUES", 500)


def assert_is_the_slice(taken, adata, selection, cells=slice(None)):
    expected = adata[cells, adata.var_names.isin(selection.names)]
    matrix = taken.X if sp.issparse(taken.X) else taken.X.get()
    assert matrix.format == "csr"
    assert matrix.has_canonical_format
    np.testing.assert_array_equal(matrix.toarray(), expected.X.toarray())
    assert list(taken.obs_names) == list(expected.obs_names)
    assert list(taken.var_names) == list(expected.var_names)
    assert list(taken.obs["donor"]) == list(expected.obs["donor"])
    np.testing.assert_array_equal(taken.obs[TOTAL], adata[cells].X.sum(axis=1).A1)
    ranks = taken.var["highly_variable_rank"]
    assert list(ranks.sort_values().index) == list(selection.names)
    assert taken.uns["hvg"]["call"] == selection.params["call"]


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x,
        lambda x: x.tocsc().astype("i8"),
        lambda x: x.toarray().astype("f2"),
        lambda x: x.toarray(order="F"),
        lambda x: da.from_array(x.toarray(), (90, 250)),
        on_gpu,
    ],
)
def test_every_layout(adata, device, convert, masked):
    cells = np.arange(400) % 3 > 0 if masked else np.ones(400, bool)
    selection = glp.select(adata, n_top_genes=40, mask_obs=cells if masked else None)
    other = adata.copy()
    other.X = convert(adata.X)
    taken = glp.extract(other, selection, device)
    assert sp.issparse(taken.X) == (device == "cpu")
    assert_is_the_slice(taken, adata, selection, cells)


def test_from_the_annotation_and_a_wider_raw(adata):
    adata.raw = adata.copy()
    narrow = adata[:, 200:].copy()
    narrow.X = narrow.X.log1p()
    glp.highly_variable_genes(narrow, n_top_genes=40, mask_obs="donor=donor1,donor2")
    selection = glp.select(narrow, n_top_genes=40, mask_obs="donor=donor1,donor2")
    assert_is_the_slice(glp.extract(narrow), adata, selection, slice(100, 300))
    assert_is_the_slice(glp.extract(narrow, all_cells=True), adata, selection)


def test_other_data_goes_by_name_and_must_be_counts(adata, rng):
    selection, other = glp.select(adata, n_top_genes=40), adata[:150, rng.permutation(700)].copy()
    assert_is_the_slice(glp.extract(other, selection), other, selection)
    with pytest.raises(ValueError, match=f"lacks 1 selected genes: '{selection.names[0]}'"):
        glp.extract(other[:, other.var_names != selection.names[0]], selection)
    other.X = other.X.log1p()
    with pytest.raises(ValueError, match="fractional values"):
        glp.extract(other, selection)


def test_its_totals_normalise_as_the_whole_matrix_does(adata):
    taken = glp.extract(adata, glp.select(adata, n_top_genes=40))
    whole = adata.X.toarray() / adata.X.toarray().sum(axis=1, keepdims=True)
    columns = adata.var_names.isin(taken.var_names)
    np.testing.assert_allclose(
        taken.X.toarray() / taken.obs[[TOTAL]].to_numpy(), whole[:, columns], 1e-6
    )


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_the_command_streams_parts_to_a_file(adata, rng, tmp_path, monkeypatch, layout):
    monkeypatch.chdir(tmp_path)
    first, second = adata[:150].copy(), adata[150:, rng.permutation(700)].copy()
    first.obs["doublet"], first.obs["note"] = False, "text"
    second.X = second.X.asformat(layout).astype("i4")
    first.write_h5ad("a.h5ad"), second.write_h5ad("b.h5ad")
    line = "select a.h5ad b.h5ad --n-top-genes 40 --batch-key part --extract out.h5ad"
    assert main(line.split()) == 0
    taken = anndata.read_h5ad("out.h5ad")
    assert_is_the_slice(
        taken, adata, glp.select(["a.h5ad", "b.h5ad"], n_top_genes=40, batch_key="part")
    )
    assert taken.obs["part"].value_counts().to_dict() == {"a": 150, "b": 250}
    assert taken.obs[["doublet", "note"]].isna().sum().tolist() == [250, 250]


def test_barcodes_that_recur_in_parts_are_made_unique(adata):
    parts = {"a": adata, "b": adata}
    taken = glp.extract(parts, glp.select(parts, n_top_genes=40))
    assert taken.obs_names[[0, 400]].equals(pd.Index(["cell0-a", "cell0-b"]))


def test_a_group_is_not_taken_from_other_cells(adata, rng):
    group = glp.select_by(adata, "donor", n_top_genes=40)["donor2"]
    assert_is_the_slice(glp.extract(adata, group), adata, group, slice(200, 300))
    for other in (adata[rng.permutation(400)].copy(), adata[1:]):
        with pytest.raises(ValueError, match=r"other cells or another order.*all_cells"):
            glp.extract(other, group)


def test_totals_are_never_those_of_a_subset(adata):
    selection = glp.select(adata, n_top_genes=40)
    assert_is_the_slice(glp.extract(glp.extract(adata, selection), selection), adata, selection)
    glp.highly_variable_genes(adata, n_top_genes=40, subset=True)
    with pytest.warns(UserWarning, match="cut to 40 of its 700 genes"):
        assert TOTAL not in glp.extract(adata).obs


def test_bare_matrices_must_have_the_same_width(adata):
    selection = glp.select(adata.X, n_top_genes=40)
    assert (adata.X[:, np.sort(selection.top)] != glp.extract(adata, selection).X).nnz == 0
    with pytest.raises(ValueError, match="no names to match"):
        glp.extract(sp.hstack([adata.X, adata.X], "csr"), selection)


def test_logged_values_are_warned_of_where_fractions_are_admitted(adata):
    selection = glp.select(adata, n_top_genes=40, check_values=False)
    adata.X = adata.X.log1p()
    with pytest.warns(UserWarning, match="looks log-transformed"):
        glp.extract(adata, selection)


def test_what_was_measured_is_stored_and_serves_again(adata, tmp_path):
    adata.obs["study"] = np.repeat(["a/x", "b"], 200)
    measured = pd.DataFrame({"a/x": np.arange(700) % 2 == 0, "b": True}, adata.var_names)
    options = {"n_top_genes": 40, "batch_key": "study", "mask_obs": np.arange(400) > 9}
    glp.extract(adata, glp.select(adata, measured=measured, **options)).write_h5ad(
        tmp_path / "a.h5ad"
    )
    taken = anndata.read_h5ad(tmp_path / "a.h5ad")
    np.testing.assert_array_equal(taken.varm["measured"], measured.loc[taken.var_names])
    again = glp.select(taken, "seurat", n_top_genes=5, batch_key="study", measured="measured")
    assert again.batch_ranks["a/x"][~taken.varm["measured"]["a_x"]].isna().all()


@pytest.mark.parametrize(
    ("first", "second"), [("ENSG{:011}.1", "ENSG{:011}.12"), ("HLA-{}", "HLA.{}")]
)
def test_parts_that_spell_a_gene_differently_share_its_column(adata, rng, first, second):
    adata.var_names = [first.format(gene) for gene in range(700)]
    other = adata[200:].copy()
    other.var_names = [(second if gene % 2 else first).format(gene) for gene in range(700)]
    parts = [adata[:200], other[:, rng.permutation(700)]]
    assert_is_the_slice(
        glp.extract(parts, selection := glp.select(parts, n_top_genes=40)), adata, selection
    )
    assert selection.names.equals(glp.select(adata, n_top_genes=40).names)


def test_scanpys_columns_come_along(adata):
    glp.highly_variable_genes(adata, "seurat_v3", n_top_genes=40)
    assert (
        glp.extract(adata)
        .var["variances_norm"]
        .equals(adata.var["hvg_score"][adata.var["highly_variable"]])
    )
