"""Seurat's clustering, at the resolution that gives as many clusters as there are types."""

import random

import igraph
import numpy as np
import scipy.sparse as sp
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix

from .protocol import (
    FIRST_RESOLUTION,
    HIGHEST_RESOLUTION,
    LOWEST_RESOLUTION,
    MAX_TRIALS,
    MIN_JACCARD,
    SEED,
)


def shared_neighbour_graph(neighbours):
    """Edges weighted by the Jaccard index of two neighbourhoods, which include their own cell."""
    n_cells = len(neighbours)
    members = np.c_[np.arange(n_cells), neighbours]
    k = members.shape[1]
    near = sp.csr_array((np.ones(members.size), members.ravel(), k * np.arange(n_cells + 1)))
    shared = sp.triu(near @ near.T, 1, "coo")
    jaccard = shared.data / (2 * k - shared.data)
    kept = jaccard >= MIN_JACCARD
    edges = zip(shared.row[kept].tolist(), shared.col[kept].tolist(), strict=True)
    return igraph.Graph(n_cells, edges, edge_attrs={"weight": jaccard[kept].tolist()})


def louvain(graph, n_clusters):
    """Search for a resolution that gives `n_clusters`. If no trial does, take the nearest."""
    low, resolution, high, trials = LOWEST_RESOLUTION, FIRST_RESOLUTION, HIGHEST_RESOLUTION, []
    for _ in range(MAX_TRIALS):
        random.seed(SEED)  # igraph draws from this generator.
        trials.append(graph.community_multilevel("weight", resolution=resolution))
        found = len(trials[-1])
        if found == n_clusters:
            break
        low, high = (resolution, high) if found < n_clusters else (low, resolution)
        # Clusters multiply about as the resolution's cube root. Bisect if that guess is ruled out.
        resolution *= (n_clusters / found) ** 3
        if not low * 1.01 < resolution < high / 1.01:
            resolution = np.sqrt(low * high)
    return np.array(min(trials, key=lambda trial: abs(len(trial) - n_clusters)).membership)


def recovered_share(types, clusters):
    """The share of cells in the right cluster, under the best one-to-one matching."""
    table = contingency_matrix(types, clusters)
    return table[linear_sum_assignment(table, maximize=True)].sum() / len(types)
