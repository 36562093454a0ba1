"""What is asked of a gene list. Each task turns principal components into named metrics."""

from functools import cache as once
from functools import partial

import numpy as np
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score, silhouette_score

from .clustering import louvain, recovered_share, shared_neighbour_graph
from .embedding import embed, nearest_neighbours, purity
from .integration import integrate, mixing
from .markers import marker_fold_change
from .protocol import SEED, SILHOUETTE_CELLS
from .trajectory import correlation_with_time, diffusion_pseudotime, shortest_paths


def cell_types(data, points):
    """Do neighbours and clusters agree with the labels?"""
    neighbours = nearest_neighbours(points)
    clusters = clusters_of(data, neighbours)
    sample = {"sample_size": SILHOUETTE_CELLS, "random_state": SEED}
    return {
        "purity": purity(data.types, neighbours),
        "ARI": adjusted_rand_score(data.types, clusters),
        "NMI": normalized_mutual_info_score(data.types, clusters),
        "silhouette": silhouette_score(points, data.types, **sample),
        "recovered": recovered_share(data.types, clusters),
        "marker log2FC": marker_fold_change(data, clusters),
        "extra clusters": clusters.max() - data.types.max(),
    }


def harmony(data, points):
    """Do they still agree after integration, and do the batches mix?"""
    neighbours = nearest_neighbours(integrate(points, data.judged_batches))
    return {
        "purity": purity(data.types, neighbours),
        "ARI": adjusted_rand_score(data.types, clusters_of(data, neighbours)),
        "mixing": mixing(data.types, data.judged_batches, neighbours),
    }


def trajectory(data, points):
    """Does pseudotime follow the known times?"""
    return {
        "diffusion": correlation_with_time(diffusion_pseudotime, points, data.times),
        "shortest path": correlation_with_time(shortest_paths, points, data.times),
    }


def clusters_of(data, neighbours):
    return louvain(shared_neighbour_graph(neighbours), data.types.max() + 1)


def judge(data, genes, tasks, dimensions, cache):
    """Yield a task's name, a number of components and the metrics. One PCA serves them all."""
    genes = np.sort(genes)
    components = once(lambda: embed(data.logged[:, genes], max(dimensions)))

    def measure(task, n_components):
        metrics = task(data, np.ascontiguousarray(components()[:, :n_components]))
        return {name: float(value) for name, value in metrics.items()}

    for task in tasks:
        for n in dimensions:
            inputs = [data.fingerprint, genes.tolist(), task.__name__, n]
            yield task.__name__, n, cache.get(inputs, partial(measure, task, n))
