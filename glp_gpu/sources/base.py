"""What the workflow needs from any kind of input."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable
from typing import Any, Protocol

import pandas as pd

from glp_gpu.common.arrays import Array, HostArray
from glp_gpu.common.blocks import Block

#: What a pass makes of some blocks: named arrays, on the device that did the work.
Partial = dict[str, Array]


class Reduction(Protocol):
    """One pass over a matrix. It can be pickled, and takes blocks in any shape and order."""

    @property
    def result_bytes(self) -> int:
        """The size of one `Partial`, however few blocks went into it."""

    @property
    def cells(self) -> HostArray | None:
        """A mask of the cells that matter (None: all). Blocks without any may be left out."""

    def fold(self, blocks: Iterable[Block]) -> Partial:
        """Reduce blocks. A block is not used again once the next one has been asked for."""

    def merge(self, first: Partial, second: Partial) -> Partial:
        """Combine two results, host or device alike, without changing either."""


class Source(ABC):
    """A cells × genes matrix that can be read block by block, any number of times."""

    shape: tuple[int, int]
    #: Whether the values live on a GPU, which is where `device="auto"` then computes.
    on_gpu: bool = False
    #: Whether the matrix is one block in this process's memory, so that no pass can skip any of it.
    resident: bool = False
    #: Whether other threads or processes read the blocks, so that `blocks` is not available.
    remote: bool = False
    #: Whether every block holds all the genes of its cells.
    whole_cells: bool

    @abstractmethod
    def first_values(self) -> HostArray:
        """Some thousands of the first stored values, to tell counts from other data."""

    @abstractmethod
    def reduce(self, reduction: Reduction) -> Partial:
        """Run one pass, reading each block once."""

    def blocks(self, cells: HostArray | None) -> Generator[Block, None, None]:
        """The blocks that hold any of some cells (None: all). Each is valid until the next."""
        raise NotImplementedError(f"{type(self).__name__} has no blocks of its own to give.")


class Dataset(ABC):
    """Matrices with the annotations of their cells and genes. Reads only what is asked for."""

    @property
    @abstractmethod
    def matrix_names(self) -> list[str]:
        """Those of `"X"`, `"layers/NAME"` and `"raw/X"` that exist."""

    @abstractmethod
    def matrix(self, name: str) -> Source: ...

    @abstractmethod
    def names(self, table: str) -> pd.Index:
        """The index of `"obs"`, `"var"` or `"raw/var"`."""

    @abstractmethod
    def columns(self, table: str) -> list[str]:
        """The column names of `"obs"` or `"var"`."""

    @abstractmethod
    def read_column(self, table: str, name: str) -> pd.Series:
        """A column that is known to exist."""

    def column(self, table: str, name: str) -> pd.Series:
        if name not in self.columns(table):
            found = ", ".join(map(repr, self.columns(table))) or "none"
            raise KeyError(f"There is no column {name!r} in {table}. Its columns: {found}.")
        return self.read_column(table, name)

    def table(self, table: str) -> pd.DataFrame:
        """All of `"obs"` or `"var"`."""
        columns = {name: self.read_column(table, name).array for name in self.columns(table)}
        return pd.DataFrame(columns, index=self.names(table))

    def varm(self, key: str) -> Any:
        raise KeyError(f"There is no {key!r} in varm.")

    def close(self) -> None:  # noqa: B027 (most data sets hold nothing open)
        """Release the files that this object opened."""

    def __enter__(self) -> "Dataset":
        return self

    def __exit__(self, *exception: Any) -> None:
        self.close()
