"""Cell Ranger's `.h5` files, versions 2 and 3, and CellBender's, which copy their layout."""

from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from glp_gpu.sources.base import Dataset, Source
from glp_gpu.sources.files.damage import blaming
from glp_gpu.sources.files.gene_table import PROBE_LEVEL, gene_names, refuse_probes
from glp_gpu.sources.files.stored_table import holds, read_array
from glp_gpu.sources.files.streamed import SparseSource

#: Where version 3 and version 2 keep each column of `var`.
FIELDS = {
    "id": ("features/id", "genes"),
    "gene_symbols": ("features/name", "gene_names"),
    "feature_types": ("features/feature_type",),
}


def matrix_groups(file: Any) -> list[str]:
    """Version 3 has one group, `matrix`. Version 2 has a group for each genome."""
    return [name for name in file if f"{name}/indptr" in file and f"{name}/barcodes" in file]


class TenxFile(Dataset):
    def __init__(self, file: Any, groups: list[str], path: Path) -> None:
        if len(groups) > 1:
            raise ValueError(
                f"it holds several genomes ({', '.join(groups)}). "
                "Load one with `scanpy.read_10x_h5(path, genome=...)` and pass the AnnData"
            )
        self.file, self.group, self.path = file, file[groups[0]], path
        if holds(self.group, "features/gene_id"):  # Only a probe needs to name its gene.
            raise ValueError(PROBE_LEVEL)

    @cached_property
    def shape(self) -> tuple[int, int]:
        n_genes, n_cells = map(int, read_array(self.group["shape"]))
        return n_cells, n_genes

    @cached_property
    def fields(self) -> dict[str, str]:
        return {
            column: place
            for column, places in FIELDS.items()
            for place in places
            if holds(self.group, place)
        }

    @property
    def matrix_names(self) -> list[str]:
        return ["X"]

    def matrix(self, name: str) -> Source:
        with blaming(self.path):
            # Genes × cells in CSC is cells × genes in CSR.
            return SparseSource(self.group, self.path, self.shape, by_cell=True)

    def names(self, table: str) -> pd.Index:
        if table == "obs":
            return pd.Index(self._read("barcodes", table))
        with blaming(self.path):
            symbols = self._read(self.fields["gene_symbols"], table)
            ids = self._read(self.fields["id"], table) if "id" in self.fields else symbols
            refuse_probes(ids)
        return gene_names(ids, symbols)

    def names_key(self, table: str) -> bytes | None:
        """Equal for two files only if their `names` are, and far cheaper. None if unknown."""
        from glp_gpu.sources.files.hdf5_names import fingerprint

        with blaming(self.path):
            genes = [place for name, place in self.fields.items() if name != "feature_types"]
            places = ["barcodes"] if table == "obs" else genes
            return fingerprint(*(self._array(place, table) for place in places))

    def columns(self, table: str) -> list[str]:
        return [name for name in self.fields if name != "id"] if table == "var" else []

    def read_column(self, table: str, name: str) -> pd.Series:
        return pd.Series(self._read(self.fields[name], table), name=name)

    def _read(self, place: str, table: str) -> Any:
        with blaming(self.path):
            return read_array(self._array(place, table))

    def _array(self, place: str, table: str) -> Any:
        array = self.group[place]
        unit, expected = ("cells", self.shape[0]) if table == "obs" else ("genes", self.shape[1])
        if len(array) != expected:
            raise ValueError(f"the matrix has {expected:,} {unit}, but {place} has {len(array):,}")
        return array

    def close(self) -> None:
        self.file.close()
