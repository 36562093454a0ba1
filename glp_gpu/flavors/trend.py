"""The LOESS trends that flavors share."""

from typing import NamedTuple

from glp_gpu.backends import backend_of
from glp_gpu.common.arrays import Array, namespace
from glp_gpu.flavors.base import option
from glp_gpu.flavors.loess import PERCENT_SPANS, SortedGenes
from glp_gpu.flavors.scores import Scores, Status, first_failure
from glp_gpu.options import is_number, require

#: The usual span, and the wider ones that take over where too many genes are tied for it.
WIDENING_SPANS = tuple(k / 10 for k in range(3, 11))
#: log10 mean is rounded to this many steps a unit, so that equal means stay tied however they
#: were summed.
STEPS = 2.0**35


class Trend(NamedTuple):
    """One row a sample. The fields are those of `Scores`."""

    status: Array
    trend: Array
    span: Array | None = None
    smallest_span: Array | None = None

    def with_scores(self, score: Array) -> Scores:
        return Scores(
            self.status, score, self.trend, span=self.span, smallest_span=self.smallest_span
        )


def span_option() -> float | None:
    return option(None, float, "LOESS span; without it, the flavor chooses one")


def check_span(span: float | None) -> None:
    is_share = span is None or (is_number(span) and 0 < span <= 1)
    require(is_share, "span", "above 0 and at most 1", span)


def span_status(
    axis: SortedGenes, is_unusable: Array, given: float | None, *others: tuple[Array, Status]
) -> tuple[Array, Array | None]:
    """Each sample's status, and its smallest usable span if the user chose one that is not.

    The `others` are checks that come after that of the span.
    """
    checks = ((is_unusable, Status.NO_SPAN), *others)
    if given is None:
        return first_failure(*checks), None
    smallest = axis.first_usable(PERCENT_SPANS, is_unusable)
    return first_failure((smallest > 0, Status.SPAN_REFUSED), *checks), smallest


def log10_where(values: Array, positive: Array) -> Array:
    xp = namespace(values)
    return xp.log10(xp.where(positive, values, 1.0))


def distance_above(values: Array, trend: Array, scale: Array | float = 1.0) -> Array:
    """Exactly 0 for genes that the trend runs through, which rounding error would else rank."""
    xp, distance = namespace(values), values - trend
    return xp.where(xp.abs(distance) > 1e-11 * scale, distance, 0.0)


def trend_on_log_mean(
    mean: Array, y: Array, fitted: Array, wanted: Array | None = None, span: float | None = None
) -> Trend:
    """Quadratic LOESS of y on log10 mean over the `fitted` genes.

    It is read off at the `wanted` genes too, level beyond its ends, and is 0 elsewhere.
    """

    def fit(mean: Array, y: Array, fitted: Array, wanted: Array | None = None) -> Trend:
        xp = namespace(mean)
        x = xp.rint(xp.clip(log10_where(mean, mean > 0), -100, 100) * STEPS)
        axis = SortedGenes(x, y, fitted)
        chosen = axis.first_usable(WIDENING_SPANS if span is None else [span])
        knots = axis.knots(chosen[:, None], span or WIDENING_SPANS[0])
        fits = axis.fit(knots, degree=2)
        status, smallest = span_status(axis, chosen == 0, span)
        n_fitted = axis.n
        if wanted is not None:
            lowest = axis.x[:, :1]
            highest = xp.where(fitted, x, lowest).max(axis=1, keepdims=True)
            axis = SortedGenes(xp.minimum(xp.maximum(x, lowest), highest), y, wanted)
        trend = axis.unsort(axis.curve(knots, fits))
        status = xp.where(n_fitted > 0, status, int(Status.NO_VARIANCE))
        return Trend(status, xp.where(xp.isnan(trend), 0.0, trend), chosen, smallest)

    stacks = (mean, y, fitted) if wanted is None else (mean, y, fitted, wanted)
    return backend_of(mean).fits.map_samples(fit, *stacks)
