"""Dispersion above its trend, believed in proportion to the cells that show it."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from glp_gpu.backends.contracts.passes import Term
from glp_gpu.flavors.base import NORMALIZED_COUNTS, Flavor, Method, Params, option
from glp_gpu.flavors.scores import Scores
from glp_gpu.flavors.trend import distance_above, trend_on_log_mean
from glp_gpu.options import is_number, require
from glp_gpu.statistics.stack import Stack


@dataclass(frozen=True)
class RegularizedDispersion(Flavor):
    """Rank genes by ln(variance / mean) of normalised values, less its trend, shrunk if rare.

    A gene without variance has no score, and is ineligible.

    Parameters
    ----------
    prior_cells
        A gene detected in this many cells keeps half of its distance from the trend.
    """

    name: ClassVar[str] = "regularized_dispersion"
    method: ClassVar[Method] = Method(
        NORMALIZED_COUNTS,
        "LOESS of log dispersion on log mean (degree 2, {span})",
        "the log dispersion less its trend, times x / (x + {prior_cells:g}) for a gene in x cells",
    )

    prior_cells: float = option(20, float, "genes seen in fewer cells shrink toward the trend")

    def __post_init__(self) -> None:
        is_size = is_number(self.prior_cells) and 0 <= self.prior_cells < np.inf
        require(is_size, "prior_cells", "0 or more", self.prior_cells)

    @property
    def terms(self) -> tuple[Term, ...]:
        return (Term.NORMALIZED,)

    def score(self, stack: Stack) -> Scores:
        xp, (mean, variance) = stack.xp, stack.mean_and_variance(Term.NORMALIZED)
        varies = stack.eligible & (variance > 0)
        dispersion = xp.log(xp.where(varies, variance, 1.0) / xp.where(varies, mean, 1.0))
        fit = trend_on_log_mean(mean, dispersion, varies)
        detected = xp.where(varies, stack.detected, np.nan)
        belief = detected / (detected + self.prior_cells)
        return fit.with_scores(distance_above(dispersion, fit.trend) * belief)

    def alternatives(self, params: Params) -> list[Flavor]:
        prior = self.prior_cells or RegularizedDispersion.prior_cells
        return [RegularizedDispersion(prior / 2), RegularizedDispersion(2 * prior)]
