"""A labelled data set, with the work that every gene list shares."""

import warnings
from functools import cached_property

import anndata
import joblib
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from .markers import ranks_above_zeros
from .protocol import CELL_TOTAL, MAX_CELLS, SEED


class LabelledSet:
    """`counts` and `batches` cover all cells. The other attributes cover those that are judged."""

    def __init__(self, name, counts, labels, batches=None, times=None):
        self.name, self.counts, self.batches = name, sp.csr_array(counts), batches
        self.judged = judged_cells(labels)
        self.types = codes(np.asarray(labels, str)[self.judged])
        self.judged_batches = None if batches is None else codes(batches)[self.judged]
        self.times = None if times is None else np.asarray(times, float)[self.judged]

    @cached_property
    def normalized(self):
        return normalize(self.counts[self.judged].astype(np.float32), "l1") * CELL_TOTAL

    @cached_property
    def logged(self):
        return self.normalized.tocsc().log1p()

    @cached_property
    def ranks(self):
        return ranks_above_zeros(self.logged)

    @cached_property
    def fingerprint(self):
        arrays = (self.counts.data, self.counts.indices, self.counts.indptr)
        return joblib.hash((*arrays, self.judged, self.types, self.judged_batches, self.times))


def codes(labels):
    return np.unique(np.asarray(labels, str), return_inverse=True)[1]


def judged_cells(labels, max_cells=MAX_CELLS):
    """The positions of the cells that have a label and share it, or of a sample of them."""
    labels = pd.Series(np.asarray(labels, object))
    usable = np.flatnonzero(labels.notna() & labels.duplicated(keep=False))
    return np.sort(np.random.default_rng(SEED).permutation(usable)[:max_cells])


def read_labelled(path, layer, label_key, batch_key, time_key):
    """None if the file has no labels. Batches and times are optional."""
    with warnings.catch_warnings(action="ignore"):  # Genes go by position, so names may repeat.
        adata = anndata.read_h5ad(path)
    if label_key not in adata.obs:
        return None
    counts = adata.X if layer is None else adata.layers[layer]
    return LabelledSet(path.stem, counts, *map(adata.obs.get, (label_key, batch_key, time_key)))
