"""Diffusion pseudotime, against the known order of the cells."""

import anndata
import numpy as np
from scipy.stats import spearmanr

from .protocol import MAX_ROOTS, N_NEIGHBOURS


def pseudotime_correlation(points, times):
    """Spearman's correlation with `times`, averaged over roots in the first stage."""
    import scanpy as sc  # It takes seconds to load, and few sets have times.

    cells = anndata.AnnData(points)
    # A Gaussian kernel over all pairs, since distinct stages would split a neighbour graph.
    sc.pp.neighbors(cells, N_NEIGHBOURS, use_rep="X", method="gauss", knn=False)
    sc.tl.diffmap(cells)
    correlations = []
    for root in np.flatnonzero(times == times.min())[:MAX_ROOTS]:
        cells.uns["iroot"] = root
        sc.tl.dpt(cells)
        correlations.append(spearmanr(cells.obs["dpt_pseudotime"], times).statistic)
    return np.mean(correlations)
