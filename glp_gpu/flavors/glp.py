"""GLP: each gene's total against the number of cells that detect it."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from glp_gpu.arrays import Array
from glp_gpu.flavors.base import Flavor, Scores, Status, first_failure
from glp_gpu.flavors.trend import check_span, span_status
from glp_gpu.loess import PERCENT_SPANS, Abscissa
from glp_gpu.options import is_integer, require
from glp_gpu.ordering import flat_places, gather
from glp_gpu.stack import Stack

NARROW_SPANS = PERCENT_SPANS[:10]
#: As many as the narrow ones, so that each sample can take either set. 0 is passed over.
WIDE_SPANS = (*(k / 10 for k in range(1, 10)), 0.0)
MAD_TO_SD = 1.4826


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
    span: float | None = None
    degree: int = 1

    def __post_init__(self) -> None:
        check_span(self.span)
        require(is_integer(self.degree) and self.degree in (1, 2), "degree", "1 or 2", self.degree)

    def score(self, stack: Stack) -> Scores:
        stacks = (stack.detected, stack.totals, stack.eligible, stack.n_cells)
        scores: Scores = stack.backend.map_samples(self._score, *stacks)
        return scores

    def _score(self, detected: Array, totals: Array, eligible: Array, n_cells: Array) -> Scores:
        axis = Abscissa(detected, eligible)
        xp, backend, degree = axis.xp, axis.backend, int(self.degree)
        x, y, present = axis.x, axis.sort(totals), axis.present
        result, rss = self._choose_span(axis, y, n_cells)

        knots = axis.knots(result["span"][:, None], self.span or NARROW_SPANS[0])
        residuals = y - axis.curve(knots, axis.fit(y, knots, degree))
        residuals = xp.where(xp.isnan(residuals), np.inf, residuals)
        usable = knots.counts[:, 0] > 0
        mad = backend.window_mad(x, residuals, axis.n * usable)
        outlier = (residuals > 6 * (MAD_TO_SD * mad) + 1e-9 * y) | (100 * x > 99 * n_cells)

        trend = axis.curve(knots, axis.fit(y, knots, degree, kept=~outlier))
        score = backend.rolling_score(y - trend, y, axis.n)

        result |= span_status(axis, usable, self.span)
        no_signal = rss <= 1e-18 * (y * y * present).sum(axis=1)
        failure = first_failure(
            (no_signal, Status.NO_SIGNAL), (outlier.all(axis=1), Status.NO_WEIGHT)
        )
        return result | {
            "status": xp.where(usable, failure, result["status"]),
            "score": axis.unsort(score),
            "trend": axis.unsort(trend / n_cells),
            "outlier": axis.unsort(outlier),
        }

    def _choose_span(self, axis: Abscissa, y: Array, n_cells: Array) -> tuple[Scores, Array]:
        """The candidates, their BIC and the winner, which is unusable if all are. And its RSS."""
        xp = axis.xp
        if self.span is None:
            narrow = (axis.first_usable(NARROW_SPANS) > 0)[:, None]
            spans = xp.where(narrow, xp.asarray(NARROW_SPANS), xp.asarray(WIDE_SPANS))
        else:
            spans = xp.full((len(y), 1), float(self.span))
        knots = axis.knots(spans, self.span or NARROW_SPANS[0])
        fits = axis.fit(y, knots, int(self.degree))
        rss, trace = axis.backend.fit_errors(axis.x, y, axis.n, knots, fits)

        n = xp.maximum(axis.n, 1)[:, None]
        bic = n * xp.log(xp.maximum(rss / n_cells**2 / n, 1e-300)) + xp.log(n) * trace
        ranked = xp.where(xp.isnan(bic), np.inf, bic)
        is_best = ranked <= ranked.min(axis=1, keepdims=True) + 1e-6
        best = flat_places(is_best.argmax(axis=1)[:, None], spans.shape[1])[:, 0]
        return {"span": gather(spans, best), "spans": spans, "bic": bic}, gather(rss, best)
