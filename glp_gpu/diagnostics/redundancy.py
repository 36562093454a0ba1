"""Which selected genes are near-duplicates of each other.

Sums over random groups of cells correlate as the cells do, so one pass finds the likely pairs.
Only those genes are then read in full.
"""

import numpy as np
from scipy import sparse

from glp_gpu.backends.contracts.passes import Term
from glp_gpu.common.arrays import HostArray
from glp_gpu.common.blocks import SLAB_VALUES
from glp_gpu.diagnostics.answer import NOTABLE_SHARE, Answer, Finding, examples, weighed
from glp_gpu.diagnostics.case import Case

#: Pearson's correlation of log-normalised values.
NEAR_DUPLICATE = 0.9
#: Over this many groups, a near-duplicate's correlation is five standard errors above the screen.
N_GROUPS, SCREEN = 200, 0.8
#: The values that are held at once.
MOST_VALUES = 2 * SLAB_VALUES


def examine_redundancy(case: Case) -> Answer:
    top, used, n_cells = case.selection.top, case.used_cells, case.problem.n_cells
    labels = np.full(len(used), -1)
    labels[used] = np.random.default_rng(0).permutation(n_cells) % N_GROUPS
    sums, scales = case.problem.counts.sums_of_genes(Term.LOG1P, labels, top)
    totals, squares = sums.sum(axis=0).T
    scatter = squares - totals**2 / n_cells
    centred = sums[..., 0] - np.outer(np.bincount(labels[used]), totals / n_cells)
    varying = np.flatnonzero(scatter > 1e-12 * squares)
    worse, better = varying[_likely_pairs(centred[:, varying])]

    products = _products(case, worse, better, scales)
    correlations = products - totals[worse] * totals[better] / n_cells
    # Rounded, so that copies of one gene are tied in any order of summing.
    correlations = np.round(correlations / np.sqrt(scatter[worse] * scatter[better]), 9)
    order = np.lexsort((better, -correlations, worse))
    order = order[correlations[order] >= NEAR_DUPLICATE]
    ranks, firsts = np.unique(worse[order], return_index=True)
    closest = order[firsts]
    columns = {
        "n_cells": case.detecting_cells[ranks],
        "duplicate_of": case.names[top[better[closest]]].to_numpy(),
        "its_rank": better[closest],
        "correlation": correlations[closest],
    }
    table = case.by_gene(ranks, columns)

    if table.empty:
        text = f"No two selected genes have a correlation of {NEAR_DUPLICATE} or more."
        return Answer(table, Finding(text, False))
    pairs = [f"{gene} ≈ {other}" for gene, other in table["duplicate_of"].items()]
    text = (
        f"A better-ranked gene says nearly the same as {len(table):,} of the {len(top):,} selected "
        f"({examples(pairs)}), with a correlation of {NEAR_DUPLICATE} or more."
    )
    advice = (
        "That does clustering little harm. Where each gene must add something, as in a probe set, "
        'use flavor="panel".'
    )
    return Answer(table, weighed(text, len(table) / len(top), NOTABLE_SHARE, advice))


def _likely_pairs(centred: HostArray) -> HostArray:
    """2 × pairs of columns that pass the screen, the later column first."""
    unit = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
    step, pairs = max(1, SLAB_VALUES // max(unit.shape[1], 1)), [np.empty((0, 2), np.int64)]
    for start in range(0, unit.shape[1], step):
        correlations = unit[:, start : start + step].T @ unit[:, : start + step]
        pairs.append(np.argwhere(np.tril(correlations >= SCREEN, start - 1)) + np.array([start, 0]))
    return np.concatenate(pairs).T


def _products(case: Case, first: HostArray, second: HostArray, scales: HostArray) -> HostArray:
    """For pairs of ranks, the sum over cells of the product of their log-normalised values."""
    if not len(first):
        return np.zeros(0)
    ranks, places = np.unique(np.stack([first, second]), return_inverse=True)
    genes, products = case.selection.top[ranks], np.zeros(len(first))
    n_runs = -(-int(case.detecting_cells[ranks].sum()) // MOST_VALUES)
    for cells in np.array_split(np.flatnonzero(case.used_cells), n_runs):
        labels = np.full(len(scales), -1)
        labels[cells] = 0
        found = case.problem.counts.values_of_genes(labels, genes, np.zeros((1, len(genes))))
        values = np.log1p(found.values * scales[found.cells])
        logged = sparse.csr_array((values, (found.cells, found.genes)), (len(scales), len(genes)))
        products += (logged.T @ logged)[tuple(places.reshape(2, -1))]
    return products
