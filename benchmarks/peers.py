"""Other selectors, called from raw counts as their users call them."""

import anndata
import numpy as np
import scanpy as sc

import glp_gpu as glp
from glp_gpu.common.threads import n_threads

N_TOP_GENES = 2000
#: The flavors that scanpy has too: the three in common use, and all.
SHARED_FLAVORS = ("seurat", "seurat_v3", "pearson_residuals")
SCANPY_FLAVORS = (*SHARED_FLAVORS, "cell_ranger", "seurat_v3_paper")
#: Those for which it needs the matrix normalised and logged.
ON_LOGGED_VALUES = ("seurat", "cell_ranger")


def fresh(adata, flavor):
    """An AnnData that the peer may write to. The matrix is copied only if it will be changed."""
    matrix = adata.X.copy() if flavor in ON_LOGGED_VALUES else adata.X
    return anndata.AnnData(matrix, obs=adata.obs.copy(), var=adata.var[[]])


def scanpy_select(adata, flavor="seurat_v3", n_top_genes=N_TOP_GENES, **options):
    if flavor == "pearson_residuals":
        return sc.experimental.pp.highly_variable_genes(adata, n_top_genes=n_top_genes, **options)
    if flavor in ON_LOGGED_VALUES:
        sc.pp.normalize_total(adata, target_sum=1e4)
        sc.pp.log1p(adata)
    return sc.pp.highly_variable_genes(adata, flavor=flavor, n_top_genes=n_top_genes, **options)


def poisson_select(adata, n_top_genes=N_TOP_GENES):
    """The formula of rapids-singlecell's `poisson_gene_selection`, an exponential a cell and gene.

    The library itself needs a GPU. This checks the list, but its time is not the library's.
    """
    totals, shares = (np.asarray(adata.X.sum(axis, dtype=float)).ravel() for axis in (1, 0))
    shares /= shares.sum()
    slabs = np.array_split(totals, max(1, len(totals) // 16))
    expected = sum(np.exp(np.outer(-slab, shares)).sum(axis=0) for slab in slabs) / adata.n_obs
    observed = 1 - np.asarray((adata.X > 0).sum(axis=0)).ravel() / adata.n_obs
    return np.argsort(-observed * (1 - expected), kind="stable")[:n_top_genes]


def warm_up():
    """Compile both sides' code, which no timing includes."""
    small = glp.simulate(4000, 3000, n_donors=2)
    for flavor in glp.flavors.FLAVORS:
        glp.select(small, flavor, n_top_genes=20, stability=glp.Stability(2), batch_key="donor")
    for flavor in SCANPY_FLAVORS:
        scanpy_select(fresh(small, flavor), flavor, 500)
    scanpy_select(fresh(small, "seurat_v3"), n_top_genes=500, batch_key="donor")


def scranpy_select(adata):
    """scranpy's variance model, normalising as it reads. It is used where it is installed."""
    import scranpy

    totals = np.asarray(adata.X.sum(axis=1), float).ravel()
    logged = scranpy.normalize_counts(adata.X.T, totals / totals.mean())
    model = scranpy.model_gene_variances(logged, num_threads=n_threads())
    return scranpy.choose_highly_variable_genes(model["statistics"]["residual"], N_TOP_GENES)
