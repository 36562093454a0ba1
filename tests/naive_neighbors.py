"""The neighbour flavors, step by step on dense matrices."""

from types import SimpleNamespace

import numpy as np
from scipy.spatial.distance import cdist

import glp_gpu as glp


def seed_genes(counts, n_seed_genes, among=None):
    """GLP's best, and the eligible genes."""
    eligible = (counts > 0).sum(axis=0) >= 3
    among = eligible if among is None else eligible & among
    if among.sum() <= n_seed_genes:
        return np.flatnonzero(among), eligible
    return glp.select(counts, n_top_genes=n_seed_genes, mask_var=among).top, eligible


def sketch_cells(counts, totals, seeds, size, rng):
    cells = np.flatnonzero(totals > 0)
    if len(cells) <= size:
        return cells
    sought = set()
    for gene in seeds[:size]:
        order = cells[np.argsort(-counts[cells, gene], kind="stable")]
        first = order[: max(1, size // (2 * len(seeds)))]
        sought.update(first[counts[first, gene] > 0])
    others = np.setdiff1d(cells, list(sought))
    drawn = rng.choice(len(others), size - len(sought), replace=False, shuffle=False)
    return np.sort([*sought, *others[drawn]])


def standardised(values):
    """NaN stands for a value that was not measured."""
    deviation = np.nanstd(values, axis=0)
    deviation[deviation < 1e-9] = np.inf
    return np.minimum((values - np.nanmean(values, axis=0)) / deviation, 10)


def centred_by_batch(values, batches):
    centred = values.copy()
    for batch in np.unique(batches):
        centred[batches == batch] -= values[batches == batch].mean(axis=0)
    return np.nan_to_num(centred)


def nearest(points, k):
    distances = cdist(points, points, "sqeuclidean")
    distances = np.round(distances / distances.max(), 13)
    np.fill_diagonal(distances, np.inf)
    return np.argsort(distances, axis=1, kind="stable")[:, :k]


def neighborhood(counts, flavor, batches=None, measured=None, draw=None, totals=None):
    """`measured` is cells × genes, and `draw` a mask of cells."""
    counts = np.asarray(counts, float)
    totals = counts.sum(axis=1) if totals is None else totals
    batches = np.zeros(len(counts)) if batches is None else np.asarray(batches)
    measured = np.ones(counts.shape, bool) if measured is None else measured
    counts, rng = counts * measured, np.random.default_rng(flavor.seed)
    seeds, eligible = seed_genes(counts, flavor.n_seed_genes, measured.all(axis=0))
    cells = sketch_cells(counts, totals, seeds, flavor.n_sketch_cells, rng)
    if draw is not None:
        seeds, eligible = seed_genes(counts[draw], flavor.n_seed_genes, measured[draw].all(axis=0))
        cells = cells[draw[cells]]
    totals, batches = totals[cells], batches[cells]
    values = np.log1p(counts[cells] * np.median(totals) / totals[:, None])
    values[~measured[cells]] = np.nan

    scaled = standardised(values[:, np.sort(seeds)])
    scaled -= scaled.mean(axis=0)
    n_pcs = min(flavor.n_pcs, len(cells) // 10, max(1, len(seeds) // 4))
    axes = rng.standard_normal((len(seeds), min(n_pcs + 10, len(seeds))))
    for _ in range(5):
        axes = np.linalg.qr(scaled.T @ (scaled @ axes))[0]
    left, sizes, _ = np.linalg.svd(scaled @ axes, full_matrices=False)
    neighbors = nearest((left * sizes)[:, :n_pcs], min(flavor.n_neighbors, len(cells) // 10))

    centred = centred_by_batch(values, batches)
    squares = (centred**2).sum(axis=0)
    products = (centred * sum(centred[each] for each in neighbors.T)).sum(axis=0)
    scores = products / neighbors.shape[1] / np.where(squares > 1e-18, squares, np.inf)
    scores[~eligible] = np.nan
    return SimpleNamespace(
        cells=cells, values=values, batches=batches, neighbors=neighbors, scores=scores
    )


def panel(found, n_genes, n_candidates, include=()):
    """The genes in the order of choice and their shares, by a least-squares fit at each step."""
    targets = np.argsort(-found.scores, kind="stable")[:n_candidates]
    targets = np.sort(targets[~np.isnan(found.scores[targets])])
    values = centred_by_batch(standardised(found.values), found.batches)
    means = values[:, targets][found.neighbors].mean(axis=1)
    chosen, shares = [], []
    for step in range(n_genes):
        pool = np.array(include if step < len(include) else targets)
        own, basis = values[:, pool], values[:, chosen]
        left = own - basis @ np.linalg.lstsq(basis, own)[0] if chosen else own
        squares = (left**2).sum(axis=0)
        usable = squares > 1e-6 * (own**2).sum(axis=0) + 1e-18
        gains = ((means.T @ left) ** 2).sum(axis=0) / np.where(usable, squares, np.inf)
        chosen.append(pool[gains.argmax()])
        shares.append(gains.max() / (means**2).sum())
    return np.array(chosen), np.array(shares)
