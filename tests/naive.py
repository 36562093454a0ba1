"""The methods written the slow and obvious way, sharing no code with the package."""

import math

import numpy as np
from scipy.interpolate import CubicHermiteSpline


def knots(x, span):
    leaf, pad = math.floor(len(x) * span * 0.2), 0.005 * (x[-1] - x[0])

    def inner(low, high, a, b):
        if high - low + 1 <= leaf:
            return []
        cut = middle = (low + high) // 2
        for attempt in range(2 * len(x)):
            m = middle + (attempt + 1) // 2 * (1 if attempt % 2 else -1)
            if not low <= m < high:
                break
            if x[m] != x[m + 1]:
                cut = m
                break
        if x[cut] in (a, b):
            return []
        return [*inner(low, cut, a, x[cut]), x[cut], *inner(cut + 1, high, x[cut], b)]

    a, b = x[0] - pad, x[-1] + pad
    return np.array([a, *inner(0, len(x) - 1, a, b), b])


def smoother(x, span, degree, kept=None):
    """The matrix that turns y into the fit at sorted x, or None if the span is not usable."""
    q = min(len(x), math.floor(len(x) * span + 1e-5))
    if q < 20:
        return None
    at = knots(x, span)
    values, slopes = np.zeros((2, len(at), len(x)))
    for k, knot in enumerate(at):
        radius = np.sort(abs(x - knot))[q - 1]
        if radius == 0:
            return None
        near = (abs(x - knot) < radius) & (True if kept is None else kept)
        if near.any():
            u = (x[near] - knot) / radius
            root = np.sqrt((1 - abs(u) ** 3) ** 3)
            powers = np.vander(u, min(degree + 1, len(set(u))), increasing=True)
            solution = np.linalg.pinv(powers * root[:, None], rcond=0) * root
            values[k, near] = solution[0]
            slopes[k, near] = solution[1] / radius if len(solution) > 1 else 0
    fitted = np.flatnonzero(values.any(axis=1))
    values = values[[fitted[np.argmin(abs(at[fitted] - knot))] for knot in at]]
    return CubicHermiteSpline(at, values, slopes)(x)


def window_mad(x, residuals):
    windows = (residuals[10 * abs(x - own) <= x[-1] - x[0]] for own in x)
    return np.array([np.median(abs(window - np.median(window))) for window in windows])


def rolling_score(excess, y):
    scores = np.zeros(len(y))
    for i in range(len(y)):
        window = excess[max(i - 100, 0) : i + 101]
        if window.std(ddof=1) > 1e-9 * y[i]:
            scores[i] = (excess[i] - window.mean()) / window.std(ddof=1)
    return scores


def glp(counts, degree=1):
    """The scores and the span for a dense matrix."""
    detected, n_cells = (counts > 0).sum(axis=0), len(counts)
    genes = np.flatnonzero(detected >= 3)
    genes = genes[np.argsort(detected[genes], kind="stable")]
    x, y, n = detected[genes].astype(float), counts.sum(axis=0, dtype=float)[genes], len(genes)
    bic = {}
    for spans in (np.arange(1, 11) / 100, np.arange(1, 10) / 10):
        for span in () if bic else spans:
            if (matrix := smoother(x, span, degree)) is not None:
                rss = (((y - matrix @ y) / n_cells) ** 2).sum()
                bic[span] = n * np.log(rss / n) + np.log(n) * np.trace(matrix)
    span = min(span for span in bic if bic[span] <= min(bic.values()) + 1e-6)
    residuals = y - smoother(x, span, degree) @ y
    outlier = residuals > 6 * 1.4826 * window_mad(x, residuals) + 1e-9 * y
    kept = ~(outlier | (100 * x > 99 * n_cells))
    scores = np.full(counts.shape[1], np.nan)
    scores[genes] = rolling_score(y - smoother(x, span, degree, kept) @ y, y)
    return scores, span


def normalized(counts):
    totals = counts.sum(axis=1, keepdims=True, dtype=float)
    return counts * (1e4 / np.where(totals > 0, totals, 1))


def expectation(counts):
    return np.outer(counts.sum(axis=1, dtype=float), counts.sum(axis=0, dtype=float)) / counts.sum()


def merged_order(scores, n_top, measured=None):
    """The order of genes from batches × genes scores, and each gene's number of votes."""
    ranks = [[] for _ in scores.T]
    votes = np.zeros(scores.shape[1])
    for row in scores:
        order = np.argsort(-np.nan_to_num(row, nan=-1e30).astype("f4"), kind="stable")[:n_top]
        for rank, gene in enumerate(order[~np.isnan(row[order])]):
            ranks[gene].append(rank)
            votes[gene] += 1
    if measured is not None:
        votes /= np.maximum(measured.sum(axis=0), len(scores) / 2)

    def key(gene):
        median = np.median(ranks[gene]) if ranks[gene] else 0
        return -votes[gene], median, -np.float32(np.nanmean(scores[:, gene])), gene

    eligible = np.flatnonzero(~np.isnan(scores).all(axis=0))
    return sorted(eligible, key=key), [len(own) for own in ranks]
