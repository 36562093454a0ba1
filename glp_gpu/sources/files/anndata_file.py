"""An AnnData on disk, as h5ad or zarr."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from glp_gpu.sources.base import Dataset, Source
from glp_gpu.sources.files.damage import blaming
from glp_gpu.sources.files.stored_table import RecordTable, StoredTable
from glp_gpu.sources.files.streamed import open_stored_matrix


class AnnDataFile(Dataset):
    def __init__(self, root: Any, path: Path, close: Callable[[], None]) -> None:
        self.root, self.path, self._close = root, path, close
        self.tables = {
            name: RecordTable(node, root) if hasattr(node, "dtype") else StoredTable(node)
            for name in ("obs", "var", "raw/var")
            if (node := self._find(name)) is not None
        }
        layers = [f"layers/{name}" for name in sorted(root.get("layers", ()))]
        self.matrices = {
            name: node for name in ("X", *layers, "raw/X") if (node := self._find(name)) is not None
        }

    def _find(self, name: str) -> Any:
        # Before anndata 0.7, `raw/X` was `raw.X`.
        for spelling in dict.fromkeys([name, name.replace("raw/", "raw.", 1)]):
            if spelling in self.root:
                node = self.root[spelling]
                return None if node.attrs.get("encoding-type") == "null" else node
        return None

    @property
    def matrix_names(self) -> list[str]:
        return list(self.matrices)

    def matrix(self, name: str) -> Source:
        source = open_stored_matrix(self.matrices[name], self.path)
        with blaming(self.path):
            genes = "raw/var" if name == "raw/X" else "var"
            expected = (len(self.tables["obs"]), len(self.tables[genes]))
            if source.shape != expected:
                raise ValueError(
                    f"{name} has the shape {source.shape}, but obs and {genes} make it {expected}"
                )
        return source

    def names(self, table: str) -> pd.Index:
        return pd.Index(self.read_column(table, self.tables[table].index).array).astype(str)

    def columns(self, table: str) -> list[str]:
        return self.tables[table].columns

    def read_column(self, table: str, name: str) -> pd.Series:
        with blaming(self.path):
            return pd.Series(self.tables[table].read(name), name=name)

    def close(self) -> None:
        self._close()
