"""Launchers of the kernels that work on stacks of samples. None waits for the device."""

import cupy
import numpy as np

from glp_gpu.arrays import Array
from glp_gpu.backends.cuda.modules import ceil_div, launch
from glp_gpu.backends.records import N_COEFFICIENTS, Knots

GENE_THREADS = 128


def _gene_grid(stack: Array) -> tuple[int, int]:
    return ceil_div(stack.shape[1], GENE_THREADS), stack.shape[0]


def _knot_shape(knots: Knots) -> tuple[np.int32, np.int32]:
    return np.int32(knots.positions.shape[1]), np.int32(knots.positions.shape[2])


def place_knots(x: Array, n: Array, spans: Array, capacity: int) -> Knots:
    shape = (*spans.shape, capacity)
    knots = Knots(cupy.empty(shape), cupy.empty(shape), cupy.empty(spans.shape, np.int32))
    arguments = (x, n, np.int64(x.shape[1]), spans, *_knot_shape(knots), *knots)
    launch("knots.cu", "place_knots", (spans.size,), 256, *arguments)
    return knots


def fit_knots(x: Array, y: Array, kept: Array, n: Array, knots: Knots, degree: int) -> Array:
    fits = cupy.empty((*knots.positions.shape, N_COEFFICIENTS))
    # About as many warps as a curve has knots, which is near a tenth of the capacity.
    grid = (knots.counts.size, min(ceil_div(knots.positions.shape[2], 32), 64))
    arguments = (x, y, kept, n, np.int64(x.shape[1]), *knots, *_knot_shape(knots))
    launch("loess.cu", "fit_knots", grid, 128, *arguments, np.int32(degree), fits)
    return fits


def fit_errors(x: Array, y: Array, n: Array, knots: Knots, fits: Array) -> tuple[Array, Array]:
    rss, trace = cupy.empty(knots.counts.shape), cupy.empty(knots.counts.shape)
    arguments = (x, y, n, np.int64(x.shape[1]), *knots, *_knot_shape(knots), fits, rss, trace)
    launch("loess.cu", "fit_errors", (knots.counts.size,), 512, *arguments)
    return rss, trace


def interpolate(x: Array, n: Array, knots: Knots, fits: Array) -> Array:
    curve = cupy.empty(x.shape)
    arguments = (x, n, np.int64(x.shape[1]), knots.positions, knots.counts, *_knot_shape(knots))
    launch("loess.cu", "interpolate", _gene_grid(x), GENE_THREADS, *arguments, fits, curve)
    return curve


def window_mad(x: Array, residuals: Array, n: Array) -> Array:
    n_samples, n_genes = x.shape
    n_levels, n_words = max(1, (n_genes - 1).bit_length()), n_genes // 32 + 1
    order = cupy.ascontiguousarray(cupy.argsort(residuals, axis=1))
    scratch = cupy.empty((n_samples, 2, n_genes), np.int32)
    levels = cupy.empty((n_samples, n_levels, n_words, 2), np.uint32)
    sizes = (n, np.int64(n_genes), np.int32(n_levels), np.int32(n_words))
    threads = min(32 * n_words, 1024)
    launch("window_mad.cu", "build_wavelet", (n_samples,), threads, order, *sizes, scratch, levels)
    mad = cupy.zeros(x.shape)
    arguments = (x, residuals, order, *sizes, levels, mad)
    launch("window_mad.cu", "window_mad", _gene_grid(x), GENE_THREADS, *arguments)
    return mad


def rolling_score(excess: Array, y: Array, n: Array) -> Array:
    scores = cupy.empty(excess.shape)
    arguments = (excess, y, n, np.int64(excess.shape[1]), scores)
    launch("rolling_score.cu", "rolling_score", _gene_grid(excess), GENE_THREADS, *arguments)
    return scores
