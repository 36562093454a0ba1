"""A stack of samples: all that a flavor may ask about the matrix."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from glp_gpu.arrays import Array, HostArray, namespace
from glp_gpu.backends.records import Summands, Term
from glp_gpu.blocks import SLAB_VALUES
from glp_gpu.options import Eligibility
from glp_gpu.reader import Reader, Sums
from glp_gpu.schedule import Piece, Sweep


def weighted_rows(weights: HostArray, rows: Array) -> Array:
    """`weights @ rows`, exact for whole numbers. A plain run starts no BLAS threads."""
    if np.array_equal(weights, np.eye(len(rows))):
        return rows
    return namespace(rows).asarray(weights.astype(np.float64)) @ rows


class Stack:
    """Arrays here are samples × genes, on the device that computes."""

    def __init__(
        self,
        reader: Reader,
        sweep: Sweep,
        pieces: list[Piece],
        terms: tuple[Term, ...],
        sums: Sums,
        eligibility: Eligibility,
        allowed: Array | None,
    ) -> None:
        self.backend, self.xp = reader.backend, reader.xp
        self._reader, self._sweep, self._pieces = reader, sweep, pieces
        self._cell_totals = sums.cell_totals
        cells = [piece.membership @ sweep.group_cells[piece.groups] for piece in pieces]
        #: Samples × 1.
        self.n_cells = self.xp.asarray(np.concatenate(cells).astype(np.float64)[:, None])
        table = self.from_groups(sums.table.reshape(len(sums.table), -1))
        table = table.reshape(len(self), *sums.table.shape[1:])
        self._sums = {term: self._halves(table[:, :, layer]) for layer, term in enumerate(terms)}
        self.detected, self.totals = self.sums(Term.COUNTS)
        passing = self.detected if eligibility.min_count is None else self.sums(Term.SQUARES)[0]
        self.eligible = eligibility.admits(passing, self.totals, self.n_cells)
        if allowed is not None:
            self.eligible &= allowed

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
        pieces = self._pieces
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
        assert self._cell_totals is not None
        used = self.xp.flatnonzero(self._piece_of_cell >= 0)
        return self._labels[used].astype(np.int64), self._cell_totals[used]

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
        if len(self._pieces) < len(self):
            ends = np.cumsum([0] + [len(piece.membership) for piece in self._pieces]).tolist()
            parts = map(slice, ends, ends[1:])
            lowest = xp.stack([thresholds[part].min(axis=0) for part in parts])
        found = self._reader.values_above(self._piece_of_cell, lowest, self._wanted_cells)
        for items, samples in self.in_samples(self._labels[found.cells]):
            places, values = samples * thresholds.shape[1] + found.genes[items], found.values[items]
            above = xp.flatnonzero(values > thresholds.reshape(-1)[places])
            yield places[above], values[above]

    def residual_sums(self, term: Term, shares: Array, theta: float) -> tuple[Array, Array]:
        """A further pass: a term that compares each non-zero with cell total × gene share."""
        summands = Summands(
            (term,),
            labels=self._sweep.labels,
            targets=self._targets,
            cell_factors=self._cell_totals,
            shares=shares,
            clips=self.xp.sqrt(self.n_cells[:, 0]),
            overdispersion=1.0 / theta,
        )
        sums = self._reader.sums(summands, len(self), self._wanted_cells, totals=False)
        return self._halves(sums.table[:, :, 0])

    def _halves(self, pairs: Array) -> tuple[Array, Array]:
        return self._reader.in_gene_order(pairs[..., 0]), self._reader.in_gene_order(pairs[..., 1])

    @cached_property
    def _labels(self) -> Array:
        if self._sweep.labels is None:
            return self.xp.zeros(self._reader.source.shape[0], np.int16)
        return self.xp.asarray(self._sweep.labels)

    @cached_property
    def _targets(self) -> Array:
        """Layers × groups. Layer k sends each group to its batch's k-th sample, if it is in it."""
        n_layers = max(len(piece.membership) for piece in self._pieces)
        targets, first = np.full((n_layers, self.n_groups), -1, np.int16), 0
        for groups, membership in self._pieces:
            samples = first + np.arange(len(membership))[:, None]
            targets[: len(membership), groups] = np.where(membership, samples, -1)
            first += len(membership)
        return self.xp.asarray(targets)

    @cached_property
    def _piece_of_group(self) -> HostArray:
        piece_of = np.full(self.n_groups + 1, -1, np.int16)
        for number, piece in enumerate(self._pieces):
            piece_of[piece.groups] = number
        return piece_of

    @cached_property
    def _piece_of_cell(self) -> Array:
        return self.xp.asarray(self._piece_of_group)[self._labels]

    @cached_property
    def _wanted_cells(self) -> HostArray | None:
        labels = self._sweep.labels
        return None if labels is None else (self._piece_of_group >= 0).take(labels)
