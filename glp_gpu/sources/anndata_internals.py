"""Every use of anndata's private names."""

from typing import Any, NamedTuple

from glp_gpu.common.arrays import HostArray


class View(NamedTuple):
    """The AnnData behind a view, and what the view takes of it: slices or positions."""

    whole: Any
    cells: Any
    genes: Any


def view_of(adata: Any) -> View:
    """Asking a view for its matrix, as the public interface has it, loads or copies the matrix."""
    return View(adata._adata_ref, adata._oidx, adata._vidx)


def keep_genes(adata: Any, kept: HostArray) -> None:
    """Subset in place, as scanpy does."""
    adata._inplace_subset_var(kept)
