"""From a gene list to principal components and neighbours, and how alike the neighbours are."""

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh
from sklearn.neighbors import NearestNeighbors

from .protocol import MAX_SCALED, N_NEIGHBOURS, SEED

#: Below this size, a whole eigendecomposition is quicker than Lanczos iteration.
SMALL_MATRIX = 300
#: Far below the distance between any two cells that differ.
JITTER = 1e-4


def scaled(logged):
    """Standardised, capped and centred again."""
    values = logged.toarray()
    values -= values.mean(axis=0, dtype=float).astype(values.dtype)
    deviations = values.std(axis=0)
    values /= np.where(deviations > 0, deviations, 1)
    np.minimum(values, MAX_SCALED, out=values)
    values -= values.mean(axis=0)
    return values


def principal_components(values, n_components):
    """Exact, best first. Randomized PCA is not where the spectrum is flat, as for a poor list."""
    is_wide = values.shape[1] > len(values)
    gram = values @ values.T if is_wide else values.T @ values
    if len(gram) < max(SMALL_MATRIX, 2 * n_components):
        squares, vectors = eigh(gram)
    else:
        start = np.random.default_rng(SEED).standard_normal(len(gram), gram.dtype)
        squares, vectors = eigsh(gram, n_components, v0=start)
    best = np.argsort(-squares)[:n_components]
    if is_wide:
        return vectors[:, best] * np.sqrt(np.maximum(squares[best], 0))
    return values @ vectors[:, best]


def embed(logged, n_components):
    points = principal_components(scaled(logged), n_components)
    # A short list leaves many cells identical. Without jitter, their neighbours would follow the
    # order of the file, which often follows the labels.
    noise = np.random.default_rng(SEED).normal(0, JITTER, points.shape[::-1]).T
    return points + noise


def nearest_neighbours(points):
    search = NearestNeighbors(algorithm="brute").fit(points)
    return search.kneighbors(None, N_NEIGHBOURS - 1, return_distance=False)


def purity(types, neighbours):
    """The share of a cell's neighbours that have its type, averaged by type and then over types."""
    alike = (types[neighbours] == types[:, None]).mean(axis=1)
    return (np.bincount(types, alike) / np.bincount(types)).mean()
