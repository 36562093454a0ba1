"""A stack of samples: all that a flavor may ask about the matrix."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from glp_gpu.backends.contracts.passes import Summands, Term
from glp_gpu.common.arrays import Array
from glp_gpu.sampling.schedule import StackPlan
from glp_gpu.statistics.samples import Samples, weighted_rows
from glp_gpu.statistics.sweep_sums import SweepSums

__all__ = ["Stack", "weighted_rows"]


class Stack(Samples):
    """Arrays here are samples × genes, on the device that computes."""

    def __init__(self, sums: SweepSums, plan: StackPlan) -> None:
        super().__init__(sums.counts, sums.sweep, plan)
        self._sweep_sums, self.cell_totals, pieces = sums, sums.cell_totals, plan.pieces
        rule, eligibility, primitives = sums.rule, sums.rule.eligibility, self.backend.fits
        table = sums.table.reshape(*sums.table.shape[:2], -1)
        if (groups := self._one_group_each) is None:
            by_sample = primitives.sum_groups(table, pieces)
        else:
            by_sample = self.xp.ascontiguousarray(table[groups].transpose(2, 0, 1))
        ordered = [self.counts.in_gene_order(by_sample[which]) for which in range(len(by_sample))]
        self._sums = dict(
            zip(sums.terms, zip(ordered[::2], ordered[1::2], strict=True), strict=True)
        )
        self.detected, self.totals = self.sums(Term.COUNTS)
        passing = self.detected if eligibility.min_count is None else self.sums(Term.SQUARES)[0]
        #: Whether a gene has enough cells and counts.
        self.abundant = primitives.map_samples(
            eligibility.admits, passing, self.totals, self.n_cells
        )
        self.eligible = self.abundant
        if rule.allowed is not None:
            self.eligible = self.eligible & rule.allowed
        #: Whether all of the sample's cells measure a gene. None: always.
        self.measured: Array | None = None
        if rule.coverage is not None:
            kinds = np.vstack([piece.membership @ sums.kinds[piece.groups] for piece in pieces])
            self.measured = self.xp.asarray(rule.coverage.measured_by_all(kinds))
            if rule.needs_full_coverage:
                self.eligible = self.eligible & self.measured

    def sums(self, term: Term) -> tuple[Array, Array]:
        """Both sums of a term that the flavor listed."""
        return self._sums[term]

    def mean_and_variance(self, term: Term) -> tuple[Array, Array]:
        """Of counts (`Term.SQUARES`), or of normalised or logged values. With ddof 1."""
        xp, (totals, squares) = self.xp, self.sums(term)
        totals = self.totals if term == Term.SQUARES else totals
        mean = totals / self.n_cells
        scatter = squares - totals * mean
        # What is left of a constant gene is rounding error.
        scatter = xp.where(scatter > 1e-12 * squares, scatter, 0.0)
        return mean, scatter / xp.maximum(self.n_cells - 1, 1)

    @cached_property
    def cells(self) -> tuple[Array, Array]:
        """The group and the total of each cell, for flavors that set `needs_cell_totals`."""
        assert self.cell_totals is not None
        if self._sweep.labels is None:
            return self.xp.zeros(len(self.cell_totals), np.int64), self.cell_totals
        used = self.xp.flatnonzero(self._piece_of_cell >= 0)
        return self.labels[used].astype(np.int64), self.cell_totals[used]

    def values_above(self, thresholds: Array) -> Iterator[tuple[Array, Array]]:
        """A further pass: the values above thresholds, as (flat places in the stack, values)."""
        # The pass takes one row of thresholds a piece: the lowest of its samples'.
        xp, lowest = self.xp, thresholds
        if len(self.pieces) < len(self):
            ends = np.cumsum([0] + [len(piece.membership) for piece in self.pieces]).tolist()
            parts = map(slice, ends, ends[1:])
            lowest = xp.stack([thresholds[part].min(axis=0) for part in parts])
        found = self.counts.values_above(self._piece_of_cell, lowest)
        if lowest is thresholds and all(piece.membership.all() for piece in self.pieces):
            # Each piece is one sample, so the pass has used each value's very threshold.
            places = found.genes
            if len(self) > 1:
                places = (
                    places + self._piece_of_cell[found.cells].astype(np.int64) * lowest.shape[1]
                )
            yield places, found.values
            return
        for items, samples in self.in_samples(self.labels[found.cells]):
            places, values = samples * thresholds.shape[1] + found.genes[items], found.values[items]
            above = xp.flatnonzero(values > thresholds.reshape(-1)[places])
            yield places[above], values[above]

    def depth_weighted_totals(self) -> Array:
        """Each gene's sum of value × cell total, for flavors that set `needs_cell_totals`."""
        return self.from_groups(self._sweep_sums.depth_weighted)

    def residual_sums(self, term: Term, shares: Array, theta: float) -> tuple[Array, Array]:
        """A further pass: a term that compares each non-zero with cell total × gene share."""
        summands = Summands(
            (term,),
            labels=self._sweep.labels,
            targets=self._targets,
            cell_totals=self.cell_totals,
            shares=shares,
            clips=self.xp.sqrt(self.n_cells[:, 0]),
            overdispersion=1.0 / theta,
        )
        pairs, ordered = (
            self.counts.sums(summands, len(self)).table[:, :, 0],
            self.counts.in_gene_order,
        )
        return ordered(pairs[..., 0]), ordered(pairs[..., 1])
