"""Local fits at the knots, and the curve between them. Genes with equal x act as one point."""

import math
from typing import Any

import numpy as np

from glp_gpu.backends.contracts.fits import N_COEFFICIENTS, ROUNDING, Knots
from glp_gpu.backends.cpu.jit import helper, kernel, signed, unsigned, vectorised
from glp_gpu.backends.cpu.knots import count_below
from glp_gpu.common.arrays import Array, HostArray

VALUE, SLOPE, CENTRE, ON_VALUE, ON_SLOPE = 0, 1, 2, 3, 6


def fit_knots(
    x: HostArray, y: HostArray, kept: HostArray, n: HostArray, knots: Knots, degree: int
) -> HostArray:
    fits = np.empty((*knots.positions.shape, N_COEFFICIENTS))
    _fit_knots(x, y, kept, n, *knots, degree, fits, np.empty((3, x.shape[1])))
    return fits


def fit_errors(
    x: HostArray, y: HostArray, n: HostArray, knots: Knots, fits: HostArray
) -> tuple[HostArray, HostArray]:
    rss, trace = np.full((2, *knots.counts.shape), np.nan)
    _fit_errors(x, y, n, *knots, fits, rss, trace, np.empty((3, x.shape[1])))
    return rss, trace


def interpolate(x: HostArray, n: HostArray, knots: Knots, fits: HostArray) -> HostArray:
    curve = np.full(x.shape, np.nan)
    _interpolate(x, n, knots.positions, knots.counts, fits, curve)
    return curve


@helper
def _collapse(x: Array, y: Array, kept: Array | None, n: int, points: Array) -> tuple[int, float]:
    """Fill `points` with each distinct x, its genes and their mean y. Also gives their scatter."""
    size, scatter, start = 0, 0.0, 0
    while start < n:
        stop, genes, total = start, 0.0, 0.0
        while stop < n and x[stop] == x[start]:
            if kept is None or kept[stop]:
                genes += 1.0
                total += y[stop]
            stop += 1
        if genes > 0:
            points[0, size], points[1, size], points[2, size] = x[start], genes, total / genes
            if kept is None:
                for gene in range(start, stop):
                    scatter += (y[gene] - points[2, size]) ** 2
            size += 1
        start = stop
    return size, scatter


@helper
def _tricube(distance: float) -> float:
    inner = 1.0 - abs(distance) * distance * distance
    return inner * inner * inner


@vectorised
def _moments(points: Array, low: int, high: int, knot: float, scale: float, centre: int) -> Any:
    x0, y0 = points[0, centre], points[2, centre]
    m0 = m1 = m2 = m3 = m4 = t0 = t1 = t2 = 0.0
    for i in range(unsigned(low), unsigned(high)):
        w0 = points[1, i] * _tricube((points[0, i] - knot) * scale)
        d, dy = (points[0, i] - x0) * scale, points[2, i] - y0
        w1 = w0 * d
        w2 = w1 * d
        w3 = w2 * d
        m0, m1, m2, m3, m4 = m0 + w0, m1 + w1, m2 + w2, m3 + w3, m4 + w3 * d
        t0, t1, t2 = t0 + w0 * dy, t1 + w1 * dy, t2 + w2 * dy
    return (m0, m1, m2, m3, m4), (t0, t1, t2)


@helper
def _solve(m: Any, degree: int, b0: float, b1: float, b2: float) -> tuple[float, float, float]:
    """Solve the normal equations by LDLᵀ, leaving out the powers above `degree`."""
    l10, l20 = m[1] / m[0], m[2] / m[0]
    pivot1 = m[2] - l10 * m[1]
    inverse1 = 1.0 / pivot1 if degree >= 1 and pivot1 > ROUNDING * m[2] else 0.0
    l21 = (m[3] - l20 * m[1]) * inverse1
    pivot2 = m[4] - l20 * m[2] - l21 * l21 * pivot1
    inverse2 = 1.0 / pivot2 if degree >= 2 and inverse1 > 0 and pivot2 > ROUNDING * m[4] else 0.0
    z1 = b1 - l10 * b0
    c2 = (b2 - l20 * b0 - l21 * z1) * inverse2
    c1 = z1 * inverse1 - l21 * c2
    return b0 / m[0] - l10 * c1 - l20 * c2, c1, c2


