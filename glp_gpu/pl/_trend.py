"""The genes around their trend."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import StrMethodFormatter

from glp_gpu.common.arrays import HostArray
from glp_gpu.flavors import Flavor
from glp_gpu.options import is_integer, require
from glp_gpu.pl._canvas import (
    INK,
    OTHER,
    RING,
    SELECTED,
    axes_for,
    finish,
    legend_above,
    log_scale,
)
from glp_gpu.pl._marks import marks_for
from glp_gpu.results.annotation import selection_of
from glp_gpu.results.selection import Selection


def trend(
    selection: Any,
    *,
    genes: Any = None,
    n_names: int = 10,
    gene_symbols: Any = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Plot the eligible genes, with the selected ones marked and the best ones named.

    For GLP, this shows the trend and the outliers that its refit left out. Mean and trend are
    divided by the positive ratio, which would otherwise press all genes onto a diagonal. For other
    flavors, and with batches, it shows the score against the mean count.

    Parameters
    ----------
    genes
        Names or symbols of genes to mark, whether they are selected or not.
    n_names
        How many of the best genes to name. A name that finds no room is left out.
    gene_symbols
        What to call the genes: a `var` column of an AnnData, or one name a gene. By default, the
        selection's symbols if it has any.
    """
    require(is_integer(n_names) and n_names >= 0, "n_names", "a whole number", n_names)
    chosen, is_new = selection_of(selection), ax is None
    table, params = chosen.genes, chosen.params
    marks = marks_for(selection, chosen, genes, gene_symbols)

    ax = axes_for(ax, (7.2, 4.4))
    eligible, selected = (
        table[name].to_numpy(bool) for name in ("hvg_eligible", "highly_variable")
    )
    ax.set_ymargin(0.08)  # room for names
    has_curve = shows_curve(chosen)
    if has_curve:
        x = np.where(eligible, table["positive_ratio"], np.nan)
        y = table["means"].to_numpy() / x
        ax.set_xlabel("Positive ratio (share of cells that detect the gene)")
        ax.set_ylabel("Mean count in those cells")
    else:
        x, y = table["means"].to_numpy(), table["hvg_score"].to_numpy()
        ax.set_xlabel("Mean count")
        ax.set_ylabel(f"{'Mean score' if 'batches' in params else 'Score'} ({params['flavor']})")

    def scatter(which: Any, label: str, **style: Any) -> None:
        shown = which & eligible
        ax.scatter(x[shown], y[shown], label=f"{label} ({shown.sum():,})", rasterized=True, **style)

    scatter(~selected, "other genes", s=5, color=OTHER, linewidths=0)
    scatter(selected, "selected", s=7, color=SELECTED, linewidths=0, zorder=1.5)
    if has_curve:
        rings = {"s": 22, "facecolors": "none", "edgecolors": RING, "linewidths": 0.6}
        scatter(table["hvg_outlier"].to_numpy(bool), "outliers", **rings)
    log_scale(ax, "x")
    if has_curve:
        log_scale(ax, "y")
        ratios, firsts = np.unique(x[eligible], return_index=True)
        curve = table["hvg_trend"].to_numpy()[eligible][firsts] / ratios
        # A poor trend may dip toward 0, and must not take the axis with it.
        ax.plot(ratios, curve, color=INK, linewidth=1.2, label="trend", scaley=False)
    elif eligible.any():
        _scale_scores(ax, y[eligible])
    marks.draw(ax, x, y, chosen.top[eligible[chosen.top]], n_names)
    legend_above(ax)
    return finish(ax, show, is_new)


def shows_curve(selection: Selection) -> bool:
    """Whether it has a trend of mean count on positive ratio, refitted without outliers."""
    is_refitted = {"hvg_trend", "hvg_outlier"} <= set(selection.genes.columns)
    return is_refitted and Flavor.named(selection.params["flavor"]).axis == "positive_ratio"


def _scale_scores(ax: Axes, scores: HostArray) -> None:
    """Logarithmic where a few scores dwarf the rest."""
    if scores.max() < 20 * max(np.quantile(np.abs(scores), 0.9), 1.0):
        return
    if scores.min() > 0:
        log_scale(ax, "y")
        return
    ax.set_yscale("symlog", linthresh=1)
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    ax.autoscale_view()
