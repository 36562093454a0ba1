"""The lists to judge: each flavor's, each competitor's, and two controls."""

import warnings
from functools import cache
from itertools import product

import numpy as np
import pandas as pd

import glp_gpu as glp
from glp_gpu.flavors import FLAVORS

from .markers import markers_in_turn
from .protocol import SEED

CONTROLS = ("labels", "random")
#: These rank only the genes that they select, so their one list is judged at one size.
FIXED_LISTS = {"SCMarker": 1000, "geneBasisR": 50}


def flavor_lists(data, flavors, sizes, batches):
    """Yield a size, a flavor and its genes."""

    @cache
    def top(flavor, n_genes):
        with warnings.catch_warnings(action="ignore"):
            return glp.select(data.counts, flavor, n_top_genes=n_genes, batch_key=batches).top

    for n_genes, flavor in product(sizes, flavors):
        # Unless batches vote, a short list is the start of a long one, and one selection serves.
        has_vote = batches is not None and not FLAVORS[flavor].uses_neighbors
        yield n_genes, flavor, top(flavor, n_genes if has_vote else max(sizes))[:n_genes]


def competitor_lists(data, folder, sizes):
    """From files `METHOD.SET.csv.gz`, with the columns `position`, `rank` and `selected`."""
    suffix = f".{data.name}.csv.gz"
    for path in sorted(path for path in folder.iterdir() if path.name.endswith(suffix)):
        method = path.name.removesuffix(suffix)
        table = pd.read_csv(path, usecols=["position", "rank", "selected"]).sort_values("rank")
        for n_genes in sizes:
            if method not in FIXED_LISTS:
                yield n_genes, method, table["position"].to_numpy()[:n_genes]
            elif FIXED_LISTS[method] == n_genes:
                yield n_genes, method, table["position"][table["selected"] == 1].to_numpy()


def control_lists(data, sizes):
    """Markers from the true labels, as a ceiling, and shuffled eligible genes, as a floor."""
    eligible = np.flatnonzero((data.counts > 0).sum(axis=0) >= glp.Eligibility().min_cells)
    shuffled = np.random.default_rng(SEED).permutation(eligible)
    rankings = zip(CONTROLS, (markers_in_turn(data.logged, data.types), shuffled), strict=True)
    return [(n_genes, name, ranking[:n_genes]) for name, ranking in rankings for n_genes in sizes]
