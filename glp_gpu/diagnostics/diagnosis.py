"""`diagnose` and its result."""

import textwrap
from dataclasses import dataclass
from typing import Any

import pandas as pd

from glp_gpu.api import opened
from glp_gpu.comparison import Comparison
from glp_gpu.diagnostics.answer import Finding
from glp_gpu.diagnostics.case import open_case
from glp_gpu.diagnostics.filter import examine_filter, with_draws
from glp_gpu.diagnostics.influence import examine_influence
from glp_gpu.diagnostics.redundancy import examine_redundancy
from glp_gpu.diagnostics.sensitivity import examine_sensitivity
from glp_gpu.diagnostics.trend import examine_trend
from glp_gpu.results.annotation import selection_of
from glp_gpu.results.selection import Selection


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """Why a list came out as it did. Ranks count from 0.

    Attributes
    ----------
    findings
        For each of the five questions, its `text` and whether it needs `attention`.
    filter
        A row a selected gene: the cells that detect it, and the share of draws in which it is
        eligible and selected.
    trend
        A row a band of positive ratio (GLP) or of mean count: how far its genes lie from the trend.
    sensitivity
        A row for each other setting and flavor: how much of the list it keeps.
    influence
        A row for each selected gene that owes its place to one or two cells, with those cells.
    redundancy
        A row for each selected gene that has a better-ranked near-duplicate.
    selection
        What was diagnosed.
    with_draws
        That selection if it has draws, or else the same with the diagnosis's own draws. None if
        half of the cells cannot be scored.
    comparison
        The flavors side by side.
    gene_names
        What each gene is called in these tables: its symbol, if the data has symbols.
    """

    findings: dict[str, Finding]
    filter: pd.DataFrame
    trend: pd.DataFrame
    sensitivity: pd.DataFrame
    influence: pd.DataFrame
    redundancy: pd.DataFrame
    selection: Selection
    with_draws: Selection | None
    comparison: Comparison
    gene_names: pd.Index

    @property
    def needs_attention(self) -> list[str]:
        """The questions whose findings do."""
        return [question for question, finding in self.findings.items() if finding.attention]

    def __repr__(self) -> str:
        size, flavor = len(self.selection.top), self.selection.params["flavor"]
        lines = [f"Diagnosis of {size:,} genes selected by {flavor} (! needs attention)"]
        for question, finding in self.findings.items():
            label = f"{'!' if finding.attention else ' '} {question:<13}"
            text = "".join(char for char in finding.text if char.isprintable())
            first, *others = textwrap.wrap(text, 72, break_on_hyphens=False)
            lines += [label + first, *(" " * len(label) + line for line in others)]
        return "\n".join(lines)


def diagnose(data: Any, selection: Any = None, *, gene_symbols: str | None = None) -> Diagnosis:
    """Examine a selection's filter, trend, sensitivity, cell influence and redundancy.

    Parameters
    ----------
    data
        What the selection was made from, in any form that `select` takes. It is never changed.
    selection
        A `Selection`. By default, the one that `highly_variable_genes` wrote to `data`.
    gene_symbols
        The `var` column to call genes by. By default `feature_name` or `gene_symbols`, if any.
    """
    chosen = selection_of(data if selection is None else selection)
    with opened(data) as dataset:
        case = open_case(dataset, chosen, gene_symbols)
        drawn = with_draws(case)
        sensitivity, comparison = examine_sensitivity(case)
        answers = {
            "filter": examine_filter(case, drawn),
            "trend": examine_trend(case),
            "sensitivity": sensitivity,
            "influence": examine_influence(case),
            "redundancy": examine_redundancy(case),
        }
    return Diagnosis(
        findings={question: answer.finding for question, answer in answers.items()},
        **{question: answer.table for question, answer in answers.items()},
        selection=chosen,
        with_draws=drawn,
        comparison=comparison,
        gene_names=case.names,
    )
