"""What the voters of one output make of all their cells."""

from typing import NamedTuple

import numpy as np

from glp_gpu.common.arrays import Array, HostArray, namespace
from glp_gpu.results.outcome import GeneResults
from glp_gpu.statistics.ordering import genes_in
from glp_gpu.workflow.ranking import Cut, Lists, RankedStack, joined, rows_of


class GeneValues(NamedTuple):
    """The fields of `GeneResults` that do not come from the ranking."""

    detected: Array
    totals: Array
    abundant: Array
    trend: Array | None
    outlier: Array | None
    spread: Array | None


def values_of_sample(ranked: RankedStack, row: int) -> tuple[GeneValues, Lists]:
    """Without batches: the values and the list of the one sample that is the full data."""
    stack, scores = ranked.stack, ranked.scores
    values = (
        stack.detected,
        stack.totals,
        stack.abundant,
        scores.trend,
        scores.outlier,
        scores.spread,
    )
    lists, copy = (scores.score, ranked.order, None), not stack.is_full_data.all()
    return GeneValues(*rows_of(values, row, copy)), Lists(
        *rows_of(lists, slice(row, row + 1), copy)
    )


class VoterValues:
    """With batches: the voters' values added up, and each voter's order."""

    def __init__(self) -> None:
        self._sums: list[Array] = []
        self._orders: list[Array] = []

    def add(self, ranked: RankedStack, rows: HostArray) -> None:
        stack, scores, xp = ranked.stack, ranked.scores, ranked.stack.xp
        is_run = rows[-1] - rows[0] + 1 == len(rows)
        picked = slice(int(rows[0]), int(rows[-1]) + 1) if is_run else xp.asarray(rows)
        order = ranked.order[picked]
        self._orders.append(
            xp.maximum(order, -1).astype(np.int16 if order.shape[1] < 1 << 15 else np.int32)
        )
        values = rows_of((stack.detected, stack.totals, stack.abundant), picked)
        if scores.spread is not None:
            scored = ~xp.isnan(scores.score[picked])
            values += [xp.where(scored, scores.spread[picked], 0.0), scored]
        added = [each.sum(axis=0) for each in values]
        self._sums = (
            [a + b for a, b in zip(self._sums, added, strict=True)] if self._sums else added
        )

    def results(self) -> tuple[GeneValues, Array]:
        detected, totals, n_abundant, *spreads = self._sums
        spread = spreads[0] / namespace(totals).maximum(spreads[1], 1) if spreads else None
        return GeneValues(detected, totals, n_abundant > 0, None, None, spread), joined(
            self._orders
        )


def gene_results(values: GeneValues, lists: Lists, cut: Cut) -> GeneResults:
    """On the host, from the one list of the full data."""
    genes, picked = genes_in(lists.order[0]), cut.picks(lists)[0]
    rank = np.empty(len(genes), np.int32)
    rank[genes] = np.arange(len(genes), dtype=np.int32)
    selected = np.zeros(len(genes), bool) if cut.forced is None else cut.forced.copy()
    selected[genes[: len(picked)][picked]] = True
    score, _, n_votes = rows_of(lists, 0)
    return GeneResults(score, rank, selected, n_votes, *values)
