"""Options as the Python that a user would type."""

import math
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from glp_gpu.common.families import Family

#: A longer list than this is one label a cell, and not the names of columns.
MOST_COLUMNS = 16


def names_columns(value: Any) -> bool:
    is_short = isinstance(value, list | tuple) and 0 < len(value) <= MOST_COLUMNS
    return is_short and all(isinstance(each, str) for each in value)


def is_plain(name: str, value: Any) -> bool:
    """Whether an option can be written out: a number, a text, or a list of genes or columns."""
    is_genes = name in ("include", "exclude") and isinstance(value, list | tuple)
    return value is None or np.isscalar(value) or is_genes or names_columns(value)


def plain(value: Any) -> Any:
    """In Python's own types."""
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, Family):
        return str(value)
    return value.item() if isinstance(value, np.generic) else value


def expression(name: str, value: Any) -> str:
    """A function or an array is spelt as a variable with the name of its option."""
    if is_dataclass(value) and not callable(value):
        return f"glp.{type(value).__name__}({', '.join(arguments(value))})"
    if isinstance(value, float | np.floating) and math.isinf(value):
        return f"float('{value}')"
    return repr(plain(value)) if is_plain(name, value) else name


def arguments(record: Any) -> list[str]:
    """`name=value` for each field of a dataclass that is not None."""
    named = ((field.name, getattr(record, field.name)) for field in fields(record))
    return [f"{name}={expression(name, value)}" for name, value in named if value is not None]
