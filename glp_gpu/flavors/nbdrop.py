"""Zeros in excess of a depth-adjusted negative binomial (Andrews and Hemberg 2019)."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from glp_gpu.backends.contracts.passes import Term
from glp_gpu.common.arrays import Array, namespace
from glp_gpu.flavors.base import RAW_COUNTS, Flavor, Method
from glp_gpu.flavors.null_model import NullModel
from glp_gpu.flavors.reductions import over_genes, weighted_mean
from glp_gpu.flavors.scores import Scores
from glp_gpu.flavors.trend import distance_above
from glp_gpu.flavors.zeros import status_of_zeros
from glp_gpu.statistics.stack import Stack

#: With more than so many genes above this mean count, the sizes are fitted on those alone.
MANY_GENES, HIGH_MEAN = 2000, 16
#: A size of e to this power is as good as Poisson.
LARGEST_LOG_SIZE = 40.0
#: Each sample needs a grid of its own, so it is coarser than usual. Sums are good to 1e-10.
GRID_STEP = 1 / 24
#: Of a gene's number of zeros. Where none is seen or expected, less would be rounding error.
LEAST_VARIANCE = 1e-4


class _Line(NamedTuple):
    """Each sample's ln size, as a function of ln share."""

    intercept: Array
    slope: Array


@dataclass(frozen=True)
class NBDrop(Flavor):
    """Rank genes by how far their share of zeros lies above a model's, as a Z statistic.

    The model is a negative binomial whose mean is cell total × gene share, and whose size follows
    a power of the gene's mean. The trend is its share of zeros.
    """

    name: ClassVar[str] = "nbdrop"
    method: ClassVar[Method] = Method(
        RAW_COUNTS,
        "the share of zeros under a negative binomial whose mean is cell total × gene share, "
        "and whose log size is linear in log mean",
        "the share of zeros less the trend, divided by its standard error",
    )
    needs_cell_totals: ClassVar[bool] = True

    @property
    def terms(self) -> tuple[Term, ...]:
        return (Term.SQUARES,)

    def score(self, stack: Stack) -> Scores:
        model, n = NullModel(stack, GRID_STEP), stack.n_cells
        in_portions, sizes = stack.backend.fits.map_samples, _sizes(stack, model.shares)
        line = in_portions(_fit_sizes, sizes, model.shares, stack.totals / n, stack.eligible)
        detections, variance = model.sum_by_sample(_detection_and_variance, *line)
        return in_portions(_score, stack.detected, detections, variance, stack.eligible, n)


def _sizes(stack: Stack, shares: Array) -> Array:
    """Each gene's size by the method of moments, or infinity if it varies no more than Poisson."""
    xp, (groups, totals) = stack.xp, stack.cells
    squared_totals = xp.zeros(stack.n_groups)
    xp.add.at(squared_totals, groups, totals**2)
    squared_means = shares**2 * stack.from_groups(squared_totals[:, None])
    # Σ (x − μ)² − Σ x
    excess = stack.sums(Term.SQUARES)[1] - stack.totals
    excess = excess - 2 * shares * stack.depth_weighted_totals() + squared_means
    varies = stack.eligible & (excess > 1e-11 * squared_means)
    return xp.where(varies, squared_means / xp.where(varies, excess, 1.0), np.inf)


def _fit_sizes(sizes: Array, shares: Array, mean: Array, eligible: Array) -> _Line:
    """Least squares on the genes below the largest size. Without any, the model is Poisson."""
    xp = namespace(sizes)
    fitted = sizes < xp.where(eligible, sizes, 0.0).max(axis=1, keepdims=True) * (1 - 1e-9)
    high = eligible & (mean > HIGH_MEAN)
    fitted &= high | (over_genes(high) <= MANY_GENES)
    x, y = (xp.log(xp.where(fitted, each, 1.0)) for each in (shares, xp.maximum(sizes, 1e-10)))
    x_mean, y_mean = weighted_mean(x, fitted), weighted_mean(y, fitted)
    spread = weighted_mean((x - x_mean) ** 2, fitted)
    slope = weighted_mean((x - x_mean) * y, fitted) / xp.where(spread > 1e-18, spread, np.inf)
    return _Line(xp.where(over_genes(fitted) > 0, y_mean - slope * x_mean, LARGEST_LOG_SIZE), slope)


def _detection_and_variance(
    expected: Array, shares: Array, intercept: Array, slope: Array
) -> list[Array]:
    """The chance of a value above 0, and the variance of whether there is one."""
    xp = namespace(expected)
    size = xp.exp(xp.clip(intercept + slope * xp.log(shares), -LARGEST_LOG_SIZE, LARGEST_LOG_SIZE))
    chance = -xp.expm1(-size * xp.log1p(expected / size))
    return [chance, chance * (1 - chance)]


def _score(
    detected: Array, detections: Array, variance: Array, eligible: Array, n: Array
) -> Scores:
    xp = namespace(n)
    zeros, expected = n - detected, xp.maximum(n - detections, 1.0)
    error = xp.sqrt(xp.maximum(variance + zeros * detected / n, LEAST_VARIANCE))
    return Scores(
        status=status_of_zeros(detected, eligible, n),
        score=distance_above(zeros, expected) / error,
        trend=expected / n,
    )
