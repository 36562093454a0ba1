"""A Matrix Market file with the names of its genes and cells beside it.

Cell Ranger, STARsolo, kallisto, alevin-fry and Parse each name the three files their own way, and
GEO adds a prefix.
"""

import csv
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import HostArray
from glp_gpu.sources.base import Source
from glp_gpu.sources.files.damage import blaming
from glp_gpu.sources.files.gene_table import gene_names, refuse_probes
from glp_gpu.sources.files.layouts import MATRIX_MARKET, visible_names, without_suffix
from glp_gpu.sources.files.loaded import LoadedSource
from glp_gpu.sources.memory import FIRST_VALUES
from glp_gpu.sources.single import SingleMatrix

GENE_WORDS = ("features", "genes", "all_genes", "cols")
CELL_WORDS = ("barcodes", "cell_metadata", "rows")
LIST_SUFFIXES = (".tsv.gz", ".tsv", ".txt.gz", ".txt", ".csv.gz", ".csv")
MATRIX_WORD = re.compile(r"(.*?)(?:count_matrix|matrix|counts|DGE)(?!.*matrix)(.*)")
SHARED_GENES = re.compile(r"(features|genes)\.(tsv|txt|csv)(\.gz)?$")
#: The lists of cells of kallisto, alevin-fry and Parse, whose matrices have cells in rows.
CELLS_IN_ROWS = re.compile(r"(\.barcodes\.txt|_rows\.txt|cell_metadata\.csv)(\.gz)?$")
HEADER_WORD = re.compile(
    r"|x|0|V1|id|name|index|bc_wells"
    r"|(cell|gene|feature|barcode|ensembl)s?([._ ]?\w*(id|name|code))?s?",
    re.IGNORECASE,
)
#: Columns of a list of genes, by position or by header, and what 10x data calls them.
GENE_COLUMNS = {1: "gene_symbols", 2: "feature_types", "gene_name": "gene_symbols"}
#: In its USA mode, alevin-fry writes all genes three times over, in this order.
SPLICING_STATES = ("spliced", "unspliced", "ambiguous")


@dataclass(frozen=True)
class MatrixFiles:
    matrix: Path
    genes: Path
    cells: Path
    #: kallisto keeps the symbols in a list of their own.
    symbols: Path | None

    @classmethod
    def beside(cls, matrix: Path) -> "MatrixFiles":
        present = set(visible_names(matrix.parent))
        genes = _first_present(_list_names(matrix.name, GENE_WORDS), present)
        genes = genes or _shared_genes(present)
        cells = _first_present(_list_names(matrix.name, CELL_WORDS), present)
        if genes is None or cells is None:
            kind, words = ("genes", GENE_WORDS) if genes is None else ("cells", CELL_WORDS)
            example = _list_names(matrix.name, words)[0]
            raise ValueError(f"the matrix needs a list of its {kind} beside it, such as {example}")
        symbols = _first_present(
            [genes.replace(".genes.txt", ".genes.names.txt")], present - {genes}
        )
        folder = matrix.parent
        return cls(matrix, folder / genes, folder / cells, folder / symbols if symbols else None)

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.matrix, self.genes, self.cells, self.symbols) if path]


def _own_stems(matrix_name: str, words: tuple[str, ...]) -> list[str]:
    """What a list of this matrix alone may be called, without its suffix."""
    stem = without_suffix(matrix_name)
    match = MATRIX_WORD.fullmatch(stem)
    replaced = [f"{match[1]}{word}{match[2]}" for word in words] if match else []
    return replaced + [f"{stem}{joint}{word}" for joint in "._" for word in words]


def _list_names(matrix_name: str, words: tuple[str, ...]) -> list[str]:
    """What a matrix's list of genes or cells may be called, the likeliest first."""
    # The matrices of one sample, such as `x.mature.mtx` and `x.nascent.mtx`, share their lists.
    sample = without_suffix(matrix_name).rpartition(".")[0]
    stems = [*_own_stems(matrix_name, words), *(f"{sample}.{word}" for word in words), *words]
    return [stem + suffix for stem in stems for suffix in LIST_SUFFIXES]


def _first_present(names: list[str], present: set[str]) -> str | None:
    return next((name for name in names if name in present), None)


def _shared_genes(present: set[str]) -> str | None:
    """The one list of genes of a GEO series: it belongs to none of the matrices."""
    lists = {without_suffix(name): name for name in sorted(filter(SHARED_GENES.search, present))}
    for name in present:
        for stem in _own_stems(name, GENE_WORDS) if name.endswith(MATRIX_MARKET) else ():
            lists.pop(stem, None)
    return lists.popitem()[1] if len(lists) == 1 else None


