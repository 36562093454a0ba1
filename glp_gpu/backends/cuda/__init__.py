"""Launchers for `kernels/`. `glp_gpu.backends.Backend` says what each does.

They use CuPy's current device, stream and allocator, and never set one.
"""

from collections.abc import Callable
from typing import Any

import cupy as xp

from glp_gpu.arrays import Array
from glp_gpu.backends.cuda.fits import (
    fit_errors,
    fit_knots,
    interpolate,
    place_knots,
    rolling_score,
    window_mad,
)
from glp_gpu.backends.cuda.passes import add_cell_totals, add_sums, values_above

__all__ = [
    "add_cell_totals",
    "add_sums",
    "fit_errors",
    "fit_knots",
    "interpolate",
    "map_samples",
    "place_knots",
    "rolling_score",
    "values_above",
    "window_mad",
    "xp",
]


def map_samples(function: Callable[..., Any], *stacks: Array) -> Any:
    return function(*stacks)
