"""Options that give one value a cell or gene, as a column's name or as the values."""

from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import HostArray, is_on_gpu, to_host
from glp_gpu.common.spelling import names_columns
from glp_gpu.sampling.census import Labels
from glp_gpu.sources.base import Dataset
from glp_gpu.workflow.named_genes import listing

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
    """From booleans, a boolean column or "COLUMN=VALUE", or several such that must all hold."""
    if value is None:
        return None
    option, conditions = f"mask_{table}", value if names_columns(value) else [value]
    masks = [_condition(dataset, table, option, each, length) for each in conditions]
    mask: HostArray = masks[0] if len(masks) == 1 else np.logical_and.reduce(masks)
    if not mask.any():
        both = " All of its conditions must hold: for either of two values, give 'COLUMN=A,B'."
        raise ValueError(
            f"`{option}` is False everywhere, which leaves nothing to select from."
            + both * (len(masks) > 1)
        )
    return mask


def _condition(dataset: Dataset, table: str, option: str, value: Any, length: int) -> HostArray:
    if isinstance(value, str) and "=" in value and value not in dataset.columns(table):
        name, _, wanted = value.partition("=")
        if name.endswith(("<", ">")) or wanted.startswith("="):
            raise ValueError(f"`{option}` takes COLUMN=VALUE or COLUMN!=VALUE, not {value!r}.")
        column = dataset.column(table, name.removesuffix("!").strip())
        is_equal = _equals(column, option, wanted.strip())
        return ~is_equal if name.endswith("!") else is_equal
    column = _column(dataset, table, option, value, length)
    if column.dtype != bool:
        values = column.astype(object)
        if n_missing := int(values.isna().sum()):
            raise ValueError(f"`{option}` has {n_missing:,} missing values.")
        if pd.api.types.infer_dtype(values) != "boolean":
            raise ValueError(
                f"`{option}` must be boolean, not {column.dtype}. For labels, give 'COLUMN=VALUE'."
            )
    return np.asarray(column, bool)


def _equals(column: pd.Series, option: str, wanted: str) -> HostArray:
    """Where a column has a value, or one of several with commas between them, as text."""
    labels = _coded(column)
    spellings = [_spellings(value) for value in labels.values.tolist()]
    is_one = any(wanted in each for each in spellings)
    chosen = np.zeros(len(spellings) + 1, bool)
    for text in [wanted] if is_one else [text.strip() for text in wanted.split(",")]:
        if not (found := [code for code, each in enumerate(spellings) if text in each]):
            known = listing(labels.names(np.arange(len(spellings))))
            raise ValueError(f"`{option}` asks for {text!r}, but that column has only {known}.")
        chosen[found] = True
    return chosen.take(labels.codes)


def _spellings(value: Any) -> set[str]:
    if isinstance(value, bool):
        return {str(value), str(value).lower(), str(value).upper()}
    is_whole = isinstance(value, float) and value.is_integer()
    return {str(value), str(int(value))} if is_whole else {str(value)}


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
