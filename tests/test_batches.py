import numpy as np
import pandas as pd
import pytest

import glp_gpu as glp
from glp_gpu.sampling.pools import voters_of
from tests import naive
from tests.support import SHARED, VOTING_FLAVORS, assert_same


@pytest.mark.parametrize("flavor", VOTING_FLAVORS)
def test_batches_are_a_vote_of_separate_selections(adata, rng, device, flavor):
    batch = rng.choice(3, 400, p=[0.4, 0.3, 0.3])
    apart = [glp.select(adata[batch == b], flavor, n_top_genes=40) for b in pd.unique(batch)]
    scores = np.array([selection.genes["hvg_score"] for selection in apart])
    order, voters = naive.merged_order(scores, 40)

    selection = glp.select(adata, flavor, n_top_genes=40, batch_key=batch, device=device)
    genes = selection.genes
    assert selection.top.tolist() == order[:40]
    assert genes["highly_variable_nbatches"].tolist() == voters
    np.testing.assert_allclose(genes["hvg_score"], pd.DataFrame(scores).mean(), atol=1e-7)
    np.testing.assert_array_equal(genes["means"], adata.X.toarray().mean(axis=0, dtype=float))
    assert genes["highly_variable_intersection"].tolist() == [n == 3 for n in voters]
    for name, own in zip(pd.unique(batch), apart, strict=True):
        np.testing.assert_array_equal(selection.batch_ranks[str(name)], own.explain()["rank"])
    assert not {"hvg_trend", "hvg_outlier"} & set(genes.columns)
    if flavor == "glp":
        assert selection.params["span"] == [s.params["span"] for s in apart]
        assert selection.params["bic"]["0.1"] == pytest.approx(
            [s.params["bic"].get("0.1", np.nan) for s in apart], nan_ok=True
        )


def test_the_largest_donor_does_not_outvote_two_others():
    adata = glp.simulate(1400, 700)
    genes = glp.select(adata, n_top_genes=60, batch_key=np.repeat([0, 1, 2], [900, 260, 240])).genes
    votes = genes.groupby("highly_variable")["highly_variable_nbatches"]
    assert votes.max()[False] <= votes.min()[True]


@pytest.mark.parametrize(
    ("sizes", "voters"),
    [
        ([500, 10, 300, 10, 190], [0, 1, 2, 1, 1]),
        ([96] * 11, [0, 0, 0, 1, 1, 1, 2, 2, 2, 2, 2]),
        ([200, 200, 199, 1000], [0, 1, 0, 2]),
        ([25, 25, 25, 25], [0, 1, 2, 3]),
        ([7], [0]),
    ],
)
def test_small_batches_are_pooled_from_the_smallest(sizes, voters):
    assert voters_of(np.array(sizes)).tolist() == voters


def test_a_pool_votes_as_one_batch(adata, device):
    batch = np.repeat(list("abcde"), [150, 20, 130, 30, 70])
    pooled = np.where(np.isin(batch, list("bde")), "pool", batch)
    selection = glp.select(adata, n_top_genes=50, batch_key=batch, device=device)
    assert_same(selection, glp.select(adata, n_top_genes=50, batch_key=pooled))
    assert selection.params["batches"] == list(selection.batch_ranks) == ["a", "b + d + e", "c"]
    assert (selection.params["n_batches"], selection.params["pooled_batches"]) == (5, list("bde"))


def test_several_columns_are_one_batch_key(adata, rng):
    adata.obs["study"], adata.obs["sex"] = rng.choice(2, 400), rng.choice(["f", "m"], 400)
    joint = adata.obs["study"].astype(str) + " / " + adata.obs["sex"]
    options = {"n_top_genes": 50, "stability": glp.Stability(4)}
    selection = glp.select(adata, batch_key=["study", "sex"], **options)
    expected = glp.select(adata, batch_key=joint, **options)
    assert_same(selection, expected, tolerance=0)
    assert selection.params["batches"] == expected.params["batches"]
    assert_same(eval(selection.params["call"], {"glp": glp, "data": adata}), selection)
    with pytest.raises(KeyError, match="no column 'stud'"):
        glp.select(adata, batch_key=["stud", "sex"])


def test_a_share_never_means_fewer_than_three_cells(adata):
    options = {"n_top_genes": 50, "batch_key": "donor"}
    share = glp.select(adata, eligibility=glp.Eligibility(0.0001), **options)
    assert_same(share, glp.select(adata, **options), tolerance=0)


