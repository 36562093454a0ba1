"""The primitives that work on stacks of samples."""

from glp_gpu.backends.cpu.group_sums import sum_groups
from glp_gpu.backends.cpu.inliers import inliers
from glp_gpu.backends.cpu.knots import place_knots
from glp_gpu.backends.cpu.loess import fit_errors, fit_knots, interpolate
from glp_gpu.backends.cpu.ordering import best_genes, sort_genes, unsort_trend
from glp_gpu.backends.cpu.portions import map_samples
from glp_gpu.backends.cpu.rolling_score import rolling_score
from glp_gpu.backends.cpu.scores import add_scores, blank_unscored
from glp_gpu.backends.cpu.span_choice import choose_span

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
