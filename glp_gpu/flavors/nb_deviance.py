"""Deviance from a model in which all cells have the same composition."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from glp_gpu.backends.contracts.passes import Term
from glp_gpu.common.arrays import Array, HostArray, namespace
from glp_gpu.flavors.base import RAW_COUNTS, Method
from glp_gpu.flavors.null_model import NULL_MODEL, NullModel, ResidualFlavor
from glp_gpu.flavors.residual_sums import residual_sums
from glp_gpu.flavors.scores import Scores, Status, first_failure
from glp_gpu.statistics.stack import Stack


@dataclass(frozen=True)
class NBDeviance(ResidualFlavor):
    """Rank genes by their negative-binomial deviance from μ = cell total × gene share.

    The model's variance is μ + μ²/`theta`, so infinity is Poisson.
    """

    name: ClassVar[str] = "nb_deviance"
    method: ClassVar[Method] = Method(RAW_COUNTS, NULL_MODEL, "the deviance from that model")

    def score(self, stack: Stack) -> Scores:
        model = NullModel(stack)
        (of_zeros,) = model.sum_over_cells(self._of_zero)
        added, _ = residual_sums(model, Term.DEVIANCE, self.theta)
        return Scores(
            status=first_failure((stack.n_cells[:, 0] < 2, Status.NO_VARIANCE)),
            score=of_zeros + added,
            trend=stack.xp.broadcast_to(stack.n_cells - 1, added.shape),  # degrees of freedom
        )

    def residuals(self, genes: pd.DataFrame) -> HostArray:
        return np.asarray(genes["hvg_score"] / genes["hvg_trend"] - 1)

    def _of_zero(self, expected: Array) -> Array:
        if math.isinf(self.theta):
            return 2 * expected
        return 2 * self.theta * namespace(expected).log1p(expected / self.theta)
