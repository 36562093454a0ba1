"""Cell Ranger's outputs: `.h5` files and matrix folders, versions 2 and 3."""

import csv
from pathlib import Path
from typing import Any

import pandas as pd

from glp_gpu.sources.base import Dataset
from glp_gpu.sources.files.stored_table import read_array
from glp_gpu.sources.files.streamed import SparseSource
from glp_gpu.sources.memory import MemorySource
from glp_gpu.sources.single import SingleMatrix

MATRIX_FILES = ("*matrix.mtx", "*matrix.mtx.gz")
TABLES = ("features", "genes", "barcodes")
VAR_COLUMNS = ("gene_symbols", "feature_types")


def matrix_groups(file: Any) -> list[str]:
    """Version 3 has one group, `matrix`. Version 2 has a group for each genome."""
    return [
        name
        for name, node in file.items()
        if hasattr(node, "keys") and {"barcodes", "indptr", "shape"} <= set(node)
    ]


def open_10x_h5(file: Any, path: Path) -> Dataset:
    name, *others = matrix_groups(file)
    if others:
        raise ValueError(
            f"it holds several genomes ({', '.join([name, *others])}). "
            "Load one with `scanpy.read_10x_h5(path, genome=...)` and pass the AnnData"
        )
    group = file[name]
    fields = ["features/id", "features/name", "features/feature_type"]
    fields = fields if "features" in group else ["genes", "gene_names"]
    var = _var_table([read_array(group[field]) for field in fields])
    obs = pd.DataFrame(index=read_array(group["barcodes"]))
    n_genes, n_cells = map(int, group["shape"])
    # Genes × cells in CSC is cells × genes in CSR.
    source = SparseSource(group, path, (n_cells, n_genes), by_cell=True)
    return SingleMatrix(source, obs, var, close=file.close)


def open_10x_folder(matrix_file: Path) -> Dataset:
    """Loads the matrix: a text file's entries may come in any order, so it has no blocks."""
    from scipy.io import mmread

    var = _var_table(_read_columns(_beside(matrix_file, "features", "genes")))
    obs = pd.DataFrame(index=_read_columns(_beside(matrix_file, "barcodes"))[0])
    matrix = mmread(matrix_file, spmatrix=False).T
    return SingleMatrix(
        MemorySource(matrix.tocsr() if hasattr(matrix, "tocsr") else matrix), obs, var
    )


def files_with(path: Path) -> list[Path]:
    """An input's own path, and the tables that go with it if it is a 10x matrix file."""
    is_matrix = any(map(path.match, MATRIX_FILES))
    return [path, *(file for stem in TABLES if is_matrix for file in _candidates(path, stem))]


def _var_table(columns: list[Any]) -> pd.DataFrame:
    ids, *others = columns
    return pd.DataFrame(dict(zip(VAR_COLUMNS, others, strict=False)), index=ids)


def _candidates(matrix_file: Path, stem: str) -> list[Path]:
    """Files with the matrix's prefix, as GEO names them: `GSM123_barcodes.tsv.gz`."""
    prefix = matrix_file.name.rpartition("matrix.mtx")[0]
    return [matrix_file.with_name(f"{prefix}{stem}.tsv{suffix}") for suffix in (".gz", "")]


def _beside(matrix_file: Path, *stems: str) -> Path:
    paths = [path for stem in stems for path in _candidates(matrix_file, stem)]
    for path in paths:
        if path.is_file():
            return path
    names = [path.name for path in paths]
    raise ValueError(f"the matrix needs one of these beside it: {', '.join(names)}")


def _read_columns(path: Path) -> list[Any]:
    table = pd.read_csv(
        path, sep="\t", header=None, dtype=str, na_filter=False, quoting=csv.QUOTE_NONE
    )
    return [table[column].to_numpy() for column in table]
