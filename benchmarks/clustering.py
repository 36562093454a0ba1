"""The GLP paper's protocol: cluster the cells on a gene list, and compare with their labels."""

import random

import igraph
import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.optimize import linear_sum_assignment
from scipy.stats import rankdata
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score, silhouette_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler, normalize

N_COMPONENTS, N_NEIGHBOURS, N_MARKERS = 10, 20, 50
#: Seurat's defaults, for what the protocol leaves open.
CELL_TOTAL, MAX_SCALED, MIN_JACCARD = 1e4, 10, 1 / 15
LOWEST_RESOLUTION, HIGHEST_RESOLUTION, MAX_TRIALS = 0.002, 20.0, 14


def usable_cells(labels):
    """The cells that have a label, and share it with another cell."""
    labels = pd.Series(np.asarray(labels, object))
    return (labels.notna() & labels.duplicated(keep=False)).to_numpy()


class LabelledCells:
    """One data set, with the work that every gene list shares."""

    def __init__(self, counts, labels):
        self.type_names, self.types = np.unique(np.asarray(labels, str), return_inverse=True)
        self.normalized = normalize(sp.csr_array(counts, dtype=np.float32), "l1") * CELL_TOTAL
        self.logged = self.normalized.tocsc().log1p()
        self.ranks = ranks_above_zeros(self.logged)

    def evaluate(self, genes, seeds):
        """One row of metrics a seed. The seeds share the graph, and differ in Louvain's order."""
        points = embed(self.logged[:, genes].toarray())
        neighbours = NearestNeighbors().fit(points).kneighbors(None, N_NEIGHBOURS - 1, False)
        graph = shared_neighbour_graph(neighbours)
        purity = purity_by_type(self.types, neighbours)
        of_embedding = {
            "silhouette": silhouette_score(points, self.types),
            "purity": purity.mean(),
            "purity by type": dict(zip(self.type_names, purity, strict=True)),
        }
        for seed in seeds:
            clusters = louvain(graph, len(self.type_names), seed)
            yield of_embedding | {
                "seed": seed,
                "ARI": adjusted_rand_score(self.types, clusters),
                "NMI": normalized_mutual_info_score(self.types, clusters),
                "recovered": recovered_share(self.types, clusters),
                "marker log2FC": self.marker_fold_change(clusters),
                "extra clusters": clusters.max() + 1 - len(self.type_names),
            }

    def marker_fold_change(self, clusters, n_markers=N_MARKERS):
        """The median log2 fold change over each cluster's top markers, by Wilcoxon's test."""
        members = sp.csr_array(np.unique(clusters)[:, None] == clusters, dtype=float)
        n_cells, sizes = len(clusters), members.sum(axis=1)[:, None]
        if len(sizes) == 1:
            return np.nan
        rank_sums = (members @ self.ranks).toarray()
        excess = rank_sums - sizes / n_cells * rank_sums.sum(axis=0)
        markers = np.argsort(-excess, axis=1, kind="stable")[:, :n_markers]

        inside = (members @ self.normalized).toarray()
        outside = inside.sum(axis=0) - inside
        change = np.log2((inside / sizes + 1) / (outside / (n_cells - sizes) + 1))
        return np.median(np.take_along_axis(change, markers, axis=1))


def ranks_above_zeros(matrix):
    """Each column's ranks, less the rank that its zeros share, so that it stays sparse."""
    ranks = sp.csc_array(matrix, dtype=float, copy=True)
    ranks.eliminate_zeros()
    for column in np.split(ranks.data, ranks.indptr[1:-1]):
        column[:] = rankdata(column) + (matrix.shape[0] - len(column) - 1) / 2
    return ranks.tocsr()


def embed(logged):
    scaled = np.minimum(StandardScaler().fit_transform(logged), MAX_SCALED)
    # Randomized PCA is inexact where the spectrum is flat, as it is for a poor list.
    return PCA(N_COMPONENTS, svd_solver="arpack", random_state=0).fit_transform(scaled)


def shared_neighbour_graph(neighbours):
    """Edges weighted by the Jaccard index of two neighbourhoods, which include their own cell."""
    n_cells = len(neighbours)
    members = np.c_[np.arange(n_cells), neighbours]
    k = members.shape[1]
    near = sp.csr_array((np.ones(members.size), members.ravel(), k * np.arange(n_cells + 1)))
    shared = sp.triu(near @ near.T, 1, "coo")
    jaccard = shared.data / (2 * k - shared.data)
    kept = jaccard >= MIN_JACCARD
    edges = np.c_[shared.row, shared.col][kept]
    return igraph.Graph(n_cells, edges, edge_attrs={"weight": jaccard[kept].tolist()})


def louvain(graph, n_clusters, seed):
    """Bisect the resolution for `n_clusters`. If no trial gives that many, take the nearest."""
    low, high, trials = LOWEST_RESOLUTION, HIGHEST_RESOLUTION, []
    for _ in range(MAX_TRIALS):
        resolution = np.sqrt(low * high)
        random.seed(seed)  # igraph draws from this generator.
        trials.append(graph.community_multilevel("weight", resolution=resolution))
        if len(trials[-1]) == n_clusters:
            break
        low, high = (resolution, high) if len(trials[-1]) < n_clusters else (low, resolution)
    return np.array(min(trials, key=lambda trial: abs(len(trial) - n_clusters)).membership)


def recovered_share(types, clusters):
    """The share of cells in the right cluster, under the best one-to-one matching."""
    table = contingency_matrix(types, clusters)
    return table[linear_sum_assignment(table, maximize=True)].sum() / len(types)


def purity_by_type(types, neighbours):
    """For each type, the share of its cells' neighbours that have that type."""
    alike = (types[neighbours] == types[:, None]).mean(axis=1)
    return np.bincount(types, alike) / np.bincount(types)
