"""Data sets that the user already holds: an AnnData, a DataFrame or a bare matrix."""

from typing import Any

import pandas as pd

from glp_gpu.sources.base import Dataset, Source
from glp_gpu.sources.memory import MemorySource


class MatrixDataset(Dataset):
    """One matrix, with tables that are already in memory."""

    def __init__(
        self, matrix: Any, obs: pd.DataFrame | None = None, var: pd.DataFrame | None = None
    ) -> None:
        self.source = MemorySource(matrix)
        n_cells, n_genes = self.source.shape
        self.tables = {
            "obs": pd.DataFrame(index=pd.RangeIndex(n_cells)) if obs is None else obs,
            "var": pd.DataFrame(index=pd.RangeIndex(n_genes)) if var is None else var,
        }

    @property
    def matrix_names(self) -> list[str]:
        return ["X"]

    def matrix(self, name: str) -> Source:
        return self.source

    def names(self, table: str) -> pd.Index:
        return self.tables[table].index

    def columns(self, table: str) -> list[str]:
        return list(self.tables[table].columns)

    def read_column(self, table: str, name: str) -> pd.Series:
        return self.tables[table][name]


class AnnDataDataset(Dataset):
    def __init__(self, adata: Any) -> None:
        self.adata = adata

    @property
    def matrix_names(self) -> list[str]:
        layers = [f"layers/{name}" for name in self.adata.layers if name is not None]
        return (
            ["X"] * (self.adata.X is not None) + layers + ["raw/X"] * (self.adata.raw is not None)
        )

    def matrix(self, name: str) -> Source:
        if name.startswith("layers/"):
            return MemorySource(self.adata.layers[name.removeprefix("layers/")])
        return MemorySource(self.adata.X if name == "X" else self.adata.raw.X)

    def names(self, table: str) -> pd.Index:
        return self.adata.raw.var_names if table == "raw/var" else getattr(self.adata, table).index

    def columns(self, table: str) -> list[str]:
        return list(getattr(self.adata, table).columns)

    def read_column(self, table: str, name: str) -> pd.Series:
        return getattr(self.adata, table)[name]
