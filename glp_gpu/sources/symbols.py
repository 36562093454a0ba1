"""Readable names for genes that are indexed by identifiers."""

import pandas as pd

from glp_gpu.sources import Dataset

#: Where CELLxGENE and 10x files keep their symbols.
SYMBOL_COLUMNS = ("feature_name", "gene_symbols")


def read_symbols(dataset: Dataset, column: str | None) -> pd.Index | None:
    """The symbols in a `var` column, by default in a usual one if there is any."""
    usual = (name for name in SYMBOL_COLUMNS if name in dataset.columns("var"))
    if (column := column or next(usual, None)) is None:
        return None
    return pd.Index(dataset.column("var", column).astype(object).map(str, na_action="ignore"))


def readable_names(dataset: Dataset, column: str | None) -> pd.Index:
    """Each gene's symbol, or its name if it has none."""
    names, symbols = dataset.names("var"), read_symbols(dataset, column)
    return names if symbols is None else symbols.where(symbols.notna(), names).map(str)
