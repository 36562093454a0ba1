"""Readable names for genes that are indexed by identifiers."""

import pandas as pd

from glp_gpu.sources import Dataset

#: Where CELLxGENE and 10x files keep their symbols.
SYMBOL_COLUMNS = ("feature_name", "gene_symbols")


def readable_names(dataset: Dataset, column: str | None) -> pd.Index:
    """The symbols in a `var` column, by default in a usual one. A gene without keeps its name."""
    names = dataset.names("var")
    usual = (name for name in SYMBOL_COLUMNS if name in dataset.columns("var"))
    if (column := column or next(usual, None)) is None:
        return names
    symbols = pd.Index(dataset.column("var", column).to_numpy(object))
    return symbols.where(symbols.notna(), names).map(str)
