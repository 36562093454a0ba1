"""The verdict is right, and each piece of advice cures the finding that gives it."""

import re

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import glp_gpu as glp
from glp_gpu.flavors import FLAVORS
from tests.test_diagnostics import MARKERS, annotated, clean_counts, diagnosed, planted_counts

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

N_CELLS, N_GENES, N_TYPES, N_MARKERS = 480, 900, 4, 60


def typed_counts(rng, strongest=8):
    """The first genes mark four cell types, and the others are noise."""
    means = np.tile(rng.permutation(np.geomspace(0.01, 4, N_GENES)), (N_CELLS, 1))
    is_own = np.arange(N_CELLS)[:, None] % N_TYPES == np.arange(N_MARKERS) % N_TYPES
    means[:, :N_MARKERS] = np.where(is_own, rng.uniform(1.5, strongest, N_MARKERS), 0.05)
    return rng.poisson(means).astype(np.float32)


def with_bursts(counts, rng):
    """One or two cells carry each of the last 80 genes."""
    for gene in range(N_GENES - 80, N_GENES):
        counts[:, gene] = 0
        cells = rng.choice(N_CELLS, rng.integers(3, 30), replace=False)
        counts[cells, gene] = 1
        counts[cells[: 1 + gene % 2], gene] = 200
    return counts


def noise_like(counts, rng):
    """Poisson counts with the same totals of cells and of genes."""
    cells, genes = (np.asarray(counts.sum(axis=axis), float).ravel() for axis in (1, 0))
    return sp.csr_matrix(rng.poisson(np.outer(cells, genes / genes.sum())).astype(np.float32))


def advised(diagnosis, question, option):
    """An option of `select`, as a finding's advice spells it."""
    finding = diagnosis.findings[question]
    assert finding.attention
    (value,) = re.findall(rf'{option}=("\w+"|\d+|\[.*?\]|glp\.\w+\(.*?\))', finding.advice)
    return {option: eval(value, {"glp": glp})}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("flavor", FLAVORS)
def test_every_flavor_tells_noise_from_structure(flavor, rng):
    counts = typed_counts(rng)[:240]
    real, noise = (diagnosed(data, flavor, 40) for data in (counts, noise_like(counts, rng)))
    assert real.verdict.has_structure
    assert "structure" not in real.needs_attention
    assert (noise.verdict.has_structure, noise.verdict.confirmed) == (False, 0)
    assert noise.needs_attention[0] == "structure"
    assert repr(noise).splitlines()[1].startswith("No signal")


@pytest.mark.parametrize("name", ["kang_ifnb", "worm_neuron"])
def test_noise_with_real_margins_has_no_signal(real_data, name, rng):
    counts = real_data(name).X[:600]
    assert diagnosed(counts, n_top_genes=500).verdict.has_structure
    assert diagnosed(noise_like(counts, rng), n_top_genes=500).verdict.has_structure is False


def test_a_good_list_needs_no_attention(rng):
    diagnosis = diagnosed(typed_counts(rng, strongest=2.5), "seurat_v3", 50)
    assert diagnosis.needs_attention == []
    assert diagnosis.verdict.confirmed == 1


def test_differences_between_batches_are_no_structure(rng):
    counts = typed_counts(rng)
    diagnosis = diagnosed(counts, n_top_genes=40, batch_key=np.arange(N_CELLS) % N_TYPES)
    assert diagnosis.verdict.has_structure is False
    assert "within the batches" in diagnosis.findings["structure"].text


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_too_few_cells_get_no_verdict(rng):
    diagnosis = diagnosed(typed_counts(rng)[:9], "nb_deviance", 20)
    assert diagnosis.verdict.has_structure is None
    assert "unclear" in diagnosis.verdict.text


