"""The flavors `glp_neighbors` and `panel`, and the sketch behind them."""

import numpy as np
import pytest

import glp_gpu as glp
from glp_gpu.flavors.glp_neighbors import GLPNeighbors
from glp_gpu.flavors.panel import Panel
from tests import naive_neighbors as naive

SKETCHED = {"n_seed_genes": 30, "n_sketch_cells": 200}


def scores_of(selection):
    return selection.genes["hvg_score"].to_numpy()


def assert_scores(selection, expected):
    np.testing.assert_allclose(scores_of(selection), expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("batch_key", [None, "donor"])
@pytest.mark.parametrize("options", [{}, SKETCHED], ids=["all cells", "sketch"])
def test_scores_equal_a_dense_computation(adata, device, options, batch_key):
    flavor = GLPNeighbors(**options)
    found = glp.select(adata, flavor=flavor, n_top_genes=50, batch_key=batch_key, device=device)
    batches = batch_key and adata.obs[batch_key]
    assert_scores(found, naive.neighborhood(adata.X.toarray(), flavor, batches).scores)


@pytest.mark.parametrize("batch_key", [None, "donor"])
def test_a_panel_equals_repeated_least_squares(adata, device, batch_key):
    found = glp.select(adata, flavor=Panel(), n_top_genes=12, batch_key=batch_key, device=device)
    dense = naive.neighborhood(adata.X.toarray(), Panel(), batch_key and adata.obs[batch_key])
    genes, shares = naive.panel(dense, 12, 2000)
    np.testing.assert_array_equal(found.top, genes)
    np.testing.assert_allclose(scores_of(found)[genes], shares, rtol=0, atol=1e-8)
    np.testing.assert_allclose(found.params["explained"], np.cumsum(shares), rtol=0, atol=1e-8)
