"""A file that the workers of a Dask cluster read, each its own part, from a shared file system."""

from collections.abc import Generator, Sequence
from pathlib import Path

from glp_gpu.common.arrays import HostArray
from glp_gpu.common.blocks import Block
from glp_gpu.sources.base import Dataset, Partial, Reduction, Source
from glp_gpu.sources.dask.graph import literal
from glp_gpu.sources.dask.tasks import n_slots, reduce_on_workers, share_out, task_bytes
from glp_gpu.sources.files.paths import open_path
from glp_gpu.sources.files.streamed import BLOCK_VALUES, StreamedSource, Tile
from glp_gpu.sources.forwarding import Forwarding

#: A float32 value and an int32 index each.
TYPICAL_BLOCK_BYTES = 8 * BLOCK_VALUES
#: Tasks for each worker thread: some, to even out the load, but each has to open the file.
MAX_ROUNDS = 4


class ClusterFile(Forwarding):
    """The tables are read here, and the matrices on Dask's current scheduler."""

    def __init__(self, path: Path) -> None:
        super().__init__(open_path(path))
        self.path = path.resolve()

    def matrix(self, name: str) -> Source:
        return ClusterSource(_streamed(self.inner, self.path, name), self.path, name)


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
        arguments = [(self.path, self.name, literal(share)) for share in shares]
        return reduce_on_workers(reduction, _blocks_of, arguments, {})


def _streamed(dataset: Dataset, path: Path, name: str) -> StreamedSource:
    source = dataset.matrix(name)
    if not isinstance(source, StreamedSource):
        raise ValueError(f"Workers cannot read {path} in parts: write it as h5ad or zarr.")
    return source


def _blocks_of(path: Path, name: str, tiles: Sequence[Tile]) -> Generator[Block, None, None]:
    if not path.exists():
        raise FileNotFoundError(f"A worker cannot see {path}: put it on a shared file system.")
    with open_path(path) as dataset:
        yield from _streamed(dataset, path, name).read_tiles(tiles)
