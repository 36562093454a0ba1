"""From the scores of samples to each draw's list: the vote, and the cut."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from glp_gpu.backends import Backend
from glp_gpu.common.arrays import Array, HostArray, namespace
from glp_gpu.common.ordering import best_first, flat_places, gather, scatter, stable_order
from glp_gpu.statistics.stack import weighted_rows

#: Shares of up to 10,000 voters stay distinct as whole multiples of one over this.
VOTE_STEPS = 1 << 30


@dataclass(frozen=True)
class Cut:
    """How an order of genes becomes a list."""

    n_top_genes: int
    min_score: float | None
    #: A mask of the genes that are always selected.
    forced: HostArray | None


class Lists(NamedTuple):
    """Draws × genes."""

    #: With batches, the mean over the voters. NaN where the gene is ineligible.
    score: Array
    #: From 0, with the ineligible genes last.
    rank: Array
    selected: Array
    #: With batches: how many voters chose the gene.
    n_votes: Array | None


class Ballot:
    """Collects the scored samples of one round, for one flavor and output.

    `sample_of` is draws × voters: the sample, or -1 where the draw leaves the voter out.
    """

    def __init__(
        self,
        backend: Backend,
        sample_of: HostArray,
        n_genes: int,
        cut: Cut,
        batched: bool,
    ) -> None:
        xp = self.xp = backend.xp
        self.backend, self.sample_of, self.cut, self.batched = backend, sample_of, cut, batched
        self.n_genes, self.n_chosen = n_genes, min(cut.n_top_genes, n_genes)
        self.forced = None if cut.forced is None else xp.asarray(cut.forced)
        self._scores: list[Array] = []
        self._priorities: list[Array] = []
        if batched:
            #: Draws × genes: the sum of the voters' scores, and how many of them there are.
            self.score_sums, self.n_eligible = xp.zeros((2, len(sample_of), n_genes))
            # The last row stands for an absent voter, and the gene `n_genes` for no gene.
            self.tops = xp.full((sample_of.max() + 2, self.n_chosen), n_genes, np.int32)
            #: Draws × genes, where not all measure every gene: the voters that do. And all voters.
            self.n_measuring: Array | None = None

    def add(
        self, first: int, scores: Array, priority: Array | None, measured: Array | None
    ) -> Array | None:
        """Take the scores of the samples from `first` on: NaN where ineligible or not scored.

        With batches, return each sample's genes from best to worst, and then -1.
        """
        xp = self.xp
        if not self.batched:
            self._scores.append(scores)
            if priority is not None:
                self._priorities.append(xp.where(xp.isnan(scores), np.nan, priority))
            return None
        local = self.sample_of - first
        draws, voters = np.nonzero((local >= 0) & (local < len(scores)))
        rows = slice(int(draws[0]), int(draws[-1]) + 1)
        uses = np.zeros((rows.stop - rows.start, len(scores)))
        uses[draws - rows.start, local[draws, voters]] = 1
        eligible = ~xp.isnan(scores)
        self.score_sums[rows] += weighted_rows(uses, xp.where(eligible, scores, 0.0))
        self.n_eligible[rows] += weighted_rows(uses, eligible.astype(np.float64))
        if measured is not None:
            if self.n_measuring is None:
                self.n_measuring = xp.zeros((len(self.sample_of), self.n_genes + 1))
            votes = eligible.any(axis=1, keepdims=True)
            measuring = xp.concatenate([measured & votes, votes], axis=1).astype(np.float64)
            self.n_measuring[rows] += weighted_rows(uses, measuring)
        orders = self.backend.fits.map_samples(_eligible_best_first, scores)
        tops = orders[:, : self.n_chosen]
        self.tops[first : first + len(scores)] = xp.where(tops < 0, self.n_genes, tops)
        return orders

    def close(self) -> Lists:
        xp, in_portions = self.xp, self.backend.fits.map_samples
        if self.batched:
            score = self.score_sums / xp.where(self.n_eligible > 0, self.n_eligible, np.nan)
            measuring = () if self.n_measuring is None else (self.n_measuring,)
            return in_portions(self._voted, score, xp.asarray(self.sample_of), *measuring)
        score = self._by_draw(self._scores)
        priority = self._by_draw(self._priorities) if self._priorities else score
        return in_portions(self._ranked, score, priority)

    def _by_draw(self, stacks: list[Array]) -> Array:
        """Rows by sample as rows by draw. They differ only where draws repeat or are empty."""
        xp, samples = self.xp, self.sample_of[:, 0]
        if np.array_equal(samples, np.arange(len(samples))):
            return stacks[0] if len(stacks) == 1 else xp.concatenate(stacks)
        nothing = xp.full((1, self.n_genes), np.nan)
        return xp.concatenate([*stacks, nothing])[xp.asarray(samples)]

    def _ranked(self, score: Array, priority: Array) -> Lists:
        return self._lists(score, best_first(priority), None)

    def _voted(self, score: Array, samples: Array, n_measuring: Array | None = None) -> Lists:
        order = best_first(score)
        n_votes, twice_median_rank = self._count_votes(samples)
        if n_measuring is None:
            keys = [twice_median_rank - 2 * self.n_chosen * n_votes]
        else:
            # Missing from a few voters costs a gene nothing, and one voter alone cannot carry it.
            halves = self.xp.maximum(2 * n_measuring[:, :-1], n_measuring[:, -1:]).astype(np.int64)
            keys = [twice_median_rank, -(VOTE_STEPS * n_votes // self.xp.maximum(halves, 1))]
        for key in keys:  # each sort keeps the order of its ties
            order = gather(order, flat_places(stable_order(gather(key, flat_places(order)))))
        return self._lists(score, order, n_votes)

    def _lists(self, score: Array, order: Array, n_votes: Array | None) -> Lists:
        xp, cut, places = self.xp, self.cut, flat_places(order)
        rank = scatter(
            xp.broadcast_to(xp.arange(self.n_genes, dtype=np.int32), order.shape), places
        )
        good_enough = score >= (-np.inf if cut.min_score is None else cut.min_score)
        if cut.forced is None or self.forced is None:
            return Lists(score, rank, good_enough & (rank < cut.n_top_genes), n_votes)
        room = cut.n_top_genes - int(cut.forced.sum())
        has_room = scatter(xp.cumsum(~self.forced[order], axis=1) <= room, places)
        return Lists(score, rank, self.forced | (good_enough & has_room), n_votes)

    def _count_votes(self, samples: Array) -> tuple[Array, Array]:
        xp, n_draws, width = self.xp, len(samples), self.n_genes + 1
        genes = self.tops[samples].astype(np.int64)
        places = flat_places(genes.reshape(n_draws, -1), width).reshape(-1)
        counted = xp.zeros(n_draws * width, np.int64)
        xp.add.at(counted, places, 1)
        votes = xp.ascontiguousarray(counted.reshape(n_draws, width)[:, :-1])
        # Sorted by gene and then by rank, each gene's ranks are a run whose middle is the median.
        ranks = (genes * self.n_chosen + xp.arange(self.n_chosen)).reshape(n_draws, -1)
        ranks.sort(axis=1)
        starts = xp.cumsum(votes, axis=1) - votes
        lower, upper = (
            gather(ranks, flat_places(xp.where(votes > 0, starts + middle, 0), ranks.shape[1]))
            for middle in ((votes - 1) // 2, votes // 2)
        )
        twice_median = lower + upper - 2 * self.n_chosen * xp.arange(self.n_genes)
        return votes, xp.where(votes > 0, twice_median, 0)


def _eligible_best_first(scores: Array) -> Array:
    xp, n_genes = namespace(scores), scores.shape[1]
    n_eligible = (~xp.isnan(scores)).sum(axis=1, keepdims=True)
    order = xp.where(xp.arange(n_genes) < n_eligible, best_first(scores), -1)
    return order.astype(np.int16 if n_genes < 1 << 15 else np.int32)
