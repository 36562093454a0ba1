"""How well the trend fits, above all where the selected genes lie."""

import numpy as np
import pandas as pd

from glp_gpu.arrays import HostArray
from glp_gpu.diagnostics.answer import Answer, Finding
from glp_gpu.diagnostics.case import Case, solve_quietly
from glp_gpu.flavors import (
    GLP,
    ExcessVariance,
    Flavor,
    NBDeviance,
    PearsonResiduals,
    SeuratV3,
)

MOST_BANDS = 20
FEWEST_GENES_IN_A_BAND = 50
#: A band misfits if its median residual exceeds both its spread and this. Among the rarest genes,
#: many are tied, and the spread alone would be 0.
LEAST_OFFSET = 0.15
#: The share of the list, and of the eligible genes, that may lie in bands that misfit.
TOLERATED_SELECTED, TOLERATED_ELIGIBLE = 0.1, 0.25


def examine_trend(case: Case) -> Answer:
    genes, subject = _fitted(case)
    selected = case.selection.genes["highly_variable"].to_numpy(bool)
    eligible = genes["hvg_eligible"].to_numpy()
    table = _bands(
        genes["positive_ratio"].to_numpy()[eligible],
        _residuals(case.flavor, genes[eligible]),
        selected[eligible],
    )
    poor = table[~table["fits"]]
    if poor.empty:
        text = f"{subject} runs through the bulk of the genes at every positive ratio."
        return Answer(table, Finding(text, False))

    n_selected, n_genes = int(poor["n_selected"].sum()), int(poor["n_genes"].sum())
    worst = poor.sort_values("n_selected", ascending=False, kind="stable").iloc[0]
    text = (
        f"{subject} misses the bulk of the genes in {len(poor)} of {len(table)} bands of positive "
        f"ratio, which hold {n_selected:,} of the {selected.sum():,} selected genes. It is too "
        f"{'low' if worst['offset'] > 0 else 'high'} from {worst['lowest_ratio']:.2g} "
        f"to {worst['highest_ratio']:.2g}."
    )
    attention = (
        n_selected >= TOLERATED_SELECTED * selected.sum()
        or n_genes >= TOLERATED_ELIGIBLE * eligible.sum()
    )
    return Answer(table, Finding(text, bool(attention)))


def _fitted(case: Case) -> tuple[pd.DataFrame, str]:
    """A gene table with a trend, and what to call it. Batches have no trend in common."""
    names, design = case.problem.batch_names, case.problem.design
    if names is None:
        return case.undrawn.genes, "The trend"
    scored = np.isin(names, case.undrawn.params["batches"])
    largest = int(np.argmax(design.group_cells * scored))
    alone = case.varied(batch_key=None, mask_obs=design.group_of == largest)
    genes = solve_quietly(alone, [case.flavor])[0].genes
    return genes, f"The trend of the largest batch, {names[largest]},"


def _residuals(flavor: Flavor, genes: pd.DataFrame) -> HostArray:
    """Each gene's distance above the trend, in units that do not grow with its expression."""
    score, trend = genes["hvg_score"], genes["hvg_trend"]
    match flavor:
        case GLP():  # its score is centred locally, and so hides a poor fit
            residuals = 1 - trend / genes["means"]
        case ExcessVariance():
            residuals = score / np.sqrt(trend)
        case SeuratV3() | PearsonResiduals():
            residuals = score - 1
        case NBDeviance():
            residuals = score / trend - 1
        case _:
            residuals = score
    return np.asarray(residuals)


def _bands(ratios: HostArray, residuals: HostArray, selected: HostArray) -> pd.DataFrame:
    """Bands of about equally many genes. Genes of equal positive ratio stay together."""
    n_bands = min(max(len(ratios) // FEWEST_GENES_IN_A_BAND, 1), MOST_BANDS)
    bands = np.searchsorted(np.sort(ratios), ratios) * n_bands // len(ratios)
    genes = pd.DataFrame({"ratio": ratios, "residual": residuals, "selected": selected})
    grouped = genes.groupby(bands)
    residual = grouped["residual"]
    table = pd.DataFrame(
        {
            "lowest_ratio": grouped["ratio"].min(),
            "highest_ratio": grouped["ratio"].max(),
            "n_genes": grouped.size(),
            "n_selected": grouped["selected"].sum(),
            "offset": residual.median(),
            # The standard deviation, for normal residuals.
            "spread": (residual.quantile(0.84) - residual.quantile(0.16)) / 2,
        }
    )
    table["fits"] = table["offset"].abs() <= np.maximum(table["spread"], LEAST_OFFSET)
    return table.reset_index(drop=True).rename_axis("band")
