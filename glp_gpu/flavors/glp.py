"""GLP: each gene's total against the number of cells that detect it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from glp_gpu.backends.contracts.fits import SCORE_REACH
from glp_gpu.common.arrays import Array, HostArray
from glp_gpu.common.ordering import flat_places, gather
from glp_gpu.flavors.base import RAW_COUNTS, Flavor, Method, Params, Tolerance, option
from glp_gpu.flavors.loess import PERCENT_SPANS, SortedGenes
from glp_gpu.flavors.scores import Scores, Status, first_failure
from glp_gpu.flavors.trend import check_span, span_option, span_status
from glp_gpu.options import is_integer, require
from glp_gpu.statistics.stack import Stack

NARROW_SPANS = PERCENT_SPANS[:10]
#: As many as the narrow ones, so that each sample can take either set. 0 is passed over.
WIDE_SPANS = (*(k / 10 for k in range(1, 10)), 0.0)
MAD_TO_SD = 1.4826


class SpanChoice(NamedTuple):
    """The candidates and their BIC, and the winner with its RSS. It is unusable if all are."""

    spans: Array
    bic: Array
    span: Array
    rss: Array


@dataclass(frozen=True)
class GLP(Flavor):
    """Rank genes by their local excess over a LOESS trend of mean count on positive ratio.

    Parameters
    ----------
    span
        The share of genes in a neighbourhood. By default, the one with the lowest BIC.
    degree
        1 fits local lines. 2 fits parabolas, as the authors' R package does.
    """

    name: ClassVar[str] = "glp"
    method: ClassVar[Method] = Method(
        RAW_COUNTS,
        "LOESS of mean count on positive ratio (degree {degree}, {span}), "
        "refitted without outliers",
        "the residual from the trend, as a z-score among the "
        f"{2 * SCORE_REACH} genes nearest in positive ratio",
    )
    axis: ClassVar[str] = "positive_ratio"

    span: float | None = span_option()
    degree: int = option(1, int, "LOESS degree; 2 reproduces the authors' package")

    def __post_init__(self) -> None:
        check_span(self.span)
        require(is_integer(self.degree) and self.degree in (1, 2), "degree", "1 or 2", self.degree)

    def score(self, stack: Stack) -> Scores:
        stacks = (stack.detected, stack.totals, stack.eligible, stack.n_cells)
        return stack.backend.fits.map_samples(self.score_sums, *stacks)

    @property
    def tolerance(self) -> Tolerance:
        # Parabolas have less well conditioned equations than lines.
        return Tolerance(1e-8 if self.degree == 1 else 1e-6, relative=False)

    def alternatives(self, params: Params) -> list[Flavor]:
        """A wider span, the ends of the range that BIC chose from or its choice, and the degree."""
        wider = min(round(2 * float(np.max(params["span"])), 6), 1.0)
        spans: list[float | None] = [None, wider]
        if self.span is None:
            usable = sorted(
                float(at) for at, bic in params["bic"].items() if np.isfinite(bic).all()
            )
            tried = sorted({*usable[:1], *usable[-1:], wider})
            spans = [span for span in tried if np.any(np.not_equal(span, params["span"]))]
        return [
            *(replace(self, span=span) for span in spans),
            replace(self, degree=3 - self.degree),
        ]

    def residuals(self, genes: pd.DataFrame) -> HostArray:
        # The score is centred locally, and so would hide a poor fit.
        return np.asarray(1 - genes["hvg_trend"] / genes["means"])

    def cautions(self, genes: pd.DataFrame, params: Params) -> Iterator[str]:
        if (n_eligible := params["n_eligible"]) <= 2 * SCORE_REACH:
            yield (
                f"With {n_eligible} eligible genes ({2 * SCORE_REACH} or fewer), one window covers "
                "them all, and GLP's score favours abundant genes."
            )

    def score_sums(self, detected: Array, totals: Array, eligible: Array, n_cells: Array) -> Scores:
        """From plain arrays, samples × genes and for `n_cells` samples × 1."""
        axis = SortedGenes(detected, eligible)
        xp, backend, degree = axis.xp, axis.backend, int(self.degree)
        x, y, present = axis.x, axis.sort(totals), axis.present
        choice = self._choose_span(axis, y, n_cells)

        knots = axis.knots(choice.span[:, None], self.span or NARROW_SPANS[0])
        residuals = y - axis.curve(knots, axis.fit(y, knots, degree))
        residuals = xp.where(xp.isnan(residuals), np.inf, residuals)
        usable = knots.counts[:, 0] > 0
        mad = backend.fits.window_mad(x, residuals, axis.n * usable)
        outlier = (residuals > 6 * (MAD_TO_SD * mad) + 1e-9 * y) | (100 * x > 99 * n_cells)

        trend = axis.curve(knots, axis.fit(y, knots, degree, kept=~outlier))
        score = backend.fits.rolling_score(y - trend, y, axis.n)

        status, smallest_span = span_status(axis, usable, self.span)
        no_signal = choice.rss <= 1e-18 * (y * y * present).sum(axis=1)
        failure = first_failure(
            (no_signal, Status.NO_SIGNAL), (outlier.all(axis=1), Status.NO_WEIGHT)
        )
        return Scores(
            status=xp.where(usable, failure, status),
            score=axis.unsort(score),
            trend=axis.unsort(trend / n_cells),
            outlier=axis.unsort(outlier),
            span=choice.span,
            smallest_span=smallest_span,
            spans=choice.spans,
            bic=choice.bic,
        )

    def _choose_span(self, axis: SortedGenes, y: Array, n_cells: Array) -> SpanChoice:
        xp = axis.xp
        if self.span is None:
            narrow = (axis.first_usable(NARROW_SPANS) > 0)[:, None]
            spans = xp.where(narrow, xp.asarray(NARROW_SPANS), xp.asarray(WIDE_SPANS))
        else:
            spans = xp.full((len(y), 1), float(self.span))
        knots = axis.knots(spans, self.span or NARROW_SPANS[0])
        fits = axis.fit(y, knots, int(self.degree))
        rss, trace = axis.backend.fits.fit_errors(axis.x, y, axis.n, knots, fits)

        n = xp.maximum(axis.n, 1)[:, None]
        bic = n * xp.log(xp.maximum(rss / n_cells**2 / n, 1e-300)) + xp.log(n) * trace
        ranked = xp.where(xp.isnan(bic), np.inf, bic)
        is_best = ranked <= ranked.min(axis=1, keepdims=True) + 1e-6
        best = flat_places(is_best.argmax(axis=1)[:, None], spans.shape[1])[:, 0]
        return SpanChoice(spans, bic, gather(spans, best), gather(rss, best))
