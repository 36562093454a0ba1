"""The genes that mark groups of cells."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .protocol import N_MARKERS


def membership(groups):
    return sp.csr_array(np.unique(groups)[:, None] == groups, dtype=float)


def markers_in_turn(logged, types):
    """All genes: each type's best by a t-test against the rest, then its second, and so on."""
    members, logged = membership(types), logged.astype(float)
    mean = logged.mean(axis=0)
    deviation = np.sqrt(np.maximum(logged.power(2).mean(axis=0) - mean**2, 1e-12))
    # Within a type, this has the order of the t statistic with pooled variance.
    excess = ((members @ logged).toarray() / members.sum(axis=1)[:, None] - mean) / deviation
    return pd.unique(np.argsort(-excess, axis=1, kind="stable").T.ravel())


def ranks_above_zeros(matrix):
    """Each column's ranks, less the rank that its zeros share, so that it stays sparse."""
    ranks = sp.csc_array(matrix, dtype=float, copy=True)
    ranks.eliminate_zeros()
    lengths = np.diff(ranks.indptr)
    columns = np.repeat(np.arange(len(lengths)), lengths)
    among_nonzeros = pd.Series(ranks.data).groupby(columns).rank().to_numpy()
    ranks.data = among_nonzeros + (matrix.shape[0] - lengths[columns] - 1) / 2
    return ranks.tocsr()


def marker_fold_change(data, clusters, n_markers=N_MARKERS):
    """The median log2 fold change over each cluster's top markers, by Wilcoxon's test."""
    members = membership(clusters)
    n_cells, sizes = len(clusters), members.sum(axis=1)[:, None]
    if len(sizes) == 1:
        return np.nan
    rank_sums = (members @ data.ranks).toarray()
    excess = rank_sums - sizes / n_cells * rank_sums.sum(axis=0)
    markers = np.argsort(-excess, axis=1, kind="stable")[:, :n_markers]

    inside = (members @ data.normalized).toarray()
    outside = inside.sum(axis=0) - inside
    change = np.log2((inside / sizes + 1) / (outside / (n_cells - sizes) + 1))
    return np.median(np.take_along_axis(change, markers, axis=1))
