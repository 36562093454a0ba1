"""Which cells belong to which batch, voter and draw."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import Array, HostArray, namespace, to_host


class Output(NamedTuple):
    """The cells behind one `Selection`: all that are in use, or those of one label."""

    label: Hashable
    voters: slice
    #: None without batches, where all of its cells are one voter.
    voter_names: list[str] | None
    #: The names of each voter's batches.
    voter_batches: list[list[str]]


@dataclass(frozen=True)
class Design:
    """Cells fall into groups, which no batch or draw divides.

    A voter is a batch or a pool of small ones. Groups are sorted by voter, and voters by output.
    """

    n_cells: int
    #: Each cell's group, -1 if it is not in use, on either device. None: one group of all cells.
    group_of: Array | None
    #: Each group's voter, batch (numbered through all outputs) and number of cells.
    group_voter: HostArray
    group_batch: HostArray
    group_cells: HostArray
    #: Which groups each draw takes. The first draw of a whole design is the full data.
    draws: HostArray

    @property
    def voter_starts(self) -> HostArray:
        return np.searchsorted(self.group_voter, np.arange(self.group_voter[-1] + 2))

    def groups_of(self, voters: slice) -> slice:
        return slice(*np.searchsorted(self.group_voter, [voters.start, voters.stop]).tolist())

    def by_cell(self, by_group: HostArray) -> HostArray:
        """Each cell's entry of a table of groups, on the host. -1 if the cell is not in use."""
        groups = np.zeros(self.n_cells, int) if self.group_of is None else to_host(self.group_of)
        return np.append(by_group, -1).take(groups)

    def numbered_within(self, groups: slice, dtype: type[np.integer]) -> Array | None:
        """Each cell's group, counted from the first of some, and -1 outside them."""
        if self.group_of is None:
            return None
        if groups.stop - groups.start == len(self.group_cells):
            return self.group_of.astype(dtype, copy=False)
        numbers = np.full(len(self.group_cells) + 1, -1, dtype)
        numbers[groups] = np.arange(groups.stop - groups.start)
        return namespace(self.group_of).asarray(numbers).take(self.group_of)

    def as_one_voter(self, voters: slice) -> "Design":
        """Some voters' cells alone, scored together and in the same draws."""
        groups = self.groups_of(voters)
        return Design(
            self.n_cells,
            self.numbered_within(groups, np.int32),
            np.zeros(groups.stop - groups.start, int),
            self.group_batch[groups] - self.group_batch[groups.start],
            self.group_cells[groups],
            self.draws[:, groups],
        )

    def regrouped_by_draws(self, keep_batches: bool) -> "Design":
        """Join the groups of a voter that are in the same draws, of which there must be few."""
        assert self.group_of is not None
        key = (self.group_batch if keep_batches else self.group_voter).astype(np.int64)
        for draw in self.draws:
            key = 2 * key + draw
        joined, _ = pd.factorize(key, sort=True)
        example = np.empty(joined.max() + 1, np.int64)
        example[joined] = np.arange(len(joined))
        renumbered = namespace(self.group_of).asarray(np.append(joined, -1).astype(np.int32))
        return replace(
            self,
            group_of=renumbered.take(self.group_of),
            group_voter=self.group_voter[example],
            group_batch=self.group_batch[example],
            group_cells=np.bincount(joined, self.group_cells).astype(np.int64),
            draws=self.draws[:, example],
        )
