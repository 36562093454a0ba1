"""Which groups and cells each sample of a stack holds."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from glp_gpu.common.arrays import Array, HostArray, namespace, to_host
from glp_gpu.common.blocks import SLAB_VALUES
from glp_gpu.sampling.schedule import StackPlan, Sweep
from glp_gpu.statistics.counts import Counts


def weighted_rows(weights: HostArray, rows: Array) -> Array:
    """`weights @ rows`, exact for whole numbers. A plain run starts no BLAS threads."""
    if np.array_equal(weights, np.eye(len(rows))):
        return rows
    return namespace(rows).asarray(weights.astype(np.float64)) @ rows


class Samples:
    """They come in pieces, each of which has samples of one voter."""

    def __init__(self, counts: Counts, sweep: Sweep, plan: StackPlan) -> None:
        self.counts, self._sweep, self.pieces = counts, sweep, plan.pieces
        self.backend, self.xp = counts.backend, counts.xp
        #: On the host: the samples that are no draw. Only their trends and outliers are reported.
        self.is_full_data = plan.is_full_data
        #: Samples × 1.
        self.n_cells = self.xp.asarray(plan.n_cells.astype(np.float64)[:, None])

    def __len__(self) -> int:
        return len(self.n_cells)

    def from_groups(self, by_group: Array) -> Array:
        """Add up the rows of a groups × anything array for each sample."""
        if (groups := self._one_group_each) is not None:
            return by_group[groups].copy()
        parts = [weighted_rows(membership, by_group[groups]) for groups, membership in self.pieces]
        return parts[0] if len(parts) == 1 else self.xp.concatenate(parts)

    @property
    def n_groups(self) -> int:
        return len(self._sweep.group_cells)

    def holds(self, sample: int, cells: HostArray | slice = slice(None)) -> HostArray:
        """On the host: whether each of some cells is in a sample."""
        is_member = (self._targets == sample).any(axis=0)
        labels = self.labels[cells if isinstance(cells, slice) else self.xp.asarray(cells)]
        return to_host(is_member[labels] & (labels >= 0))

    def in_samples(self, groups: Array, width: int = 1) -> Iterator[tuple[Array, Array]]:
        """Pair each item of some groups with each sample that holds it, as (items, samples).

        They come in portions that leave room for `width` values a pair.
        """
        step = max(1, SLAB_VALUES // (width * len(self._targets)))
        for start in range(0, len(groups), step):
            samples = self._targets[:, groups[start : start + step]]
            layers, items = self.xp.nonzero(samples >= 0)
            yield start + items, samples[layers, items].astype(np.int64)

    @cached_property
    def labels(self) -> Array:
        """Each cell's group as int16, and -1 outside the pass."""
        if self._sweep.labels is None:
            return self.xp.zeros(self.counts.source.shape[0], np.int16)
        return self.xp.asarray(self._sweep.labels)

    @cached_property
    def _one_group_each(self) -> slice | None:
        """The groups, if the samples are just those, as without draws or pools."""
        groups = slice(self.pieces[0].groups.start, self.pieces[-1].groups.stop)
        is_unbroken = groups.stop - groups.start == len(self.pieces)
        return groups if is_unbroken and len(self.pieces) == len(self) else None

    @cached_property
    def _targets(self) -> Array:
        """Layers × groups. Layer k has its piece's k-th sample if that holds the group, or -1."""
        n_layers = max(len(piece.membership) for piece in self.pieces)
        targets, first = np.full((n_layers, self.n_groups), -1, np.int16), 0
        for groups, membership in self.pieces:
            samples = first + np.arange(len(membership))[:, None]
            targets[: len(membership), groups] = np.where(membership, samples, -1)
            first += len(membership)
        return self.xp.asarray(targets)

    @cached_property
    def _piece_of_group(self) -> HostArray:
        """With a last entry of -1, which the label -1 finds."""
        piece_of = np.full(self.n_groups + 1, -1, np.int16)
        for number, piece in enumerate(self.pieces):
            piece_of[piece.groups] = number
        return piece_of

    @cached_property
    def _piece_of_cell(self) -> Array:
        if self.n_groups == 1:
            return self.labels
        return self.xp.asarray(self._piece_of_group)[self.labels]
