"""Zeros where a Poisson model expects counts, as in scvi-tools and rapids-singlecell."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import HostArray
from glp_gpu.flavors.base import RAW_COUNTS, Flavor, Method
from glp_gpu.flavors.null_model import NullModel
from glp_gpu.flavors.scores import Scores
from glp_gpu.flavors.zeros import status_of_zeros
from glp_gpu.statistics.stack import Stack


@dataclass(frozen=True)
class PoissonGeneSelection(Flavor):
    """Rank genes by the chance that one cell has a zero, and another's Poisson draw has none.

    The model's mean is cell total × gene share, and the trend is its share of zeros. A gene that
    follows the model scores up to 0.25, so genes detected in about half of the cells are favoured.
    """

    name: ClassVar[str] = "poisson_gene_selection"
    method: ClassVar[Method] = Method(
        RAW_COUNTS,
        "the share of zeros under a Poisson model whose mean is cell total × gene share",
        "the observed share of zeros times the expected share of non-zeros",
    )
    needs_cell_totals: ClassVar[bool] = True

    def score(self, stack: Stack) -> Scores:
        xp, n = stack.xp, stack.n_cells
        (detections,) = NullModel(stack).sum_over_cells(lambda expected: -xp.expm1(-expected))
        return Scores(
            status=status_of_zeros(stack.detected, stack.eligible, n),
            score=(n - stack.detected) * detections / n**2,
            trend=xp.maximum(1 - detections / n, 0.0),
        )

    def residuals(self, genes: pd.DataFrame) -> HostArray:
        """The share of the expected detections that are missing."""
        return np.asarray(1 - genes["positive_ratio"] / (1 - genes["hvg_trend"]))
