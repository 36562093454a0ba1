"""Cell Ranger's `.h5` files, versions 2 and 3, and CellBender's, which copy their layout."""

from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from glp_gpu.sources.base import Dataset, Source
from glp_gpu.sources.files.damage import blaming
from glp_gpu.sources.files.gene_table import PROBE_LEVEL, gene_names, refuse_probes
from glp_gpu.sources.files.stored_table import read_array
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
        if "features/gene_id" in self.group:  # Only a probe needs to name its gene.
            raise ValueError(PROBE_LEVEL)

    @cached_property
    def fields(self) -> dict[str, str]:
        return {
            column: place
            for column, places in FIELDS.items()
            for place in places
            if place in self.group
        }

    @property
    def matrix_names(self) -> list[str]:
        return ["X"]

    def matrix(self, name: str) -> Source:
        with blaming(self.path):
            n_genes, n_cells = map(int, self.group["shape"][...])
            # Genes × cells in CSC is cells × genes in CSR.
            return SparseSource(self.group, self.path, (n_cells, n_genes), by_cell=True)

    def names(self, table: str) -> pd.Index:
        if table == "obs":
            return pd.Index(self._read("barcodes", table))
        with blaming(self.path):
            symbols = self._read(self.fields["gene_symbols"], table)
            ids = self._read(self.fields["id"], table) if "id" in self.fields else symbols
            refuse_probes(ids)
        return gene_names(ids, symbols)

    def columns(self, table: str) -> list[str]:
        return [name for name in self.fields if name != "id"] if table == "var" else []

    def read_column(self, table: str, name: str) -> pd.Series:
        return pd.Series(self._read(self.fields[name], table), name=name)

    def _read(self, place: str, table: str) -> Any:
        with blaming(self.path):
            values = read_array(self.group[place])
            unit, axis = ("cells", 1) if table == "obs" else ("genes", 0)
            if len(values) != (expected := int(self.group["shape"][axis])):
                raise ValueError(
                    f"the matrix has {expected:,} {unit}, but {place} has {len(values):,} entries"
                )
        return values

    def close(self) -> None:
        self.file.close()


def files_with(path: Path) -> list[Path]:
    from glp_gpu.sources.files.paths import input_files

    return input_files(path)
