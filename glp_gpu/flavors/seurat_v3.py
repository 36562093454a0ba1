"""Seurat's variance-stabilising transformation."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from glp_gpu.backends.records import Term
from glp_gpu.flavors.base import Flavor, Scores
from glp_gpu.flavors.trend import check_span, log10_where, trend_on_log_mean
from glp_gpu.stack import Stack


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
    span: float | None = None

    def __post_init__(self) -> None:
        check_span(self.span)

    @property
    def terms(self) -> tuple[Term, ...]:
        return (Term.SQUARES,)

    def score(self, stack: Stack) -> Scores:
        xp, (mean, variance) = stack.xp, stack.mean_and_variance(Term.SQUARES)
        varies = stack.eligible & (variance > 0)
        result = trend_on_log_mean(mean, log10_where(variance, varies), varies, span=self.span)
        expected = 10.0 ** result["trend"]

        # Few values are clipped, so their excess is taken off the plain sum of squares.
        reach = expected * stack.n_cells
        clipped = varies & (result["status"] == 0)[:, None]
        excess = xp.zeros(mean.size)
        for places, values in stack.values_above(xp.where(clipped, mean + xp.sqrt(reach), np.inf)):
            over = (values - mean.reshape(-1)[places]) ** 2 - reach.reshape(-1)[places]
            xp.add.at(excess, places, over)
        variance = variance - excess.reshape(mean.shape) / xp.maximum(stack.n_cells - 1, 1)
        return result | {"score": variance / expected, "trend": xp.where(varies, expected, 0.0)}
