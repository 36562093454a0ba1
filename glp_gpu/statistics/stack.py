"""A stack of samples: all that a flavor may ask about the matrix."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glp_gpu.backends.contracts.passes import Summands, Term
from glp_gpu.common.arrays import Array, HostArray, namespace, to_host
from glp_gpu.common.blocks import SLAB_VALUES
from glp_gpu.common.coverage import Coverage
from glp_gpu.options import Eligibility
from glp_gpu.sampling.schedule import Piece, Sweep
from glp_gpu.statistics.counts import Counts
from glp_gpu.statistics.passes import cell_scales


def weighted_rows(weights: HostArray, rows: Array) -> Array:
    """`weights @ rows`, exact for whole numbers. A plain run starts no BLAS threads."""
    if np.array_equal(weights, np.eye(len(rows))):
        return rows
    return namespace(rows).asarray(weights.astype(np.float64)) @ rows


@dataclass(frozen=True)
class GeneFilter:
    """What a gene must pass to be scored in a sample."""

    eligibility: Eligibility
    #: The genes that may be eligible (None: all), on the device that computes.
    allowed: Array | None
    coverage: Coverage | None
    #: Whether a gene is ineligible in a sample unless all of its cells measure it.
    needs_full_coverage: bool


class SweepSums:
    """The sums of one pass, by group, from which its stacks are made."""

    def __init__(
        self, counts: Counts, sweep: Sweep, terms: tuple[Term, ...], rule: GeneFilter, totals: bool
    ) -> None:
        self.counts, self.sweep, self.terms, self.rule = counts, sweep, terms, rule
        summands = Summands(terms, sweep.labels, min_count=rule.eligibility.min_count or 0.0)
        self.table, self.cell_totals = counts.sums(summands, len(sweep.group_cells), totals)
        if (coverage := rule.coverage) is None:
            return
        labels = None if sweep.labels is None else to_host(sweep.labels)
        #: Groups × the kinds of cells in `coverage`.
        self.kinds = coverage.kinds_in(labels, len(sweep.group_cells))
        if coverage.has_fillers:
            measured = counts.xp.asarray(coverage.measured_by_all(self.kinds))
            self.table *= counts.in_column_order(measured, False)[:, :, None, None]

    @cached_property
    def depth_weighted(self) -> Array:
        """A further pass, for all stacks: by group, the sums of value × its cell's total."""
        assert self.cell_totals is not None
        # Normalising divides by the totals, so given their reciprocals it multiplies by them.
        reciprocals = cell_scales(self.cell_totals)
        summands = Summands((Term.NORMALIZED,), self.sweep.labels, cell_totals=reciprocals)
        table = self.counts.sums(summands, len(self.sweep.group_cells)).table
        return self.counts.in_gene_order(table[:, :, 0, 0])


class Stack:
    """Arrays here are samples × genes, on the device that computes."""

    def __init__(self, sums: SweepSums, pieces: list[Piece]) -> None:
        self.counts, self._sweep, self.pieces = sums.counts, sums.sweep, pieces
        self.backend, self.xp = sums.counts.backend, sums.counts.xp
        self.cell_totals, self._sweep_sums = sums.cell_totals, sums
        sweep, terms, rule = sums.sweep, sums.terms, sums.rule
        eligibility = rule.eligibility
        cells = [piece.membership @ sweep.group_cells[piece.groups] for piece in pieces]
        #: Samples × 1.
        self.n_cells = self.xp.asarray(np.concatenate(cells).astype(np.float64)[:, None])
        table = self.from_groups(sums.table.reshape(len(sums.table), -1))
        table = table.reshape(len(self), *sums.table.shape[1:])
        self._sums = {term: self._halves(table[:, :, layer]) for layer, term in enumerate(terms)}
        self.detected, self.totals = self.sums(Term.COUNTS)
        passing = self.detected if eligibility.min_count is None else self.sums(Term.SQUARES)[0]
        #: Whether a gene has enough cells and counts.
        self.abundant = self.eligible = eligibility.admits(passing, self.totals, self.n_cells)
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
        sums = self.counts.sums(summands, len(self))
        return self._halves(sums.table[:, :, 0])

    def _halves(self, pairs: Array) -> tuple[Array, Array]:
        return self.counts.in_gene_order(pairs[..., 0]), self.counts.in_gene_order(pairs[..., 1])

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
