"""The options that scanpy's two dispersion flavors share."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from glp_gpu.common.arrays import Array, namespace
from glp_gpu.flavors.base import Flavor, ScanpyColumns, option
from glp_gpu.options import is_number, require
from glp_gpu.statistics.stack import Stack


@dataclass(frozen=True, kw_only=True)
class DispersionFlavor(Flavor):
    """A gene outside the bounds counts toward its bin, but has no score, and is ineligible."""

    scanpy_columns: ClassVar[ScanpyColumns | None] = ScanpyColumns(
        "dispersions", "dispersions_norm"
    )

    min_mean: float | None = option(None, float, "a gene's log-scale mean must lie above this")
    max_mean: float | None = option(None, float, "a gene's log-scale mean must lie below this")
    max_disp: float | None = option(None, float, "a gene's score must lie below this")
    filter_unexpressed_genes: bool = option(
        True, bool, "leave genes without counts out of the bins"
    )

    def __post_init__(self) -> None:
        filters = self.filter_unexpressed_genes
        require(isinstance(filters, bool | np.bool_), "filter_unexpressed_genes", "a bool", filters)
        for name in ("min_mean", "max_mean", "max_disp"):
            bound = getattr(self, name)
            require(bound is None or is_number(bound), name, "a number", bound)
        if self.min_mean is not None and self.max_mean is not None:
            require(self.max_mean > self.min_mean, "max_mean", "above `min_mean`", self.max_mean)

    def binned(self, stack: Stack) -> Array:
        """The genes that shape the bins."""
        if self.filter_unexpressed_genes:
            return stack.eligible
        genes: Array = stack.eligible | (stack.totals == 0)
        return genes

    def within_bounds(self, score: Array, level: Array) -> Array:
        """The scores, with NaN where they or the level that was binned are out of bounds."""
        xp = namespace(score)
        if self.min_mean is not None:
            score = xp.where(level > self.min_mean, score, np.nan)
        if self.max_mean is not None:
            score = xp.where(level < self.max_mean, score, np.nan)
        if self.max_disp is not None:
            score = xp.where(score < self.max_disp, score, np.nan)
        return score
