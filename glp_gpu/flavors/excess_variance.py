"""Variance beyond what a gene's mean would lead one to expect."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from glp_gpu.backends.contracts.passes import Term
from glp_gpu.common.arrays import Array, HostArray, to_host
from glp_gpu.flavors.base import Flavor, Method, Params
from glp_gpu.flavors.scales import SCALE_WORDS, SCALES, check_scale, scale_option
from glp_gpu.flavors.scores import Scores, Status, first_failure
from glp_gpu.flavors.trend import Trend, distance_above, log10_where, trend_on_log_mean
from glp_gpu.options import require
from glp_gpu.statistics.stack import Stack


@dataclass(frozen=True)
class ExcessVariance(Flavor):
    """Rank genes by (variance − expected) / √expected.

    Parameters
    ----------
    trend
        A function from a NumPy array of means to their expected variances. By default, a LOESS
        trend of log variance on log mean.
    scale
        `"counts"`, `"normalized"` (each cell scaled to 10,000) or `"log1p"` (of those).
    """

    name: ClassVar[str] = "excess_variance"
    method: ClassVar[Method] = Method(
        "{scale}",
        "LOESS of log variance on log mean (degree 2, {span})",
        "(variance − expected variance) / √expected variance",
    )

    trend: Callable[[HostArray], Any] | None = None
    scale: str = scale_option("normalized")

    def __post_init__(self) -> None:
        require(self.trend is None or callable(self.trend), "trend", "a function", self.trend)
        check_scale(self.scale)

    @property
    def terms(self) -> tuple[Term, ...]:
        return (SCALES[self.scale],)

    def score(self, stack: Stack) -> Scores:
        mean, variance = stack.mean_and_variance(SCALES[self.scale])
        if self.trend is None:
            varies = stack.eligible & (variance > 0)
            fit = trend_on_log_mean(mean, log10_where(variance, varies), varies, stack.eligible)
            fit = fit._replace(trend=10.0**fit.trend)
        else:
            status = first_failure((stack.n_cells[:, 0] < 2, Status.NO_VARIANCE))
            fit = Trend(status, stack.xp.asarray(_given_trend(self.trend, mean, stack.eligible)))
        expected = fit.trend
        return fit.with_scores(
            distance_above(variance, expected, expected) / stack.xp.sqrt(expected)
        )

    def alternatives(self, params: Params) -> list[Flavor]:
        # A user's trend holds for one scale only.
        return [
            ExcessVariance(scale=each) for each in (SCALES if self.trend is None else [self.scale])
        ]

    def residuals(self, genes: pd.DataFrame) -> HostArray:
        return np.asarray(genes["hvg_score"] / np.sqrt(genes["hvg_trend"]))

    @classmethod
    def describe(cls, params: Params) -> Method:
        scale, trend, score = super().describe(params)
        if given := params["flavor_options"].get("trend"):
            trend = f"a given function of the mean ({given})"
        return Method(SCALE_WORDS[scale], trend, score)


def _given_trend(trend: Callable[[HostArray], Any], mean: Array, eligible: Array) -> HostArray:
    """The user's function runs on the host, where any library can be used."""
    mean, eligible = to_host(mean), to_host(eligible)
    expected = np.ones(mean.shape)
    if eligible.any():
        values = np.asarray(trend(mean[eligible]), np.float64)
        if values.shape not in ((), (eligible.sum(),)):
            raise ValueError(f"`trend` must give one variance a mean, not shape {values.shape}.")
        expected[eligible] = values
    if (bad := ~(np.isfinite(expected) & (expected > 0))).any():
        raise ValueError(
            f"`trend` must give finite, positive variances, but gave {expected[bad][0]:g} "
            f"for the mean {mean[bad][0]:g}."
        )
    return expected
