"""Which selected genes owe their place to one or two cells, and which cells."""

from dataclasses import replace

import numpy as np
import pandas as pd

from glp_gpu.backends.contracts.passes import Entries, Term
from glp_gpu.common.arrays import HostArray
from glp_gpu.diagnostics.answer import (
    DROP_UNSTABLE,
    NOTABLE_SHARE,
    USE_NEIGHBORS,
    Answer,
    Finding,
    examples,
    weighed,
)
from glp_gpu.diagnostics.case import Case
from glp_gpu.workflow.run import run

#: A value is tried only if it holds this share of its gene's sum of squares, as under 100 can.
LARGE_SHARE = 0.01
#: It must also be this many times the root mean square of the gene's smaller non-zero values.
#: Every gene has a largest value, and at the cut even plain noise depends on it.
STANDS_OUT = 4
#: Without it, the gene must fall this far from the cut to the last eligible gene.
FALL = 0.1


def examine_influence(case: Case) -> Answer:
    """Rank all genes again without the values that stand out alone, then without such pairs."""
    largest, n_selected = _largest_values(case), len(case.selection.top)
    n_listed, n_eligible = len(case.undrawn.top), case.undrawn.params["n_eligible"]
    carried_by, rank_without = np.zeros(n_selected, int), np.zeros(n_selected)
    for n_cells in (1, 2):
        suspects = largest["rank"][(largest["place"] == n_cells - 1) & largest["stands_out"]]
        suspects = suspects[carried_by[suspects] == 0].to_numpy()
        if not len(suspects):
            continue
        removed = largest[largest["rank"].isin(suspects) & (largest["place"] < n_cells)]
        ranks = _ranks_without(case, removed)[suspects]
        lost = np.isnan(ranks) | (ranks >= n_listed + FALL * (n_eligible - n_listed))
        carried_by[suspects[lost]], rank_without[suspects[lost]] = n_cells, ranks[lost]

    blamed = largest[largest["place"] < carried_by[largest["rank"]]]
    blamed = blamed.assign(name=case.dataset.names("obs")[blamed["cell"]].to_numpy(object))
    ranks = np.flatnonzero(carried_by)
    columns = {"n_cells": case.detecting_cells[ranks], "carried_by": carried_by[ranks]}
    for place, word in enumerate(("first", "second")):
        cells = blamed[blamed["place"] == place].set_index("rank").reindex(ranks)
        columns[f"{word}_cell"] = cells["name"].to_numpy()
        columns[f"{word}_count"] = cells["count"].to_numpy()
    table = case.by_gene(ranks, columns | {"rank_without": rank_without[ranks]})
    return Answer(table, _finding(case, table, blamed))


def _largest_values(case: Case) -> pd.DataFrame:
    """Up to two large values of each gene that was not forced, on the scale of the flavor."""
    problem, top, used = case.problem, case.selection.top, case.used_cells
    term = Term.NORMALIZED if case.flavor.is_relative else Term.SQUARES
    sums, scales = case.totals_of_selected(term)
    squares = sums[:, 1]
    least = np.sqrt(LARGE_SHARE * squares)
    if problem.cut.forced is not None:
        least[problem.cut.forced[top]] = np.inf

    # Thresholds are in counts, so cells whose scales lie within a factor of two share theirs.
    used, labels = used & (scales > 0), np.full(len(used), -1)
    exponents, labels[used] = np.unique(np.frexp(scales[used])[1], return_inverse=True)
    found = problem.counts.values_of_genes(labels, top, least / 2.0 ** exponents[:, None])
    shares = (found.values * scales[found.cells]) ** 2 / squares[found.genes]
    values = pd.DataFrame(
        {"rank": found.genes, "cell": found.cells, "count": found.values, "share": shares}
    )
    values = values[values["share"] > LARGE_SHARE]
    values = values.sort_values(["rank", "share", "cell"], ascending=[True, False, True])
    values["place"] = values.groupby("rank").cumcount()
    rest = 1 - values.groupby("rank")["share"].cumsum()
    n_smaller = np.maximum(case.detecting_cells[values["rank"]] - values["place"] - 1, 1)
    # The allowance keeps a value of exactly that size from hanging on rounding.
    values["stands_out"] = values["share"] * (1 + 1e-9) >= STANDS_OUT**2 * rest / n_smaller
    return values[values["place"] < 2]


def _ranks_without(case: Case, removed: pd.DataFrame) -> HostArray:
    """The selected genes' ranks among all genes, or NaN where they can no longer be scored."""
    top = case.selection.top
    entries = Entries(removed["cell"].to_numpy(), top[removed["rank"]], removed["count"].to_numpy())
    problem = replace(case.problem, counts=case.problem.counts.without(entries))
    ((outcome,),) = run(problem, [case.flavor])
    return np.where(np.isnan(outcome.genes.score), np.nan, outcome.genes.rank)[top]


def _finding(case: Case, table: pd.DataFrame, blamed: pd.DataFrame) -> Finding:
    n_selected = len(case.selection.top)
    if table.empty:
        return Finding("No selected gene owes its place to one or two cells.", False)
    text = (
        f"One or two cells carry {len(table):,} of the {n_selected:,} selected genes "
        f"({examples(table.index)}). A burst in so few cells marks no cell type, and without it "
        "such a gene falls well below the cut."
    )
    cell = blamed[blamed["cell"] == blamed["cell"].mode().iloc[0]]
    if len(cell) > 1:
        text += f" The cell {cell['name'].iloc[0]} is behind {len(cell):,} of them."
    elif len(table) == 1:
        text += f" The counts are in {' and '.join(map(str, blamed['name']))}."
    advice = f"{DROP_UNSTABLE} drops such genes."
    if not case.flavor.uses_neighbors:
        advice = f"{USE_NEIGHBORS} passes over such genes, and {DROP_UNSTABLE} drops them."
    return weighed(text, len(table) / n_selected, NOTABLE_SHARE, advice)
