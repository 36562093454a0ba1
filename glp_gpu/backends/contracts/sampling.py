"""The primitive that shuffles cells."""

from typing import Protocol

from glp_gpu.common.arrays import Array

#: Rounds of the Feistel network that shuffles.
SHUFFLE_ROUNDS = 6

KERNEL_CONSTANTS: dict[str, float] = {"SHUFFLE_ROUNDS": SHUFFLE_ROUNDS}


class SamplingPrimitives(Protocol):
    def deal_cells(
        self, cells: Array | None, starts: Array, first_groups: Array, keys: Array, group_of: Array
    ) -> None:
        """Deal each batch's cells to its groups, at random and as evenly as can be.

        Batch b has the cells `cells[starts[b]:starts[b + 1]]` (None: 0, 1, 2 …) and the groups from
        `first_groups[b]` up to `first_groups[b + 1]`; all are int64. A cell's group, which goes to
        the int32 `group_of`, follows from its place in the batch and the uint64 `keys[b]` alone.
        """
