"""`diagnose` and its result."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.api import opened
from glp_gpu.comparison import Comparison
from glp_gpu.diagnostics.answer import Finding
from glp_gpu.diagnostics.batches import examine_batches
from glp_gpu.diagnostics.case import open_case
from glp_gpu.diagnostics.draws import replication_table, with_halves
from glp_gpu.diagnostics.families import examine_families
from glp_gpu.diagnostics.filter import examine_filter
from glp_gpu.diagnostics.influence import examine_influence
from glp_gpu.diagnostics.neighbors import ask_neighbors, examine_confirmation, structure_finding
from glp_gpu.diagnostics.redundancy import examine_redundancy
from glp_gpu.diagnostics.sensitivity import examine_sensitivity
from glp_gpu.diagnostics.trend import examine_trend
from glp_gpu.diagnostics.verdict import Verdict, verdict_on
from glp_gpu.results.annotation import selection_of
from glp_gpu.results.selection import Selection

LINE_WIDTH, LABEL_WIDTH = 88, 15


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """How far a list can be trusted, and why it came out as it did. Ranks count from 0.

    Attributes
    ----------
    verdict
        Whether the cells have structure, and how much of the list is confirmed and replicates.
    findings
        A `Finding` for `structure`, and for each table from `confirmation` to `redundancy`. Those
        that need attention come first, and the weightiest first among them.
    confirmation
        A row a selected gene: its neighbour score, and whether that confirms it.
    influence
        A row for each selected gene that owes its place to one or two cells, with those cells.
    batches
        A row for each selected gene that one voter carries, and for each eligible gene that looks
        zero-filled in some batches.
    families
        A row a gene family: its selected genes.
    filter
        A row a selected gene: the cells that detect it, and the share of draws in which it is
        eligible and selected.
    trend
        A row a band of expression: how far its genes lie from the trend. Empty without a trend.
    sensitivity
        A row for each other setting and flavor: how much of the list it keeps, how much of its own
        list neighbours confirm, and how many cells it was run on.
    redundancy
        A row for each selected gene that has a better-ranked near-duplicate.
    replication
        A row a length of list: the share of it that two disjoint halves have in common.
    neighbor_scores
        Every gene's neighbour score. NaN if it is ineligible.
    selection
        What was diagnosed.
    with_draws
        That selection if it has draws, or else the same with the diagnosis's own draws. None if
        half of the cells cannot be scored.
    with_halves
        Likewise, but always with draws in disjoint halves, which `replication` comes from.
    comparison
        The flavors side by side.
    gene_names
        What each gene is called in these tables: its symbol, if the data has symbols.
    """

    verdict: Verdict
    findings: dict[str, Finding]
    confirmation: pd.DataFrame
    influence: pd.DataFrame
    batches: pd.DataFrame
    families: pd.DataFrame
    filter: pd.DataFrame
    trend: pd.DataFrame
    sensitivity: pd.DataFrame
    redundancy: pd.DataFrame
    replication: pd.DataFrame
    neighbor_scores: pd.Series
    selection: Selection
    with_draws: Selection | None
    with_halves: Selection | None
    comparison: Comparison
    gene_names: pd.Index

    @property
    def needs_attention(self) -> list[str]:
        """The questions whose findings do, the weightiest first."""
        return [question for question, finding in self.findings.items() if finding.attention]

    def __repr__(self) -> str:
        size, flavor = len(self.selection.top), self.selection.params["flavor"]
        lines = [f"Diagnosis of {size:,} genes selected by {flavor} (! needs attention)"]
        lines += _wrapped("", self.verdict.text)
        for question in self.needs_attention:
            finding = self.findings[question]
            lines += _wrapped(f"! {question}".ljust(LABEL_WIDTH), finding.text)
            lines += _wrapped("→ ".rjust(LABEL_WIDTH), finding.advice)
        if quiet := [name for name, finding in self.findings.items() if not finding.attention]:
            lines += _wrapped("  not flagged".ljust(LABEL_WIDTH), ", ".join(quiet))
        return "\n".join(lines)


def _wrapped(label: str, text: str) -> list[str]:
    """Control characters in names would act on the terminal."""
    return textwrap.wrap(
        "".join(char for char in text if char.isprintable()),
        LINE_WIDTH,
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_on_hyphens=False,
    )


def diagnose(data: Any, selection: Any = None, *, gene_symbols: str | None = None) -> Diagnosis:
    """Tell how far a selection can be trusted, what is wrong with it, and what to do about that.

    Parameters
    ----------
    data
        What the selection was made from, in any form that `select` takes. It is never changed.
    selection
        A `Selection`. By default, the one that `highly_variable_genes` wrote to `data`.
    gene_symbols
        The `var` column to call genes by. By default the selection's, or else `feature_name` or
        `gene_symbols`, if any.
    """
    chosen = selection_of(data if selection is None else selection)
    with opened(data, chosen.params.get("genes_in")) as dataset:
        case = open_case(dataset, chosen, gene_symbols)
        chosen, agreement, halves = case.selection, ask_neighbors(case), with_halves(case)
        drawn = chosen if "stability" in chosen.params else halves
        sensitivity, comparison = examine_sensitivity(case, agreement)
        answers = {
            "confirmation": examine_confirmation(case, agreement),
            "influence": examine_influence(case),
            "batches": examine_batches(case),
            "families": examine_families(case),
            "filter": examine_filter(case, drawn),
            "trend": examine_trend(case),
            "sensitivity": sensitivity,
            "redundancy": examine_redundancy(case),
        }
    findings = {"structure": structure_finding(case, agreement)}
    findings |= {question: answer.finding for question, answer in answers.items()}
    scores = np.nan if agreement is None else agreement.scores
    return Diagnosis(
        verdict=verdict_on(chosen, agreement, halves),
        findings=dict(sorted(findings.items(), key=_weightiest_first)),
        **{question: answer.table for question, answer in answers.items()},
        replication=replication_table(halves),
        neighbor_scores=pd.Series(scores, case.names.rename("gene"), name="neighbor_score"),
        selection=chosen,
        with_draws=drawn,
        with_halves=halves,
        comparison=comparison,
        gene_names=case.names,
    )


def _weightiest_first(item: tuple[str, Finding]) -> tuple[bool, float]:
    return not item[1].attention, -item[1].weight
