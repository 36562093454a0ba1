"""Which selected genes are near-duplicates of each other.

A sample of each gene's values finds the likely pairs. Only those genes are then read in full.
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
#: The screen reads at least this many values of a gene, or all that it has.
SCREENED_VALUES = 1000
#: Sums over random groups of cells correlate as the cells do, and are quicker to compare. Over
#: this many, a near-duplicate's correlation is some five standard errors above the screen.
N_GROUPS, SCREEN = 200, 0.8
#: The values that are held at once.
MOST_VALUES = 2 * SLAB_VALUES


def examine_redundancy(case: Case) -> Answer:
    top = case.selection.top
    _, scales = case.totals_of_selected(Term.NORMALIZED)
    worse, better = _likely_pairs(case, scales)
    # Rounded, so that copies of one gene are tied in any order of summing.
    correlations = np.round(_correlations(case, worse, better, scales), 9)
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


def _likely_pairs(case: Case, scales: HostArray) -> HostArray:
    """2 × pairs of ranks that pass the screen, the worse one first.

    A gene of level k is read in one cell in 2ᵏ, so rare genes are read in all. The samples are
    nested, and a pair is compared in the smaller of its two.
    """
    top, n_cells = case.selection.top, case.problem.n_cells
    gene_levels = np.log2(np.maximum(case.detecting_cells / SCREENED_VALUES, 1)).astype(int)
    place = np.full(len(scales), -1)
    place[case.used_cells] = np.random.default_rng(0).permutation(n_cells)
    sample_sizes = n_cells >> np.arange(gene_levels.max() + 1)
    cell_levels = np.where(place < 0, -1, np.searchsorted(-sample_sizes, -place) - 1)
    is_read = np.arange(len(sample_sizes))[:, None] >= gene_levels
    found = case.problem.counts.values_of_genes(cell_levels, top, np.where(is_read, 0, np.inf))
    logged, places = np.log1p(found.values * scales[found.cells]), place[found.cells]
    slots = places % N_GROUPS * len(top) + found.genes

    pairs = [np.empty((2, 0), np.int64)]
    for level in np.unique(gene_levels):
        size = int(sample_sizes[level])
        by_slot = np.bincount(slots, logged * (places < size), N_GROUPS * len(top))
        sums = by_slot.reshape(N_GROUPS, -1)
        shares = np.bincount(np.arange(size) % N_GROUPS, minlength=N_GROUPS) / size
        centred = sums - np.outer(shares, sums.sum(axis=0))
        lengths = np.linalg.norm(centred, axis=0)
        # What is left of a constant gene is rounding error.
        unit = centred / np.where(lengths > 1e-9 * sums.max(axis=0), lengths, np.inf)
        rows, columns = (np.flatnonzero(m) for m in (gene_levels == level, gene_levels <= level))
        for some in np.array_split(rows, 1 + len(rows) * len(columns) // SLAB_VALUES):
            first, second = np.nonzero(unit[:, some].T @ unit[:, columns] >= SCREEN)
            pairs.append(np.stack([some[first], columns[second]]))
    better, worse = np.unique(np.sort(np.hstack(pairs), axis=0), axis=1)
    return np.stack([worse, better])[:, worse > better]


def _correlations(case: Case, first: HostArray, second: HostArray, scales: HostArray) -> HostArray:
    """For pairs of ranks, the correlation of their log-normalised values over all cells in use."""
    if not len(first):
        return np.zeros(0)
    ranks, places = np.unique(np.stack([first, second]), return_inverse=True)
    (a, b), genes = places.reshape(2, -1), case.selection.top[ranks]
    products, (totals, squares) = np.zeros(len(first)), np.zeros((2, len(genes)))
    n_runs = -(-int(case.detecting_cells[ranks].sum()) // MOST_VALUES)
    for cells in np.array_split(np.flatnonzero(case.used_cells), n_runs):
        labels = np.full(len(scales), -1)
        labels[cells] = 0
        found = case.problem.counts.values_of_genes(labels, genes, np.zeros((1, len(genes))))
        values = np.log1p(found.values * scales[found.cells])
        logged = sparse.csr_array((values, (found.cells, found.genes)), (len(scales), len(genes)))
        products += (logged.T @ logged)[a, b]
        totals += np.bincount(found.genes, values, len(genes))
        squares += np.bincount(found.genes, values**2, len(genes))
    scatter = squares - totals**2 / case.problem.n_cells
    spread = np.sqrt(np.where(scatter > 1e-12 * squares, scatter, np.inf))
    products -= totals[a] * totals[b] / case.problem.n_cells
    return np.asarray(products / (spread[a] * spread[b]))
