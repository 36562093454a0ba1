"""A file that the workers of a Dask cluster read, each its own part, from a shared file system."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from dask.task_spec import DataNode

from glp_gpu.common.arrays import HostArray
from glp_gpu.sources.base import Dataset, Partial, Reduction, Source
from glp_gpu.sources.dask.tasks import n_slots, reduce_on_workers, share_out, task_bytes
from glp_gpu.sources.files.paths import open_path
from glp_gpu.sources.files.streamed import BLOCK_VALUES, StreamedSource, Tile

#: A float32 value and an int32 index each.
TYPICAL_BLOCK_BYTES = 8 * BLOCK_VALUES
#: Tasks for each worker thread: some, to even out the load, but each has to open the file.
MAX_ROUNDS = 4


class ClusterFile(Dataset):
    """The tables are read here, and the matrices on Dask's current scheduler."""

    def __init__(self, path: Path) -> None:
        self.local, self.path = open_path(path), path.resolve()

    @property
    def matrix_names(self) -> list[str]:
        return self.local.matrix_names

    def matrix(self, name: str) -> Source:
        return ClusterSource(_streamed(self.local, self.path, name), self.path, name)

    def names(self, table: str) -> pd.Index:
        return self.local.names(table)

    def columns(self, table: str) -> list[str]:
        return self.local.columns(table)

    def read_column(self, table: str, name: str) -> pd.Series:
        return self.local.read_column(table, name)

    def close(self) -> None:
        self.local.close()


class ClusterSource(Source):
    remote = True

    def __init__(self, local: StreamedSource, path: Path, name: str) -> None:
        self.local, self.path, self.name = local, path, name
        self.shape, self.whole_cells = local.shape, local.whole_cells

    def first_values(self) -> HostArray:
        return self.local.first_values()

    def reduce(self, reduction: Reduction) -> Partial:
        tiles = self.local.tiles_with(reduction.cells)
        slots = n_slots()
        least = task_bytes(reduction) // TYPICAL_BLOCK_BYTES
        shares = share_out(tiles, max(least, -(-len(tiles) // (MAX_ROUNDS * slots))), slots)
        arguments = [(self.path, self.name, DataNode(None, share)) for share in shares]
        return reduce_on_workers(reduction, _fold_tiles, arguments, {})


def _streamed(dataset: Dataset, path: Path, name: str) -> StreamedSource:
    source = dataset.matrix(name)
    if not isinstance(source, StreamedSource):
        raise ValueError(f"Workers cannot read {path} in parts: write it as h5ad or zarr.")
    return source


def _fold_tiles(reduction: Reduction, path: Path, name: str, tiles: Sequence[Tile]) -> Partial:
    if not path.exists():
        raise FileNotFoundError(f"A worker cannot see {path}: put it on a shared file system.")
    with open_path(path) as dataset:
        return _streamed(dataset, path, name).reduce_tiles(reduction, tiles)
