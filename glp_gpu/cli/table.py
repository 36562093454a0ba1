"""Selections as files: the table of all genes, the ranked list, and the params."""

import gzip
import json
import math
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from glp_gpu import Selection

SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
#: A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
FORMULA_STARTS = ("=", "+", "-", "@")

#: The selection of each group, or the only one under None.
Selections = dict[Hashable, Selection]


def separator_for(path: Path) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in SEPARATORS:
        raise ValueError(
            f"The output {path} is a text table: end its name in .csv or .tsv, with or without .gz."
        )
    return SEPARATORS[suffix]


def write_text(text: str, path: Path) -> None:
    content = text.encode("utf-8", errors="backslashreplace")
    # With no name and no time in its header, the same result is the same file.
    is_gzip = path.name.lower().endswith(".gz")
    path.write_bytes(gzip.compress(content, compresslevel=6, mtime=0) if is_gzip else content)


def table_text(selections: Selections, separator: str) -> str:
    """By hand, since the `csv` module leaves a carriage return unquoted where lines end in \\n."""
    lines: list[str] = []
    for label, selection in selections.items():
        genes = selection.genes
        columns = {} if label is None else {"group": [_field(label, separator)] * len(genes)}
        columns["gene"] = [_field(name, separator) for name in genes.index.tolist()]
        for name, column in genes.items():
            columns[str(name)] = _fields(str(name), column, separator)
        lines += [] if lines else [separator.join(columns)]
        lines += map(separator.join, zip(*columns.values(), strict=True))
    return "\n".join(lines) + "\n"


def _fields(name: str, column: pd.Series, separator: str) -> list[str]:
    if name == "gene_symbol":
        return [_field(symbol, separator) for symbol in column.tolist()]
    if column.dtype == bool:  # the spelling that R, pandas and spreadsheets all take as logical
        return list(np.where(column, "TRUE", "FALSE").tolist())
    spell = "{:.0f}".format if name == "highly_variable_rank" else repr
    return ["" if math.isnan(value) else spell(value) for value in column.tolist()]


def _field(value: Any, separator: str) -> str:
    text = "" if pd.isna(value) else _no_formula(str(value))
    needs_quotes = any(mark in text for mark in (separator, '"', "\n", "\r"))
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text


def _no_formula(text: str) -> str:
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) else text


def list_text(selections: Selections) -> str:
    """One name a line, best first. With groups, each comes after its group and a tab."""
    return "".join(
        f"{_in_one_line(name)}\n"
        if label is None
        else f"{_in_one_line(label)}\t{_in_one_line(name)}\n"
        for label, selection in selections.items()
        for name in selection.names
    )


def _in_one_line(name: Any) -> str:
    escaped = (char if char.isprintable() else ascii(char)[1:-1] for char in str(name))
    return _no_formula("".join(escaped))


def params_text(selections: Selections) -> str:
    by_group = {str(label): selection.params for label, selection in selections.items()}
    params = selections[None].params if None in selections else by_group
    return json.dumps(_finite(params), indent=2, allow_nan=False) + "\n"


def _finite(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, dict):
        return {name: _finite(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
