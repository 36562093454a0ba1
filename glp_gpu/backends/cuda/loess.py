"""Launchers of LOESS, and of what GLP makes of its residuals."""

from typing import Any

import numpy as np

from glp_gpu.backends.contracts.fits import N_COEFFICIENTS, Knots, SpanChoice
from glp_gpu.backends.cuda.modules import ceil_div, launch
from glp_gpu.backends.cuda.stacks import GENE_THREADS, gene_grid, row_threads
from glp_gpu.common.arrays import Array, namespace_of_device

cupy = namespace_of_device("gpu")


def _knots(knots: Knots) -> dict[str, Any]:
    _, n_spans, capacity = knots.positions.shape
    return {**knots._asdict(), "n_spans": n_spans, "capacity": capacity}


def place_knots(x: Array, n: Array, spans: Array, capacity: int) -> Knots:
    shape = (len(x), spans.shape[1], capacity)
    knots = Knots(cupy.empty(shape), cupy.empty(shape), cupy.empty(shape[:2], np.int32))
    launch(
        "knots.cu",
        "place_knots",
        (knots.counts.size,),
        256,
        stack=x,
        sizes=n,
        n_genes=x.shape[1],
        spans=spans,
        shares_spans=len(spans) == 1,
        **_knots(knots),
    )
    return knots


def fit_knots(x: Array, y: Array, kept: Array | None, n: Array, knots: Knots, degree: int) -> Array:
    fits = cupy.empty((*knots.positions.shape, N_COEFFICIENTS))
    # About as many warps as a curve has knots, which is near a tenth of the capacity.
    grid = (knots.counts.size, min(ceil_div(knots.positions.shape[2], 32), 64))
    launch(
        "loess.cu",
        "fit_knots",
        grid,
        128,
        x=x,
        y=y,
        kept=kept,
        sizes=n,
        n_genes=x.shape[1],
        **_knots(knots),
        degree=degree,
        fits=fits,
    )
    return fits


def fit_errors(x: Array, y: Array, n: Array, knots: Knots, fits: Array) -> tuple[Array, Array]:
    rss, trace = cupy.empty(knots.counts.shape), cupy.empty(knots.counts.shape)
    launch(
        "loess.cu",
        "fit_errors",
        (knots.counts.size,),
        512,
        x=x,
        y=y,
        sizes=n,
        n_genes=x.shape[1],
        **_knots(knots),
        fits=fits,
        rss=rss,
        trace=trace,
    )
    return rss, trace


def choose_span(
    x: Array, y: Array, n: Array, n_cells: Array, spans: Array, knots: Knots, fits: Array
) -> SpanChoice:
    rss, trace = fit_errors(x, y, n, knots, fits)
    n_samples, shape = len(y), (len(y), 1, knots.positions.shape[2])
    choice = SpanChoice(
        bic=cupy.empty(rss.shape),
        span=cupy.empty(n_samples),
        knots=Knots(cupy.empty(shape), cupy.empty(shape), cupy.empty(shape[:2], np.int32)),
        fits=cupy.empty((*shape, N_COEFFICIENTS)),
        is_unusable=cupy.empty(n_samples, bool),
        is_exact=cupy.empty(n_samples, bool),
    )
    launch(
        "span_choice.cu",
        "choose_span",
        (n_samples,),
        row_threads(y),
        y=y,
        sizes=n,
        n_cells=n_cells,
        n_genes=y.shape[1],
        spans=spans,
        **_knots(knots),
        fits=fits,
        rss=rss,
        trace=trace,
        bic=choice.bic,
        best_span=choice.span,
        best_positions=choice.knots.positions,
        best_radii=choice.knots.radii,
        best_count=choice.knots.counts,
        best_fits=choice.fits,
        is_unusable=choice.is_unusable,
        is_exact=choice.is_exact,
    )
    return choice


def interpolate(x: Array, n: Array, knots: Knots, fits: Array, y: Array | None = None) -> Array:
    curve, arguments = cupy.empty(x.shape), _knots(knots)
    del arguments["radii"]
    launch(
        "loess.cu",
        "interpolate",
        gene_grid(x),
        GENE_THREADS,
        x=x,
        y=y,
        sizes=n,
        n_genes=x.shape[1],
        **arguments,
        fits=fits,
        values=curve,
    )
    return curve


def inliers(x: Array, y: Array, residuals: Array, n: Array, n_cells: Array, mads: float) -> Array:
    n_samples, n_genes = x.shape
    n_levels, n_words = max(1, (n_genes - 1).bit_length()), n_genes // 32 + 1
    # Sorting along an axis carries a row number beside each value, which one row can do without.
    order = (residuals[0] if n_samples == 1 else residuals).argsort()
    scratch = cupy.empty((n_samples, 2, n_genes), np.int32)
    levels = cupy.empty((n_samples, n_levels, n_words, 2), np.uint32)
    wavelet: dict[str, Any] = {
        "sizes": n,
        "n_genes": n_genes,
        "n_levels": n_levels,
        "n_words": n_words,
        "levels": levels,
    }
    threads = min(32 * n_words, 1024)
    launch(
        "inliers.cu",
        "build_wavelet",
        (n_samples,),
        threads,
        order=order,
        scratch=scratch,
        **wavelet,
    )
    kept = cupy.empty(x.shape, bool)
    launch(
        "inliers.cu",
        "find_inliers",
        gene_grid(x),
        GENE_THREADS,
        stack=x,
        all_residuals=residuals,
        all_orders=order,
        y=y,
        n_cells=n_cells,
        mads=mads,
        kept=kept,
        **wavelet,
    )
    return kept


def rolling_score(y: Array, trend: Array, n: Array, places: Array) -> Array:
    scores = cupy.empty(y.shape)
    launch(
        "rolling_score.cu",
        "rolling_score",
        gene_grid(y),
        GENE_THREADS,
        trend=trend,
        places=places,
        y=y,
        sizes=n,
        n_genes=y.shape[1],
        scores=scores,
    )
    return scores
