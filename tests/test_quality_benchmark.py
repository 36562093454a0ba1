"""The quality benchmark: its metrics on cases small enough to work out, and the whole protocol."""

import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.stats import mannwhitneyu, ttest_ind

import glp_gpu as glp
from glp_gpu.flavors import FLAVORS
from tests.support import ROOT

igraph = pytest.importorskip("igraph")
for package in ("harmonypy", "scanpy", "sklearn"):
    pytest.importorskip(package)

from sklearn.decomposition import PCA  # noqa: E402
from sklearn.preprocessing import scale  # noqa: E402

from benchmarks.evaluation import (  # noqa: E402
    clustering,
    embedding,
    gene_lists,
    integration,
    markers,
    tables,
    tasks,
)
from benchmarks.evaluation.cache import SETTINGS, Cache  # noqa: E402
from benchmarks.evaluation.data import LabelledSet, judged_cells  # noqa: E402

N_MARKERS = 30


@pytest.fixture
def planted(rng):
    """Three types of 50 cells. The first 30 of 400 genes are their markers."""
    types = np.repeat(np.arange(3), 50)
    means = np.tile(rng.lognormal(-0.5, 0.7, 400), (len(types), 1))
    means[:, :N_MARKERS] = np.where(np.arange(N_MARKERS) % 3 == types[:, None], 8, 0.1)
    return sp.csr_matrix(rng.poisson(means), dtype="f4"), np.array(["B", "NK", "T"])[types]


def metrics_of(data, genes, task=tasks.cell_types, cache=None):
    ((_, _, metrics),) = tasks.judge(data, genes, [task], [10], cache or Cache())
    return metrics


def test_unlabelled_cells_and_one_cell_types_are_left_out():
    labels = pd.Categorical(["B", None, "T", "B", None, "NK", "NK"])
    assert judged_cells(labels).tolist() == [0, 3, 5, 6]
    assert len({0, 3, 5, 6} & set(judged_cells(labels, max_cells=3))) == 3


@pytest.mark.parametrize("shape", [(200, 40), (40, 200), (400, 320), (320, 400)])
def test_components_are_those_of_scikit_learn(rng, shape):
    values = rng.poisson(rng.lognormal(-2, 2, shape[1]), shape).astype(np.float32)
    expected = PCA(5, svd_solver="full").fit_transform(scale(values.astype(float)).clip(max=10))
    found = embedding.embed(sp.csc_array(values), 5)
    assert abs(found) == pytest.approx(abs(expected), abs=0.02)


def test_purity_is_averaged_by_type():
    neighbours = np.array([[1, 2], [0, 2], [0, 3], [4, 0], [0, 1]])
    purity = embedding.purity(np.array([0, 0, 0, 1, 1]), neighbours)
    assert purity == pytest.approx((5 / 6 + 1 / 4) / 2)


def test_the_order_of_the_file_does_not_decide_among_identical_cells():
    points = embedding.embed(sp.csc_array((200, 20), dtype=np.float32), 10)
    assert len(np.unique(embedding.nearest_neighbours(points))) > 150


def test_edges_weigh_the_jaccard_index():
    graph = clustering.shared_neighbour_graph(np.array([[1], [0], [1], [4], [3]]))
    weights = dict(zip(graph.get_edgelist(), graph.es["weight"], strict=True))
    assert weights == pytest.approx({(0, 1): 1, (0, 2): 1 / 3, (1, 2): 1 / 3, (3, 4): 1})


@pytest.mark.parametrize(("wanted", "found"), [(2, 2), (4, 4), (1, 2)])
def test_the_resolution_gives_the_nearest_number_of_clusters(wanted, found):
    pair = igraph.Graph.Full(6) * 2 + [(0, 6), (1, 7)]
    graph = pair * 2
    graph.es["weight"] = 1.0
    assert len(set(clustering.louvain(graph, wanted))) == found


