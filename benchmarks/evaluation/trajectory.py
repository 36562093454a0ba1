"""Two kinds of pseudotime, against the known order of the cells. Each is roots × cells."""

import anndata
import numpy as np
from scipy.sparse.csgraph import dijkstra, minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr
from sklearn.neighbors import kneighbors_graph

from .protocol import MAX_ROOTS, N_NEIGHBOURS


def diffusion_pseudotime(points, roots):
    import scanpy as sc  # It takes seconds to load, and few sets have times.

    cells = anndata.AnnData(points)
    # A Gaussian kernel over all pairs, since distinct stages would split a neighbour graph.
    sc.pp.neighbors(cells, N_NEIGHBOURS, use_rep="X", method="gauss", knn=False)
    sc.tl.diffmap(cells)
    for root in roots:
        cells.uns["iroot"] = root
        sc.tl.dpt(cells)
        yield cells.obs["dpt_pseudotime"].to_numpy()


def shortest_paths(points, roots):
    """Through the neighbour graph, whose islands a minimum spanning tree joins."""
    graph = kneighbors_graph(points, N_NEIGHBOURS - 1, mode="distance")
    tree = minimum_spanning_tree(squareform(pdist(points)))
    return dijkstra(graph.maximum(tree), directed=False, indices=roots)


def correlation_with_time(pseudotime, points, times):
    """Spearman's, averaged over roots in the first stage."""
    roots = np.flatnonzero(times == times.min())[:MAX_ROOTS]
    return np.mean([spearmanr(order, times).statistic for order in pseudotime(points, roots)])
