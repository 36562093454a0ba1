import numpy as np
import pandas as pd
import pytest

import glp_gpu as glp
from tests import naive
from tests.support import assert_same


@pytest.mark.parametrize("flavor", glp.flavors.FLAVORS)
def test_batches_are_a_vote_of_separate_selections(adata, rng, device, flavor):
    batch = rng.choice(3, 400, p=[0.55, 0.3, 0.15])
    apart = [glp.select(adata[batch == b], flavor, n_top_genes=40) for b in pd.unique(batch)]
    scores = np.array([selection.genes["hvg_score"] for selection in apart])
    order, voters = naive.merged_order(scores, [s.params["n_cells"] for s in apart], 40)

    selection = glp.select(adata, flavor, n_top_genes=40, batch_key=batch, device=device)
    genes = selection.genes
    assert selection.top.tolist() == order[:40]
    assert genes["highly_variable_nbatches"].tolist() == voters
    np.testing.assert_allclose(genes["hvg_score"], pd.DataFrame(scores).mean(), atol=1e-7)
    np.testing.assert_array_equal(genes["means"], adata.X.toarray().mean(axis=0, dtype=float))
    assert not {"hvg_trend", "hvg_outlier"} & set(genes.columns)
    if flavor == "glp":
        assert selection.params["span"] == [s.params["span"] for s in apart]
        assert selection.params["bic"]["0.1"] == pytest.approx(
            [s.params["bic"].get("0.1", np.nan) for s in apart], nan_ok=True
        )


def test_votes_stop_growing_at_a_thousand_cells():
    adata = glp.simulate(3300, 700)
    batch = np.repeat([0, 1, 2], [1900, 1000, 400])
    scores = [glp.select(adata[batch == b], n_top_genes=60).genes["hvg_score"] for b in range(3)]
    order, _ = naive.merged_order(np.array(scores), [1900, 1000, 400], 60)
    assert glp.select(adata, n_top_genes=60, batch_key=batch).top.tolist() == order[:60]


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


@pytest.mark.parametrize("flavor", glp.flavors.FLAVORS)
def test_tiny_and_empty_batches_are_scored_or_named(adata, device, flavor):
    sizes = {"one": 1, "two": 2, "ten": 10, "thirty": 30, "blank": 20, "rest": 337}
    batch = np.repeat(list(sizes), list(sizes.values()))
    counts = adata.X.toarray() * (batch != "blank")[:, None]
    with pytest.warns(UserWarning, match=r"Skipped.*'one', 'two', 'blank' \(no gene") as warned:
        selection = glp.select(counts, flavor, n_top_genes=50, batch_key=batch, device=device)
    assert len(warned) == 1
    assert selection.params["skipped_batches"] == ["one", "two", "blank"]
    assert selection.params["batches"] == ["ten", "thirty", "rest"]
    assert np.isfinite(selection.genes["hvg_score"].iloc[selection.top]).sum() == 50


def test_no_batch_can_be_scored(adata):
    with pytest.raises(ValueError, match="cannot score any batch: no gene is eligible"):
        glp.select(adata, batch_key=np.arange(400) // 2)


def test_too_many_batches_are_refused():
    with pytest.raises(ValueError, match="10,001 batches, but the limit is 10,000"):
        glp.select(np.ones((10_001, 3)), batch_key=np.arange(10_001))
    with pytest.raises(ValueError, match="batches × draws"):
        glp.select(np.ones((200, 3)), batch_key=np.arange(200), stability=glp.Stability(10_000))


def test_three_ten_cell_batches_hardly_change_pbmc3k(real_data):
    adata = real_data("pbmc3k")
    batch = np.minimum(np.arange(adata.n_obs) // 10, 3)
    batched = set(glp.select(adata, batch_key=batch).top)
    assert batched == set(glp.select(adata[30:]).top), "only the loss of 30 cells may show"
    assert len(batched.intersection(glp.select(adata).top)) >= 900
