"""Harmony, and how well the batches mix after it."""

import harmonypy
import numpy as np
import pandas as pd
from sklearn.metrics.cluster import contingency_matrix

from .protocol import SEED


def integrate(points, batches):
    table = pd.DataFrame({"batch": pd.Categorical(batches)})
    return harmonypy.run_harmony(points, table, "batch", verbose=False, random_state=SEED).Z_corr


def mixing(types, batches, neighbours):
    """Neighbours from other batches, relative to an even mix of each type: 0 is apart, 1 mixed."""
    types, batches = (np.unique(each, return_inverse=True)[1] for each in (types, batches))
    table = contingency_matrix(types, batches)
    of_type = table.sum(axis=1)[types]
    even = (of_type - table[types, batches]) / np.maximum(of_type - 1, 1)
    return (batches[neighbours] != batches[:, None]).mean() / even.mean()