@pytest.mark.parametrize(
    ("types", "clusters", "share"),
    [
        ([0, 0, 1, 1], [1, 1, 0, 0], 1),
        ([0, 0, 1, 1], [0, 0, 0, 0], 2 / 4),
        ([0, 0, 1, 1], [0, 1, 2, 2], 3 / 4),
        # Matching the largest overlap first would give 3 of 7, and a majority vote 5.
        ([0, 0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 0, 0], 4 / 7),
    ],
)
def test_clusters_match_types_one_to_one(types, clusters, share):
    assert clustering.recovered_share(types, clusters) == pytest.approx(share)


def test_sparse_ranks_give_wilcoxon_statistics(rng):
    values = rng.poisson(0.7, (30, 8))
    ranks = markers.ranks_above_zeros(values).toarray()
    expected = mannwhitneyu(values[:10], values[10:]).statistic - 10 * 20 / 2
    assert ranks[:10].sum(axis=0) - ranks.sum(axis=0) / 3 == pytest.approx(expected)


def test_fold_change_is_that_of_each_clusters_top_markers():
    counts = [[6, 1, 9993, 0], [8, 1, 9991, 0], [1, 31, 9968, 0], [0, 31, 9969, 0]]
    data = LabelledSet("four", np.array(counts), list("abab"))
    # The markers are genes 0 and 1, which come first among ties.
    expected = np.median([np.log2((7 + 1) / (0.5 + 1)), np.log2((31 + 1) / (1 + 1))])
    assert markers.marker_fold_change(data, np.array([0, 0, 1, 1]), 1) == pytest.approx(expected)