@kernel
def _fit_knots(
    x: Array,
    y: Array,
    kept: Array,
    n: Array,
    positions: Array,
    radii: Array,
    counts: Array,
    degree: int,
    fits: Array,
    points: Array,
) -> None:
    xs = points[0]
    for sample in range(counts.shape[0]):
        size, _ = _collapse(x[sample], y[sample], kept[sample], n[sample], points)
        for column in range(counts.shape[1]):
            low = high = centre = 0
            for k in range(counts[sample, column]):
                knot, radius = positions[sample, column, k], radii[sample, column, k]
                fit = fits[sample, column, k]
                # The last knot's neighbours are a near guess, mended with the radius's own test.
                centre = count_below(xs, centre, size, knot, False)
                high = max(high, centre)
                while low > 0 and knot - xs[low - 1] < radius:
                    low -= 1
                while low < centre and not knot - xs[low] < radius:
                    low += 1
                while high > centre and not xs[high - 1] - knot < radius:
                    high -= 1
                while high < size and xs[high] - knot < radius:
                    high += 1
                if low == high:
                    fit[VALUE], fit[SLOPE] = np.nan, 0.0
                    continue
                # Powers about the nearest point stay well conditioned where all are far away.
                nearest = centre
                if centre == high or (centre > low and knot - xs[centre - 1] <= xs[centre] - knot):
                    nearest = centre - 1
                scale = 1.0 / radius
                m, t = _moments(points, low, high, knot, scale, nearest)
                at, solvable = (knot - xs[nearest]) * scale, min(degree, high - low - 1)
                a = _solve(m, solvable, 1.0, at, at * at)
                b = _solve(m, solvable, 0.0, scale, 2.0 * at * scale)
                fit[VALUE] = points[2, nearest] + (a[0] * t[0] + a[1] * t[1] + a[2] * t[2])
                fit[SLOPE] = b[0] * t[0] + b[1] * t[1] + b[2] * t[2]
                fit[CENTRE] = xs[nearest]
                for power in range(3):
                    fit[ON_VALUE + power], fit[ON_SLOPE + power] = a[power], b[power]


@helper
def _lender(positions: Array, fits: Array, count: int, k: int) -> int:
    """The knot itself, or the nearest one that has neighbours, the lower on a tie."""
    low = high = k
    while low >= 0 and math.isnan(fits[low, VALUE]):
        low -= 1
    while high < count and math.isnan(fits[high, VALUE]):
        high += 1
    if high == count:
        return low if low >= 0 else k
    if low < 0 or positions[high] - positions[k] < positions[k] - positions[low]:
        return high
    return low


@helper
def _hermite(x: float, left: float, width: float) -> tuple[float, float, float]:
    """The weights of the right knot's value, the left knot's slope and the right knot's slope."""
    t = (x - left) / width
    return t * t * (3.0 - 2.0 * t), t * (1.0 - t) * (1.0 - t) * width, t * t * (t - 1.0) * width


@helper
def _influence(x: float, knot: float, radius: float, fit: Array, on: int) -> float:
    scale = 1.0 / radius
    d = (x - fit[CENTRE]) * scale
    weight = _tricube((x - knot) * scale)
    return weight * (fit[on] + d * (fit[on + 1] + d * fit[on + 2])) if weight > 0 else 0.0


@vectorised
def _interval_errors(
    points: Array, low: int, high: int, at: Array, radii: Array, fits: Array, k: int, count: int
) -> tuple[float, float]:
    a, b = _lender(at, fits, count, k), _lender(at, fits, count, k + 1)
    left, right = fits[a], fits[b]
    rss = trace = 0.0
    for i in range(unsigned(low), unsigned(high)):
        x, genes = points[0, i], points[1, i]
        rise, out, into = _hermite(x, at[k], at[k + 1] - at[k])
        out, into = out if a == k else 0.0, into if b == k + 1 else 0.0
        step = rise * (right[VALUE] - left[VALUE]) + out * left[SLOPE] + into * right[SLOPE]
        rss += genes * (points[2, i] - left[VALUE] - step) ** 2
        trace += genes * (
            (1.0 - rise) * _influence(x, at[a], radii[a], left, signed(ON_VALUE))
            + rise * _influence(x, at[b], radii[b], right, signed(ON_VALUE))
            + out * _influence(x, at[a], radii[a], left, signed(ON_SLOPE))
            + into * _influence(x, at[b], radii[b], right, signed(ON_SLOPE))
        )
    return rss, trace


@kernel
def _fit_errors(
    x: Array,
    y: Array,
    n: Array,
    positions: Array,
    radii: Array,
    counts: Array,
    fits: Array,
    rss: Array,
    trace: Array,
    points: Array,
) -> None:
    for sample in range(counts.shape[0]):
        size, scatter = _collapse(x[sample], y[sample], None, n[sample], points)
        for column in range(counts.shape[1]):
            count, at = signed(counts[sample, column]), positions[sample, column]
            if count > 0:
                rss[sample, column], trace[sample, column] = scatter, 0.0
            high = 0
            for k in range(count - 1):
                low, high = high, count_below(points[0], high, size, at[k + 1], True)
                errors = _interval_errors(
                    points, low, high, at, radii[sample, column], fits[sample, column], k, count
                )
                rss[sample, column] += errors[0]
                trace[sample, column] += errors[1]


@kernel
def _interpolate(
    x: Array, n: Array, positions: Array, counts: Array, all_fits: Array, curve: Array
) -> None:
    for sample in range(counts.shape[0]):
        count, at, fits = signed(counts[sample, 0]), positions[sample, 0], all_fits[sample, 0]
        high = 0
        for k in range(count - 1):
            low, high = high, count_below(x[sample], high, signed(n[sample]), at[k + 1], True)
            left = fits[_lender(at, fits, count, k), VALUE]
            right = fits[_lender(at, fits, count, k + 1), VALUE]
            knot, width = at[k], at[k + 1] - at[k]
            leaving, arriving = fits[k, SLOPE], fits[k + 1, SLOPE]
            for i in range(unsigned(low), unsigned(high)):
                rise, out, into = _hermite(x[sample, i], knot, width)
                curve[sample, i] = left + (rise * (right - left) + out * leaving + into * arriving)
