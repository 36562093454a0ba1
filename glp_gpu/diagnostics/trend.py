"""How well the trend fits, above all where the selected genes lie."""

from dataclasses import replace

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import HostArray
from glp_gpu.comparison import label_of
from glp_gpu.diagnostics.answer import USE_NEIGHBORS, Answer, Finding
from glp_gpu.diagnostics.case import Case, solve_each, solve_quietly
from glp_gpu.diagnostics.sensitivity import other_settings
from glp_gpu.flavors import Flavor
from glp_gpu.results.selection import Selection
from glp_gpu.sampling.design import Output
from glp_gpu.workflow.problem import Problem

QUANTILES = np.arange(1, 12) / 12
#: What a trend runs along: its name, and further ends of bands, since few genes are abundant.
AXES = {
    "positive_ratio": ("positive ratio", (0.2, 0.4, 0.6, 0.8, 0.95)),
    "means": ("mean count", (0.3, 1.0, 3.0, 10.0, 30.0)),
}
COLUMNS = ["lowest", "highest", "n_genes", "n_selected", "offset", "spread", "fits"]
FEWEST_GENES_IN_A_BAND = 30
#: A band misfits if its median residual exceeds both its spread and this. Among the rarest genes,
#: many are tied, and the spread alone would be 0.
LEAST_OFFSET = 0.15
#: The share of the list, and of the eligible genes, that may lie in bands that misfit.
TOLERATED_SELECTED, TOLERATED_ELIGIBLE = 0.1, 0.25


def examine_trend(case: Case) -> Answer:
    problem, where = _with_one_trend(case)
    fitted = case.undrawn if problem is case.problem else solve_quietly(problem, [case.flavor])[0]
    if "hvg_trend" not in fitted.genes:
        nothing = pd.DataFrame(columns=COLUMNS).rename_axis("band")
        return Answer(nothing, Finding("This flavor fits no trend.", False))
    table = _bands(case.flavor, fitted, case.selection)
    poor = table[~table["fits"]]
    if poor.empty:
        text = f"The trend{where} follows the bulk of the genes at every level of expression."
        return Answer(table, Finding(text, False))

    worst, n_selected = poor.loc[poor["n_selected"].idxmax()], int(poor["n_selected"].sum())
    side, effect = ("low", "more") if worst["offset"] > 0 else ("high", "less")
    text = (
        f"The trend{where} is too {side} for genes with a {AXES[case.flavor.axis][0]} of "
        f"{worst['lowest']:.3g} to {worst['highest']:.3g}, so they look {effect} variable than "
        f"they are. It misses the genes around {n_selected:,} of the selected ones."
    )
    attention = _misfits(table)
    advice = _advice(case, problem) if attention else ""
    return Answer(table, Finding(text, attention, advice, n_selected / len(case.selection.top)))


def _with_one_trend(case: Case) -> tuple[Problem, str]:
    """Batches have no trend in common, so the largest voter stands for them."""
    problem = case.problem
    (output,), design = problem.outputs, problem.design
    if (names := output.voter_names) is None or not case.flavor.votes:
        return problem, ""
    scored = np.isin(names, case.undrawn.params["batches"])
    largest = int(np.argmax(np.bincount(design.group_voter, design.group_cells) * scored))
    alone = replace(
        problem,
        design=design.as_one_voter(slice(largest, largest + 1)),
        outputs=[Output(None, slice(0, 1), None, [])],
    )
    return alone, f" of the largest batch, {names[largest]},"


def _misfits(bands: pd.DataFrame) -> bool:
    missed = bands[~bands["fits"]]
    return bool(
        missed["n_selected"].sum() >= TOLERATED_SELECTED * max(bands["n_selected"].sum(), 1)
        or missed["n_genes"].sum() >= TOLERATED_ELIGIBLE * bands["n_genes"].sum()
    )


def _advice(case: Case, problem: Problem) -> str:
    """The first of the flavor's other settings whose trend does fit."""
    settings = other_settings(case)
    for flavor, fitted in zip(settings, solve_each(problem, settings), strict=True):
        if fitted is not None and not _misfits(_bands(flavor, fitted, fitted)):
            return f"The trend of {label_of(flavor)} fits."
    return f"{USE_NEIGHBORS} ranks genes without a trend."


def _bands(flavor: Flavor, fitted: Selection, selection: Selection) -> pd.DataFrame:
    """The residuals of the eligible genes, in bands that keep genes of equal x together."""
    eligible = fitted.genes["hvg_eligible"].to_numpy()
    x = fitted.genes[flavor.axis].to_numpy()[eligible]
    ends = np.union1d(np.quantile(x, QUANTILES), AXES[flavor.axis][1])
    ordered, starts = np.sort(x), [0]
    for start in np.searchsorted(ordered, ends):
        if min(start - starts[-1], len(x) - start) >= FEWEST_GENES_IN_A_BAND:
            starts.append(int(start))
    selected: HostArray = selection.genes["highly_variable"].to_numpy(bool)[eligible]
    residuals = flavor.residuals(fitted.genes[eligible])
    genes = pd.DataFrame({"x": x, "residual": residuals, "selected": selected})
    grouped = genes.groupby(np.searchsorted(ordered[starts], x, side="right"))
    residual = grouped["residual"]
    table = pd.DataFrame(
        {
            "lowest": grouped["x"].min(),
            "highest": grouped["x"].max(),
            "n_genes": grouped.size(),
            "n_selected": grouped["selected"].sum(),
            "offset": residual.median(),
            # The standard deviation, for normal residuals.
            "spread": (residual.quantile(0.84) - residual.quantile(0.16)) / 2,
        }
    )
    table["fits"] = table["offset"].abs() <= np.maximum(table["spread"], LEAST_OFFSET)
    return table.reset_index(drop=True).rename_axis("band")
