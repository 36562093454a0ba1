"""A selection together with its data, once it is certain that they belong together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import HostArray
from glp_gpu.diagnostics.stored import options_of
from glp_gpu.flavors import Flavor
from glp_gpu.results.selection import Selection
from glp_gpu.sources import Dataset
from glp_gpu.sources.symbols import readable_names
from glp_gpu.workflow.assembly import make_selection
from glp_gpu.workflow.problem import Problem, Request, resolve
from glp_gpu.workflow.run import run

OTHER_DATA = "This is not the data that the selection was made from"
#: Wide enough for another device's arithmetic.
TOLERANCE = 1e-5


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

    def varied(self, **options: Any) -> Problem:
        """The problem with other options. It keeps the reader, and what that has learnt."""
        problem = resolve(self.dataset, replace(self.problem.request, **options))
        return replace(problem, counts=self.problem.counts)

    @property
    def used_cells(self) -> HostArray:
        design = self.problem.design
        return design.by_cell(design.group_voter) >= 0

    @property
    def detecting_cells(self) -> HostArray:
        """For each selected gene, best first."""
        ratios = self.selection.genes["positive_ratio"].to_numpy()[self.selection.top]
        cells: HostArray = np.rint(ratios * self.problem.n_cells).astype(np.int64)
        return cells

    def by_gene(self, ranks: HostArray, columns: dict[str, Any]) -> pd.DataFrame:
        """A table with a row for each of some selected genes."""
        index = self.names[self.selection.top[ranks]].rename("gene")
        return pd.DataFrame({"rank": ranks, **columns}, index)


def solve_quietly(problem: Problem, flavors: Sequence[Flavor]) -> list[Selection]:
    """Warnings about runs that the user did not ask for would only confuse."""
    outcomes = zip(flavors, run(problem, flavors), strict=True)
    (output,) = problem.outputs
    return [make_selection(problem, output, flavor, outcome) for flavor, (outcome,) in outcomes]


def open_case(dataset: Dataset, selection: Selection, gene_symbols: str | None) -> Case:
    if not len(selection.top):
        raise ValueError("The selection is empty, so there is nothing to diagnose.")
    options = options_of(selection)
    flavor = options.pop("flavor")
    names = readable_names(dataset, gene_symbols)
    _check_genes(names, selection)
    try:
        problem = resolve(dataset, Request(**options))
        (undrawn,) = solve_quietly(problem, [flavor])
    except (KeyError, ValueError) as error:
        reason = error.args[0] if isinstance(error, KeyError) else error
        raise ValueError(f"The selection cannot be repeated on this data. {reason}") from error
    _check_results(undrawn, selection)
    return Case(dataset, selection, flavor, problem, undrawn, names)


def _check_genes(names: pd.Index, selection: Selection) -> None:
    n_genes = selection.params["n_genes"]
    if len(names) != n_genes or len(selection.genes) != n_genes:
        found = len(names) if len(names) != n_genes else len(selection.genes)
        raise ValueError(
            f"{OTHER_DATA}: that had {n_genes:,} genes, not {found:,}. "
            "Diagnose a selection before subsetting to it."
        )


def _check_results(repeated: Selection, selection: Selection) -> None:
    then, now = selection.params["n_cells"], repeated.params["n_cells"]
    if then != now:
        raise ValueError(f"{OTHER_DATA}: that used {then:,} cells, not {now:,}.")
    for column, what, floor in (("means", "mean count", 0), ("hvg_score", "score", TOLERANCE)):
        new, old = (result.genes[column].to_numpy(float) for result in (repeated, selection))
        if differing := int((~np.isclose(new, old, TOLERANCE, floor, equal_nan=True)).sum()):
            raise ValueError(f"{OTHER_DATA}: the {what} differs for {differing:,} of the genes.")

    expected = repeated.genes["highly_variable"].to_numpy()
    if (least := selection.params.get("stability", {}).get("min_frequency")) is not None:
        expected = expected & (selection.genes["hvg_selection_frequency"].to_numpy() >= least)
    if edited := int((expected != selection.genes["highly_variable"].to_numpy(bool)).sum()):
        raise ValueError(
            f"`highly_variable` has been changed for {edited:,} of the genes since the selection. "
            "Use `include` and `mask_var` instead, which are recorded."
        )
