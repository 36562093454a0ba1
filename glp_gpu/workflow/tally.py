"""Following one flavor and output through a run. Nothing leaves the device before its end."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from glp_gpu.backends import Backend
from glp_gpu.common.arrays import Array, HostArray, Namespace, all_to_host
from glp_gpu.flavors.base import Params
from glp_gpu.flavors.scores import Fits, Scores, Status
from glp_gpu.results.outcome import DrawResults, GeneResults, Outcome
from glp_gpu.sampling.design import Output
from glp_gpu.sampling.schedule import Round
from glp_gpu.statistics.stack import Stack
from glp_gpu.workflow.ranking import Ballot, Cut, Lists

#: The lengths of list at which replication is measured, beside that of the selection.
LENGTHS = (20, 50, 100, 200, 500, 1000, 2000, 5000)


class Tally:
    def __init__(self, backend: Backend, output: Output, n_genes: int, cut: Cut) -> None:
        self.backend, self.xp, self.output = backend, backend.xp, output
        self.n_genes, self.cut, self.batched = n_genes, cut, output.voter_names is not None
        self._full_data = _FullData(self.xp)
        self._draws: _Draws | None = None
        self._ballot: Ballot | None = None
        self._fits: list[Fits] = []

    def add(self, round_: Round, first: int, stack: Stack, scores: Scores) -> None:
        """Take this output's rows of a stack that starts at the round's sample `first`."""
        own, voters = round_.samples_of(self.output.voters), self.output.voters
        start, stop = max(own.start, first), min(own.stop, first + len(stack))
        if start >= stop:
            return
        if self._ballot is None:
            sample_of = np.maximum(round_.sample_of[:, voters] - own.start, -1)
            self._ballot = Ballot(self.backend, sample_of, self.n_genes, self.cut, self.batched)
        rows = slice(start - first, stop - first)
        scores = Scores._make(_rows(scores, rows))
        measured = None if stack.measured is None else stack.measured[rows]
        orders = self._ballot.add(start - own.start, scores.score, scores.priority, measured)
        self._fits.append(scores.fits)
        if self._full_data.lists is None:
            whole = round_.sample_of[0, voters]
            whole = whole[(whole >= start) & (whole < stop)] - start
            self._full_data.add(stack, rows, whole, scores, orders)
        if stop == own.stop:
            self._close(self._ballot, round_.design.draws[:, round_.design.groups_of(voters)])

    def skip(self, round_: Round) -> None:
        """Count a round none of whose draws holds a cell of this output."""
        n_voters = self.output.voters.stop - self.output.voters.start
        self._draws = self._draws or _Draws(self.xp, self.n_genes)
        self._draws.add_empty(len(round_.sample_of), n_voters)

    def _close(self, ballot: Ballot, groups: HostArray) -> None:
        xp, lists, sample_of = self.xp, ballot.close(), ballot.sample_of
        fits = Fits._make(_joined(xp, column) for column in zip(*self._fits, strict=True))
        self._ballot, self._fits = None, []
        if self._full_data.lists is None:
            # Copies, so that the draws' rows can be freed.
            self._full_data.lists = Lists._make(_rows(lists, slice(1), copy=len(sample_of) > 1))
            whole = slice(None) if len(sample_of) == 1 else xp.asarray(sample_of[0])
            self._full_data.fits = Fits._make(_rows(fits, whole))
            lists, sample_of, groups = (
                Lists._make(_rows(lists, slice(1, None))),
                sample_of[1:],
                groups[1:],
            )
        if len(sample_of):
            absent = xp.full(1, int(Status.NO_CELLS), fits.status.dtype)
            status = xp.concatenate([fits.status, absent])[xp.asarray(sample_of)]
            self._draws = self._draws or _Draws(xp, self.n_genes)
            self._draws.add(lists, status, groups)

    def outcome(self, decisions: Params) -> Outcome:
        """This waits for the device."""
        genes, fits, orders = self._full_data.results(self.batched)
        *fetched, orders = all_to_host([*genes, *fits, orders])
        return Outcome(
            GeneResults._make(fetched[: len(genes)]),
            Fits._make(fetched[len(genes) :]),
            orders,
            None if self._draws is None else self._draws.results(),
            decisions,
        )


class _FullData:
    """What the voters make of all their cells."""

    def __init__(self, xp: Namespace) -> None:
        self.xp = xp
        self.lists: Lists | None = None
        self.fits: Fits | None = None
        self._sums: list[Array] = []
        self._orders: list[Array] = []
        self._first: list[Array | None] = [None, None, None]
        self._spreads: Array | None = None

    def add(
        self, stack: Stack, rows: slice, whole: HostArray, scores: Scores, orders: Array | None
    ) -> None:
        """`whole` lists the samples of the full data among the `rows` that `scores` has."""
        xp, sums = self.xp, (stack.detected, stack.totals, stack.abundant)
        if not len(whole):
            return
        if orders is None:
            is_alone = len(stack) == 1
            self._sums = _rows(sums, rows.start, copy=not is_alone)
            self._first = _rows((scores.trend, scores.outlier, scores.spread), 0, copy=not is_alone)
            return
        picked = slice(None) if len(whole) == len(orders) else xp.asarray(whole)
        self._orders.append(orders[picked])
        added = [each[rows][picked].sum(axis=0) for each in sums]
        self._sums = (
            [a + b for a, b in zip(self._sums, added, strict=True)] if self._sums else added
        )
        if scores.spread is not None:
            scored = ~xp.isnan(scores.score[picked])
            spreads = xp.stack([xp.where(scored, scores.spread[picked], 0.0), scored * 1.0])
            self._spreads = spreads.sum(axis=1) + (0 if self._spreads is None else self._spreads)

    def results(self, batched: bool) -> tuple[GeneResults, Fits, Array | None]:
        assert self.lists is not None and self.fits is not None
        (detected, totals, abundant), (trend, outlier, spread) = self._sums, self._first
        if self._spreads is not None:
            spread = self._spreads[0] / self.xp.maximum(self._spreads[1], 1)
        score, rank, selected, n_votes = _rows(self.lists, 0)
        abundant = abundant > 0 if batched else abundant
        genes = GeneResults(
            score, rank, selected, n_votes, detected, totals, abundant, trend, outlier, spread
        )
        return genes, self.fits, _joined(self.xp, self._orders) if batched else None


class _Draws:
    """Counts over the draws so far. No round parts a pair of them."""

    def __init__(self, xp: Namespace, n_genes: int) -> None:
        self.xp, self.lengths = xp, tuple(length for length in LENGTHS if length < n_genes)
        self._counts = xp.zeros((3, n_genes), np.int64)
        self._status: list[Array] = []
        self._overlaps: list[Array] = []
        self._complementary: list[HostArray] = []

    def add(self, lists: Lists, status: Array, groups: HostArray) -> None:
        xp, n_paired = self.xp, len(status) // 2 * 2
        first, second = slice(0, n_paired, 2), slice(1, n_paired, 2)
        # Forced genes are selected even in a draw that cannot be scored.
        selected = lists.selected & (status == int(Status.SCORED)).any(axis=1, keepdims=True)
        eligible = ~xp.isnan(lists.score)
        for row, counted in enumerate((selected, eligible, selected & eligible)):
            self._counts[row] += counted.sum(axis=0, dtype=np.int32)
        lengths = xp.asarray(np.array(self.lengths, np.int64))
        sizes = xp.concatenate(
            [_row_counts(selected), xp.minimum(_row_counts(eligible), lengths)], axis=1
        )
        worse = xp.maximum(lists.rank[first], lists.rank[second])
        worse = xp.where(eligible[first] & eligible[second], worse, np.int32(worse.shape[1]))
        shared = [selected[first] & selected[second], *(worse < length for length in self.lengths)]
        in_both = xp.concatenate([_row_counts(each) for each in shared], axis=1)
        self._overlaps.append(xp.stack([in_both, sizes[first] + sizes[second]], axis=1))
        self._status.append(status)
        self._complementary.append(np.asarray((groups[first] != groups[second]).all(axis=1)))

    def add_empty(self, n_draws: int, n_voters: int) -> None:
        self._overlaps.append(self.xp.zeros((n_draws // 2, 2, 1 + len(self.lengths)), np.int64))
        self._status.append(self.xp.full((n_draws, n_voters), int(Status.NO_CELLS)))
        self._complementary.append(np.zeros(n_draws // 2, bool))

    def results(self) -> DrawResults:
        joined = (self.xp.concatenate(each) for each in (self._status, self._overlaps))
        counts, status, overlaps = all_to_host([self._counts, *joined])
        return DrawResults(
            n_selected=counts[0],
            n_eligible=counts[1],
            n_both=counts[2],
            status=status,
            complementary=np.concatenate(self._complementary),
            shared=overlaps[:, 0],
            listed=overlaps[:, 1],
            lengths=self.lengths,
        )


def _row_counts(flags: Array) -> Array:
    counts: Array = flags.sum(axis=1, keepdims=True, dtype=np.int32)
    return counts.astype(np.int64)


def _rows(record: Sequence[Array | None], rows: object, copy: bool = False) -> list[Any]:
    """Some rows of each field of a record."""
    index: Any = rows
    return [
        None if field is None else field[index].copy() if copy else field[index] for field in record
    ]


def _joined(xp: Namespace, parts: Sequence[Array | None]) -> Array | None:
    return parts[0] if len(parts) == 1 or parts[0] is None else xp.concatenate(parts)
