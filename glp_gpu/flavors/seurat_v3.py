"""Seurat's variance-stabilising transformation."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from glp_gpu.backends.contracts.passes import Term
from glp_gpu.common.arrays import HostArray
from glp_gpu.flavors.base import RAW_COUNTS, Flavor, Method, Params, ScanpyColumns
from glp_gpu.flavors.scores import Scores
from glp_gpu.flavors.trend import check_span, log10_where, span_option, trend_on_log_mean
from glp_gpu.statistics.stack import Stack


@dataclass(frozen=True)
class SeuratV3(Flavor):
    """Rank genes by the variance of their standardised counts, clipped at √cells.

    Parameters
    ----------
    span
        The span of the trend of log variance on log mean. By default 0.3, or the next wider
        tenth where too many genes are tied for that.
    """

    name: ClassVar[str] = "seurat_v3"
    method: ClassVar[Method] = Method(
        RAW_COUNTS,
        "LOESS of log variance on log mean (degree 2, {span})",
        "the variance of standardised counts, clipped at √cells",
    )
    scanpy_columns: ClassVar[ScanpyColumns | None] = ScanpyColumns("variances", "variances_norm")

    span: float | None = span_option()

    def __post_init__(self) -> None:
        check_span(self.span)

    @property
    def terms(self) -> tuple[Term, ...]:
        return (Term.SQUARES,)

    def score(self, stack: Stack) -> Scores:
        xp, (mean, variance) = stack.xp, stack.mean_and_variance(Term.SQUARES)
        varies = stack.eligible & (variance > 0)
        fit = trend_on_log_mean(mean, log10_where(variance, varies), varies, span=self.span)
        expected = 10.0**fit.trend

        # Few values are clipped, so their excess is taken off the plain sum of squares.
        reach = expected * stack.n_cells
        clipped = varies & (fit.status == 0)[:, None]
        excess = xp.zeros(mean.size)
        for places, values in stack.values_above(xp.where(clipped, mean + xp.sqrt(reach), np.inf)):
            over = (values - mean.reshape(-1)[places]) ** 2 - reach.reshape(-1)[places]
            xp.add.at(excess, places, over)
        clipped_variance = variance - excess.reshape(mean.shape) / xp.maximum(stack.n_cells - 1, 1)
        scores = fit.with_scores(clipped_variance / expected)
        return scores._replace(trend=xp.where(varies, expected, 0.0), spread=variance)

    def alternatives(self, params: Params) -> list[Flavor]:
        span = float(np.max(params["span"]))
        return [replace(self, span=span / 2), replace(self, span=min(2 * span, 1.0))]

    def residuals(self, genes: pd.DataFrame) -> HostArray:
        return np.asarray(genes["hvg_score"] - 1)


@dataclass(frozen=True)
class SeuratV3Paper(SeuratV3):
    """scanpy's name for `SeuratV3` with batches merged by their votes, as they always are here."""

    name: ClassVar[str] = "seurat_v3_paper"