class MatrixMarket(SingleMatrix):
    """X, and for alevin-fry's USA mode a layer for each of the states that X adds up."""

    def __init__(self, path: Path) -> None:
        from scipy.io import mminfo

        files = MatrixFiles.beside(path)
        var, obs = _read_genes(files), _named_columns(_read_list(files.cells))
        stored_shape = mminfo(path)[:2]
        self.path, self.cells_in_rows = path, CELLS_IN_ROWS.search(files.cells.name) is not None
        if stored_shape[0] != stored_shape[1] and len(obs) in stored_shape:
            self.cells_in_rows = len(obs) == stored_shape[0]
        n_cells, n_columns = stored_shape if self.cells_in_rows else stored_shape[::-1]

        states: dict[str, int | None] = {"X": None}
        if "_cols." in files.genes.name and _has_splicing_states(var.index, n_columns):
            n_columns //= len(SPLICING_STATES)
            var = var[:n_columns]
            states |= {f"layers/{state}": place for place, state in enumerate(SPLICING_STATES)}
        self.shape = (n_cells, n_columns)
        self.sources = {
            name: LoadedSource(path, self.shape, partial(self._load, state), self._peek)
            for name, state in states.items()
        }
        super().__init__(self.sources["X"], obs, var)

    @property
    def matrix_names(self) -> list[str]:
        return list(self.sources)

    def matrix(self, name: str) -> Source:
        return self.sources[name]

    def close(self) -> None:
        for source in self.sources.values():
            source.release()
        super().close()

    def _load(self, state: int | None) -> Any:
        from scipy import sparse
        from scipy.io import mmread

        stored = sparse.coo_array(mmread(self.path, spmatrix=False))
        entries = stored if self.cells_in_rows else stored.T
        if entries.shape == self.shape:
            return entries.tocsr()
        states, genes = np.divmod(entries.col, self.shape[1])
        kept = slice(None) if state is None else states == state
        return sparse.csr_array((entries.data[kept], (entries.row[kept], genes[kept])), self.shape)

    def _peek(self) -> HostArray:
        # The first line that is no comment gives the shape.
        options = {"sep": r"\s+", "comment": "%", "header": None, "names": range(3)}
        lines = pd.read_csv(self.path, nrows=FIRST_VALUES, **options).to_numpy(float)[1:]
        if np.isnan(lines[:, 1]).all():  # A dense array has a value a line, and no places.
            return np.array(lines[:, 0])
        return np.ones(len(lines)) if np.isnan(lines[:, 2]).all() else np.array(lines[:, 2])


def _has_splicing_states(names: pd.Index, n_columns: int) -> bool:
    """Early versions name each gene once, and later ones add `-U` and `-A`."""
    spliced = names[: n_columns // len(SPLICING_STATES)]
    if len(spliced) * len(SPLICING_STATES) != n_columns:
        return False
    return bool(
        names.equals(spliced) or names.equals(spliced.append([spliced + "-U", spliced + "-A"]))
    )


def _read_genes(files: MatrixFiles) -> pd.DataFrame:
    var = _named_columns(_read_list(files.genes).rename(columns=GENE_COLUMNS))
    if files.symbols is not None:
        var = var.assign(gene_symbols=_read_list(files.symbols).index)
    refuse_probes(var.index)
    return var.set_axis(gene_names(var.index, var.get("gene_symbols")))


def _named_columns(table: pd.DataFrame) -> pd.DataFrame:
    return table[[name for name in table if isinstance(name, str)]]


def _read_list(path: Path) -> pd.DataFrame:
    """Indexed by its first column. Without a header, the other columns are numbered from 1."""
    is_csv = ".csv" in path.suffixes
    dialect = {"sep": ","} if is_csv else {"sep": "\t", "quoting": csv.QUOTE_NONE}
    with blaming(path):
        table = pd.read_csv(path, header=None, dtype=str, na_filter=False, **dialect)
    if table.iloc[-1, 0].startswith('"'):  # R quotes text unless told not to.
        table = table.apply(lambda column: column.str.strip('"'))
    if table.shape[1] > 1 and table.iloc[0, 0] == "" and table[0][1:].str.isdigit().all():
        table = table.drop(columns=0).rename(columns=lambda place: place - 1)  # row numbers
    first = table.iloc[0]
    # "0" and "" are names too, where cells are numbered or genes have no id.
    if HEADER_WORD.fullmatch(first[0]) and not table[0][1:3].isin(["", "1"]).any():
        table = table[1:].set_axis([0, *first[1:]], axis="columns")
    return table.set_index(0).rename_axis(None).replace("", None)
