"""Loom: dense genes × cells matrices in HDF5, with an array for each annotation."""

import html
from pathlib import Path
from typing import Any

import pandas as pd

from glp_gpu.sources.base import Dataset, Source
from glp_gpu.sources.files.damage import blaming
from glp_gpu.sources.files.gene_table import gene_names
from glp_gpu.sources.files.stored_table import holds, read_array
from glp_gpu.sources.files.streamed import DenseSource

GROUPS = {"obs": "col_attrs", "var": "row_attrs"}
#: The format fixes no names. These are velocyto's and loompy's, anndata's, and other writers'.
CELL_NAMES = ("CellID", "obs_names", "cell_names", "cell_id", "barcode")
GENE_IDS = ("Accession", "var_names", "ensembl_ids", "gene_ids", "gene_id")
GENE_SYMBOLS = ("gene_symbols", "Gene", "gene_names", "gene_name")


def is_loom(file: Any) -> bool:
    return all(holds(file, name) for name in (*GROUPS.values(), "matrix"))


class LoomFile(Dataset):
    def __init__(self, file: Any, path: Path) -> None:
        self.file, self.path = file, path
        n_genes, n_cells = file["matrix"].shape
        self.lengths = {"obs": n_cells, "var": n_genes}

    @property
    def matrix_names(self) -> list[str]:
        return ["X", *(f"layers/{name}" for name in sorted(self.file.get("layers", ())))]

    def matrix(self, name: str) -> Source:
        with blaming(self.path):
            array = self.file["matrix" if name == "X" else name]
            if array.shape != self.file["matrix"].shape:
                raise ValueError(f"{name} has another shape than the main matrix")
            return DenseSource(array, self.path, genes_in_rows=True)

    def names(self, table: str) -> pd.Index:
        names = self._first_of(table, CELL_NAMES if table == "obs" else GENE_IDS + GENE_SYMBOLS)
        if names is None:
            return pd.RangeIndex(self.lengths[table]).astype(str)
        names = names.astype(str).to_numpy()
        return gene_names(names, self._first_of(table, GENE_SYMBOLS) if table == "var" else None)

    def columns(self, table: str) -> list[str]:
        with blaming(self.path):
            stored = [name for name, array in self.file[GROUPS[table]].items() if array.ndim == 1]
        # As in 10x data, the symbols of genes that are named by ids are in `gene_symbols`.
        has_both = table == "var" and all(
            set(stored) & set(each) for each in (GENE_IDS, GENE_SYMBOLS)
        )
        return list(dict.fromkeys(stored + ["gene_symbols"] * has_both))

    def read_column(self, table: str, name: str) -> pd.Series:
        if table == "var" and name == "gene_symbols":
            return pd.Series(self._first_of(table, GENE_SYMBOLS), name=name)
        return self._read(table, name)

    def _first_of(self, table: str, names: tuple[str, ...]) -> pd.Series | None:
        group = self.file[GROUPS[table]]
        return next((self._read(table, name) for name in names if name in group), None)

    def _read(self, table: str, name: str) -> pd.Series:
        with blaming(self.path):
            array = self.file[GROUPS[table]][name]
            if len(array) != self.lengths[table]:
                raise ValueError(f"{array.name} has another length than the matrix")
            column = pd.Series(read_array(array), name=name)
        # Before version 3, text was ASCII, with other characters as in XML.
        return column.map(html.unescape) if array.dtype.kind == "S" else column

    def close(self) -> None:
        self.file.close()
