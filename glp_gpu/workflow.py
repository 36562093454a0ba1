"""The flow: matrix → sums by group → sums by sample → scores → lists → tallies."""

from collections.abc import Iterator, Sequence

import numpy as np

from glp_gpu.arrays import Array, to_host
from glp_gpu.backends.records import Summands, Term
from glp_gpu.flavors.base import Flavor, Status, unscorable
from glp_gpu.problem import Problem
from glp_gpu.progress import Progress
from glp_gpu.ranking import Ballot
from glp_gpu.schedule import Round, rounds
from glp_gpu.stack import Stack
from glp_gpu.tally import Tally


def run(problem: Problem, flavors: Sequence[Flavor]) -> list[Tally]:
    """Score the full data and every draw with each flavor. The flavors share the first pass."""
    terms = {Term.COUNTS, *(term for flavor in flavors for term in flavor.terms)}
    if problem.eligibility.min_count is not None:
        terms.add(Term.SQUARES)
    n_genes, n_columns = len(problem.gene_names), problem.reader.source.shape[1]
    n_votes = problem.n_batches * min(problem.cut.n_top_genes, n_genes)
    draw_bytes = len(flavors) * (32 * n_genes + 4 * n_votes)

    def all_rounds() -> list[Tally]:
        tallies = [Tally(n_genes) for _ in flavors]
        with Progress() as progress:
            for round_ in rounds(problem.design, n_columns, len(terms), draw_bytes):
                stacks = _stacks(problem, round_, tuple(sorted(terms)), flavors, progress)
                _score_round(problem, round_, stacks, flavors, tallies)
        return tallies

    return problem.reader.retrying(all_rounds)


def _stacks(
    problem: Problem,
    round_: Round,
    terms: tuple[Term, ...],
    flavors: Sequence[Flavor],
    progress: Progress,
) -> Iterator[Stack]:
    """Read the matrix as often as the memory budget demands, which is usually once."""
    reader, min_count = problem.reader, problem.eligibility.min_count or 0.0
    totals = any(flavor.is_relative for flavor in flavors)
    allowed = None if problem.allowed is None else reader.xp.asarray(problem.allowed)
    per_sample = len(round_.sample_of) / len(problem.design.draws) / len(round_.sample_cells)
    for sweep in round_.sweeps():
        heights = [sum(len(piece.membership) for piece in pieces) for pieces in sweep.stacks]
        reading_share = 1.0 if sum(heights) == 1 else 0.5
        progress.begin_step(reading_share * per_sample * sum(heights))
        cells = None if sweep.labels is None else sweep.labels >= 0
        summands = Summands(terms, sweep.labels, min_count=min_count)
        sums = reader.sums(summands, len(sweep.group_cells), cells, totals)
        for pieces, height in zip(sweep.stacks, heights, strict=True):
            progress.begin_step((1 - reading_share) * per_sample * height)
            yield Stack(reader, sweep, pieces, terms, sums, problem.eligibility, allowed)
        del sums


def _score_round(
    problem: Problem,
    round_: Round,
    stacks: Iterator[Stack],
    flavors: Sequence[Flavor],
    tallies: list[Tally],
) -> None:
    backend, xp, n_genes = problem.reader.backend, problem.reader.xp, len(problem.gene_names)
    batched, has_full_data = problem.batch_names is not None, not tallies[0].batches
    ballots = [Ballot(backend, round_, n_genes, problem.cut, batched) for _ in flavors]
    records: list[list[dict[str, Array]]] = [[] for _ in flavors]
    columns: list[dict[str, Array]] = [{} for _ in flavors]
    detected, totals, first = xp.zeros(n_genes), xp.zeros(n_genes), 0
    for stack in stacks:
        whole = round_.sample_of[0] - first
        whole = xp.asarray(whole[(whole >= 0) & (whole < len(stack))])
        detected += stack.detected[whole].sum(axis=0)
        totals += stack.totals[whole].sum(axis=0)
        for number, flavor in enumerate(flavors):
            scores = flavor.score(stack)
            status = xp.where(
                stack.eligible.any(axis=1), scores.pop("status"), int(Status.NO_GENES)
            )
            by_gene = {n: scores.pop(n) for n in ("score", "trend", "outlier") if n in scores}
            scored = stack.eligible & (status == int(Status.SCORED))[:, None]
            ballots[number].add(first, xp.where(scored, by_gene.pop("score"), np.nan))
            records[number].append(scores | {"status": status})
            if first == 0 and not batched:
                columns[number] = {name: values[0].copy() for name, values in by_gene.items()}
        first += len(stack)
        del stack  # so that its sums are freed before the next pass
    lists = [ballot.close() for ballot in ballots]

    problem.reader.verify()  # the first wait for the device, for GLP on data that lives there
    for number, tally in enumerate(tallies):
        parts = records[number]
        samples = {name: xp.concatenate([part[name] for part in parts]) for name in parts[0]}
        tally.add(round_, lists[number], samples)
        if has_full_data:
            own = columns[number] | {"detected": detected, "totals": totals}
            tally.genes |= {name: to_host(values) for name, values in own.items()}
            if not (tally.batches["status"] == Status.SCORED).any():
                raise unscorable(flavors[number], tally.batches, batched)
