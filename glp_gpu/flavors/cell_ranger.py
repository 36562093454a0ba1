"""Cell Ranger's method: dispersion, standardised robustly within percentiles of the mean."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from glp_gpu.backends.contracts.passes import Term
from glp_gpu.common.arrays import Array, namespace
from glp_gpu.flavors.base import Flavor, Method, Params
from glp_gpu.flavors.dispersion import DispersionFlavor
from glp_gpu.flavors.reductions import over_genes
from glp_gpu.flavors.scales import SCALE_WORDS, SCALES, check_scale, scale_option
from glp_gpu.flavors.scores import Scores, Status, first_failure
from glp_gpu.flavors.trend import STEPS, distance_above, log10_where
from glp_gpu.statistics.ordering import flat_places, gather
from glp_gpu.statistics.stack import Stack

#: The percentiles of the mean at which bins end, but for the last.
PERCENTILES = np.arange(10, 100, 5)
#: The median absolute deviation of a standard normal distribution.
NORMAL_MAD = 0.6744897501960817


@dataclass(frozen=True)
class CellRanger(DispersionFlavor):
    """scanpy's `cell_ranger`, from raw counts.

    Genes of equal mean share a bin. Where over half of a bin has one dispersion, its genes score 0.

    Parameters
    ----------
    scale
        `"log1p"` is scanpy's result after `normalize_total(target_sum=1e4)` and `log1p`.
        `"normalized"` leaves out the logarithm, as Zheng et al. (2017) and `recipe_zheng17` do.
    min_mean, max_mean, max_disp
        scanpy's cutoffs, on the mean of those values and on the score. Genes outside them are
        ineligible. Its `min_disp` is the `min_score` of the selection.
    filter_unexpressed_genes
        False lets genes without counts shape the bins, as scanpy does. They are never selected.
    """

    name: ClassVar[str] = "cell_ranger"
    method: ClassVar[Method] = Method(
        "{scale}",
        "the median dispersion in each of 19 bins between percentiles of the mean",
        "the dispersion less the trend, over its bin's median absolute deviation",
    )

    scale: str = scale_option("log1p")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_scale(self.scale)

    @property
    def terms(self) -> tuple[Term, ...]:
        return (SCALES[self.scale],)

    def score(self, stack: Stack) -> Scores:
        mean, variance = stack.mean_and_variance(SCALES[self.scale])
        return stack.backend.fits.map_samples(self._score, mean, variance, self.binned(stack))

    def alternatives(self, params: Params) -> list[Flavor]:
        if self.min_mean is not None or self.max_mean is not None:  # they hold for one scale only
            return []
        return [replace(self, scale="normalized" if self.scale == "log1p" else "log1p")]

    @classmethod
    def describe(cls, params: Params) -> Method:
        method = super().describe(params)
        return method._replace(scale=SCALE_WORDS[method.scale])

    def _score(self, mean: Array, variance: Array, binned: Array) -> Scores:
        xp = namespace(mean)
        dispersion = variance / xp.where(binned & (mean > 0), mean, np.inf)
        bins = _PercentileBins(mean, binned)
        centre = bins.median(dispersion)
        largest = dispersion.max(axis=1, keepdims=True)
        distance = distance_above(dispersion, centre, largest)
        deviation = bins.median(xp.abs(distance)) / NORMAL_MAD
        score = distance / xp.where(deviation > 1e-12 * largest, deviation, np.inf)
        return Scores(
            status=first_failure((~(dispersion > 0).any(axis=1), Status.NO_VARIANCE)),
            score=self.within_bounds(score, mean),
            trend=centre,
            spread=dispersion,
        )


class _PercentileBins:
    """Each sample's genes in bins that are closed on the right. Those left out come last."""

    def __init__(self, mean: Array, binned: Array) -> None:
        xp, n_genes = namespace(mean), mean.shape[1]
        level = xp.where(mean > 0, xp.rint(log10_where(mean, mean > 0) * STEPS), -np.inf)
        level = xp.where(binned, level, np.inf)
        n_binned = over_genes(binned)
        last_genes = xp.maximum(n_binned - 1, 0) * xp.asarray(PERCENTILES) // 100
        edges = gather(xp.sort(level, axis=1), flat_places(last_genes, n_genes))
        self._bins, ends = (~binned).astype(np.int8), [xp.zeros_like(n_binned)]
        for column in range(len(PERCENTILES)):
            above = level > edges[:, column, None]
            self._bins += above
            ends.append(xp.minimum(n_genes - over_genes(above), n_binned))
        bounds = xp.concatenate([*ends, n_binned, xp.full_like(n_binned, n_genes)], axis=1)
        sums = bounds[:, :-1] + bounds[:, 1:]
        self._middles = [
            flat_places(xp.clip(middle, 0, n_genes - 1), n_genes)
            for middle in ((sums - 1) // 2, sums // 2)
        ]
        self._places = flat_places(self._bins, len(PERCENTILES) + 2)

    def median(self, values: Array) -> Array:
        """For each gene, the median in its bin of some values, none of which is negative."""
        xp = namespace(values)
        # One sort orders all bins, once each is lifted above the one before.
        lift = self._bins * (2 * values.max(axis=1, keepdims=True))
        ordered = xp.sort(values + lift, axis=1)
        lower, upper = (gather(ordered, middle) for middle in self._middles)
        median: Array = gather((lower + upper) / 2, self._places) - lift
        return median
