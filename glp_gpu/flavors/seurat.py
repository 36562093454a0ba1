"""Seurat's first method: dispersion, standardised within bins of the mean."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from glp_gpu.backends.contracts.passes import Term
from glp_gpu.common.arrays import Array, namespace
from glp_gpu.flavors.base import NORMALIZED_COUNTS, Flavor, Method, Params, option
from glp_gpu.flavors.dispersion import DispersionFlavor
from glp_gpu.flavors.scores import Scores, Status, first_failure
from glp_gpu.options import is_integer, require
from glp_gpu.statistics.ordering import flat_places
from glp_gpu.statistics.stack import Stack


@dataclass(frozen=True)
class Seurat(DispersionFlavor):
    """scanpy's `seurat`, from raw counts. A gene without variance has no score, and is ineligible.

    Parameters
    ----------
    n_bins
        The number of equal bins of ln(1 + mean).
    min_mean, max_mean, max_disp
        scanpy's cutoffs, on ln(1 + mean) of the normalised values and on the score. Genes outside
        them are ineligible. Its `min_disp` is the `min_score` of the selection.
    filter_unexpressed_genes
        False lets genes without counts shape the bins, as scanpy does. They are never selected.
    """

    name: ClassVar[str] = "seurat"
    method: ClassVar[Method] = Method(
        NORMALIZED_COUNTS,
        "the mean log dispersion in each of {n_bins} bins of log mean",
        "the log dispersion, standardised within its bin",
    )

    n_bins: int = option(20, int, "bins of mean expression")

    def __post_init__(self) -> None:
        super().__post_init__()
        is_count = is_integer(self.n_bins) and 1 <= self.n_bins <= 10_000
        require(is_count, "n_bins", "a whole number from 1 to 10,000", self.n_bins)

    @property
    def terms(self) -> tuple[Term, ...]:
        return (Term.NORMALIZED,)

    def score(self, stack: Stack) -> Scores:
        mean, variance = stack.mean_and_variance(Term.NORMALIZED)
        return stack.backend.fits.map_samples(self._score, mean, variance, self.binned(stack))

    def alternatives(self, params: Params) -> list[Flavor]:
        fewer, more = math.ceil(self.n_bins / 2), min(2 * self.n_bins, 10_000)
        return [replace(self, n_bins=fewer), replace(self, n_bins=more)]

    def _score(self, mean: Array, variance: Array, binned: Array) -> Scores:
        xp, varies = namespace(mean), binned & (variance > 0)
        dispersion = xp.log(xp.where(varies, variance, 1.0) / xp.where(varies, mean, 1.0))
        level = xp.log1p(mean)
        bins = flat_places(self._bins(level, binned), self.n_bins)

        def bin_sum(values: Array) -> Array:
            sums = xp.zeros(len(mean) * self.n_bins)
            xp.add.at(sums, bins.reshape(-1), xp.where(varies, values, 0.0).reshape(-1))
            return sums[bins]

        count = bin_sum(xp.ones(mean.shape))
        centre = bin_sum(dispersion) / xp.maximum(count, 1)
        spread = xp.sqrt(bin_sum((dispersion - centre) ** 2) / xp.maximum(count - 1, 1))
        score = (dispersion - centre) / xp.where(spread > 1e-9, spread, np.inf)
        score = xp.where(count == 1, 1.0, score)  # alone in its bin, as in Seurat
        return Scores(
            status=first_failure((~varies.any(axis=1), Status.NO_VARIANCE)),
            score=self.within_bounds(xp.where(varies, score, np.nan), level),
            trend=centre,
            spread=dispersion,
        )

    def _bins(self, level: Array, binned: Array) -> Array:
        """Equal bins over the binned genes' range, closed on the right."""
        xp = namespace(level)
        highest = xp.where(binned, level, 0.0).max(axis=1, keepdims=True)
        lowest = xp.where(binned, level, highest).min(axis=1, keepdims=True)
        width = xp.where(highest > lowest, highest - lowest, 1.0) / self.n_bins
        return xp.clip(xp.ceil((level - lowest) / width) - 1, 0, self.n_bins - 1).astype(np.int64)
