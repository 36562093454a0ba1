"""Cutting a design to the memory budget: rounds of draws, passes of voters, stacks of samples."""

from collections.abc import Iterator
from dataclasses import replace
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


class Sweep(NamedTuple):
    """One pass over the matrix, and the samples that its sums serve."""

    #: Each cell's group, -1 outside this pass. None: one group of all cells.
    labels: Array | None
    group_cells: HostArray
    stacks: list[list[Piece]]


class Round:
    """Some consecutive draws. A sample is a distinct, non-empty part of a voter in any of them."""

    def __init__(self, design: Design, max_groups: int, stack_height: int) -> None:
        self.design, self.max_groups, self.stack_height = design, max_groups, stack_height
        self.starts = design.voter_starts
        #: Draws × voters: the sample, or -1 where the draw leaves the voter out.
        self.sample_of = np.empty((len(design.draws), len(self.starts) - 1), np.int64)
        self.memberships: list[HostArray] = []
        cells, n_samples = [], 0
        for voter, start in enumerate(self.starts[:-1]):
            groups = slice(start, self.starts[voter + 1])
            membership, sample = _distinct_rows(design.draws[:, groups])
            self.sample_of[:, voter] = np.where(sample < 0, -1, n_samples + sample)
            self.memberships.append(membership)
            cells.append(membership @ design.group_cells[groups])
            n_samples += len(membership)
        self.sample_cells = np.concatenate(cells)
        self._first_samples = np.cumsum([0, *map(len, cells)])

    def samples_of(self, voters: slice) -> slice:
        """Samples are numbered voter after voter."""
        return slice(int(self._first_samples[voters.start]), int(self._first_samples[voters.stop]))

    def sweeps(self) -> Iterator[Sweep]:
        first = 0
        while first < len(self.memberships):
            room = self.starts[first] + self.max_groups // 2
            last = max(first + 1, int(np.searchsorted(self.starts, room, side="right")) - 1)
            groups = slice(self.starts[first], self.starts[last])
            if stacks := self._stacks(first, last):
                yield Sweep(
                    self.design.numbered_within(groups, np.int16),
                    self.design.group_cells[groups],
                    stacks,
                )
            first = last

    def _stacks(self, first: int, last: int) -> list[list[Piece]]:
        stacks: list[list[Piece]] = []
        room = 0
        for voter in range(first, last):
            groups = slice(*(self.starts[voter : voter + 2] - self.starts[first]).tolist())
            for start in range(0, len(self.memberships[voter]), self.stack_height):
                membership = self.memberships[voter][start : start + self.stack_height]
                if len(membership) > room:
                    stacks.append([])
                    room = self.stack_height
                stacks[-1].append(Piece(groups, membership))
                room -= len(membership)
        return stacks


def _distinct_rows(rows: HostArray) -> tuple[HostArray, HostArray]:
    """The distinct rows that are not empty, and each row's number among them, or -1."""
    numbers = {bytes(rows.shape[1]): -1}
    number_of = np.array([numbers.setdefault(row.tobytes(), len(numbers) - 1) for row in rows])
    distinct = np.frombuffer(b"".join(numbers), bool).reshape(-1, rows.shape[1])
    return distinct[1:], number_of


def rounds(
    design: Design, n_columns: int, n_terms: int, draw_bytes: int, keep_batches: bool
) -> Iterator[Round]:
    """The first round starts with the full data. No round parts a pair of draws."""
    max_groups = int(np.clip(limits.TABLE_BYTES // (16 * n_terms * n_columns), 4, MAX_GROUPS))
    stack_height = int(np.clip(limits.STACK_VALUES // n_columns, 1, limits.STACK_SAMPLES))
    n_draws = limits.ROUND_BYTES // draw_bytes
    too_fine = np.diff(design.voter_starts).max() > max_groups
    if too_fine:  # k draws part a voter's cells in at most 2ᵏ ways
        n_draws = min(n_draws, max_groups.bit_length() - 1, 8)
    n_draws = max(2, n_draws // 2 * 2)
    for start in range(1, max(len(design.draws), 2), n_draws):
        part = replace(design, draws=design.draws[0 if start == 1 else start : start + n_draws])
        yield Round(
            part.regrouped_by_draws(keep_batches) if too_fine else part, max_groups, stack_height
        )
