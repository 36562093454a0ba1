"""An AnnData object: in memory, backed or lazy, and views of each."""

from typing import Any

import pandas as pd

from glp_gpu.sources.anndata_internals import view_of
from glp_gpu.sources.base import Dataset, Source
from glp_gpu.sources.matrices import is_stored, source_of
from glp_gpu.sources.memory import MemorySource
from glp_gpu.sources.subset import Pick, SubsetSource


class AnnDataObject(Dataset):
    def __init__(self, adata: Any) -> None:
        self.adata = adata
        # Asking a view for a matrix loads or copies it, so the viewed object is asked.
        self.whole = view_of(adata).whole if adata.is_view else adata
        if self.whole.isbacked and not self.whole.file.is_open:
            self.whole.file.open()

    @property
    def matrix_names(self) -> list[str]:
        whole = self.whole
        has_x = "X" in whole.file if whole.isbacked else whole.X is not None
        layers = [f"layers/{name}" for name in whole.layers if name is not None]
        return ["X"] * has_x + layers + ["raw/X"] * (whole.raw is not None)

    def matrix(self, name: str) -> Source:
        adata = self.adata
        # A view holds its own copy of a `raw` that is not backed.
        if not adata.is_view or (name == "raw/X" and not adata.isbacked):
            return source_of(_matrix_of(adata, name))
        matrix = _matrix_of(self.whole, name)
        source = source_of(matrix)
        cells = Pick(view_of(adata).cells, source.shape[0])
        genes = Pick(slice(None) if name == "raw/X" else view_of(adata).genes, source.shape[1])
        if is_stored(matrix) or (_is_host_rows(source) and cells.is_ascending):
            return SubsetSource(source, cells, genes)
        return source_of(_matrix_of(adata, name))

    def names(self, table: str) -> pd.Index:
        names = self.adata.raw.var_names if table == "raw/var" else getattr(self.adata, table).index
        # A lazy table calls a nameless index by its name on disk.
        return names.rename(None) if names.name == "_index" else names

    def columns(self, table: str) -> list[str]:
        return list(getattr(self.adata, table).columns)

    def read_column(self, table: str, name: str) -> pd.Series:
        frame = getattr(self.adata, table)
        return (frame if isinstance(frame, pd.DataFrame) else frame[[name]].to_memory())[name]

    def varm(self, key: str) -> Any:
        if key not in self.adata.varm:
            return super().varm(key)
        value = self.adata.varm[key]
        return value.to_memory() if hasattr(value, "to_memory") else value


def _matrix_of(adata: Any, name: str) -> Any:
    if name.startswith("layers/"):
        return adata.layers[name.removeprefix("layers/")]
    return adata.X if name == "X" else adata.raw.X


def _is_host_rows(source: Source) -> bool:
    return isinstance(source, MemorySource) and source.block.by_cell and not source.on_gpu
