"""How many genes pass the filter, and how often the selected ones pass in draws."""

import numpy as np

from glp_gpu.diagnostics.answer import (
    DROP_UNSTABLE,
    SAFE_FREQUENCY,
    Answer,
    Finding,
    examples,
    weighed,
)
from glp_gpu.diagnostics.case import Case
from glp_gpu.results.selection import Selection

#: The share of the list that may only just pass.
TOLERATED_SHARE = 0.05


def examine_filter(case: Case, drawn: Selection | None) -> Answer:
    params, top = case.selection.params, case.selection.top
    columns = {"n_cells": case.detecting_cells}
    for name in ("eligible_frequency", "selection_frequency"):
        unknown = np.full(len(top), np.nan)
        columns[name] = unknown if drawn is None else drawn.genes[f"hvg_{name}"].to_numpy()[top]
    table = case.by_gene(np.arange(len(top)), columns)

    passing = f"{params['n_eligible']:,} of {params['n_genes']:,} genes pass the filter"
    if params["n_eligible"] <= params["n_top_genes"] and len(top) >= params["n_eligible"]:
        text = f"Only {passing}, and all of them are selected: the score has chosen nothing."
        return Answer(table, Finding(text, True, "Ask for fewer genes with n_top_genes.", 1.0))
    if drawn is None:
        text = f"{passing}, but no half of the cells can be scored, so the list cannot be checked."
        advice = "Use more cells or, if min_cells is high, give it as a share of the cells."
        return Answer(table, Finding(text, True, advice, 1.0))
    draws = f"{SAFE_FREQUENCY:.0%} of {drawn.params['n_scored_draws']:,} draws"
    narrow = table[table["eligible_frequency"] < SAFE_FREQUENCY]
    if narrow.empty:
        text = f"{passing}. Every selected gene passes it in at least {draws}."
        return Answer(table, Finding(text, False))
    text = (
        f"Another sample might not show {len(narrow):,} of the selected genes "
        f"({examples(narrow.index)}): typically {narrow['n_cells'].median():,.0f} cells detect "
        f"such a gene, and it passes the filter in under {draws}."
    )
    # A higher `min_cells` would only move the edge, and put other genes on it.
    advice = f"{DROP_UNSTABLE} drops such genes."
    return Answer(table, weighed(text, len(narrow) / len(top), TOLERATED_SHARE, advice))
