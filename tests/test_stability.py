import io
import sys
from itertools import combinations

import anndata
import numpy as np
import pytest

import glp_gpu as glp
from glp_gpu.sources import open_dataset
from glp_gpu.sources.memory import MemorySource
from glp_gpu.workflow.problem import Request, resolve
from tests.support import assert_same

FREQUENCIES = [f"hvg_{kind}_frequency" for kind in ("selection", "eligible", "conditional")]
few_draws_are_fine = pytest.mark.filterwarnings("ignore:Only . of the .* draws are distinct")


def draws_of(adata, **options):
    """Draws × cells, as the design makes them."""
    design = resolve(open_dataset(adata), Request(**options)).design
    return design.draws[1:, design.group_of] & (design.group_of >= 0)


def assert_as_in_a_loop(selection, adata, draws, **options):
    runs = [glp.select(adata[cells], **options).genes for cells in draws]
    selected = np.array([genes["highly_variable"] for genes in runs])
    eligible = np.array([genes["hvg_eligible"] for genes in runs])
    with np.errstate(invalid="ignore"):
        expected = [
            selected.mean(0),
            eligible.mean(0),
            (selected & eligible).sum(0) / eligible.sum(0),
        ]
    np.testing.assert_array_equal(selection.genes[FREQUENCIES].T, expected)
    return selected


@pytest.mark.filterwarnings("ignore:Only")
def test_the_worked_example(device):
    counts = np.array(
        [
            [10] * 8,
            range(2, 10),
            [0] * 6 + [12] * 2,
            [1] * 8,
            [0, 2] * 4,
            [87, 84, 85, 82, 83, 80, 69, 66],
        ]
    ).T
    adata = anndata.AnnData(counts)
    adata.var_names = [*"ABCDE", "Other"]
    draws = np.array([np.isin(range(8), cells) for cells in combinations(range(8), 6)])
    selection = glp.select(
        adata,
        glp.ExcessVariance(trend=lambda mean: mean + 0.25 * mean**2, scale="counts"),
        n_top_genes=3,
        mask_var=adata.var_names != "Other",
        eligibility=glp.Eligibility(min_count=2, min_cells=2, min_total=6),
        stability=glp.Stability(draws=draws, min_frequency=0.5),
        device=device,
    )
    genes = selection.genes[:5]
    np.testing.assert_array_equal(
        genes["hvg_score"].round(3), [-5.916, -1.954, 11.176, np.nan, -0.096]
    )
    assert list(selection.names) == ["C", "E", "B"]
    np.testing.assert_allclose(28 * genes["hvg_eligible_frequency"], [28, 28, 15, 0, 22])
    np.testing.assert_allclose(28 * genes["hvg_selection_frequency"], [16, 28, 15, 0, 22])
    np.testing.assert_allclose(genes["hvg_conditional_frequency"], [16 / 28, 1, 1, np.nan, 1])


@few_draws_are_fine
@pytest.mark.parametrize("flavor", glp.flavors.FLAVORS)
@pytest.mark.parametrize("batch_key", [None, "half"])
@pytest.mark.parametrize("kind", ["cells", "donors", "given"])
def test_frequencies_are_those_of_a_loop(adata, rng, flavor, batch_key, kind):
    adata.obs["half"] = np.arange(400) < 150
    settings = {
        "cells": {},
        "donors": {"by": "donor"},
        "given": {"draws": rng.random((5, 400)) < 0.6},
    }
    stability = glp.Stability(5, **settings[kind])
    options = {"flavor": flavor, "n_top_genes": 40, "batch_key": batch_key}
    selection = glp.select(adata, stability=stability, **options)
    draws = settings[kind].get("draws", draws_of(adata, stability=stability, batch_key=batch_key))
    selected = assert_as_in_a_loop(selection, adata, draws, **options)
    np.testing.assert_array_equal(selection.top, glp.select(adata, **options).top)
    replication = None if kind == "given" else (selected[0:4:2] & selected[1:4:2]).sum() / 80
    assert selection.params.get("replication") == pytest.approx(replication)


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize("flavor", glp.flavors.FLAVORS)
def test_a_seed_gives_the_same_frequencies_on_both_devices(adata, flavor, layout):
    matrix, batch = adata.X[:, :300].asformat(layout), np.arange(400) < 40
    options = {"n_top_genes": 30, "stability": glp.Stability(2, seed=3), "batch_key": batch}
    cpu = glp.select(matrix, flavor, **options)
    assert_same(glp.select(matrix, flavor, device="gpu", **options), cpu, tolerance=1e-7)


def test_every_option_applies_in_every_draw(adata):
    adata.obs["keep"] = np.arange(400) % 5 > 0
    options = {
        "n_top_genes": 40,
        "mask_obs": "keep",
        "include": ["gene0", "gene1"],
        "min_score": -0.2,
        "eligibility": glp.Eligibility(min_cells=0.02, min_count=2),
    }
    stability = glp.Stability(6, fraction=0.8, min_frequency=0.9)
    selection = glp.select(adata, stability=stability, **options)
    selected = assert_as_in_a_loop(
        selection, adata, draws_of(adata, stability=stability, **options), **options
    )
    candidates = glp.select(adata, **options).top
    assert selection.top.tolist() == [
        gene for gene in candidates if selected[:, gene].mean() >= 0.9
    ]
    assert 0 < len(selection.top) < len(candidates)
    assert_same(glp.select(adata[adata.obs["keep"]], stability=stability, **options), selection)


