"""Options as the Python that a user would type."""

import math
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np


def expression(name: str, value: Any) -> str:
    """A function or an array is spelt as a variable with the name of its option."""
    if is_dataclass(value) and not callable(value):
        return f"glp.{type(value).__name__}({', '.join(arguments(value))})"
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and math.isinf(value):
        return f"float('{value}')"
    is_names = isinstance(value, list) and all(isinstance(item, str) for item in value)
    is_short = is_names and len(value) <= 10
    return repr(value) if value is None or np.isscalar(value) or is_short else name


def arguments(record: Any) -> list[str]:
    """`name=value` for each field of a dataclass that is not None."""
    named = ((field.name, getattr(record, field.name)) for field in fields(record))
    return [f"{name}={expression(name, value)}" for name, value in named if value is not None]
