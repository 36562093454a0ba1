"""Local fits at the knots, and the curve between them. Genes with equal x act as one point."""

import math
from typing import Any

import numpy as np

from glp_gpu.backends.contracts.fits import N_COEFFICIENTS, ROUNDING, Knots
from glp_gpu.backends.cpu.jit import ONE, helper, kernel, signed, unsigned, vectorised
from glp_gpu.backends.cpu.knots import count_below
from glp_gpu.common.arrays import Array, HostArray

#: Where each of a knot's `N_COEFFICIENTS` numbers starts.
VALUE, SLOPE, CENTRE, ON_VALUE, ON_SLOPE = 0, 1, 2, 3, 6


def fit_knots(
    x: HostArray, y: HostArray, kept: HostArray | None, n: HostArray, knots: Knots, degree: int
) -> HostArray:
    kept = np.ones(x.shape, bool) if kept is None else kept
    fits = np.empty((*knots.positions.shape, N_COEFFICIENTS))
    _fit_knots(x, y, kept, n, *knots, degree, fits, np.empty((3, x.shape[1])))
    return fits


def fit_errors(
    x: HostArray, y: HostArray, n: HostArray, knots: Knots, fits: HostArray
) -> tuple[HostArray, HostArray]:
    rss, trace = np.full((2, *knots.counts.shape), np.nan)
    _fit_errors(x, y, n, *knots, fits, rss, trace, np.empty((3, x.shape[1])))
    return rss, trace


def interpolate(
    x: HostArray, n: HostArray, knots: Knots, fits: HostArray, y: HostArray | None = None
) -> HostArray:
    values, y = np.empty(x.shape), np.empty((len(x), 0)) if y is None else y
    _interpolate(x, y, n, knots.positions, knots.counts, fits, values)
    return values


@helper
def _collapse(x: Array, y: Array, kept: Array | None, n: int, points: Array) -> tuple[int, float]:
    """Fill `points` with each distinct x, its genes and their mean y.

    Returns the number of points, and without `kept` the genes' sum of squares about them.
    """
    size, scatter, start = 0, 0.0, unsigned(0)
    while start < unsigned(n):
        # Offsets from a member are small, so their squares lose little to cancellation.
        stop, genes, total, squares, origin = start, 0, 0.0, 0.0, y[start] if kept is None else 0.0
        while stop < unsigned(n) and x[stop] == x[start]:
            is_kept = True if kept is None else kept[stop]
            offset = (y[stop] - origin) * is_kept
            genes, total, squares = genes + is_kept, total + offset, squares + offset * offset
            stop += ONE
        if genes > 0:
            mean = total / genes
            points[0, size], points[1, size], points[2, size] = x[start], genes, origin + mean
            size, scatter = size + 1, scatter + (squares - total * mean)
        start = stop
    return size, scatter


@helper
def _skip_up_to(x: Array, start: int, stop: int, value: float) -> int:
    """The first position from `start` on whose x is above the value. It is never far."""
    while start < stop and x[unsigned(start)] <= value:
        start += 1
    return start


@helper
def _tricube(distance: float) -> float:
    inner = 1.0 - abs(distance) * distance * distance
    return inner * inner * inner


@vectorised
def _moments(
    points: Array, low: int, high: int, knot: float, scale: float, centre: int, degree: int
) -> Any:
    """The weighted sums of dᵏ and of dᵏ·y, where d and y are measured from the point `centre`."""
    x0, y0 = points[0, centre], points[2, centre]
    m0 = m1 = m2 = m3 = m4 = t0 = t1 = t2 = 0.0
    for i in range(unsigned(low), unsigned(high)):
        w0 = points[1, i] * _tricube((points[0, i] - knot) * scale)
        d, dy = (points[0, i] - x0) * scale, points[2, i] - y0
        w1 = w0 * d
        w2 = w1 * d
        m0, m1, m2, t0, t1 = m0 + w0, m1 + w1, m2 + w2, t0 + w0 * dy, t1 + w1 * dy
        if degree == 2:
            m3, m4, t2 = m3 + w2 * d, m4 + w2 * d * d, t2 + w2 * dy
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
                # Move the last knot's neighbourhood along. The test is the very subtraction that
                # gave the radius, so that no gene on the edge slips in by rounding.
                while centre < size and xs[unsigned(centre)] < knot:
                    centre += 1
                high = max(high, centre)
                while low > 0 and knot - xs[unsigned(low - 1)] < radius:
                    low -= 1
                while low < centre and not knot - xs[unsigned(low)] < radius:
                    low += 1
                while high > centre and not xs[unsigned(high - 1)] - knot < radius:
                    high -= 1
                while high < size and xs[unsigned(high)] - knot < radius:
                    high += 1
                if low == high:
                    fit[VALUE], fit[SLOPE] = np.nan, 0.0
                    continue
                # Powers about the nearest point stay well conditioned where all are far away.
                nearest = centre
                if centre == high or (centre > low and knot - xs[centre - 1] <= xs[centre] - knot):
                    nearest = centre - 1
                scale = 1.0 / radius
                m, t = _moments(points, low, high, knot, scale, nearest, degree)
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
def _hermite(t: float, width: float) -> tuple[float, float, float]:
    """At a share t of the way between two knots: the weights of the right knot's value, of the
    left knot's slope and of the right knot's slope."""
    return t * t * (3.0 - 2.0 * t), t * (1.0 - t) * (1.0 - t) * width, t * t * (t - 1.0) * width


