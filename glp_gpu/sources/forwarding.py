"""A data set that wraps another."""

from typing import Any

import pandas as pd

from glp_gpu.sources.base import Dataset, Source


class Forwarding(Dataset):
    """Answers as `inner` does. Subclasses override what they change."""

    def __init__(self, inner: Dataset) -> None:
        self.inner = inner

    @property
    def matrix_names(self) -> list[str]:
        return self.inner.matrix_names

    def matrix(self, name: str) -> Source:
        return self.inner.matrix(name)

    def names(self, table: str) -> pd.Index:
        return self.inner.names(table)

    def columns(self, table: str) -> list[str]:
        return self.inner.columns(table)

    def read_column(self, table: str, name: str) -> pd.Series:
        return self.inner.read_column(table, name)

    def varm(self, key: str) -> Any:
        return self.inner.varm(key)

    def close(self) -> None:
        self.inner.close()
