"""How the list changes with the flavor's settings, and with the flavor."""

import numpy as np
import pandas as pd

from glp_gpu.comparison import Comparison, comparison_of, label_of
from glp_gpu.diagnostics.answer import Answer, Finding, percent
from glp_gpu.diagnostics.case import Case, solve_quietly
from glp_gpu.flavors import (
    FLAVORS,
    USUAL_FLAVORS,
    Flavor,
)
from glp_gpu.flavors.scores import UnscorableError
from glp_gpu.results.selection import Selection
from glp_gpu.workflow.problem import Problem

#: Another setting should keep this much of the list. Other flavors ask other questions.
ROBUST_SHARE = 0.7
COLUMNS = {"change": "str", "n_shared": "Int64", "share": float, "rank_correlation": float}


def examine_sensitivity(case: Case) -> tuple[Answer, Comparison]:
    """The answer, and the comparison of the flavors."""
    settings = [
        each
        for each in dict.fromkeys(case.flavor.alternatives(case.undrawn.params))
        if each != case.flavor
    ]
    others = [FLAVORS[name]() for name in USUAL_FLAVORS if name != case.flavor.name]
    # A score threshold means something else under each, so they are given the list's length.
    n_genes = len(case.undrawn.top)
    results = _solve_each(case.varied(n_top_genes=n_genes, min_score=None), settings + others)

    own, rows, comparisons = label_of(case.flavor), {}, {}
    for change, flavors in (("setting", settings), ("flavor", others)):
        labels = list(map(label_of, flavors))
        scored = {label: results[label] for label in labels if label in results}
        compared = comparisons[change] = comparison_of({own: case.undrawn, **scored})
        for label in labels:
            shared = compared.overlap[own].get(label, np.nan)
            correlation = compared.rank_correlation[own].get(label, np.nan)
            rows[label] = (change, shared, shared / n_genes, correlation)
    table = pd.DataFrame(rows.values(), pd.Index(rows, name="alternative"), list(COLUMNS))
    table = table.astype(COLUMNS)
    return Answer(table, _finding(table)), comparisons["flavor"]


def _solve_each(problem: Problem, flavors: list[Flavor]) -> dict[str, Selection]:
    """The results by label. One flavor that cannot score the data stops a run, so it is halved."""
    try:
        return dict(zip(map(label_of, flavors), solve_quietly(problem, flavors), strict=True))
    except UnscorableError:
        half = len(flavors) // 2
        if not half:
            return {}
    return _solve_each(problem, flavors[:half]) | _solve_each(problem, flavors[half:])


def _finding(table: pd.DataFrame) -> Finding:
    shares = table["share"].dropna()
    settings, flavors = (shares[table["change"] == change] for change in ("setting", "flavor"))
    attention = bool((settings < ROBUST_SHARE).any())
    sentences = []
    if attention:
        kept = percent(settings.min())
        sentences.append(
            f"The list depends on its settings: {settings.idxmin()} keeps {kept} of it."
        )
    elif len(settings):
        kept = "all" if settings.min() == 1 else f"at least {percent(settings.min())}"
        sentences.append(f"Other settings keep {kept} of the list.")
    if len(flavors):
        ends = dict.fromkeys([flavors.idxmin(), flavors.idxmax()])
        shared = " to ".join(f"{percent(flavors[label])} ({label})" for label in ends)
        sentences.append(f"Other flavors share {shared} of the list.")
    if len(refused := table.index[table["share"].isna()]):
        sentences.append(f"The data cannot be scored by {', '.join(refused)}.")
    return Finding(" ".join(sentences), attention)
