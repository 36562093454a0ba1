"""The primitives in Numba. `glp_gpu.backends.Backend` says what each does."""

from collections.abc import Callable
from typing import Any

import numpy as xp

from glp_gpu.arrays import HostArray
from glp_gpu.backends.cpu.knots import place_knots
from glp_gpu.backends.cpu.loess import fit_errors, fit_knots, interpolate
from glp_gpu.backends.cpu.rolling_score import rolling_score
from glp_gpu.backends.cpu.scans import add_cell_totals, values_above
from glp_gpu.backends.cpu.sums import add_sums
from glp_gpu.backends.cpu.window_mad import window_mad
from glp_gpu.threads import ordered_map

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

#: Few enough samples × genes for a thread's temporaries to stay in its cache.
PART_VALUES = 1 << 16


def map_samples(function: Callable[..., Any], *stacks: HostArray) -> Any:
    n_samples, n_genes = stacks[0].shape
    step = min(max(1, PART_VALUES // max(n_genes, 1)), 64)
    if n_samples <= step:
        return function(*stacks)
    parts = [slice(start, start + step) for start in range(0, n_samples, step)]
    results = ordered_map(lambda part: function(*(stack[part] for stack in stacks)), parts)
    whole: dict[str, HostArray] = {}
    for part, result in zip(parts, results, strict=True):
        for name, values in result.items():
            if name not in whole:
                whole[name] = xp.empty((n_samples, *values.shape[1:]), values.dtype)
            whole[name][part] = values
    return whole
