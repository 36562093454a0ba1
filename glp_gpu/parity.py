"""Checking, on the user's own data and GPU, that both devices give the same answer."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.api import opened, select
from glp_gpu.results.selection import Selection


@dataclass(frozen=True, eq=False, repr=False)
class Parity:
    """The CPU's and the GPU's selection, and their `stages`: one row each, with its `difference`,
    `tolerance` and `ok`."""

    cpu: Selection
    gpu: Selection
    stages: pd.DataFrame

    @property
    def ok(self) -> bool:
        return bool(self.stages["ok"].all())

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        verdict = "CPU and GPU agree." if self.ok else "CPU and GPU DIFFER."
        return f"{self.stages.to_string(float_format='{:.3g}'.format)}\n{verdict}"


def check_parity(data: Any, **options: Any) -> Parity:
    """Select on the GPU and on the CPU, and give each stage's largest difference.

    The options are those of `select`, without `device`.
    """
    with opened(data, options.get("genes_in")) as dataset:
        gpu = select(dataset, device="gpu", **options)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # said once is enough
            cpu = select(dataset, device="cpu", **options)
    return parity_of(cpu, gpu)


def parity_of(cpu: Selection, gpu: Selection) -> Parity:
    fit_tolerance, relative = cpu.options["flavor"].tolerance
    sum_tolerance = 0.0 if cpu.params["check_values"] else 1e-12
    # Each stage: what it yields, its tolerance, and the size from which differences are relative.
    stages = {
        "detected cells": ("positive_ratio", 0.0, np.inf),
        "totals": ("means", sum_tolerance, 1e-300),
        "eligibility": ("hvg_eligible", 0.0, np.inf),
        "span": ("span", 0.0, np.inf),
        "weights": ("hvg_outlier", 0.0, np.inf),
        "trend": ("hvg_trend", fit_tolerance, 1.0),
        "scores": ("hvg_score", fit_tolerance, 1.0 if relative else np.inf),
        "batch votes": ("highly_variable_nbatches", 0.0, np.inf),
        "ranks": ("highly_variable_rank", 0.0, np.inf),
        "frequencies": ("hvg_selection_frequency", 0.0, np.inf),
    }
    rows = {}
    for stage, (name, tolerance, scale) in stages.items():
        first, second = (
            s.genes[name] if name in s.genes else s.params.get(name) for s in (cpu, gpu)
        )
        if first is not None:
            difference = _largest_difference(first, second, scale)
            rows[stage] = (difference, tolerance, difference <= tolerance)
    columns = ["difference", "tolerance", "ok"]
    return Parity(cpu, gpu, pd.DataFrame.from_dict(rows, orient="index", columns=columns))


def _largest_difference(first: Any, second: Any, relative_from: float) -> float:
    a, b = np.atleast_1d(np.asarray(first, float), np.asarray(second, float))
    if a.shape != b.shape or (np.isnan(a) != np.isnan(b)).any():
        return np.inf
    difference = np.abs(a - b)
    if np.isfinite(relative_from):
        difference /= np.maximum(np.abs(a), relative_from)
    return float(np.nan_to_num(difference, nan=0.0).max())
