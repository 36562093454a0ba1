"""Launchers of the kernels that work on stacks of samples. None waits for the device."""

from collections.abc import Callable
from typing import Any

import numpy as np

from glp_gpu.backends.contracts.fits import N_COEFFICIENTS, Knots, Stacks
from glp_gpu.backends.cuda.modules import ceil_div, launch
from glp_gpu.common.arrays import Array, namespace_of_device

GENE_THREADS = 128

cupy = namespace_of_device("gpu")


def _gene_grid(stack: Array) -> tuple[int, int]:
    return ceil_div(stack.shape[1], GENE_THREADS), stack.shape[0]


def _knots(knots: Knots) -> dict[str, Any]:
    _, n_spans, capacity = knots.positions.shape
    return {**knots._asdict(), "n_spans": n_spans, "capacity": capacity}


def place_knots(x: Array, n: Array, spans: Array, capacity: int) -> Knots:
    shape = (*spans.shape, capacity)
    knots = Knots(cupy.empty(shape), cupy.empty(shape), cupy.empty(spans.shape, np.int32))
    launch(
        "knots.cu",
        "place_knots",
        (spans.size,),
        256,
        stack=x,
        sizes=n,
        n_genes=x.shape[1],
        spans=spans,
        **_knots(knots),
    )
    return knots


def fit_knots(x: Array, y: Array, kept: Array, n: Array, knots: Knots, degree: int) -> Array:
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


def interpolate(x: Array, n: Array, knots: Knots, fits: Array) -> Array:
    curve, arguments = cupy.empty(x.shape), _knots(knots)
    del arguments["radii"]
    launch(
        "loess.cu",
        "interpolate",
        _gene_grid(x),
        GENE_THREADS,
        x=x,
        sizes=n,
        n_genes=x.shape[1],
        **arguments,
        fits=fits,
        values=curve,
    )
    return curve


def window_mad(x: Array, residuals: Array, n: Array) -> Array:
    n_samples, n_genes = x.shape
    n_levels, n_words = max(1, (n_genes - 1).bit_length()), n_genes // 32 + 1
    order = cupy.ascontiguousarray(cupy.argsort(residuals, axis=1))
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
        "window_mad.cu",
        "build_wavelet",
        (n_samples,),
        threads,
        order=order,
        scratch=scratch,
        **wavelet,
    )
    mad = cupy.zeros(x.shape)
    launch(
        "window_mad.cu",
        "window_mad",
        _gene_grid(x),
        GENE_THREADS,
        stack=x,
        all_residuals=residuals,
        all_orders=order,
        mad=mad,
        **wavelet,
    )
    return mad


def rolling_score(excess: Array, y: Array, n: Array) -> Array:
    scores = cupy.empty(excess.shape)
    launch(
        "rolling_score.cu",
        "rolling_score",
        _gene_grid(excess),
        GENE_THREADS,
        stack=excess,
        y=y,
        sizes=n,
        n_genes=excess.shape[1],
        scores=scores,
    )
    return scores


def map_samples(function: Callable[..., Stacks], *stacks: Array) -> Stacks:
    return function(*stacks)
