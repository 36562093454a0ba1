"""How well the trend fits, above all where the selected genes lie."""

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import HostArray
from glp_gpu.diagnostics.answer import Answer, Finding
from glp_gpu.diagnostics.case import Case, solve_quietly

QUANTILES = np.arange(1, 12) / 12
#: What a trend runs along: its name, and further ends of bands, since few genes are abundant.
AXES = {
    "positive_ratio": ("positive ratio", (0.2, 0.4, 0.6, 0.8, 0.95)),
    "means": ("mean count", (0.3, 1.0, 3.0, 10.0, 30.0)),
}
FEWEST_GENES_IN_A_BAND = 30
#: A band misfits if its median residual exceeds both its spread and this. Among the rarest genes,
#: many are tied, and the spread alone would be 0.
LEAST_OFFSET = 0.15
#: The share of the list, and of the eligible genes, that may lie in bands that misfit.
TOLERATED_SELECTED, TOLERATED_ELIGIBLE = 0.1, 0.25


def examine_trend(case: Case) -> Answer:
    genes, subject = _fitted(case)
    selected = case.selection.genes["highly_variable"].to_numpy(bool)
    eligible = genes["hvg_eligible"].to_numpy()
    column = case.flavor.axis
    axis, ends = AXES[column]
    residuals = case.flavor.residuals(genes[eligible])
    table = _bands(genes[column].to_numpy()[eligible], ends, residuals, selected[eligible])
    poor = table[~table["fits"]]
    if poor.empty:
        text = f"{subject} runs through the bulk of the genes at every {axis}."
        return Answer(table, Finding(text, False))

    n_selected, n_genes = int(poor["n_selected"].sum()), int(poor["n_genes"].sum())
    worst = poor.loc[poor["n_selected"].idxmax()]
    text = (
        f"{subject} misses {len(poor)} of {len(table)} bands of {axis}, holding {n_selected:,} of "
        f"the {selected.sum():,} selected genes. It is too "
        f"{'low' if worst['offset'] > 0 else 'high'} from {worst['lowest']:.3g} "
        f"to {worst['highest']:.3g}{', for example' if len(poor) > 1 else ''}."
    )
    attention = (
        n_selected >= TOLERATED_SELECTED * selected.sum()
        or n_genes >= TOLERATED_ELIGIBLE * eligible.sum()
    )
    return Answer(table, Finding(text, bool(attention)))


def _fitted(case: Case) -> tuple[pd.DataFrame, str]:
    """A gene table with a trend, and what to call it. Batches have no trend in common."""
    (output,), design = case.problem.outputs, case.problem.design
    if (names := output.voter_names) is None or not case.flavor.votes:
        return case.undrawn.genes, "The trend"
    scored = np.isin(names, case.undrawn.params["batches"])
    largest = int(np.argmax(np.bincount(design.group_voter, design.group_cells) * scored))
    alone = case.varied(batch_key=None, mask_obs=design.by_cell(design.group_voter) == largest)
    genes = solve_quietly(alone, [case.flavor])[0].genes
    return genes, f"The trend of the largest batch, {names[largest]},"


def _bands(
    x: HostArray, ends: tuple[float, ...], residuals: HostArray, selected: HostArray
) -> pd.DataFrame:
    """Genes of equal x stay together."""
    ordered, starts = np.sort(x), [0]
    for start in np.searchsorted(ordered, np.union1d(np.quantile(x, QUANTILES), ends)):
        if min(start - starts[-1], len(x) - start) >= FEWEST_GENES_IN_A_BAND:
            starts.append(int(start))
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
