"""A data set of one matrix, whose tables are in memory."""

from collections.abc import Callable

import pandas as pd

from glp_gpu.sources.base import Dataset, Source


class SingleMatrix(Dataset):
    def __init__(
        self,
        source: Source,
        obs: pd.DataFrame | None = None,
        var: pd.DataFrame | None = None,
        close: Callable[[], None] | None = None,
    ) -> None:
        n_cells, n_genes = source.shape
        obs = pd.DataFrame(index=pd.RangeIndex(n_cells)) if obs is None else obs
        var = pd.DataFrame(index=pd.RangeIndex(n_genes)) if var is None else var
        if (len(obs), len(var)) != source.shape:
            raise ValueError(
                f"the matrix has {n_cells:,} cells and {n_genes:,} genes, "
                f"but there are names for {len(obs):,} cells and {len(var):,} genes"
            )
        self.source, self.tables, self._close = source, {"obs": obs, "var": var}, close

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

    def close(self) -> None:
        if self._close is not None:
            self._close()
