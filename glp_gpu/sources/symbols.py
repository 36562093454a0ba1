"""Readable names for genes that are indexed by identifiers."""

import pandas as pd

from glp_gpu.sources import Dataset

#: Where CELLxGENE and 10x files keep their symbols.
SYMBOL_COLUMNS = ("feature_name", "gene_symbols")


def symbol_column(dataset: Dataset, column: str | None) -> pd.Series | None:
    """A `var` column of symbols as it is stored, by default a usual one if there is any."""
    present = dataset.columns("var")
    usual = (name for name in SYMBOL_COLUMNS if name in present)
    return (
        None if (column := column or next(usual, None)) is None else dataset.column("var", column)
    )


def as_symbols(column: pd.Series) -> pd.Index:
    """Text, or missing."""
    return pd.Index(column.astype(object).map(str, na_action="ignore"), dtype=object)


def read_symbols(dataset: Dataset, column: str | None) -> pd.Index | None:
    stored = symbol_column(dataset, column)
    return None if stored is None else as_symbols(stored)


def symbols_or_names(names: pd.Index, symbols: pd.Index | None) -> pd.Index:
    """Each gene's symbol, or its name if it has none."""
    return names if symbols is None else symbols.where(symbols.notna(), names).map(str)


def readable_names(dataset: Dataset, column: str | None) -> pd.Index:
    return symbols_or_names(dataset.names("var"), read_symbols(dataset, column))