def test_the_block_design():
    adata = glp.simulate(3000, 50, n_donors=5)
    halves = draws_of(adata, stability=glp.Stability(7))
    assert (halves[0:6:2] != halves[1:6:2]).all()
    assert abs(halves.sum(axis=1) - 1500).max() < 30
    _, blocks = np.unique(draws_of(adata, stability=glp.Stability()), axis=1, return_counts=True)
    assert (len(blocks), set(blocks)) == (512, {5, 6})
    assert (draws_of(adata, stability=glp.Stability(7, seed=1)) != halves).any()

    by_batch = draws_of(adata, stability=glp.Stability(fraction=0.25), batch_key="donor")
    assert abs(by_batch.reshape(100, 5, 600).sum(axis=2) - 150).max() <= 12
    donors = draws_of(adata, stability=glp.Stability(fraction=0.99, by="donor")).reshape(
        100, 5, 600
    )
    assert (donors.all(axis=2) == donors.any(axis=2)).all()
    assert (donors.all(axis=2).sum(axis=1) == 4).all()


@pytest.fixture
def passes(monkeypatch):
    made, reduce = [], MemorySource.reduce
    monkeypatch.setattr(MemorySource, "reduce", lambda s, r: made.append(r) or reduce(s, r))
    return made


@pytest.mark.parametrize("flavor", ["glp", "excess_variance", "seurat", "regularized_dispersion"])
def test_batches_and_draws_take_one_pass(adata, passes, flavor):
    glp.select(adata, flavor, n_top_genes=50, batch_key="donor", stability=glp.Stability(20))
    assert len(passes) == 1


@few_draws_are_fine
@pytest.mark.parametrize("flavor", ["glp", "seurat_v3", "pearson_residuals"])
@pytest.mark.parametrize("by", [None, "donor"])
@pytest.mark.parametrize(
    "budget",
    [{"TABLE_BYTES": 16 * 700 * 250}, {"TABLE_BYTES": 1}, {"ROUND_BYTES": 1}, {"STACK_SAMPLES": 2}],
)
def test_the_memory_budget_changes_nothing(adata, monkeypatch, passes, flavor, by, budget):
    options = {"n_top_genes": 50, "batch_key": "donor", "stability": glp.Stability(7, by=by)}
    expected = glp.select(adata, flavor, **options)
    for name, value in budget.items():
        monkeypatch.setattr(glp.common.limits, name, value)
    passes.clear()
    selection = glp.select(adata, flavor, **options)
    assert_same(selection, expected)
    assert selection.params["replication"] == expected.params["replication"]
    if "TABLE_BYTES" in budget:
        assert max(each.result_bytes for each in passes) <= max(budget["TABLE_BYTES"], 100_000)


def test_a_gene_of_one_donor_is_stable_only_under_cell_draws(rng):
    adata = glp.simulate(2000, 1000, n_donors=10)
    counts = adata.X.toarray()
    counts[:, 0] = rng.poisson(10, 2000) * (adata.obs["donor"] == "donor3")
    by_cell, by_donor = (
        glp.select(counts, n_top_genes=50, stability=glp.Stability(by=by)).genes[FREQUENCIES[0]][0]
        for by in (None, adata.obs["donor"])
    )
    assert (by_cell, by_donor) == (1.0, 0.5)


def test_noise_does_not_look_stable(rng):
    rates = np.outer(rng.lognormal(0, 0.4, 2000), rng.lognormal(-3.5, 2, 6000))
    selection = glp.select(
        rng.poisson(rates).astype("f4"), n_top_genes=500, stability=glp.Stability()
    )
    assert (selection.genes[FREQUENCIES[0]].iloc[selection.top] >= 0.8).mean() < 0.1
    assert selection.params["replication"] < 0.2


def test_draws_that_cannot_be_scored_are_left_out_and_reported(adata, rng):
    good = rng.random((3, 400)) < 0.5
    bad = np.array([np.zeros(400, bool), np.arange(400) < 2])
    with pytest.warns(UserWarning, match="2 of 5 draws cannot be scored"):
        selection = glp.select(
            adata, n_top_genes=40, stability=glp.Stability(draws=np.r_[bad, good])
        )
    assert_as_in_a_loop(selection, adata, good, n_top_genes=40)
    assert (selection.params["n_scored_draws"], selection.params["n_failed_draws"]) == (3, 2)
    with pytest.raises(ValueError, match="None of the 2 draws can be scored"):
        glp.select(adata, n_top_genes=40, stability=glp.Stability(draws=bad))


def test_a_batch_that_draws_make_too_small_is_reported(adata):
    adata = adata[:16]
    options = {"n_top_genes": 9, "batch_key": np.arange(16) < 4, "stability": glp.Stability(6)}
    with pytest.warns(UserWarning, match="6 times, a draw left too little of a batch"):
        assert glp.select(adata, "seurat", **options).params["n_skipped_batch_draws"] == 6


def test_few_donors_are_warned_of_and_one_is_refused(adata):
    with pytest.warns(UserWarning, match="Only 6 of the 100 draws are distinct"):
        glp.select(adata, n_top_genes=40, stability=glp.Stability(by="donor"))
    with pytest.raises(ValueError, match="at least two donors"):
        glp.select(adata[:50], stability=glp.Stability(by="donor"))


def test_bad_draws(adata):
    for draws in (np.ones((2, 399), bool), np.ones((2, 400), int), np.ones(400, bool)):
        with pytest.raises(ValueError, match="boolean array of draws × 400 cells"):
            glp.select(adata, stability=glp.Stability(draws=draws))
    with pytest.raises(ValueError, match="leave those out"):
        glp.Stability(draws=np.ones((2, 400), bool), by="donor")
    with pytest.raises(ValueError, match="limit is 10,000"):
        glp.Stability(10_001)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_on_a_terminal_only(adata, monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(glp.common.progress, "QUIET_SECONDS", 0)
    glp.select(adata, n_top_genes=40, stability=glp.Stability(4))
    assert "Selecting genes" in stream.getvalue() if is_terminal else stream.getvalue() == ""