@pytest.mark.parametrize(("min_cells", "least"), [(3, 1943), (1, 1997)])
def test_batches_give_seurats_integration_features(real_data, min_cells, least):
    adata = real_data("pbmc3k")
    adata = adata[:, adata.X.getnnz(axis=0) >= 3].copy()
    folder = SHARED / "reference" / "peers"
    in_r = pd.read_csv(folder / "seurat_hvg_v3.csv.gz", index_col=0).index
    wanted = in_r.isin(pd.read_csv(folder / "seurat_hvg_v3_batch.csv").iloc[:, -1])
    batch, rule = np.minimum(np.arange(2700) // 500, 4), glp.Eligibility(min_cells)
    top = glp.select(adata, "seurat_v3", n_top_genes=2000, batch_key=batch, eligibility=rule).top
    assert wanted[top].sum() >= least


@pytest.mark.parametrize(("name", "size", "least"), [("worm_neuron", 96, 200), ("pbmc3k", 20, 370)])
def test_small_random_batches_do_not_elect_the_abundant_genes(real_data, rng, name, size, least):
    adata = real_data(name)
    batched = glp.select(adata, batch_key=rng.permutation(adata.n_obs) // size)
    assert len(np.intersect1d(batched.top, glp.select(adata).top)) >= least


def test_the_type_of_the_labels_does_not_matter(adata):
    codes = adata.obs["donor"].cat.codes.to_numpy()
    options = {"n_top_genes": 50, "stability": glp.Stability(4)}
    expected = glp.select(adata, batch_key="donor", **options)
    unused = pd.Categorical(-codes, categories=[-3, 99, -2, -1, 0])
    for labels in (codes.astype(int) * 1000, unused, np.array(list("zyxw"))[codes], codes + 0.5):
        adata.obs["batch"] = labels
        assert_same(glp.select(adata, batch_key="batch", **options), expected, tolerance=0)


def test_missing_labels_are_counted(adata):
    adata.obs.loc[adata.obs_names[:7], "donor"] = np.nan
    with pytest.raises(ValueError, match="7 cells have a missing `batch_key` label"):
        glp.select(adata, batch_key="donor")
    masked = glp.select(adata, n_top_genes=50, batch_key="donor", mask_obs=np.arange(400) >= 7)
    assert_same(masked, glp.select(adata[7:], n_top_genes=50, batch_key="donor"))


@pytest.mark.parametrize("flavor", VOTING_FLAVORS)
def test_tiny_batches_are_pooled_and_empty_ones_named(adata, device, flavor):
    sizes = {"one": 1, "two": 2, "ten": 10, "ninety": 90, "blank": 110, "rest": 187}
    batch = np.repeat(list(sizes), list(sizes.values()))
    counts = adata.X.toarray() * (batch != "blank")[:, None]
    with pytest.warns(UserWarning, match=r"Skipped.*'blank' \(no gene") as warned:
        selection = glp.select(counts, flavor, n_top_genes=50, batch_key=batch, device=device)
    assert len(warned) == 1
    assert selection.params["skipped_batches"] == ["blank"]
    assert (
        selection.params["batches"] == list(selection.batch_ranks) == ["one + two + 2 more", "rest"]
    )
    assert np.isfinite(selection.genes["hvg_score"].iloc[selection.top]).sum() == 50


def test_no_batch_can_be_scored(adata):
    with pytest.raises(ValueError, match="cannot score any batch: no gene is eligible"):
        glp.select(adata[:8], batch_key=np.arange(8) // 2)


def test_too_many_batches_are_refused():
    with pytest.raises(ValueError, match="10,001 batches, but the limit is 10,000"):
        glp.select(np.ones((10_001, 3)), batch_key=np.arange(10_001))
    with pytest.raises(ValueError, match="batches × draws"):
        glp.select(np.ones((200, 3)), batch_key=np.arange(200), stability=glp.Stability(10_000))


def test_three_ten_cell_batches_hardly_change_pbmc3k(real_data):
    adata = real_data("pbmc3k")
    batch = np.minimum(np.arange(adata.n_obs) // 10, 3)
    batched = set(glp.select(adata, batch_key=batch).top)
    assert batched == set(glp.select(adata).top), "they are pooled with the rest"
