"""Cutting a design to the memory budget: rounds of draws, passes of voters, stacks of samples."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from glp_gpu.common import limits
from glp_gpu.common.arrays import Array, HostArray
from glp_gpu.sampling.design import Design

#: Group labels are int16.
MAX_GROUPS = 32_000


class Piece(NamedTuple):
    """Samples of one voter."""

    #: The voter's groups, numbered within the pass.
    groups: slice
    #: Samples × those groups.
    membership: HostArray


class StackPlan(NamedTuple):
    """Samples that are scored together."""

    pieces: list[Piece]
    #: The first sample's number in its round.
    first: int
    #: By sample: its cells, and whether it is all the cells of its voter in the first round.
    n_cells: HostArray
    is_full_data: HostArray


class Sweep(NamedTuple):
    """One pass over the matrix, and the samples that its sums serve."""

    #: Each cell's group, -1 outside this pass. None: one group of all cells.
    labels: Array | None
    group_cells: HostArray
    stacks: list[StackPlan]


class Round:
    """Some consecutive draws. A sample is a voter's cells in one of them, unless there are none.

    Draws that take the same cells of a voter share that sample.
    """

    def __init__(self, design: Design, max_groups: int, stack_height: int, is_first: bool) -> None:
        self.design, self.max_groups, self.stack_height = design, max_groups, stack_height
        self.starts: list[int] = design.voter_starts.tolist()
        #: Draws × voters: the sample, or -1 where the draw leaves the voter out.
        self.sample_of, self.memberships, self.sample_cells = _samples(design, self.starts)
        self._first_samples = [0, *accumulate(map(len, self.memberships))]
        self.is_full_data = np.zeros(len(self.sample_cells), bool)
        if is_first:
            self.is_full_data[self.sample_of[0]] = True

    def samples_of(self, voters: slice) -> slice:
        """Samples are numbered voter after voter."""
        return slice(self._first_samples[voters.start], self._first_samples[voters.stop])

    def sweeps(self) -> Iterator[Sweep]:
        first = 0
        while first < len(self.memberships):
            # Several voters may share half of the table. One alone may take all of it.
            room = self.starts[first] + self.max_groups // 2
            last = max(first + 1, bisect_right(self.starts, room) - 1)
            groups = slice(self.starts[first], self.starts[last])
            if stacks := self._stacks(first, last):
                yield Sweep(
                    self.design.numbered_within(groups, np.int16),
                    self.design.group_cells[groups],
                    stacks,
                )
            first = last

    def _stacks(self, first: int, last: int) -> list[StackPlan]:
        stacks: list[list[Piece]] = []
        room, offset = 0, self.starts[first]
        for voter in range(first, last):
            groups = slice(self.starts[voter] - offset, self.starts[voter + 1] - offset)
            for start in range(0, len(self.memberships[voter]), self.stack_height):
                membership = self.memberships[voter][start : start + self.stack_height]
                if len(membership) > room:
                    stacks.append([])
                    room = self.stack_height
                stacks[-1].append(Piece(groups, membership))
                room -= len(membership)
        plans, start = [], self._first_samples[first]
        for pieces in stacks:
            rows = slice(start, start := start + sum(len(piece.membership) for piece in pieces))
            plans.append(
                StackPlan(pieces, rows.start, self.sample_cells[rows], self.is_full_data[rows])
            )
        return plans


def _samples(design: Design, starts: list[int]) -> tuple[HostArray, list[HostArray], HostArray]:
    """Each draw's sample of each voter, each voter's samples × groups, and each sample's cells."""
    draws, voters = design.draws, [slice(*ends) for ends in pairwise(starts)]
    if len(draws) == 1 and draws.all():
        whole = [draws[:, groups] for groups in voters]
        return np.arange(len(voters))[None], whole, np.add.reduceat(design.group_cells, starts[:-1])
    sample_of = np.empty((len(draws), len(voters)), np.int64)
    memberships, cells, n_samples = [], [], 0
    for voter, groups in enumerate(voters):
        membership, sample = _distinct_rows(draws[:, groups])
        sample_of[:, voter] = np.where(sample < 0, -1, n_samples + sample)
        memberships.append(membership)
        cells.append(membership @ design.group_cells[groups])
        n_samples += len(membership)
    return sample_of, memberships, np.concatenate(cells)


def _distinct_rows(rows: HostArray) -> tuple[HostArray, HostArray]:
    """The distinct rows that are not empty, and each row's number among them, or -1."""
    numbers = {bytes(rows.shape[1]): -1}
    number_of = np.array([numbers.setdefault(row.tobytes(), len(numbers) - 1) for row in rows])
    distinct = np.frombuffer(b"".join(numbers), bool).reshape(-1, rows.shape[1])
    return distinct[1:], number_of


def rounds(
    design: Design, n_columns: int, n_terms: int, draw_bytes: int, keep_batches: bool
) -> Iterator[Round]:
    """The first round starts with the full data. A pair of draws stays in one round."""
    max_groups = int(np.clip(limits.TABLE_BYTES // (16 * n_terms * n_columns), 4, MAX_GROUPS))
    stack_height = int(np.clip(limits.STACK_VALUES // n_columns, 1, limits.STACK_SAMPLES))
    n_draws = limits.ROUND_BYTES // draw_bytes
    too_fine = np.diff(design.voter_starts).max() > max_groups
    if too_fine:
        # Groups that are in the same draws will be joined, and k draws leave at most 2ᵏ of them.
        n_draws = min(n_draws, max_groups.bit_length() - 1, 8)
    n_draws = max(2, n_draws // 2 * 2)
    for start in range(1, max(len(design.draws), 2), n_draws):
        part = replace(design, draws=design.draws[0 if start == 1 else start : start + n_draws])
        part = part.regrouped_by_draws(keep_batches) if too_fine else part
        yield Round(part, max_groups, stack_height, is_first=start == 1)