@helper
def _knot(at: Array, radii: Array, fits: Array, k: int) -> Any:
    """What `_influence` needs, as plain numbers, which a vector loop can keep in registers."""
    on_value = fits[k, ON_VALUE], fits[k, ON_VALUE + 1], fits[k, ON_VALUE + 2]
    on_slope = fits[k, ON_SLOPE], fits[k, ON_SLOPE + 1], fits[k, ON_SLOPE + 2]
    return at[k], 1.0 / radii[k], fits[k, CENTRE], on_value, on_slope


@vectorised
def _influence(x: float, knot: Any, of_value: float, of_slope: float) -> float:
    """A gene's own part in a knot's value and slope, as they are weighted at that gene."""
    position, scale, centre, v, s = knot
    d, weight = (x - centre) * scale, _tricube((x - position) * scale)
    part = of_value * (v[0] + d * (v[1] + d * v[2])) + of_slope * (s[0] + d * (s[1] + d * s[2]))
    return float((weight if weight > 0 else 0.0) * part)


@vectorised
def _interval_errors(
    points: Array, low: int, high: int, at: Array, radii: Array, fits: Array, k: int, count: int
) -> tuple[float, float]:
    """The RSS and the trace of the points between knots k and k + 1."""
    a, b = _lender(at, fits, count, k), _lender(at, fits, count, k + 1)
    left, right = _knot(at, radii, fits, a), _knot(at, radii, fits, b)
    value, climb = fits[a, VALUE], fits[b, VALUE] - fits[a, VALUE]
    leaving, arriving = fits[a, SLOPE], fits[b, SLOPE]
    start, width = at[k], at[k + 1] - at[k]
    # A knot that borrows its value is level.
    own_left, own_right, per_width = 1.0 * (a == k), 1.0 * (b == k + 1), 1.0 / width
    rss = trace = 0.0
    for i in range(unsigned(low), unsigned(high)):
        x, genes = points[0, i], points[1, i]
        rise, out, into = _hermite((x - start) * per_width, width)
        out, into = out * own_left, into * own_right
        residual = points[2, i] - value - (rise * climb + out * leaving + into * arriving)
        rss += genes * residual * residual
        trace += genes * (_influence(x, left, 1.0 - rise, out) + _influence(x, right, rise, into))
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
            high = signed(0)
            for k in range(count - 1):
                low, high = high, _skip_up_to(points[0], high, size, at[k + 1])
                errors = _interval_errors(
                    points, low, high, at, radii[sample, column], fits[sample, column], k, count
                )
                rss[sample, column] += errors[0]
                trace[sample, column] += errors[1]


@kernel
def _interpolate(
    x: Array, y: Array, n: Array, positions: Array, counts: Array, all_fits: Array, values: Array
) -> None:
    wants_residuals = y.shape[1] > 0
    for sample in range(counts.shape[0]):
        count, at, fits = signed(counts[sample, 0]), positions[sample, 0], all_fits[sample, 0]
        high = signed(0)
        for k in range(count - 1):
            low, high = high, count_below(x[sample], high, signed(n[sample]), at[k + 1], True)
            left = fits[_lender(at, fits, count, k), VALUE]
            right = fits[_lender(at, fits, count, k + 1), VALUE]
            knot, width = at[k], at[k + 1] - at[k]
            leaving, arriving = fits[k, SLOPE], fits[k + 1, SLOPE]
            for i in range(unsigned(low), unsigned(high)):
                rise, out, into = _hermite((x[sample, i] - knot) / width, width)
                value = left + (rise * (right - left) + out * leaving + into * arriving)
                if wants_residuals:
                    value = np.inf if math.isnan(value) else y[sample, i] - value
                values[sample, i] = value
        for i in range(unsigned(high), unsigned(x.shape[1])):
            values[sample, i] = np.inf if wants_residuals else np.nan
