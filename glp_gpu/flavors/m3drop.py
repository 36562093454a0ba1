"""Zeros in excess of a Michaelis-Menten curve (Andrews and Hemberg 2019)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from glp_gpu.backends.contracts.passes import Term
from glp_gpu.common.arrays import Array, namespace
from glp_gpu.flavors.base import NORMALIZED_COUNTS, Flavor, Method
from glp_gpu.flavors.reductions import over_genes, weighted_mean
from glp_gpu.flavors.scores import Scores
from glp_gpu.flavors.trend import distance_above
from glp_gpu.flavors.zeros import status_of_zeros
from glp_gpu.statistics.stack import Stack

#: A fixed number, so that nothing waits for the device. Real data needs four or five.
NEWTON_STEPS = 8
#: The method's error of ln K for a gene whose K is uncertain by all of its size.
UNBOUNDED_ERROR = 1e10


@dataclass(frozen=True)
class M3Drop(Flavor):
    """Rank genes by how far their share of zeros lies above K / (K + mean), as a Z statistic.

    The trend is that share. A gene without zeros cannot be tested, and scores below all others.
    """

    name: ClassVar[str] = "m3drop"
    method: ClassVar[Method] = Method(
        NORMALIZED_COUNTS,
        "a Michaelis-Menten curve, K / (K + mean), fitted to the share of zeros",
        "the log of its own K over the curve's, divided by its standard error",
    )

    @property
    def terms(self) -> tuple[Term, ...]:
        return (Term.NORMALIZED,)

    def score(self, stack: Stack) -> Scores:
        mean, variance = stack.mean_and_variance(Term.NORMALIZED)
        return stack.backend.fits.map_samples(
            _score, mean, variance, stack.detected, stack.eligible, stack.n_cells
        )


def _score(mean: Array, variance: Array, detected: Array, eligible: Array, n: Array) -> Scores:
    xp, testable = namespace(mean), eligible & (detected < n)
    mean = xp.where(eligible & (mean > 0), mean, 1.0)
    zeros = xp.where(eligible, (n - detected) / n, 0.5)
    fewest = xp.where(testable, zeros, 1.0).min(axis=1, keepdims=True)
    some_zeros = xp.where(zeros > 0, zeros, fewest / 2)
    own = xp.log(mean * some_zeros / (1 - some_zeros))  # ln K of a curve through the gene
    common = _fit_log_constant(mean, zeros, own, eligible)

    relative = xp.sqrt(variance * (n - 1) / (n * mean) ** 2 + (1 - zeros) / (n * some_zeros))
    bounded = relative < 1 - 1e-9
    own_error = xp.where(bounded, -xp.log1p(-xp.where(bounded, relative, 0.0)), UNBOUNDED_ERROR)
    scatter = weighted_mean((own - weighted_mean(own, eligible)) ** 2, eligible)
    error = xp.sqrt(own_error**2 + scatter / xp.maximum(over_genes(eligible) - 1, 1))
    score = xp.where(testable, distance_above(own, common) / error, 0.0)
    constant = xp.exp(common)
    return Scores(
        status=status_of_zeros(detected, eligible, n),
        score=xp.where(testable, score, score.min(axis=1, keepdims=True) - 1),
        trend=constant / (constant + mean),
    )


def _fit_log_constant(mean: Array, zeros: Array, own: Array, eligible: Array) -> Array:
    """The ln K of least squares, by Newton's method from the answer to the linearised problem."""
    xp, fitted = namespace(mean), weighted_mean(own, eligible * (zeros * (1 - zeros)) ** 2)
    mean = xp.where(eligible, mean, np.inf)  # which puts the curve and its slope at 0
    for _ in range(NEWTON_STEPS):
        constant = xp.exp(fitted)
        curve = constant / (constant + mean)
        slope = curve * (1 - curve)
        pull = (zeros - curve) * slope
        descent, linear = over_genes(pull), over_genes(slope * slope)
        # Far from the minimum the curvature can be negative, and the step would lead uphill.
        curvature = xp.maximum(
            linear - descent + 2 * over_genes(pull * curve), linear / 10 + 1e-300
        )
        fitted = fitted + xp.clip(descent / curvature, -1, 1)
    return fitted
