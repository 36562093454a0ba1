"""Every kind of input, behind one interface."""

import sys
from typing import Any

import pandas as pd

from glp_gpu.sources.annotated import AnnDataDataset, MatrixDataset
from glp_gpu.sources.base import Dataset, Source

__all__ = ["Dataset", "Source", "open_dataset"]


def open_dataset(data: Any) -> Dataset:
    """Open an AnnData, a DataFrame or a cells × genes matrix."""
    anndata = sys.modules.get("anndata")
    if anndata is not None and isinstance(data, anndata.AnnData):
        return AnnDataDataset(data)
    if isinstance(data, pd.DataFrame):
        obs, var = pd.DataFrame(index=data.index), pd.DataFrame(index=data.columns)
        return MatrixDataset(data.to_numpy(), obs, var)
    if hasattr(data, "shape") and hasattr(data, "dtype"):
        return MatrixDataset(data)
    raise ValueError(
        f"Expected an AnnData, a cells × genes matrix or a path, but got a {type(data).__name__}."
    )
