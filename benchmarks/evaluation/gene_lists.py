"""The lists to judge: each flavor's, each competitor's, and two controls."""

import warnings

import numpy as np
import pandas as pd

import glp_gpu as glp

from .markers import markers_in_turn
from .protocol import SEED

CONTROLS = ("labels", "random")
#: These rank only the genes that they select, so their one list is judged at one size.
FIXED_LISTS = {"SCMarker": 1000, "geneBasisR": 50}


def flavor_lists(data, flavors, n_genes, batches):
    for flavor in flavors:
        with warnings.catch_warnings(action="ignore"):
            selection = glp.select(data.counts, flavor, n_top_genes=n_genes, batch_key=batches)
        yield flavor, selection.top


def competitor_lists(data, folder, n_genes):
    """From files `METHOD.SET.csv.gz`, with the columns `position`, `rank` and `selected`."""
    suffix = f".{data.name}.csv.gz"
    for path in sorted(path for path in folder.iterdir() if path.name.endswith(suffix)):
        method = path.name.removesuffix(suffix)
        table = pd.read_csv(path, usecols=["position", "rank", "selected"]).sort_values("rank")
        if method not in FIXED_LISTS:
            yield method, table["position"].to_numpy()[:n_genes]
        elif FIXED_LISTS[method] == n_genes:
            yield method, table["position"][table["selected"] == 1].to_numpy()


def control_rankings(data):
    """Markers from the true labels, as a ceiling, and shuffled eligible genes, as a floor."""
    eligible = np.flatnonzero((data.counts > 0).sum(axis=0) >= glp.Eligibility().min_cells)
    shuffled = np.random.default_rng(SEED).permutation(eligible)
    return dict(zip(CONTROLS, (markers_in_turn(data.logged, data.types), shuffled), strict=True))
