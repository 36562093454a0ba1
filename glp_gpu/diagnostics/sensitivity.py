"""How the list changes with the flavor's settings, and with the flavor."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.comparison import Comparison, comparison_of, label_of
from glp_gpu.diagnostics.answer import Answer, Finding, percent
from glp_gpu.diagnostics.case import Case, solve_quietly
from glp_gpu.flavors import (
    FLAVORS,
    GLP,
    ExcessVariance,
    Flavor,
    NBDeviance,
    PearsonResiduals,
    RegularizedDispersion,
    Seurat,
    SeuratV3,
)
from glp_gpu.flavors.excess_variance import SCALES
from glp_gpu.problem import Problem
from glp_gpu.selection import Selection

#: Another setting should keep this much of the list. Other flavors ask other questions.
ROBUST_SHARE = 0.7
COLUMNS = {"change": "str", "n_shared": "Int64", "share": float, "rank_correlation": float}


def examine_sensitivity(case: Case) -> tuple[Answer, Comparison]:
    """The answer, and the comparison of the flavors."""
    settings = _other_settings(case.flavor, case.undrawn.params)
    others = [flavor() for name, flavor in FLAVORS.items() if name != case.flavor.name]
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


def _other_settings(flavor: Flavor, params: dict[str, Any]) -> list[Flavor]:
    others: list[Flavor] = []
    match flavor:
        case GLP():
            others = [replace(flavor, span=span) for span in _other_spans(flavor, params)]
            others.append(replace(flavor, degree=3 - flavor.degree))
        case ExcessVariance(trend=None):
            others = [ExcessVariance(scale=scale) for scale in SCALES]
        case ExcessVariance():  # a user's trend holds for one scale only
            others = [ExcessVariance(scale=flavor.scale)]
        case SeuratV3():
            span = float(np.max(params["span"]))
            others = [SeuratV3(span / 2), SeuratV3(min(2 * span, 1.0))]
        case Seurat():
            others = [Seurat(math.ceil(flavor.n_bins / 2)), Seurat(min(2 * flavor.n_bins, 10_000))]
        case PearsonResiduals() | NBDeviance():
            others = [replace(flavor, theta=10 if flavor.theta > 30 else 100)]
        case RegularizedDispersion():
            prior = flavor.prior_cells or RegularizedDispersion.prior_cells
            others = [RegularizedDispersion(prior / 2), RegularizedDispersion(2 * prior)]
    return [other for other in dict.fromkeys(others) if other != flavor]


def _other_spans(flavor: GLP, params: dict[str, Any]) -> list[float | None]:
    """The ends of the range that BIC chose from, or what it would have chosen; and a wider span."""
    wider = min(round(2 * float(np.max(params["span"])), 6), 1.0)
    if flavor.span is not None:
        return [None, wider]
    usable = sorted(float(span) for span, bic in params["bic"].items() if np.isfinite(bic).all())
    spans = sorted({*usable[:1], *usable[-1:], wider})
    return [span for span in spans if np.any(np.not_equal(span, params["span"]))]


def _solve_each(problem: Problem, flavors: list[Flavor]) -> dict[str, Selection]:
    """The results by label. One flavor that cannot score the data stops a run, so it is halved."""
    try:
        return dict(zip(map(label_of, flavors), solve_quietly(problem, flavors), strict=True))
    except ValueError:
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
