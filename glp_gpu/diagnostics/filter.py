"""How many genes pass the filter, and how often the selected ones pass in draws."""

import numpy as np

from glp_gpu.diagnostics.answer import Answer, Finding, examples
from glp_gpu.diagnostics.case import Case, solve_quietly
from glp_gpu.flavors.scores import UnscorableError
from glp_gpu.options import Stability
from glp_gpu.results.selection import Selection

MOST_DRAWS, FEWEST_DRAWS = 20, 4
#: Batches × draws, each of which is a fit.
MOST_FITS = 160
#: A gene that is eligible in fewer of the draws than this only just passes.
SAFE_FREQUENCY = 0.9
#: The share of the list that may only just pass.
TOLERATED_SHARE = 0.05
#: In fewer cells than this, it is rarity that makes a gene fail, and not the choice of donors.
RARE = 10


def with_draws(case: Case) -> Selection | None:
    """The selection with its own draws, or else with a few halves. None if none is scored."""
    if "stability" in case.selection.params:
        return case.selection
    n_draws = min(max(MOST_FITS // case.problem.n_voters // 2 * 2, FEWEST_DRAWS), MOST_DRAWS)
    if case.flavor.needs_cell_totals:  # these flavors read the matrix again for each draw
        n_draws = FEWEST_DRAWS
    try:
        return solve_quietly(case.varied(stability=Stability(n_draws)), [case.flavor])[0]
    except UnscorableError:
        return None


def examine_filter(case: Case, drawn: Selection | None) -> Answer:
    params, top = case.selection.params, case.selection.top
    columns = {"n_cells": case.detecting_cells}
    for name in ("eligible_frequency", "selection_frequency"):
        unknown = np.full(len(top), np.nan)
        columns[name] = unknown if drawn is None else drawn.genes[f"hvg_{name}"].to_numpy()[top]
    table = case.by_gene(np.arange(len(top)), columns)

    text = f"{params['n_eligible']:,} of {params['n_genes']:,} genes pass the filter"
    if params["n_eligible"] <= params["n_top_genes"]:
        text += f", and {params['n_top_genes']:,} were asked for, so the score excludes none."
        return Answer(table, Finding(text, True))
    if drawn is None:
        return Answer(table, Finding(f"{text}. No half of the cells can be scored.", True))
    draws = f"{SAFE_FREQUENCY:.0%} of {drawn.params['n_scored_draws']:,} draws"
    narrow = table[table["eligible_frequency"] < SAFE_FREQUENCY]
    if narrow.empty:
        text += f". Every selected gene passes it in at least {draws}."
        return Answer(table, Finding(text, False))
    attention = len(narrow) >= TOLERATED_SHARE * len(top)
    text += (
        f". Among the {len(top):,} selected, {len(narrow):,} passed it in under {draws} "
        f"({examples(narrow.index)})."
    )
    if attention and (typical := narrow["n_cells"].median()) < RARE:
        text += f" Typically {typical:,.0f} cells detect such a gene: consider a higher min_cells."
    return Answer(table, Finding(text, attention))