def test_the_verdict_has_the_numbers_of_separate_runs(rng):
    counts = with_bursts(typed_counts(rng), rng)
    diagnosis = diagnosed(counts, n_top_genes=100)
    verdict, top = diagnosis.verdict, diagnosis.selection.top
    scores = glp.select(counts, "glp_neighbors", n_top_genes=1).genes["hvg_score"].to_numpy()
    np.testing.assert_allclose(diagnosis.neighbor_scores, scores, atol=1e-12)
    assert verdict.confirmed == pytest.approx(np.mean(top < N_MARKERS), abs=0.03)
    halves = glp.select(counts, n_top_genes=100, stability=glp.Stability(20)).params
    assert verdict.replication == halves["replication"]
    assert diagnosis.replication["replication"].loc[50] == halves["replication_by_length"]["50"]

    large_draws = diagnosed(counts, n_top_genes=100, stability=glp.Stability(4, 0.8))
    assert large_draws.verdict == verdict
    assert large_draws.with_draws is large_draws.selection


def test_findings_come_by_weight_and_only_faults_have_advice(rng):
    findings = list(diagnosed(with_bursts(typed_counts(rng), rng), "glp", 100).findings.values())
    keys = [(finding.attention, finding.weight) for finding in findings]
    assert keys == sorted(keys, reverse=True)
    assert sum(finding.attention for finding in findings) >= 3
    assert all(bool(finding.advice) == finding.attention for finding in findings)


@pytest.mark.parametrize(
    ("question", "options"),
    [
        ("confirmation", ["flavor", "n_top_genes"]),
        ("influence", ["flavor"]),
        ("influence", ["stability"]),
        ("filter", ["stability"]),
    ],
)
def test_advice_on_bursts_cures_the_finding(question, options, rng):
    counts = with_bursts(typed_counts(rng), rng)
    changed = {"n_top_genes": N_MARKERS if options == ["flavor"] else 2 * N_MARKERS}
    before = diagnosed(counts, **changed)
    for option in options:
        changed |= advised(before, question, option)
    after = diagnosed(counts, **changed)
    assert question not in after.needs_attention
    assert (after.selection.top < N_MARKERS).sum() >= 0.8 * (before.selection.top < N_MARKERS).sum()


def test_advice_on_pbmc3k(real_data):
    pbmc = real_data("pbmc3k")
    before = diagnosed(pbmc, n_top_genes=1000)
    assert len(before.influence) > 500
    for option in ("flavor", "stability"):
        after = diagnosed(pbmc, n_top_genes=1000, **advised(before, "influence", option))
        assert not {"confirmation", "influence", "filter"} & set(after.needs_attention)
        assert {"PPBP", "GNLY", "S100A8"} <= set(after.selection.names)


def test_a_list_that_is_too_long_is_told_its_length(rng):
    counts = typed_counts(rng)
    length = advised(diagnosed(counts, "glp_neighbors", 400), "confirmation", "n_top_genes")
    assert N_MARKERS <= length["n_top_genes"] < 1.5 * N_MARKERS
    assert diagnosed(counts, "glp_neighbors", **length).verdict.confirmed == 1


def test_a_panel_has_no_near_duplicates():
    counts = planted_counts()
    assert diagnosed(counts, **advised(diagnosed(counts), "redundancy", "flavor")).redundancy.empty


@pytest.mark.filterwarnings("ignore:Only")
def test_advice_on_the_filter_cures_the_finding():
    counts = clean_counts()
    assert "fewer genes" in diagnosed(counts, n_top_genes=1000).findings["filter"].advice
    strict = diagnosed(counts, "seurat", 5, eligibility=glp.Eligibility(min_cells=151))
    assert "as a share" in strict.findings["filter"].advice
    as_share = diagnosed(counts, "seurat", 5, eligibility=glp.Eligibility(min_cells=151 / 300))
    assert as_share.with_draws is not None


def test_the_advised_setting_has_a_trend_that_fits(adata):
    finding = diagnosed(adata, glp.GLP(span=1.0), 100).findings["trend"]
    assert finding.advice == "The trend of glp fits."
    assert not diagnosed(adata, "glp", 100).findings["trend"].attention


