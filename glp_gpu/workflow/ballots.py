"""From the ranked samples of one round to each draw's order of the genes.

`sample_of` is draws × voters: the sample, or -1 where the draw leaves the voter out.
"""

import numpy as np

from glp_gpu.backends import Backend
from glp_gpu.common.arrays import Array, HostArray, namespace
from glp_gpu.statistics.ordering import flat_places, gather, genes_in, stable_order
from glp_gpu.statistics.samples import weighted_rows
from glp_gpu.workflow.ranking import Lists, joined

#: Shares of up to 10,000 voters stay distinct as whole multiples of one over this.
VOTE_STEPS = 1 << 30


class SoleVoter:
    """Without batches, a draw's order is that of its one sample, down to `depth`."""

    def __init__(self, sample_of: HostArray, depth: int) -> None:
        self._samples, self._depth = sample_of[:, 0], depth
        self._scores: list[Array] = []
        self._orders: list[Array] = []

    def add(self, first: int, scores: Array, order: Array, measured: Array | None) -> None:
        self._scores.append(scores)
        self._orders.append(order[:, : self._depth])

    def close(self) -> Lists:
        if np.array_equal(self._samples, np.arange(len(self._samples))):
            return Lists(joined(self._scores), joined(self._orders), None)
        # Some draws repeat or are empty. The empty ones take a last row, without any scores.
        xp, n_genes = namespace(self._scores[0]), self._scores[0].shape[1]
        scores = [*self._scores, xp.full((1, n_genes), np.nan)]
        orders = [*self._orders, ~xp.arange(self._depth, dtype=np.int32)[None]]
        samples = xp.asarray(self._samples)
        return Lists(joined(scores)[samples], joined(orders)[samples], None)


class Vote:
    """Each voter votes for its best `n_chosen`. Genes go by votes, median rank and mean score."""

    def __init__(self, backend: Backend, sample_of: HostArray, n_genes: int, n_chosen: int) -> None:
        xp = self.xp = backend.xp
        self._primitives, self._sample_of = backend.fits, sample_of
        self.n_genes, self.n_chosen = n_genes, n_chosen
        #: Draws × genes: the sum of the voters' scores, and how many of them there are.
        self._score_sums = xp.zeros((len(sample_of), n_genes))
        self._n_scores = xp.zeros((len(sample_of), n_genes), np.int32)
        #: Each sample's choices, negative for none. The last row stands for an absent voter.
        self._choices = xp.full((int(sample_of.max()) + 2, n_chosen), -1, np.int32)
        #: Where not all voters measure every gene, draws × genes: how many do. A last column
        #: counts all voters.
        self._n_measuring: Array | None = None

    def add(self, first: int, scores: Array, order: Array, measured: Array | None) -> None:
        """Take the samples from `first` on."""
        self._choices[first : first + len(scores)] = order[:, : self.n_chosen]
        rows = self._sample_of - first
        is_here = (rows >= 0) & (rows < len(scores))
        draws, voters = (slice(int(at.min()), int(at.max()) + 1) for at in np.nonzero(is_here))
        rows = np.where(is_here[draws, voters], rows[draws, voters], -1)
        self._primitives.add_scores(scores, rows, self._score_sums[draws], self._n_scores[draws])
        if measured is not None:
            self._add_measured(draws, rows, measured, order[:, :1] >= 0)

    def close(self) -> Lists:
        measuring = () if self._n_measuring is None else (self._n_measuring,)
        stacks = (self._score_sums, self._n_scores, self.xp.asarray(self._sample_of), *measuring)
        return self._primitives.map_samples(self._lists, *stacks)

    def _add_measured(self, draws: slice, rows: HostArray, measured: Array, votes: Array) -> None:
        if self._n_measuring is None:
            self._n_measuring = self.xp.zeros((len(self._sample_of), self.n_genes + 1))
        uses = np.zeros((len(rows), len(measured) + 1))
        np.put_along_axis(uses, rows, 1, axis=1)
        measuring = self.xp.concatenate([measured & votes, votes], axis=1).astype(np.float64)
        self._n_measuring[draws] += weighted_rows(uses[:, :-1], measuring)

    def _lists(
        self, sums: Array, n_scores: Array, samples: Array, n_measuring: Array | None = None
    ) -> Lists:
        xp = self.xp
        score = sums / xp.where(n_scores > 0, n_scores, np.nan)
        order = self._primitives.best_genes(score, np.full(len(score), self.n_genes))
        n_votes, twice_median_rank = self._count_votes(samples)
        if n_measuring is None:
            keys = [twice_median_rank - 2 * self.n_chosen * n_votes]
        else:
            # Missing from a few voters costs a gene nothing, and one voter alone cannot carry it.
            halves = xp.maximum(2 * n_measuring[:, :-1], n_measuring[:, -1:]).astype(np.int64)
            keys = [twice_median_rank, -(VOTE_STEPS * n_votes // xp.maximum(halves, 1))]
        for key in keys:  # each sort keeps the order of its ties, so the last key counts most
            in_order = gather(key, flat_places(genes_in(order)))
            order = gather(order, flat_places(stable_order(in_order)))
        return Lists(score, order, n_votes)

    def _count_votes(self, samples: Array) -> tuple[Array, Array]:
        """Each gene's votes, and twice its median rank among them."""
        xp, n_draws = self.xp, len(samples)
        choices = self._choices[samples]
        genes = xp.where(choices < 0, self.n_genes, choices).astype(np.int64)
        # Sorted by gene and then by rank, each gene's ballots are a run whose middle is the median.
        ballots = (genes * self.n_chosen + xp.arange(self.n_chosen)).reshape(n_draws, -1)
        ballots.sort(axis=1)
        counted = xp.zeros(n_draws * (self.n_genes + 1), np.int64)
        xp.add.at(counted, flat_places(genes.reshape(n_draws, -1), self.n_genes + 1).reshape(-1), 1)
        votes = xp.ascontiguousarray(counted.reshape(n_draws, -1)[:, :-1])
        has_votes = votes > 0
        starts = flat_places((xp.cumsum(votes, axis=1) - votes) * has_votes, ballots.shape[1])
        lower, upper = (gather(ballots, starts + (run >> 1)) for run in (votes - has_votes, votes))
        twice_median = (
            lower + upper - xp.arange(0, 2 * self.n_chosen * self.n_genes, 2 * self.n_chosen)
        )
        return votes, twice_median * has_votes
