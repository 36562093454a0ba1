"""The variance of analytic Pearson residuals."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from glp_gpu.backends.contracts.passes import Term
from glp_gpu.common.arrays import Array, HostArray, namespace
from glp_gpu.flavors.base import RAW_COUNTS, Method, ScanpyColumns
from glp_gpu.flavors.null_model import NULL_MODEL, NullModel, ResidualFlavor
from glp_gpu.flavors.residual_sums import residual_sums
from glp_gpu.flavors.scores import Scores, Status, first_failure
from glp_gpu.statistics.stack import Stack


@dataclass(frozen=True)
class PearsonResiduals(ResidualFlavor):
    """Rank genes by the variance of their negative-binomial residuals, clipped at ±√cells.

    The model's variance is μ + μ²/`theta`, so infinity is Poisson.
    """

    name: ClassVar[str] = "pearson_residuals"
    method: ClassVar[Method] = Method(
        RAW_COUNTS, NULL_MODEL, "the variance of Pearson residuals, clipped at ±√cells"
    )
    scanpy_columns: ClassVar[ScanpyColumns | None] = ScanpyColumns(
        "variances", "residual_variances"
    )

    @property
    def terms(self) -> tuple[Term, ...]:
        return (Term.SQUARES,)

    def score(self, stack: Stack) -> Scores:
        model = NullModel(stack)
        total, squares = model.sum_over_cells(self._of_zero, lambda mu: self._of_zero(mu) ** 2)
        self._clip_zeros(model, total, squares)
        added, added_squares = residual_sums(model, Term.PEARSON, self.theta)
        mean = (total + added) / stack.n_cells
        return Scores(
            status=first_failure((stack.n_cells[:, 0] < 2, Status.NO_VARIANCE)),
            score=(squares + added_squares) / stack.n_cells - mean**2,
            trend=stack.xp.ones(mean.shape),
            spread=stack.mean_and_variance(Term.SQUARES)[1],
        )

    def residuals(self, genes: pd.DataFrame) -> HostArray:
        return np.asarray(genes["hvg_score"] - 1)

    def _of_zero(self, expected: Array) -> Array:
        return -namespace(expected).sqrt(expected / (1 + expected / self.theta))

    def _clip_zeros(self, model: NullModel, total: Array, squares: Array) -> None:
        """A zero's residual stays above −√θ, so only in fewer than θ cells can it be clipped."""
        stack, shares = model.stack, model.shares
        xp, clips = stack.xp, stack.xp.sqrt(stack.n_cells)
        if float(stack.n_cells.min()) >= self.theta:
            return
        genes = xp.flatnonzero((self._of_zero(shares * model.highest_total) < -clips).any(axis=0))
        if not len(genes):
            return
        groups, totals = stack.cells
        for cells, samples in stack.in_samples(groups, len(genes)):
            places = (samples[:, None] * shares.shape[1] + genes).reshape(-1)
            expected = shares.reshape(-1)[places].reshape(-1, len(genes)) * totals[cells][:, None]
            residual = self._of_zero(expected)
            clipped = xp.maximum(residual, -clips[samples])
            xp.add.at(total.reshape(-1), places, (clipped - residual).reshape(-1))
            xp.add.at(squares.reshape(-1), places, (clipped**2 - residual**2).reshape(-1))
