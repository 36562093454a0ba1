"""The result of a selection."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.arrays import HostArray
from glp_gpu.flavors.base import Flavor, Status
from glp_gpu.problem import Problem
from glp_gpu.record import record_decisions
from glp_gpu.tally import Tally

COLUMNS = (
    "highly_variable",
    "highly_variable_rank",
    "hvg_score",
    "hvg_trend",
    "hvg_eligible",
    "hvg_outlier",
    "means",
    "positive_ratio",
    "highly_variable_nbatches",
    "hvg_selection_frequency",
    "hvg_eligible_frequency",
    "hvg_conditional_frequency",
)


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The genes that were selected, and why.

    Attributes
    ----------
    genes
        One row a gene, in input order. `highly_variable_genes` lists the columns.
    top
        The positions of the selected genes in that table, best first.
    params
        Every decision, in a form that `adata.uns` can store.
    options
        The arguments that repeat this selection: `select(data, **selection.options)`.
    """

    genes: pd.DataFrame
    top: HostArray
    params: dict[str, Any]
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def names(self) -> pd.Index:
        """The names of the selected genes, best first."""
        return self.genes.index[self.top]

    def __repr__(self) -> str:
        shown = ", ".join(map(str, self.names[:5])) + (", …" if len(self.top) > 5 else "")
        counts = f"{len(self.top):,} of {len(self.genes):,} genes"
        return f"<Selection of {counts} by {self.params['flavor']}: {shown}>"


def make_selection(problem: Problem, flavor: Flavor, tally: Tally) -> Selection:
    found, stability = tally.genes, problem.request.stability
    selected, eligible = found["selected"], found["eligible"]
    columns = {
        "hvg_score": found["score"],
        "hvg_eligible": eligible,
        "means": found["totals"] / problem.n_cells,
        "positive_ratio": found["detected"] / problem.n_cells,
    }
    if "trend" in found:
        columns["hvg_trend"] = np.where(eligible, found["trend"], np.nan)
    if "outlier" in found:
        columns["hvg_outlier"] = found["outlier"] & eligible
    if "n_batches" in found:
        columns["highly_variable_nbatches"] = found["n_batches"]
    if stability is not None:
        if not tally.n_scored_draws:
            reason = Status(tally.failures[0]).reason
            raise ValueError(f"None of the {len(tally.failures):,} draws can be scored: {reason}.")
        columns |= tally.frequencies()
        if stability.min_frequency is not None:
            selected = selected & (columns["hvg_selection_frequency"] >= stability.min_frequency)

    top = found["order"][selected[found["order"]]].astype(np.int64)
    ranks = np.full(len(selected), np.nan, np.float32)
    ranks[top] = np.arange(len(top))
    columns |= {"highly_variable": selected, "highly_variable_rank": ranks}
    table = {name: columns[name] for name in COLUMNS if name in columns}
    options = {"flavor": flavor, **vars(problem.request)}
    params = record_decisions(problem, flavor, tally, len(top))
    return Selection(pd.DataFrame(table, index=problem.gene_names.copy()), top, params, options)
