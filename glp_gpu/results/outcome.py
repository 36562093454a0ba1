"""What a run found for one flavor and output, on the host."""

from typing import NamedTuple

import numpy as np

from glp_gpu.common.arrays import HostArray
from glp_gpu.flavors.base import Params
from glp_gpu.flavors.scores import Fits, Status


class GeneResults(NamedTuple):
    """The full data, one value a gene."""

    #: With batches, the mean over the voters. NaN where the gene is ineligible.
    score: HostArray
    #: Among all genes, from 0, with the ineligible ones last.
    rank: HostArray
    selected: HostArray
    #: With batches: how many voters chose the gene.
    n_votes: HostArray | None
    #: The cells that detect the gene, and its total.
    detected: HostArray
    totals: HostArray
    #: Whether it has enough cells and counts for any voter.
    abundant: HostArray
    #: As in `Scores`. With batches, `spread` is a mean over the voters, and the others are None.
    trend: HostArray | None
    outlier: HostArray | None
    spread: HostArray | None


class DrawResults(NamedTuple):
    """The draws that could be scored, counted."""

    #: By gene: the draws that selected it, that found it eligible, and that did both.
    n_selected: HostArray
    n_eligible: HostArray
    n_both: HostArray
    #: Draws × voters: each sample's `Status`.
    status: HostArray
    #: For each pair of draws, whether the second is the complement of the first.
    complementary: HostArray
    #: Pairs × lists: the genes in both of a pair's lists, and the sum of the lists' lengths. The
    #: first list is the selection, and the others are the best genes up to each of `lengths`.
    shared: HostArray
    listed: HostArray
    lengths: tuple[int, ...]

    @property
    def scored(self) -> HostArray:
        return np.asarray((self.status == Status.SCORED).any(axis=1))

    @property
    def failures(self) -> list[Status]:
        """Why each of the other draws could not be scored."""
        return [Status(worst) for worst in self.status[~self.scored].max(axis=1)]

    @property
    def replication(self) -> HostArray | None:
        """For each list, the mean share that two disjoint halves have in common."""
        scored = self.scored[: 2 * len(self.shared)].reshape(-1, 2).all(axis=1)
        pairs = scored & self.complementary & (self.listed[:, 0] > 0)
        shares = 2 * self.shared[pairs] / np.maximum(self.listed[pairs], 1)
        return shares.mean(axis=0) if pairs.any() else None


class Outcome(NamedTuple):
    genes: GeneResults
    #: The full data, one row a voter.
    fits: Fits
    #: With batches, voters × places: each voter's eligible genes from best to worst, and then -1.
    voter_orders: HostArray | None
    draws: DrawResults | None
    #: What else the flavor wants recorded.
    decisions: Params