def test_neighbors_decide_between_settings(rng):
    counts, bent = typed_counts(rng), glp.ExcessVariance(lambda mean: mean**4, "counts")
    before = diagnosed(counts, bent, 50)
    assert before.findings["sensitivity"].advice.startswith("Try excess_variance(scale=counts):")
    after = diagnosed(counts, glp.ExcessVariance(scale="counts"), 50)
    assert after.verdict.confirmed > before.verdict.confirmed + 0.3


def test_families_are_counted_by_symbol_and_can_be_excluded():
    adata = annotated(clean_counts())
    assert "symbols" in diagnosed(adata).findings["families"].text
    symbols = adata.var_names.to_numpy(object).copy()
    symbols[MARKERS[:5]], symbols[1] = ["MT-CO1", "mt-Nd1", "RPS6KA1", "Xist", "TRBV7-2"], "RPL3"
    adata.var["symbol"] = symbols
    options = {"flavor": "seurat_v3", "n_top_genes": len(MARKERS), "gene_symbols": "symbol"}
    before = diagnosed(adata, **options)
    assert before.families["n_selected"].tolist() == [2, 0, 0, 1, 1]
    assert before.families.loc["RIBOSOMAL", "n_eligible"] == 1
    after = diagnosed(adata, **options, **advised(before, "families", "exclude"))
    assert after.families["n_selected"].sum() == 0
    assert "RPS6KA1" in after.filter.index


def test_genes_that_one_batch_carries(rng):
    counts, batch = typed_counts(rng), np.arange(N_CELLS) // (N_CELLS // 3)
    own = np.arange(N_GENES - 15, N_GENES)
    counts[:, own] = rng.poisson(0.3, (N_CELLS, len(own)))
    counts[np.ix_(batch == 2, own)] *= 30
    selection = glp.select(counts, "pearson_residuals", n_top_genes=75, batch_key=batch)
    diagnosis = glp.diagnose(counts, selection)
    carried = diagnosis.batches["carried_by"].dropna()
    assert len(carried) >= 10
    assert set(carried.index) <= set(own)
    assert set(carried) == {"2"}
    assert "highly_variable_nbatches > 1" in diagnosis.findings["batches"].advice
    kept = selection.genes.query("highly_variable and highly_variable_nbatches > 1").index
    assert not kept.isin(carried.index).any()
    assert (kept < N_MARKERS).sum() >= 0.9 * N_MARKERS


@pytest.mark.parametrize("flavor", ["glp", "glp_neighbors"])
def test_zero_filled_genes_are_found_and_the_advice_clears_them(flavor, rng, monkeypatch):
    monkeypatch.setattr("glp_gpu.common.limits.TABLE_BYTES", 128 * N_GENES)
    whole = annotated(typed_counts(rng))
    lost = np.argsort(-whole.X.getnnz(axis=0), kind="stable")[:200:5]
    has = ~np.isin(np.arange(N_GENES), lost)
    parts = {"a": whole[:160].copy(), "b": whole[160:320].copy(), "c": whole[320:, has].copy()}
    joined = anndata.concat(parts, join="outer", label="part")[:, whole.var_names].copy()
    options = {"flavor": flavor, "n_top_genes": N_MARKERS, "batch_key": "part"}

    diagnosis = diagnosed(joined, **options)
    filled = diagnosis.batches.query("n_zero_batches > 0")
    assert filled["zero_in"].to_dict() == dict.fromkeys(whole.var_names[lost], "c")
    assert "measured=" in diagnosis.findings["batches"].advice
    measured = pd.DataFrame({"a": True, "b": True, "c": has}, whole.var_names)
    for cured in (diagnosed(joined, measured=measured, **options), diagnosed(parts, **options)):
        assert cured.batches["n_zero_batches"].sum() == 0


def test_markers_of_a_type_that_a_batch_lacks_are_not_zero_filled(rng):
    diagnosis = diagnosed(typed_counts(rng), n_top_genes=40, batch_key=np.arange(N_CELLS) % 2)
    assert diagnosis.batches["n_zero_batches"].sum() == 0
