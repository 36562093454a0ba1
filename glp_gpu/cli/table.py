"""The gene table as a file."""

from pathlib import Path

import pandas as pd

from glp_gpu import Selection

SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
#: A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
FORMULA_START = r"^(?=\s*[=+\-@])"


def separator_for(path: Path) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in SEPARATORS:
        raise ValueError(
            f"The output {path} is a text table: end its name in .csv or .tsv, with or without .gz."
        )
    return SEPARATORS[suffix]


def write_table(selection: Selection, symbols: pd.Index | None, path: Path, separator: str) -> None:
    table = selection.genes.reset_index(drop=True)
    table.insert(0, "gene", _as_text(selection.genes.index))
    table["highly_variable_rank"] = table["highly_variable_rank"].astype("Int64")
    if symbols is not None:
        table["gene_symbol"] = _as_text(symbols)
    table.to_csv(path, sep=separator, index=False, lineterminator="\n")


def _as_text(names: pd.Index) -> pd.Index:
    return names.astype(object).str.replace(FORMULA_START, "'", regex=True)
