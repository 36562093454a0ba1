"""From the scores of samples to each draw's list: the batch merge, and the cut."""

from dataclasses import dataclass

import numpy as np

from glp_gpu.arrays import Array, HostArray, namespace
from glp_gpu.backends import Backend
from glp_gpu.ordering import best_first, flat_places, gather, scatter, stable_order
from glp_gpu.schedule import Round
from glp_gpu.stack import weighted_rows

#: A batch's vote grows with its cells up to here. Under equal votes, tiny batches would rule.
FULL_VOTE = 1000


@dataclass(frozen=True)
class Cut:
    """How an order of genes becomes a list."""

    n_top_genes: int
    min_score: float | None
    #: A mask of the genes that are always selected.
    forced: HostArray | None


class Ballot:
    """Collects the scored samples of one round, for one flavor."""

    def __init__(self, backend: Backend, round_: Round, n_genes: int, cut: Cut, batched: bool):
        xp = self.xp = backend.xp
        self.backend, self.round, self.cut, self.batched = backend, round_, cut, batched
        self.n_genes, self.n_votes = n_genes, min(cut.n_top_genes, n_genes)
        self.forced = None if cut.forced is None else xp.asarray(cut.forced)
        n_draws, n_samples = len(round_.sample_of), len(round_.sample_cells)
        #: Draws × genes: the scores, or with batches their sums.
        self.scores = xp.full((n_draws, n_genes), 0.0 if batched else np.nan)
        if batched:
            self.times_eligible = xp.zeros((n_draws, n_genes))
            # The last row stands for an absent batch, and the gene `n_genes` for no gene.
            self.tops = xp.full((n_samples + 1, self.n_votes), n_genes, np.int32)
            self.weights = xp.asarray(np.append(np.minimum(round_.sample_cells, FULL_VOTE), 0.0))

    def add(self, first: int, scores: Array) -> None:
        """Take the scores of the samples from `first` on: NaN where ineligible or not scored."""
        xp, local = self.xp, self.round.sample_of - first
        draws, batches = np.nonzero((local >= 0) & (local < len(scores)))
        if not self.batched:
            self.scores[xp.asarray(draws)] = scores[xp.asarray(local[draws, 0])]
            return
        rows = slice(int(draws[0]), int(draws[-1]) + 1)
        uses = np.zeros((rows.stop - rows.start, len(scores)))
        uses[draws - rows.start, local[draws, batches]] = 1
        eligible = ~xp.isnan(scores)
        self.scores[rows] += weighted_rows(uses, xp.where(eligible, scores, 0.0))
        self.times_eligible[rows] += weighted_rows(uses, eligible.astype(np.float64))
        tops = self.backend.map_samples(self._top_genes, scores)["genes"]
        self.tops[first : first + len(scores)] = tops

    def close(self) -> dict[str, Array]:
        """Draws × genes: `score`, `eligible`, `selected`, the `order`, and maybe `n_batches`."""
        xp, score = self.xp, self.scores
        if self.batched:
            score = score / xp.where(self.times_eligible > 0, self.times_eligible, np.nan)
        lists = self.backend.map_samples(self._lists, score, xp.asarray(self.round.sample_of))
        return {"score": score, "eligible": ~xp.isnan(score), **lists}

    def _top_genes(self, scores: Array) -> dict[str, Array]:
        top = best_first(scores)[:, : self.n_votes]
        unscored = self.xp.isnan(gather(scores, flat_places(top, self.n_genes)))
        return {"genes": self.xp.where(unscored, self.n_genes, top).astype(np.int32)}

    def _lists(self, score: Array, samples: Array) -> dict[str, Array]:
        order, lists = best_first(score), {}
        if self.batched:
            votes, lists["n_batches"], twice_median_rank = self._count_votes(samples)
            for key in (twice_median_rank, -votes):  # each sort keeps the order of its ties
                order = gather(order, flat_places(stable_order(gather(key, flat_places(order)))))
        selected = _within_cut(order, score, self.cut, self.forced)
        return lists | {"order": order.astype(np.int32), "selected": selected}

    def _count_votes(self, samples: Array) -> tuple[Array, Array, Array]:
        xp, n_draws, width = self.xp, len(samples), self.n_genes + 1
        genes = self.tops[samples].astype(np.int64)
        places = flat_places(genes.reshape(n_draws, -1), width).reshape(-1)
        weights = xp.broadcast_to(self.weights[samples][..., None], genes.shape).reshape(-1)
        votes, voters = xp.zeros(n_draws * width), xp.zeros(n_draws * width)
        xp.add.at(votes, places, weights)
        xp.add.at(voters, places, 1.0)
        votes, voters = (
            xp.ascontiguousarray(counted.reshape(n_draws, width)[:, :-1], dtype=np.int64)
            for counted in (votes, voters)
        )

        # Sorted by gene and then by rank, each gene's ranks are a run whose middle is the median.
        ranks = (genes * self.n_votes + xp.arange(self.n_votes)).reshape(n_draws, -1)
        ranks.sort(axis=1)
        starts = xp.cumsum(voters, axis=1) - voters
        lower, upper = (
            gather(ranks, flat_places(xp.where(voters > 0, starts + middle, 0), ranks.shape[1]))
            for middle in ((voters - 1) // 2, voters // 2)
        )
        twice_median = lower + upper - 2 * self.n_votes * xp.arange(self.n_genes)
        return votes, voters, xp.where(voters > 0, twice_median, 0)


def _within_cut(order: Array, score: Array, cut: Cut, forced: Array | None) -> Array:
    xp, places = namespace(order), flat_places(order)
    good_enough = gather(score, places) >= (-np.inf if cut.min_score is None else cut.min_score)
    if cut.forced is None or forced is None:
        return scatter(good_enough & (xp.arange(order.shape[1]) < cut.n_top_genes), places)
    is_forced = forced[order]
    has_room = xp.cumsum(~is_forced, axis=1) <= cut.n_top_genes - int(cut.forced.sum())
    return scatter(is_forced | (good_enough & has_room), places)
