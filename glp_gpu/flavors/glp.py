"""GLP: each gene's total against the number of cells that detect it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from glp_gpu.backends.contracts.fits import SATURATED_PERCENT, SCORE_REACH, SpanChoice
from glp_gpu.common.arrays import Array, HostArray
from glp_gpu.common.limits import MAX_CELLS
from glp_gpu.flavors.base import RAW_COUNTS, Flavor, Method, Params, Tolerance, option
from glp_gpu.flavors.loess import PERCENT_SPANS, SortedGenes
from glp_gpu.flavors.scores import Scores, Status
from glp_gpu.flavors.trend import check_span, span_option, span_status
from glp_gpu.options import is_integer, require
from glp_gpu.statistics.stack import Stack

NARROW_SPANS = PERCENT_SPANS[:10]
#: For samples with no usable narrow span. The 0, which is passed over, makes both sets as long.
WIDE_SPANS = (*(k / 10 for k in range(1, 10)), 0.0)
#: A gene is an outlier at six standard deviations, each of which is 1.4826 MADs.
OUTLIER_MADS = 6 * 1.4826
#: From this share of saturated genes on, GLP loses planted markers: see benchmarks/deep_counts.py.
MOST_SATURATED = 0.15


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
        stacks = (stack.detected, stack.totals, stack.eligible, stack.n_cells, stack.is_full_data)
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
        is_saturated = genes["positive_ratio"].to_numpy() > SATURATED_PERCENT / 100
        n_saturated = np.count_nonzero(is_saturated & genes["hvg_eligible"].to_numpy())
        if n_saturated > MOST_SATURATED * n_eligible:
            yield (
                f"{n_saturated:,} of the {n_eligible:,} eligible genes are detected in over "
                f"{SATURATED_PERCENT}% of the cells, as in very deep or aggregated counts. GLP "
                "judges a gene by how many cells detect it, so it misses markers among those. "
                'Use `flavor="seurat_v3"`, which does not.'
            )

    def score_sums(
        self,
        detected: Array,
        totals: Array,
        eligible: Array,
        n_cells: Array,
        wants_trend: HostArray | None = None,
    ) -> Scores:
        """From plain arrays, samples × genes and for `n_cells` samples × 1.

        The trend and the outliers are left out if no sample `wants_trend`.
        """
        axis = SortedGenes(detected, totals, eligible, largest=MAX_CELLS)
        xp, primitives = axis.xp, axis.backend.fits
        x, y, n, n_cells = axis.x, axis.y, axis.n, xp.ascontiguousarray(n_cells)
        spans = self._candidate_spans(axis)
        first = self._first_fit(axis, n_cells, spans)

        residuals = primitives.interpolate(x, n, first.knots, first.fits, y)
        kept = primitives.inliers(x, y, residuals, n, n_cells, OUTLIER_MADS)
        trend = axis.curve(first.knots, axis.fit(first.knots, int(self.degree), kept))
        score = primitives.rolling_score(y, trend, n, axis.places)

        failures = (first.is_exact, Status.NO_SIGNAL), (xp.isnan(trend[:, 0]), Status.NO_WEIGHT)
        status, smallest = span_status(axis, first.is_unusable, self.span, *failures)
        scores = Scores(
            status, score, span=first.span, smallest_span=smallest, spans=spans, bic=first.bic
        )
        if wants_trend is not None and not wants_trend.any():
            return scores
        trend, outlier = primitives.unsort_trend(trend, kept, n_cells, axis.places)
        return scores._replace(trend=trend, outlier=outlier)

    def _candidate_spans(self, axis: SortedGenes) -> Array:
        xp = axis.xp
        if self.span is not None:
            return xp.full((len(axis.x), 1), float(self.span))
        spans = xp.asarray(np.array([NARROW_SPANS, WIDE_SPANS]))
        # A wider span has fewer of the same knots and more neighbours, so if any narrow span is
        # usable, the widest of them is.
        return xp.where(axis.count_knots(spans[:1, -1:]) > 0, spans[0], spans[1])

    def _first_fit(self, axis: SortedGenes, n_cells: Array, spans: Array) -> SpanChoice:
        knots = axis.knots(spans, self.span or NARROW_SPANS[0])
        fits = axis.fit(knots, int(self.degree))
        return axis.backend.fits.choose_span(axis.x, axis.y, axis.n, n_cells, spans, knots, fits)
