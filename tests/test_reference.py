"""Against the GLP authors' R package."""

import json

import numpy as np
import pandas as pd
import pytest

import glp_gpu as glp
from glp_gpu.common.arrays import to_host
from glp_gpu.flavors.loess import SortedGenes
from glp_gpu.statistics.ordering import best_first
from tests.support import REAL_SETS, ROOT, SHARED

CASES = [*REAL_SETS, "sim_atlas", "sim_deep", "sim_shallow"]
#: Where the method departs from R on purpose: the least that the two top 1,000 share.
DEPARTURES = {
    ("sim_deep", 1): 985,
    ("sim_deep", 2): 985,
    ("cellbench_5cl", 1): 985,
    ("cellbench_rnamix", 1): 995,
    ("kang_ifnb", 1): 1000,
}


def load(name):
    for folder in (ROOT / "tests" / "reference", SHARED / "reference"):
        if (folder / f"{name}.json").exists():
            summary = json.loads((folder / f"{name}.json").read_text())
            return pd.read_csv(folder / f"{name}.csv.gz"), summary
    pytest.skip("this reference result is not beside the checkout")


def top_1000(scores):
    return np.argsort(-np.nan_to_num(np.asarray(scores), nan=-1e9), kind="stable")[:1000]


def fit(backend, genes, n_cells, degree):
    detected, totals = (backend.xp.asarray(genes[[c]].to_numpy(float).T) for c in genes.columns[:2])
    cells = backend.xp.full((1, 1), float(n_cells))
    scores = glp.GLP(degree=degree).score_sums(detected, totals, detected >= 3, cells)
    fields = scores._asdict() | {"order": best_first(scores.score)}
    return {name: to_host(values)[0] for name, values in fields.items() if values is not None}


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("name", CASES)
def test_both_devices_agree_with_r_and_each_other(name, degree):
    genes, summary = load(name)
    expected, eligible = summary[f"degree_{degree}"], genes["detected"].to_numpy() >= 3
    backends = map(glp.backends.backend_for, ["cpu", "gpu"])
    cpu, gpu = (fit(backend, genes, summary["n_cells"], degree) for backend in backends)

    for found in (cpu, gpu):
        assert found["span"] == expected["span"]
        usable = ~np.isnan(found["bic"])
        assert found["spans"][usable].tolist() == [each["span"] for each in expected["fits"]]
        bic = [each["bic"] for each in expected["fits"]]
        np.testing.assert_allclose(found["bic"][usable], bic, rtol=1e-9)
        shared = np.intersect1d(found["order"][:1000], top_1000(genes[f"score_{degree}"]))
        assert len(shared) >= DEPARTURES.get((name, degree), 1000)
        if (name, degree) not in DEPARTURES:
            assert (found["outlier"] == (genes[f"weight_{degree}"] == 0))[eligible].all()
            np.testing.assert_allclose(found["score"], genes[f"score_{degree}"], rtol=0, atol=1e-6)
            np.testing.assert_allclose(found["trend"], genes[f"trend_{degree}"], rtol=1e-6)

    np.testing.assert_array_equal(gpu["outlier"], cpu["outlier"])
    np.testing.assert_array_equal(gpu["order"][:1000], cpu["order"][:1000])
    tolerance = 1e-8 if degree == 1 else 1e-6
    np.testing.assert_allclose(gpu["score"], cpu["score"], rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", CASES)
def test_knot_counts_traces_and_errors(name):
    genes, summary = load(name)
    x, y = (genes[[column]].to_numpy(float).T for column in ("detected", "total"))
    axis = SortedGenes(x, y, x >= 3)
    for degree in (1, 2):
        expected = pd.DataFrame(summary[f"degree_{degree}"]["fits"])
        knots = axis.knots(np.array([expected["span"]]), 0.01)
        fits = axis.fit(knots, degree)
        rss, trace = axis.backend.fits.fit_errors(axis.x, axis.y, axis.n, knots, fits)
        np.testing.assert_array_equal(knots.counts[0], expected["knots"])
        np.testing.assert_allclose(trace[0], expected["trace"], rtol=1e-9)
        np.testing.assert_allclose(rss[0] / summary["n_cells"] ** 2, expected["rss"], rtol=1e-9)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
@pytest.mark.parametrize("name", REAL_SETS)
def test_real_data_gives_the_authors_genes(real_data, name):
    adata = real_data(name)
    genes, summary = load(name)
    selection = glp.select(adata, glp.GLP(degree=2))
    assert selection.params["span"] == summary["degree_2"]["span"]
    assert set(selection.top) == set(top_1000(genes["score_2"]))
    np.testing.assert_allclose(selection.genes["hvg_score"], genes["score_2"], rtol=0, atol=1e-6)
    np.testing.assert_array_equal(selection.genes["means"], genes["total"] / adata.n_obs)
