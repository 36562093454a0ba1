"""Deviance from a model in which all cells have the same composition."""

import math
from dataclasses import dataclass
from typing import ClassVar

from glp_gpu.arrays import Array, namespace
from glp_gpu.backends.records import Term
from glp_gpu.flavors.base import Scores, Status, first_failure
from glp_gpu.flavors.null_model import NullModel, ResidualFlavor
from glp_gpu.stack import Stack


@dataclass(frozen=True)
class NBDeviance(ResidualFlavor):
    """Rank genes by their negative-binomial deviance from μ = cell total × gene share.

    The model's variance is μ + μ²/`theta`, so infinity is Poisson.
    """

    name: ClassVar[str] = "nb_deviance"

    def score(self, stack: Stack) -> Scores:
        model = NullModel(stack)
        (of_zeros,) = model.sum_over_cells(self._of_zero)
        added, _ = stack.residual_sums(Term.DEVIANCE, model.shares, self.theta)
        return {
            "score": of_zeros + added,
            "trend": stack.xp.broadcast_to(stack.n_cells - 1, added.shape),  # degrees of freedom
            "status": first_failure((stack.n_cells[:, 0] < 2, Status.NO_VARIANCE)),
        }

    def _of_zero(self, expected: Array) -> Array:
        if math.isinf(self.theta):
            return 2 * expected
        return 2 * self.theta * namespace(expected).log1p(expected / self.theta)
