"""Writing a selection to an AnnData, and reading it back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.results.selection import COLUMNS, Selection

#: The `obs` column that `extract` adds. Not `total_counts`, which scanpy's quality metrics would
#: overwrite with the total of the subset.
TOTAL_COLUMN = "total_counts_all_genes"
#: What scanpy's flavors write beside the columns that we share with them.
SCANPY_COLUMNS = (
    "dispersions",
    "dispersions_norm",
    "residual_variances",
    "variances",
    "variances_norm",
)


def annotate(adata: Any, selection: Selection) -> None:
    """Write the gene table to `var`, in place of any earlier one, and `params` to `uns`.

    The AnnData takes over the selection's columns, so the selection must not be used again.
    """
    var = adata.var if isinstance(adata.var, pd.DataFrame) else adata.var.to_memory()
    var = var.copy() if adata.is_view else var
    adata.var = with_gene_table(var, selection.genes, replaces_scanpy="hvg" in adata.uns)
    adata.uns["hvg"] = selection.params


def with_gene_table(var: pd.DataFrame, genes: pd.DataFrame, replaces_scanpy: bool) -> pd.DataFrame:
    """It takes over both frames' columns, but for the symbols, which came from `var`."""
    earlier = COLUMNS + SCANPY_COLUMNS * replaces_scanpy
    genes.index = var.index
    new = {name: column for name, column in genes.items() if name != "gene_symbol"}
    if not var.columns.is_unique:
        return var.drop(columns=list(earlier), errors="ignore").assign(**new)
    # Building a frame once is quicker than adding columns to one.
    kept = {name: var[name] for name in var.columns if name not in earlier}
    return pd.DataFrame(kept | new, index=var.index, copy=False)


def selection_of(holder: Any) -> Selection:
    """A `Selection` as it is, or the one that `highly_variable_genes` wrote to an AnnData."""
    if isinstance(holder, Selection):
        return holder
    if not (hasattr(holder, "var") and hasattr(holder, "uns")):
        raise ValueError(
            "Expected a `Selection`, or an AnnData annotated by `glp.highly_variable_genes`, "
            f"but got a {type(holder).__name__}."
        )
    var = holder.var if isinstance(holder.var, pd.DataFrame) else holder.var.to_memory()
    needed = {"highly_variable", "highly_variable_rank", "hvg_score", "hvg_eligible"}
    if "call" not in holder.uns.get("hvg", ()) or not needed <= set(var.columns):
        raise ValueError(
            "This AnnData holds no selection by glp_gpu: run `glp.highly_variable_genes` on it."
        )
    genes = var[[name for name in COLUMNS + SCANPY_COLUMNS if name in var.columns]]
    selected = np.flatnonzero(genes["highly_variable"].to_numpy(bool))
    ranks = genes["highly_variable_rank"].to_numpy(float)[selected]
    return Selection(genes, selected[np.argsort(ranks, kind="stable")], _plain(holder.uns["hvg"]))


def _plain(value: Any) -> Any:
    """Lists and numbers come back from a file as NumPy's."""
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    return np.asarray(value).tolist() if hasattr(value, "dtype") else value
