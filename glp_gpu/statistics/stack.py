"""A stack of samples: all that a flavor may ask about the matrix."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from glp_gpu.backends.contracts.passes import Summands, Term
from glp_gpu.common.arrays import Array, HostArray, namespace, to_host
from glp_gpu.common.blocks import SLAB_VALUES
from glp_gpu.sampling.schedule import StackPlan
from glp_gpu.statistics.sweep_sums import SweepSums


def weighted_rows(weights: HostArray, rows: Array) -> Array:
    """`weights @ rows`, exact for whole numbers. A plain run starts no BLAS threads."""
    if np.array_equal(weights, np.eye(len(rows))):
        return rows
    return namespace(rows).asarray(weights.astype(np.float64)) @ rows


class Stack:
    """Arrays here are samples × genes, on the device that computes."""

    def __init__(self, sums: SweepSums, plan: StackPlan) -> None:
        self.counts, self._sweep, self._sweep_sums = sums.counts, sums.sweep, sums
        self.backend, self.xp = sums.counts.backend, sums.counts.xp
        self.pieces = pieces = plan.pieces
        self.cell_totals = sums.cell_totals
        #: On the host: the samples that are no draw. Only their trends and outliers are reported.
        self.is_full_data = plan.is_full_data
        #: Samples × 1.
        self.n_cells = self.xp.asarray(plan.n_cells.astype(np.float64)[:, None])
        rule, eligibility, primitives = sums.rule, sums.rule.eligibility, self.backend.fits
        by_sample = primitives.sum_groups(sums.table.reshape(*sums.table.shape[:2], -1), pieces)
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

    def __len__(self) -> int:
        return len(self.n_cells)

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

    def from_groups(self, by_group: Array) -> Array:
        """Add up the rows of a groups × anything array for each sample."""
        pieces = self.pieces
        if all(piece.membership.shape == (1, 1) for piece in pieces):
            return by_group[self.xp.asarray([piece.groups.start for piece in pieces])]
        parts = [weighted_rows(piece.membership, by_group[piece.groups]) for piece in pieces]
        return parts[0] if len(parts) == 1 else self.xp.concatenate(parts)

    @property
    def n_groups(self) -> int:
        return len(self._sweep.group_cells)

    @cached_property
    def cells(self) -> tuple[Array, Array]:
        """The group and the total of each cell, for flavors that set `needs_cell_totals`."""
        assert self.cell_totals is not None
        if self._sweep.labels is None:
            return self.xp.zeros(len(self.cell_totals), np.int64), self.cell_totals
        used = self.xp.flatnonzero(self._piece_of_cell >= 0)
        return self.labels[used].astype(np.int64), self.cell_totals[used]

    def holds(self, sample: int, cells: HostArray | slice = slice(None)) -> HostArray:
        """On the host: whether each of some cells is in a sample."""
        is_member = np.append((to_host(self._targets) == sample).any(axis=0), False)
        return is_member.take(self._host_labels[cells])

    def in_samples(self, groups: Array, width: int = 1) -> Iterator[tuple[Array, Array]]:
        """Pair each item of some groups with each sample that holds it, as (items, samples).

        They come in portions that leave room for `width` values a pair.
        """
        step = max(1, SLAB_VALUES // (width * len(self._targets)))
        for start in range(0, len(groups), step):
            samples = self._targets[:, groups[start : start + step]]
            layers, items = self.xp.nonzero(samples >= 0)
            yield start + items, samples[layers, items].astype(np.int64)

    def values_above(self, thresholds: Array) -> Iterator[tuple[Array, Array]]:
        """A further pass: the values above thresholds, as (flat places in the stack, values)."""
        xp, lowest = self.xp, thresholds
        if len(self.pieces) < len(self):
            ends = np.cumsum([0] + [len(piece.membership) for piece in self.pieces]).tolist()
            parts = map(slice, ends, ends[1:])
            lowest = xp.stack([thresholds[part].min(axis=0) for part in parts])
        found = self.counts.values_above(self._piece_of_cell, lowest)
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

    @cached_property
    def labels(self) -> Array:
        """Each cell's group as int16, and -1 outside the pass."""
        if self._sweep.labels is None:
            return self.xp.zeros(self.counts.source.shape[0], np.int16)
        return self.xp.asarray(self._sweep.labels)

    @cached_property
    def _host_labels(self) -> HostArray:
        return to_host(self.labels)

    @cached_property
    def _targets(self) -> Array:
        """Layers × groups. Layer k sends each group to its voter's k-th sample, if it is in it."""
        n_layers = max(len(piece.membership) for piece in self.pieces)
        targets, first = np.full((n_layers, self.n_groups), -1, np.int16), 0
        for groups, membership in self.pieces:
            samples = first + np.arange(len(membership))[:, None]
            targets[: len(membership), groups] = np.where(membership, samples, -1)
            first += len(membership)
        return self.xp.asarray(targets)

    @cached_property
    def _piece_of_group(self) -> HostArray:
        piece_of = np.full(self.n_groups + 1, -1, np.int16)
        for number, piece in enumerate(self.pieces):
            piece_of[piece.groups] = number
        return piece_of

    @cached_property
    def _piece_of_cell(self) -> Array:
        return self.xp.asarray(self._piece_of_group)[self.labels]
