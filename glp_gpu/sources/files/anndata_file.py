"""An AnnData on disk, as h5ad or zarr. Nothing is looked at until it is asked for."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from glp_gpu.sources.base import Dataset, Source
from glp_gpu.sources.files.damage import blaming
from glp_gpu.sources.files.stored_table import (
    RecordTable,
    StoredTable,
    holds,
    open_table,
    read_with_anndata,
)
from glp_gpu.sources.files.streamed import open_stored_matrix


class AnnDataFile(Dataset):
    def __init__(self, root: Any, path: Path, close: Callable[[], None]) -> None:
        self.root, self.path, self._close = root, path, close
        self._nodes: dict[str, Any] = {}
        self._tables: dict[str, StoredTable | RecordTable] = {}
        #: For each table, its length, and the matrix or column that first gave it.
        self._lengths: dict[str, tuple[int, str]] = {}

    def _find(self, name: str) -> Any:
        if name not in self._nodes:
            # Before anndata 0.7, `raw/X` was `raw.X`.
            spellings = dict.fromkeys([name, name.replace("raw/", "raw.", 1)])
            node = next((self.root[each] for each in spellings if holds(self.root, each)), None)
            is_null = getattr(node, "shape", "a group") in (None, ())
            self._nodes[name] = None if is_null else node
        return self._nodes[name]

    def _table(self, name: str) -> StoredTable | RecordTable:
        if name not in self._tables:
            if (node := self._find(name)) is None:
                raise ValueError(f"it has no table {name}")
            self._tables[name] = open_table(node, self.root)
        return self._tables[name]

    def _check_length(self, table: str, length: int, owner: str) -> None:
        first_length, first_owner = self._lengths.setdefault(table, (length, owner))
        if length != first_length:
            unit = "cells" if table == "obs" else "genes"
            raise ValueError(
                f"{first_owner} has {first_length:,} {unit}, but {owner} has {length:,}"
            )

    @cached_property
    def _matrix_names(self) -> list[str]:
        with blaming(self.path):
            layers = [f"layers/{name}" for name in sorted(self._find("layers") or ())]
            return [name for name in ("X", *layers, "raw/X") if self._find(name) is not None]

    @property
    def matrix_names(self) -> list[str]:
        return list(self._matrix_names)

    def matrix(self, name: str) -> Source:
        with blaming(self.path):
            source = open_stored_matrix(self._find(name), self.path)
            self._check_length("obs", source.shape[0], name)
            self._check_length("raw/var" if name == "raw/X" else "var", source.shape[1], name)
        return source

    def names(self, table: str) -> pd.Index:
        with blaming(self.path):
            return pd.Index(self.read_column(table, self._table(table).index).array).astype(str)

    def names_key(self, table: str) -> bytes | None:
        """Equal for two files only if their `names` are, and far cheaper. None if unknown."""
        from glp_gpu.sources.files.hdf5_names import fingerprint

        with blaming(self.path):
            if (array := self._table(table).index_array()) is None:
                return None
            self._check_length(table, array.shape[0], table)
            return fingerprint(array)

    def columns(self, table: str) -> list[str]:
        with blaming(self.path):
            return self._table(table).columns

    def read_column(self, table: str, name: str) -> pd.Series:
        with blaming(self.path):
            column = pd.Series(self._table(table).read(name), name=name)
            self._check_length(table, len(column), f"{table}/{name}")
        return column

    def varm(self, key: str) -> Any:
        with blaming(self.path):
            stored = self._find("varm")
            is_records = hasattr(stored, "dtype")  # as before anndata 0.7
            keys = list(stored.dtype.names) if is_records else sorted(stored or ())
            if key in keys:
                return stored[...][key] if is_records else read_with_anndata(stored[key])
        found = ", ".join(map(repr, keys)) or "none"
        raise KeyError(f"There is no {key!r} in varm. Its keys: {found}.")

    def close(self) -> None:
        self._close()
