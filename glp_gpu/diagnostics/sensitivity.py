"""How the list changes with the flavor's settings, and with the flavor."""

import numpy as np
import pandas as pd

from glp_gpu.comparison import Comparison, comparison_of, label_of
from glp_gpu.diagnostics.answer import Answer, Finding, percent
from glp_gpu.diagnostics.case import Case, solve_each
from glp_gpu.diagnostics.neighbors import Agreement
from glp_gpu.flavors import FLAVORS, USUAL_FLAVORS, Flavor
from glp_gpu.results.selection import Selection

#: Another setting should keep this much of the list. Other flavors ask other questions.
ROBUST_SHARE = 0.7
#: Other flavors that work through every count again do so on a sample of this many cells.
MOST_CELLS = 20_000
COLUMNS = {
    "change": "str",
    "n_shared": "Int64",
    "share": float,
    "rank_correlation": float,
    "confirmed": float,
    "n_cells": "Int64",
}


def other_settings(case: Case) -> list[Flavor]:
    alternatives = dict.fromkeys(case.flavor.alternatives(case.undrawn.params))
    return [flavor for flavor in alternatives if flavor != case.flavor]


def examine_sensitivity(case: Case, agreement: Agreement | None) -> tuple[Answer, Comparison]:
    """The answer, and the comparison of the flavors."""
    settings = other_settings(case)
    others = [FLAVORS[name]() for name in USUAL_FLAVORS if name != case.flavor.name]
    results = _solve_alternatives(case, settings, others)

    own, comparisons = label_of(case.flavor), {}
    rows: dict[str, tuple[object, ...]] = {}
    for change, flavors in (("setting", settings), ("flavor", others)):
        labels = list(map(label_of, flavors))
        scored = {label: results[label] for label in labels if label in results}
        compared = comparisons[change] = comparison_of({own: case.undrawn, **scored})
        rows |= dict.fromkeys(labels, (change, *[np.nan] * (len(COLUMNS) - 1)))
        for label, result in scored.items():
            n_shared = compared.overlap.loc[label, own]
            rows[label] = (
                change,
                n_shared,
                n_shared / len(case.undrawn.top),
                compared.rank_correlation.loc[label, own],
                np.nan if agreement is None else agreement.confirmed_share(result.top),
                result.params["n_cells"],
            )
    table = pd.DataFrame(rows.values(), pd.Index(rows, name="alternative"), list(COLUMNS))
    table = table.astype(COLUMNS)
    confirmed = np.nan if agreement is None else agreement.confirmed_share(case.undrawn.top)
    return Answer(table, _finding(table, confirmed)), comparisons["flavor"]


def _solve_alternatives(
    case: Case, settings: list[Flavor], others: list[Flavor]
) -> dict[str, Selection]:
    """The results by label, without those that cannot be scored."""
    # A score threshold means something else under each, so they are given the list's length.
    cut = {"n_top_genes": len(case.undrawn.top), "min_score": None}
    is_large = case.problem.n_cells > MOST_CELLS
    sampled = [flavor for flavor in others if is_large and flavor.needs_cell_totals]
    whole = settings + [flavor for flavor in others if flavor not in sampled]
    results = solve_each(case.varied(**cut), whole)
    if sampled:
        used = np.flatnonzero(case.used_cells)
        sample = np.zeros(case.problem.design.n_cells, bool)
        sample[np.random.default_rng(0).choice(used, MOST_CELLS, replace=False)] = True
        results += solve_each(case.varied(**cut, mask_obs=sample), sampled)
    labelled = zip(map(label_of, whole + sampled), results, strict=True)
    return {label: result for label, result in labelled if result is not None}


def _finding(table: pd.DataFrame, confirmed: float) -> Finding:
    scored = table[table["share"].notna()]
    settings, flavors = (scored[scored["change"] == change] for change in ("setting", "flavor"))
    kept = float(np.min(settings["share"].to_numpy(), initial=1.0))
    attention, sentences = kept < ROBUST_SHARE, []
    if attention:
        sentences.append(
            f"The list depends on its settings: {settings['share'].idxmin()} keeps "
            f"{percent(kept)} of it."
        )
    elif len(settings):
        least = "all" if kept == 1 else f"at least {percent(kept)}"
        sentences.append(f"Other settings keep {least} of the list.")
    if len(shares := flavors["share"]):
        ends = dict.fromkeys([shares.idxmin(), shares.idxmax()])
        shared = " to ".join(f"{percent(shares[label])} ({label})" for label in ends)
        sentences.append(f"Other flavors share {shared} of the list.")
    if len(refused := table.index[table["share"].isna()]):
        sentences.append(f"The data cannot be scored by {', '.join(refused)}.")
    advice = _advice(settings["confirmed"], confirmed) if attention else ""
    return Finding(" ".join(sentences), attention, advice, 1 - kept)


def _advice(by_setting: pd.Series, confirmed: float) -> str:
    """Neighbouring cells decide between the settings."""
    if np.isnan(confirmed):
        return "Report the setting with the list."
    if not by_setting.max() > confirmed:
        return "Keep your setting: neighbouring cells confirm no more of the others' lists."
    return (
        f"Try {by_setting.idxmax()}: neighbouring cells confirm {percent(by_setting.max())} of "
        f"its list, and {percent(confirmed)} of this one."
    )
