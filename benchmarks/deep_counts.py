"""Planted markers at rising depth: where GLP starts to lose them, and so where it must warn.

python benchmarks/deep_counts.py
"""

import warnings
from itertools import product

import numpy as np
import pandas as pd

import glp_gpu as glp

N_TYPES, N_MARKERS, N_TOP_GENES = 6, 150, 300
#: The spread of the genes' log levels, and the overdispersion of the counts.
SHAPES = ((2.2, 0.1), (1.5, 0.1), (2.2, 0.5))
DEPTHS, SEEDS = (2, 4, 6, 9, 14, 25, 60), range(3)
SATURATED_SHARES = (0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.45, 1)


def planted(depth, seed=0, spread=2.2, dispersion=0.1, n_cells=300, n_genes=5000):
    """Negative-binomial counts with a mean of `depth`, and the genes that mark a type."""
    rng = np.random.default_rng(seed)
    level = rng.normal(0, spread, n_genes)
    markers = rng.choice(np.flatnonzero(level > np.quantile(level, 0.4)), N_MARKERS, replace=False)
    profiles = np.tile(level, (N_TYPES, 1))
    profiles[:, markers] -= 1.5
    profiles[np.arange(N_MARKERS) % N_TYPES, markers] += rng.uniform(2.5, 4, N_MARKERS)
    profiles = np.exp(profiles) * (depth / np.exp(profiles).mean())
    means = profiles[rng.integers(N_TYPES, size=n_cells)] * rng.lognormal(0, 0.3, (n_cells, 1))
    rates = means * rng.gamma(1 / dispersion, dispersion, means.shape)
    return rng.poisson(rates).astype(np.float32), markers


def trial(counts, markers):
    """The share of saturated genes, and the markers that GLP and `seurat_v3` find."""
    lists = [glp.select(counts, flavor, n_top_genes=N_TOP_GENES) for flavor in ("glp", "seurat_v3")]
    ratios = lists[0].genes.query("hvg_eligible")["positive_ratio"]
    return (ratios > 0.99).mean(), *(np.isin(markers, each.top).sum() for each in lists)


def main():
    from harness import print_header, print_row

    with warnings.catch_warnings(action="ignore"):
        cases = product(DEPTHS, SEEDS, SHAPES)
        trials = [trial(*planted(depth, seed, *shape)) for depth, seed, shape in cases]
    table = pd.DataFrame(trials, columns=["saturated", "glp", "seurat_v3"])
    print_header(
        "genes in over 99% of cells", "data sets", f"GLP, of {N_MARKERS} markers", "seurat_v3"
    )
    for shares, rows in table.groupby(pd.cut(table["saturated"], SATURATED_SHARES), observed=True):
        found = (f"{rows[flavor].mean():.0f}" for flavor in ("glp", "seurat_v3"))
        print_row(f"{shares.left:.0%} to {shares.right:.0%}", len(rows), *found)


if __name__ == "__main__":
    main()
