"""The primitives that work on stacks of samples."""

from collections.abc import Callable
from typing import Any

import numpy as np

from glp_gpu.backends.contracts.fits import Stacks
from glp_gpu.backends.cpu.knots import place_knots
from glp_gpu.backends.cpu.loess import fit_errors, fit_knots, interpolate
from glp_gpu.backends.cpu.rolling_score import rolling_score
from glp_gpu.backends.cpu.window_mad import window_mad
from glp_gpu.common.arrays import Array
from glp_gpu.common.threads import ordered_map

__all__ = [
    "fit_errors",
    "fit_knots",
    "interpolate",
    "map_samples",
    "place_knots",
    "rolling_score",
    "window_mad",
]

#: Few enough samples × genes for a thread's temporaries to stay in its cache.
PORTION_VALUES = 1 << 16


def map_samples(function: Callable[..., Stacks], *stacks: Array) -> Stacks:
    n_samples, n_genes = stacks[0].shape
    step = min(max(1, PORTION_VALUES // max(n_genes, 1)), 64)
    if n_samples <= step:
        return function(*stacks)
    portions = [slice(start, start + step) for start in range(0, n_samples, step)]
    results = ordered_map(lambda rows: function(*(stack[rows] for stack in stacks)), portions)
    whole: list[Array | None] = []
    result: Any
    for rows, result in zip(portions, results, strict=True):
        fields = result if isinstance(result, tuple) else (result,)
        whole = whole or [
            None if field is None else np.empty((n_samples, *field.shape[1:]), field.dtype)
            for field in fields
        ]
        for joined, field in zip(whole, fields, strict=True):
            if joined is not None:
                joined[rows] = field
    stacked: Stacks = result._make(whole) if isinstance(result, tuple) else whole[0]  # type: ignore
    return stacked
