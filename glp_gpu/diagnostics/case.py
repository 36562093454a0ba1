"""A selection together with its data, once it is certain that they belong together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.backends.contracts.passes import Summands, Term
from glp_gpu.common.arrays import HostArray
from glp_gpu.diagnostics.mismatch import check_genes, check_results, unrepeatable
from glp_gpu.diagnostics.stored import options_of
from glp_gpu.flavors import Flavor
from glp_gpu.flavors.scores import UnscorableError
from glp_gpu.results.selection import Selection
from glp_gpu.sources import Dataset
from glp_gpu.sources.symbols import readable_names
from glp_gpu.statistics.faults import NotCountsError
from glp_gpu.statistics.remembered import MOST_BYTES, RememberedSums
from glp_gpu.workflow.assembly import make_selection
from glp_gpu.workflow.problem import Problem, Request, resolve
from glp_gpu.workflow.run import run

#: What the reruns of a diagnosis ask of the matrix, beside the flavor's own terms.
SHARED_TERMS = (Term.COUNTS, Term.SQUARES, Term.NORMALIZED)


@dataclass(frozen=True)
class Case:
    dataset: Dataset
    selection: Selection
    flavor: Flavor
    #: The selection's problem and its result, both without draws.
    problem: Problem
    undrawn: Selection
    #: What the genes are called in tables and findings.
    names: pd.Index
    #: For each selected gene, best first.
    detecting_cells: HostArray

    def varied(self, **options: Any) -> Problem:
        """The problem with other options. It keeps the counts, and the sums that they remember."""
        problem = resolve(self.dataset, replace(self.problem.request, **options))
        return replace(problem, counts=self.problem.counts)

    @cached_property
    def used_cells(self) -> HostArray:
        design = self.problem.design
        return design.by_cell(design.group_voter) >= 0

    def totals_of_selected(self, term: Term) -> tuple[HostArray, HostArray]:
        """A term's sums over all cells in use (genes × 2), and what it scaled each cell by."""
        counts, design = self.problem.counts, self.problem.design
        groups = np.arange(len(design.group_cells))
        # By group, the sums need no pass.
        labels = design.by_cell(groups if counts.remembered else np.zeros_like(groups))
        sums, scales = counts.sums_of_genes(term, labels, self.selection.top)
        return sums.sum(axis=0), scales

    @property
    def has_cheap_draws(self) -> bool:
        """Whether a draw needs no more than the sums of one pass."""
        return not (self.flavor.needs_cell_totals or self.flavor.uses_neighbors)

    def by_gene(self, ranks: HostArray, columns: dict[str, Any]) -> pd.DataFrame:
        """A table with a row for each of some selected genes."""
        index = self.names[self.selection.top[ranks]].rename("gene")
        return pd.DataFrame({"rank": ranks, **columns}, index)


def solve_quietly(problem: Problem, flavors: Sequence[Flavor]) -> list[Selection]:
    """Warnings about runs that the user did not ask for would only confuse."""
    outcomes = zip(flavors, run(problem, flavors), strict=True)
    (output,) = problem.outputs
    return [make_selection(problem, output, flavor, outcome) for flavor, (outcome,) in outcomes]


def solve_each(problem: Problem, flavors: Sequence[Flavor]) -> list[Selection | None]:
    """As `solve_quietly`, with None for a flavor that cannot score the data."""
    (output,) = problem.outputs
    selections: list[Selection | None] = []
    for flavor, (outcome,) in zip(flavors, run(problem, flavors), strict=True):
        try:
            selections.append(make_selection(problem, output, flavor, outcome))
        except UnscorableError:
            selections.append(None)
    return selections


def open_case(dataset: Dataset, selection: Selection, gene_symbols: str | None) -> Case:
    if not len(selection.top):
        raise ValueError("The selection is empty, so there is nothing to diagnose.")
    options = options_of(selection)
    flavor = options.pop("flavor")
    names = readable_names(dataset, gene_symbols or options.get("gene_symbols"))
    check_genes(names, selection)
    try:
        problem = resolve(dataset, Request(**options))
    except (KeyError, ValueError) as refusal:  # of a column or matrix that the options name
        raise unrepeatable(refusal) from refusal
    try:
        _remember_sums(problem, flavor)
        ((outcome,),) = run(problem, [flavor])
        undrawn = make_selection(problem, problem.outputs[0], flavor, outcome)
    except (NotCountsError, UnscorableError) as refusal:
        raise unrepeatable(refusal) from refusal
    check_results(dataset, undrawn, selection)
    if selection.standing is None:  # an AnnData does not store what `explain` needs
        selection = replace(selection, standing=undrawn.standing)
    detecting = np.rint(outcome.genes.detected[selection.top]).astype(np.int64)
    return Case(dataset, selection, flavor, problem, undrawn, names, detecting)


def _remember_sums(problem: Problem, flavor: Flavor) -> None:
    """One pass that serves every rerun on all the cells."""
    counts, n_groups = problem.counts, len(problem.design.group_cells)
    terms = tuple(sorted({*SHARED_TERMS, *flavor.terms}))
    if 16 * n_groups * len(terms) * counts.source.shape[1] > MOST_BYTES:
        return
    labels = problem.design.numbered_within(slice(0, n_groups), np.int16)
    summands = Summands(terms, labels, min_count=problem.request.eligibility.min_count or 0.0)

    def read() -> None:
        counts.remembered = RememberedSums()
        counts.sums(summands, n_groups, totals=True)
        counts.verify()

    counts.retrying(read)
