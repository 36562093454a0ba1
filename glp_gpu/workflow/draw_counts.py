"""Counting, on the device, how often draws select each gene and how much pairs of them share."""

from typing import NamedTuple

import numpy as np

from glp_gpu.common.arrays import Array, HostArray, Namespace
from glp_gpu.flavors.scores import Status
from glp_gpu.results.outcome import DrawResults
from glp_gpu.statistics.ordering import flat_places, genes_in
from glp_gpu.workflow.ranking import Cut, Lists, joined

#: The lengths of list at which replication is measured, beside that of the selection.
LENGTHS = (20, 50, 100, 200, 500, 1000, 2000, 5000)


class Counted(NamedTuple):
    """As in `DrawResults`, but without the forced genes."""

    n_picked: Array
    n_eligible: Array
    status: Array
    shared: Array
    listed: Array


def depth_needed(n_genes: int, cut: Cut) -> int:
    """How many of a draw's best genes the counts look at."""
    return min(max((cut.n_top_genes, *_lengths(n_genes))), n_genes)


def _lengths(n_genes: int) -> tuple[int, ...]:
    return tuple(length for length in LENGTHS if length < n_genes)


class DrawCounts:
    """Draws 0 and 1 are a pair, and so on. Both of a pair come in the same round."""

    def __init__(self, xp: Namespace, n_genes: int, cut: Cut) -> None:
        self.xp, self.n_genes, self.cut, self.lengths = xp, n_genes, cut, _lengths(n_genes)
        self._n_picked, self._n_eligible = xp.zeros((2, n_genes), np.int32)
        #: By round: the `status`, `shared` and `listed` of `Counted`.
        self._rounds: list[tuple[Array, Array, Array]] = []
        self._complementary: list[HostArray] = []

    def add(self, lists: Lists, status: Array, groups: HostArray) -> None:
        """`status` is draws × voters, and `groups` is draws × groups."""
        xp, n_paired = self.xp, len(status) // 2 * 2
        pair = first, second = slice(0, n_paired, 2), slice(1, n_paired, 2)
        order = lists.order[:, : depth_needed(self.n_genes, self.cut)]
        genes, picked, is_scored = genes_in(order), self.cut.picks(lists), order >= 0
        leaders = genes[:, : picked.shape[1]]
        xp.add.at(self._n_picked, leaders.reshape(-1), picked.astype(np.int32).reshape(-1))
        self._n_eligible += (lists.score == lists.score).sum(axis=0, dtype=np.int32)

        lengths, depth = xp.asarray(np.array(self.lengths, np.int32)), np.int32(order.shape[1])
        ranks = xp.where(is_scored, xp.arange(depth, dtype=np.int32), depth)
        worse = xp.maximum(ranks[first], self._in_second(genes, ranks, depth, pair))
        both_pick = picked[first] & self._in_second(leaders, picked, False, pair)
        shared = [_counts(both_pick[:, None]), _counts(worse[:, None] < lengths[:, None])]
        sizes = xp.hstack(
            [_counts(picked[:, None]), xp.minimum(_counts(is_scored[:, None]), lengths)]
        )
        self._rounds.append((status, xp.hstack(shared), sizes[first] + sizes[second]))
        self._complementary.append(np.asarray((groups[first] != groups[second]).all(axis=1)))

    def add_empty(self, n_draws: int, n_voters: int) -> None:
        nothing = self.xp.zeros((n_draws // 2, 1 + len(self.lengths)), np.int32)
        status = self.xp.full((n_draws, n_voters), int(Status.NO_CELLS), np.int64)
        self._rounds.append((status, nothing, nothing))
        self._complementary.append(np.zeros(n_draws // 2, bool))

    def counted(self) -> Counted:
        return Counted(
            self._n_picked, self._n_eligible, *map(joined, zip(*self._rounds, strict=True))
        )

    def results(self, on_host: Counted) -> DrawResults:
        n_picked, n_eligible, status, shared, listed = (each.astype(np.int64) for each in on_host)
        forced = np.zeros(self.n_genes, bool) if self.cut.forced is None else self.cut.forced
        # Every draw that can be scored selects the forced genes.
        is_scored = (status == Status.SCORED).any(axis=1)
        scored_of_pair = is_scored[: 2 * len(shared)].reshape(-1, 2).sum(axis=1)
        shared[:, 0] += forced.sum() * (scored_of_pair == 2)
        listed[:, 0] += forced.sum() * scored_of_pair
        return DrawResults(
            n_selected=n_picked + forced * is_scored.sum(),
            n_eligible=n_eligible,
            n_both=n_picked + forced * n_eligible,
            status=status,
            complementary=np.concatenate(self._complementary),
            shared=shared,
            listed=listed,
            lengths=self.lengths,
        )

    def _in_second(
        self, genes: Array, values: Array, absent: object, pair: tuple[slice, slice]
    ) -> Array:
        """For the genes of each pair's first list: their values in its second list."""
        first, second = (flat_places(genes[draws], self.n_genes) for draws in pair)
        by_gene = self.xp.full(len(first) * self.n_genes, absent, values.dtype)
        by_gene[second] = values[pair[1]]
        return by_gene.take(first)


def _counts(flags: Array) -> Array:
    counts: Array = flags.sum(axis=2, dtype=np.int32)
    return counts
