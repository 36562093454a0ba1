"""The primitive that shuffles cells."""

from typing import NamedTuple, Protocol

from glp_gpu.common.arrays import Array

#: Rounds of the Feistel network that shuffles.
SHUFFLE_ROUNDS = 6

KERNEL_CONSTANTS: dict[str, float] = {"SHUFFLE_ROUNDS": SHUFFLE_ROUNDS}


class Deal(NamedTuple):
    """Runs of cells, and the groups that each is dealt to. All are int64, but the keys."""

    #: The cells, run after run (None: 0, 1, 2 …), and where each run starts and the last one ends.
    cells: Array | None
    starts: Array
    first_groups: Array
    n_groups: Array
    #: uint64. A cell's group follows from its run's key and its place in the run alone.
    keys: Array


class SamplingPrimitives(Protocol):
    def deal_cells(self, deal: Deal, n_cells: int) -> Array:
        """Each cell's group, as int32: at random, in groups whose sizes differ by at most one."""
