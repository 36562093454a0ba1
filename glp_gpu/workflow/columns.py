"""Options that give one value a cell or gene, as a column's name or as the values."""

from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import HostArray, is_on_gpu, to_host
from glp_gpu.common.spelling import names_columns
from glp_gpu.sampling.census import Labels
from glp_gpu.sources.base import Dataset

#: Between the labels of several columns.
JOINT = " / "


def _column(dataset: Dataset, table: str, option: str, value: Any, length: int) -> pd.Series:
    """A column by its name, or given as values."""
    if isinstance(value, str):
        return dataset.column(table, value)
    value = to_host(value) if is_on_gpu(value) else value
    if np.shape(value) != (length,):
        unit = "cells" if table == "obs" else "genes"
        raise ValueError(
            f"`{option}` must be a column name, or one value for each of the {length:,} {unit}, "
            f"but its shape is {np.shape(value)}."
        )
    if isinstance(value, pd.Series) and not pd.api.types.is_integer_dtype(value.index):
        names = dataset.names(table)
        if not value.index.equals(names) and value.index.isin(names).all():
            raise ValueError(f"`{option}` is a Series in another order than `{table}`: reindex it.")
    return pd.Series(value, copy=False)


def mask_of(dataset: Dataset, table: str, value: Any, length: int) -> HostArray | None:
    if value is None:
        return None
    option = f"mask_{table}"
    column = _column(dataset, table, option, value, length)
    if column.dtype != bool:
        values = column.astype(object)
        if n_missing := int(values.isna().sum()):
            raise ValueError(f"`{option}` has {n_missing:,} missing values.")
        if pd.api.types.infer_dtype(values) != "boolean":
            raise ValueError(f"`{option}` must be boolean, not {column.dtype}.")
    mask: HostArray = column.to_numpy(bool)
    if not mask.any():
        raise ValueError(f"`{option}` is False everywhere, which leaves nothing to select from.")
    return mask


def labels_of(dataset: Dataset, option: str, value: Any, n_cells: int) -> list[Labels]:
    """The labels of each column that an option names."""
    if value is None:
        return []
    if names_columns(value) and (len(value) != n_cells or value[0] in dataset.columns("obs")):
        return [_coded(dataset.column("obs", name)) for name in value]
    return [_coded(_column(dataset, "obs", option, value, n_cells))]


def _coded(column: pd.Series) -> Labels:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return Labels(column.array.codes, column.array.categories)
    return Labels(*pd.factorize(column))


def joint(columns: list[Labels]) -> Labels | None:
    """A label for each combination that occurs. It is missing if any of its parts is."""
    if len(columns) <= 1:
        return columns[0] if columns else None
    codes = np.zeros(len(columns[0].codes), np.int64)
    complete = np.logical_and.reduce([each.codes >= 0 for each in columns])
    for each in columns:
        codes[complete] = pd.factorize((codes * len(each.values) + each.codes)[complete])[0]
    codes[~complete] = -1
    examples = np.empty(codes.max() + 2, np.int64)
    examples[codes] = np.arange(len(codes))
    names = zip(*(each.names(each.codes[examples[:-1]]) for each in columns), strict=True)
    return Labels(codes, pd.Index([JOINT.join(name) for name in names], dtype=object))
