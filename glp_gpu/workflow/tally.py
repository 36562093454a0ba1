"""Following one flavor and output through a run. Nothing leaves the device before its end."""

from itertools import islice
from typing import Any

import numpy as np

from glp_gpu.backends import Backend
from glp_gpu.common.arrays import HostArray, all_to_host
from glp_gpu.flavors.base import Params
from glp_gpu.flavors.scores import Fits, Status
from glp_gpu.results.outcome import Outcome
from glp_gpu.sampling.design import Output
from glp_gpu.sampling.schedule import Round
from glp_gpu.workflow.ballots import SoleVoter, Vote
from glp_gpu.workflow.draw_counts import Counted, DrawCounts, depth_needed
from glp_gpu.workflow.full_data import GeneValues, VoterValues, gene_results, values_of_sample
from glp_gpu.workflow.ranking import Cut, Lists, RankedStack, joined, rows_of


class Tally:
    def __init__(self, backend: Backend, output: Output, n_genes: int, cut: Cut) -> None:
        self.backend, self.xp, self.output = backend, backend.xp, output
        self.n_genes, self.cut, self.batched = n_genes, cut, output.voter_names is not None
        #: How many of its best genes each sample of a draw must name.
        self.depth = min(cut.n_top_genes, n_genes) if self.batched else depth_needed(n_genes, cut)
        # The round that is under way.
        self._ballot: SoleVoter | Vote | None = None
        self._round_fits: list[Fits] = []
        # The full data.
        self._voters = VoterValues()
        self._values: GeneValues | None = None
        self._lists: Lists | None = None
        self._fits: Fits | None = None
        self._draws: DrawCounts | None = None

    def add(self, round_: Round, first: int, ranked: RankedStack) -> None:
        """Take this output's rows of a stack that starts at the round's sample `first`."""
        own, (stack, scores, order) = round_.samples_of(self.output.voters), ranked
        start, stop = max(own.start, first), min(own.stop, first + len(stack))
        if start >= stop:
            return
        rows = slice(start - first, stop - first)
        if len(full_data := rows.start + np.flatnonzero(stack.is_full_data[rows])):
            if self.batched:
                self._voters.add(ranked, full_data)
            else:
                self._values, self._lists = values_of_sample(ranked, int(full_data[0]))
        sample_of = np.maximum(round_.sample_of[:, self.output.voters] - own.start, -1)
        if self._ballot is None:
            self._ballot = (
                Vote(self.backend, sample_of, self.n_genes, self.depth)
                if self.batched
                else SoleVoter(sample_of, self.depth)
            )
        self._ballot.add(start - own.start, *rows_of((scores.score, order, stack.measured), rows))
        self._round_fits.append(Fits(*rows_of(scores.fits, rows)))
        if stop == own.stop:
            lists, fits = (
                self._ballot.close(),
                Fits(*map(joined, zip(*self._round_fits, strict=True))),
            )
            self._ballot, self._round_fits = None, []
            self._count(round_, sample_of, lists, fits)

    def end_round(self, round_: Round) -> None:
        """Count the draws of a round in which this output had no cells at all."""
        own = round_.samples_of(self.output.voters)
        if own.start == own.stop:
            self._draw_counts().add_empty(*round_.sample_of[:, self.output.voters].shape)

    def outcome(self, decisions: Params) -> Outcome:
        """This waits for the device, once."""
        values, orders = self._voters.results() if self.batched else (self._values, None)
        assert values is not None and self._lists is not None and self._fits is not None
        counted = () if self._draws is None else self._draws.counted()
        fetched = iter(all_to_host([*values, *self._lists, *self._fits, orders, *counted]))

        def take(kind: Any) -> Any:
            return kind(*islice(fetched, len(kind._fields)))

        genes = gene_results(take(GeneValues), take(Lists), self.cut)
        fits, voter_orders = take(Fits), next(fetched)
        draws = None if self._draws is None else self._draws.results(take(Counted))
        return Outcome(genes, fits, voter_orders, draws, decisions)

    def _count(self, round_: Round, sample_of: HostArray, lists: Lists, fits: Fits) -> None:
        """The first row of the first round is the full data, and all others are draws."""
        xp, draws = self.xp, slice(0 if self._fits is not None else 1, None)
        has_draws = len(sample_of[draws]) > 0
        if self._fits is None:
            voters = (
                xp.asarray(sample_of[0])
                if has_draws and self.batched
                else slice(sample_of.shape[1])
            )
            self._fits = Fits(*rows_of(fits, voters))
            if self.batched:
                self._lists = Lists(*rows_of(lists, slice(1), copy=has_draws))
        if has_draws:
            absent = xp.full(1, int(Status.NO_CELLS), np.int64)
            status = xp.concatenate([fits.status, absent])[xp.asarray(sample_of[draws])]
            groups = round_.design.draws[draws, round_.design.groups_of(self.output.voters)]
            self._draw_counts().add(Lists(*rows_of(lists, draws)), status, groups)

    def _draw_counts(self) -> DrawCounts:
        if self._draws is None:
            self._draws = DrawCounts(self.xp, self.n_genes, self.cut)
        return self._draws
