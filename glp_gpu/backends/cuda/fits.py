"""Launchers of the kernels that work on stacks of samples. None waits for the device."""

from glp_gpu.backends.cuda.group_sums import sum_groups
from glp_gpu.backends.cuda.loess import (
    choose_span,
    fit_errors,
    fit_knots,
    inliers,
    interpolate,
    place_knots,
    rolling_score,
)
from glp_gpu.backends.cuda.ordering import best_genes, sort_genes, unsort_trend
from glp_gpu.backends.cuda.scores import add_scores, blank_unscored
from glp_gpu.backends.cuda.stacks import map_samples

__all__ = [
    "add_scores",
    "best_genes",
    "blank_unscored",
    "choose_span",
    "fit_errors",
    "fit_knots",
    "inliers",
    "interpolate",
    "map_samples",
    "place_knots",
    "rolling_score",
    "sort_genes",
    "sum_groups",
    "unsort_trend",
]
