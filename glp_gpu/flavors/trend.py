"""The LOESS trends that flavors share."""

import numpy as np

from glp_gpu.arrays import Array, namespace
from glp_gpu.backends import backend_of
from glp_gpu.flavors.base import Scores, Status, first_failure
from glp_gpu.loess import PERCENT_SPANS, Abscissa
from glp_gpu.options import is_number, require

#: The usual span, and the wider ones that take over where too many genes are tied for it.
WIDENING_SPANS = tuple(k / 10 for k in range(3, 11))
#: Steps in a unit of log10 mean. On this grid, equal means stay tied in any order of summing.
STEPS = 2.0**35


def check_span(span: float | None) -> None:
    is_share = span is None or (is_number(span) and 0 < span <= 1)
    require(is_share, "span", "above 0 and at most 1", span)


def span_status(axis: Abscissa, usable: Array, given: float | None) -> Scores:
    """Refuse the samples without a usable span, naming the smallest if the user chose another."""
    if given is None:
        return {"status": first_failure((~usable, Status.NO_SPAN))}
    smallest = axis.first_usable(PERCENT_SPANS, ~usable)
    status = first_failure((smallest > 0, Status.SPAN_REFUSED), (~usable, Status.NO_SPAN))
    return {"status": status, "smallest_span": smallest}


def log10_where(values: Array, positive: Array) -> Array:
    xp = namespace(values)
    return xp.log10(xp.where(positive, values, 1.0))


def distance_above(values: Array, trend: Array, scale: Array = 1.0) -> Array:
    """Exactly 0 for genes that the trend runs through, which rounding error would else rank."""
    xp, distance = namespace(values), values - trend
    return xp.where(xp.abs(distance) > 1e-11 * scale, distance, 0.0)


def trend_on_log_mean(
    mean: Array, y: Array, fitted: Array, wanted: Array | None = None, span: float | None = None
) -> Scores:
    """Quadratic LOESS of y on log10 mean over the `fitted` genes, as `trend`, `span` and `status`.

    It is read off at the `wanted` genes too, level beyond its ends, and is 0 elsewhere.
    """

    def fit(mean: Array, y: Array, fitted: Array, wanted: Array | None = None) -> Scores:
        xp = namespace(mean)
        x = xp.rint(xp.clip(log10_where(mean, mean > 0), -100, 100) * STEPS)
        axis = Abscissa(x, fitted)
        if span is None:
            chosen = axis.first_usable(WIDENING_SPANS[:1])
            chosen = chosen + axis.first_usable(WIDENING_SPANS[1:], chosen == 0)
        else:
            chosen = axis.first_usable([span])
        knots = axis.knots(chosen[:, None], span or WIDENING_SPANS[0])
        fits = axis.fit(axis.sort(y), knots, degree=2)
        result = span_status(axis, chosen > 0, span)
        if wanted is not None:
            lowest = axis.x[:, :1]
            highest = xp.where(fitted, x, lowest).max(axis=1, keepdims=True)
            axis = Abscissa(xp.minimum(xp.maximum(x, lowest), highest), wanted)
        trend = axis.unsort(axis.curve(knots, fits))
        return result | {"trend": xp.where(xp.isnan(trend), 0.0, trend), "span": chosen}

    stacks = (mean, y, fitted) if wanted is None else (mean, y, fitted, wanted)
    result: Scores = backend_of(mean).map_samples(fit, *stacks)
    varies = fitted.any(axis=1)
    result["status"] = namespace(mean).where(varies, result["status"], np.int64(Status.NO_VARIANCE))
    return result
