"""The flow: matrix → sums by group → sums by sample → scores → lists → tallies."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from glp_gpu.backends.contracts.passes import Term
from glp_gpu.common.progress import Progress
from glp_gpu.flavors.base import Flavor
from glp_gpu.results.outcome import Outcome
from glp_gpu.sampling.design import Output
from glp_gpu.sampling.schedule import Round, rounds
from glp_gpu.statistics.job import Job
from glp_gpu.statistics.stack import Stack
from glp_gpu.statistics.sweep_sums import GeneFilter, SweepSums
from glp_gpu.workflow.problem import Problem
from glp_gpu.workflow.ranking import rank_stack
from glp_gpu.workflow.tally import Tally


def run(problem: Problem, flavors: Sequence[Flavor]) -> list[list[Outcome]]:
    """Score the full data and every draw: for each flavor, an outcome for each output."""
    is_plain = len(problem.outputs) == 1 and problem.outputs[0].voter_names is None
    sharing = [flavor for flavor in flavors if flavor.votes or is_plain]
    shared = iter(problem.counts.retrying(lambda: _run(problem, sharing)) if sharing else ())
    return [
        next(shared)
        if flavor.votes or is_plain
        else [_run_without_vote(problem, output, flavor) for output in problem.outputs]
        for flavor in flavors
    ]


def _run_without_vote(problem: Problem, output: Output, flavor: Flavor) -> Outcome:
    together = replace(
        problem,
        design=problem.design.as_one_voter(output.voters),
        outputs=[Output(output.label, slice(0, 1), None, [])],
    )
    batched = output.voter_names is not None
    return problem.counts.retrying(lambda: _run(together, [flavor], not batched))[0][0]


def _run(
    problem: Problem, flavors: Sequence[Flavor], needs_full_coverage: bool = True
) -> list[list[Outcome]]:
    """The flavors and outputs share the first pass."""
    counts, cut, n_genes = problem.counts, problem.cut, len(problem.gene_names)
    job = Job(counts, problem.design, problem.coverage, cut.n_top_genes, cut.forced)
    scorers = [flavor.scorer(job) for flavor in flavors]
    tallies = [
        [Tally(counts.backend, output, n_genes, cut) for output in problem.outputs] for _ in flavors
    ]
    allowed = None if problem.allowed is None else counts.xp.asarray(problem.allowed)
    rule = GeneFilter(problem.request.eligibility, allowed, problem.coverage, needs_full_coverage)
    with Progress() as progress:
        for round_ in _rounds(problem, flavors):
            for first, stack in _stacks(problem, round_, flavors, rule, progress):
                for scorer, own in zip(scorers, tallies, strict=True):
                    ranked = rank_stack(stack, scorer.score(stack), own[0].depth)
                    for tally in own:
                        tally.add(round_, first, ranked)
                    del ranked
                del stack  # so that its sums are freed before the next pass
            for tally in (tally for own in tallies for tally in own):
                tally.end_round(round_)
    counts.verify()  # with GLP and data on the GPU, nothing before this waits for the device
    return [
        [tally.outcome(scorer.decisions()) for tally in own]
        for scorer, own in zip(scorers, tallies, strict=True)
    ]


def _terms(problem: Problem, flavors: Sequence[Flavor]) -> tuple[Term, ...]:
    terms = {Term.COUNTS, *(term for flavor in flavors for term in flavor.terms)}
    if problem.request.eligibility.min_count is not None:
        terms.add(Term.SQUARES)
    return tuple(sorted(terms))


def _rounds(problem: Problem, flavors: Sequence[Flavor]) -> Iterator[Round]:
    n_voters = max(output.voters.stop - output.voters.start for output in problem.outputs)
    n_votes = n_voters * problem.cut.n_top_genes
    return rounds(
        problem.design,
        n_columns=problem.counts.source.shape[1],
        n_terms=len(_terms(problem, flavors)),
        draw_bytes=len(flavors) * (32 * len(problem.gene_names) + 4 * n_votes),
        keep_batches=problem.coverage is not None and problem.coverage.has_fillers,
    )


def _stacks(
    problem: Problem, round_: Round, flavors: Sequence[Flavor], rule: GeneFilter, progress: Progress
) -> Iterator[tuple[int, Stack]]:
    """Each stack, with its first sample. This reads the matrix as often as the memory budget
    demands, which is usually once."""
    terms, totals = _terms(problem, flavors), any(flavor.is_relative for flavor in flavors)
    n_samples = max(len(round_.sample_cells), 1)
    progress_a_sample = len(round_.sample_of) / len(problem.design.draws) / n_samples
    for sweep in round_.sweeps():
        height = sum(len(plan.n_cells) for plan in sweep.stacks)
        reading_share = 1.0 if height == 1 else 0.5
        progress.begin_step(reading_share * progress_a_sample * height)
        sums = SweepSums(problem.counts, sweep, terms, rule, totals)
        for plan in sweep.stacks:
            progress.begin_step((1 - reading_share) * progress_a_sample * len(plan.n_cells))
            yield plan.first, Stack(sums, plan)
        del sums