def test_the_ceiling_takes_each_types_best_genes_in_turn(planted):
    data = LabelledSet("planted", *planted)
    (_, _, ranking), _ = gene_lists.control_lists(data, [N_MARKERS])
    values = data.logged.toarray()
    for k in range(3):
        t = ttest_ind(values[data.types == k], values[data.types != k]).statistic
        assert ranking[k:N_MARKERS:3].tolist() == np.argsort(-t)[: N_MARKERS // 3].tolist()


@pytest.mark.parametrize("batches", [None, np.arange(150) % 2])
def test_a_short_list_is_what_a_user_would_select(planted, batches):
    data = LabelledSet("planted", *planted)
    for n_genes, flavor, genes in gene_lists.flavor_lists(data, FLAVORS, [40, 100], batches):
        if n_genes == 40:
            selection = glp.select(data.counts, flavor, n_top_genes=40, batch_key=batches)
            assert set(genes) == set(selection.top), flavor


def test_markers_recover_planted_types_and_other_genes_do_not(planted):
    data = LabelledSet("planted", *planted)
    good = metrics_of(data, np.arange(N_MARKERS))
    assert [good[name] for name in ("ARI", "NMI", "recovered", "purity")] == pytest.approx([1] * 4)
    assert good["silhouette"] > 0.5

    others = np.arange(N_MARKERS, 2 * N_MARKERS)
    poor = metrics_of(data, others)
    assert poor == metrics_of(data, others)
    assert poor["ARI"] < 0.1
    assert poor["marker log2FC"] < good["marker log2FC"]


def test_harmony_mixes_batches_that_were_apart(rng):
    types, batches = np.repeat(np.arange(3), 100), np.arange(300) % 2
    mixed = rng.normal(size=(300, 10)) + 30 * np.eye(10)[types]
    apart = mixed + 8 * np.eye(10)[5 + batches]
    for points, expected in ((mixed, 1), (apart, 0)):
        mixing = integration.mixing(types, batches, embedding.nearest_neighbours(points))
        assert mixing == pytest.approx(expected, abs=0.05)
    metrics = tasks.harmony(LabelledSet("two", np.ones((300, 1)), types, batches), apart)
    assert metrics["purity"] == metrics["ARI"] == 1
    assert metrics["mixing"] > 0.5


def test_pseudotime_follows_genes_that_change_with_time(rng):
    times = np.repeat(np.arange(10), 15)
    means = np.full((150, 200), 5.0)
    means[:, :40] = 1 + 40 * np.exp(-((times[:, None] - np.linspace(0, 9, 40)) ** 2) / 8)
    means[:, 40] = 1000 - means[:, :40].sum(axis=1)  # So that the totals say nothing of time.
    data = LabelledSet("course", rng.poisson(means), times, times=times)
    assert min(metrics_of(data, np.arange(40), tasks.trajectory).values()) > 0.95
    assert max(metrics_of(data, np.arange(100, 140), tasks.trajectory).values()) < 0.4


def test_the_cache_answers_only_for_the_same_genes_data_and_protocol(
    planted, tmp_path, monkeypatch
):
    counts, labels = planted
    calls = []

    def numbered(data, points):
        calls.append(data)
        return {"call": len(calls)}

    def call(genes, counts=counts, labels=labels):
        data = LabelledSet("planted", counts, labels)
        return metrics_of(data, genes, numbered, Cache(tmp_path / "cache"))["call"]

    assert [call([1, 2, 3]), call([3, 1, 2]), call([1, 2, 4])] == [1, 1, 2]
    assert [call([1, 2, 3], counts=2 * counts), call([1, 2, 3], labels=labels[::-1])] == [3, 4]
    monkeypatch.setitem(SETTINGS, "MAX_SCALED", 5)
    assert call([1, 2, 3]) == 5


def test_methods_are_compared_on_the_sets_that_both_have():
    rows = [("ours", "easy", 0.9), ("ours", "hard", 0.5), ("theirs", "easy", 0.8)]
    runs = pd.DataFrame(rows, columns=["method", "set", "purity"]).assign(genes=50)
    lead = tables.leads(tables.by_set(runs, "purity"), "ours").loc["theirs"]
    assert lead[["sets", "lead", "sets led"]].tolist() == pytest.approx([1, 0.1, 1])
    assert tables.by_size(runs, "purity")[50].to_dict() == pytest.approx({"ours": 0.7})
    shared = tables.by_size(tables.competitors_sets(runs, ["ours"]), "purity")
    assert shared[50].to_dict() == {"ours": 0.9, "theirs": 0.8}


def test_the_script_judges_every_flavor_and_competitor(planted, tmp_path):
    counts, labels = planted
    adata = anndata.AnnData(layers={"counts": counts})
    adata.write_h5ad(tmp_path / "unlabelled.h5ad")
    adata.obs["kind"] = pd.Categorical([None, None, "alone", *labels[3:]])
    adata.obs["batch"] = np.arange(adata.n_obs) % 2
    adata.write_h5ad(tmp_path / "planted.h5ad")
    worst_first = {"position": range(400), "rank": range(400, 0, -1), "selected": [1, 0] * 200}
    for method in ("Backwards", "geneBasisR", "SCMarker"):
        pd.DataFrame(worst_first).to_csv(tmp_path / f"{method}.planted.csv.gz")
    options = "planted.h5ad unlabelled.h5ad --label-key kind --layer counts --competitors . "
    options += "--n-top-genes 50 --csv runs.csv"
    command = [sys.executable, ROOT / "benchmarks" / "quality.py", *options.split()]
    printed = subprocess.check_output(command, cwd=tmp_path, encoding="utf-8")

    runs = pd.read_csv(tmp_path / "runs.csv").set_index(["task", "components", "method"])
    plain, integrated = (runs.sort_index().loc[task, 30] for task in ("cell_types", "harmony"))
    assert set(integrated.index) == {*FLAVORS, "labels", "random"}
    assert set(plain.index) == {*integrated.index, "Backwards", "geneBasisR"}
    assert plain["ARI"]["glp"] == plain["ARI"]["labels"] == 1
    assert plain["ARI"]["Backwards"] < 0.1
    assert plain["selected"]["geneBasisR"] == 200
    assert "the lead of glp_neighbors in purity" in printed
