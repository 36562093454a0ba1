"""The quality benchmark: its metrics on cases small enough to work out, and the whole protocol."""

import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.stats import mannwhitneyu

from glp_gpu.flavors import FLAVORS
from tests.support import ROOT

igraph = pytest.importorskip("igraph")
pytest.importorskip("sklearn")

from benchmarks import clustering  # noqa: E402

N_MARKERS = 30


@pytest.fixture
def planted(rng):
    """Three types of 50 cells. The first 30 of 400 genes are their markers."""
    types = np.repeat(np.arange(3), 50)
    means = np.tile(rng.lognormal(-0.5, 0.7, 400), (len(types), 1))
    means[:, :N_MARKERS] = np.where(np.arange(N_MARKERS) % 3 == types[:, None], 8, 0.1)
    return sp.csr_matrix(rng.poisson(means), dtype="f4"), np.array(["B", "NK", "T"])[types]


def test_unlabelled_cells_and_one_cell_types_are_left_out():
    labels = pd.Categorical(["B", None, "T", "B", None, "NK", "NK"])
    assert np.flatnonzero(clustering.usable_cells(labels)).tolist() == [0, 3, 5, 6]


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


def test_purity_is_by_type():
    neighbours = np.array([[1, 2], [0, 2], [0, 3], [4, 0], [0, 1]])
    purity = clustering.purity_by_type(np.array([0, 0, 0, 1, 1]), neighbours)
    assert purity == pytest.approx([5 / 6, 1 / 4])


def test_edges_weigh_the_jaccard_index():
    graph = clustering.shared_neighbour_graph(np.array([[1], [0], [1], [4], [3]]))
    weights = dict(zip(graph.get_edgelist(), graph.es["weight"], strict=True))
    assert weights == pytest.approx({(0, 1): 1, (0, 2): 1 / 3, (1, 2): 1 / 3, (3, 4): 1})


def test_sparse_ranks_give_wilcoxon_statistics(rng):
    values = rng.poisson(0.7, (30, 8))
    ranks = clustering.ranks_above_zeros(values).toarray()
    expected = mannwhitneyu(values[:10], values[10:]).statistic - 10 * 20 / 2
    assert ranks[:10].sum(axis=0) - ranks.sum(axis=0) / 3 == pytest.approx(expected)


def test_fold_change_is_that_of_each_clusters_top_markers():
    counts = [[6, 1, 9993], [8, 1, 9991], [1, 31, 9968], [0, 31, 9969]]
    counts = np.c_[counts, np.zeros(4)]
    cells = clustering.LabelledCells(counts, list("abab"))
    # The markers are genes 0 and 1, which come first among ties.
    expected = np.median([np.log2((7 + 1) / (0.5 + 1)), np.log2((31 + 1) / (1 + 1))])
    assert cells.marker_fold_change(np.array([0, 0, 1, 1]), 1) == pytest.approx(expected)


@pytest.mark.parametrize(("wanted", "found"), [(2, 2), (4, 4), (1, 2)])
def test_the_resolution_gives_the_nearest_number_of_clusters(wanted, found):
    pair = igraph.Graph.Full(6) * 2 + [(0, 6), (1, 7)]
    graph = pair * 2
    graph.es["weight"] = 1.0
    assert len(set(clustering.louvain(graph, wanted, seed=0))) == found


def test_markers_recover_planted_types_and_other_genes_do_not(planted):
    cells = clustering.LabelledCells(*planted)
    (good,) = cells.evaluate(np.arange(N_MARKERS), seeds=[0])
    assert [good[name] for name in ("ARI", "NMI", "recovered", "purity")] == pytest.approx([1] * 4)
    assert good["silhouette"] > 0.5

    poor, again = cells.evaluate(np.arange(N_MARKERS, 2 * N_MARKERS), seeds=[0, 0])
    assert poor == again
    assert poor["ARI"] < 0.1
    assert poor["marker log2FC"] < good["marker log2FC"]


def test_the_script_scores_every_flavor_on_the_labelled_cells(planted, tmp_path):
    counts, labels = planted
    adata = anndata.AnnData(layers={"counts": counts})
    adata.obs["kind"] = pd.Categorical([None, None, "alone", *labels[3:]])
    adata.write_h5ad(tmp_path / "planted.h5ad")
    options = (
        "--label-key kind --layer counts --n-top-genes 60 --n-seeds 2 --details --csv runs.csv"
    )
    command = [sys.executable, ROOT / "benchmarks" / "quality.py", "planted.h5ad", *options.split()]
    printed = subprocess.check_output(command, cwd=tmp_path, encoding="utf-8")

    ari = pd.read_csv(tmp_path / "runs.csv").pivot(index="seed", columns="method", values="ARI")
    assert set(ari.columns) == {*FLAVORS, "random"}
    assert ari["glp"].tolist() == [1, 1]
    assert "| method | B | NK | T |" in printed
