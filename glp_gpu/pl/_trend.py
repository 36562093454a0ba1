"""The genes around their trend."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import StrMethodFormatter

from glp_gpu.arrays import HostArray
from glp_gpu.diagnostics.stored import selection_of
from glp_gpu.options import is_integer, require
from glp_gpu.pl._canvas import (
    ACCENT,
    INK,
    OTHER,
    SELECTED,
    axes_for,
    finish,
    legend_above,
    log_scale,
)
from glp_gpu.pl._names import name_points


def trend(
    selection: Any,
    *,
    n_names: int = 10,
    gene_symbols: Any = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Plot the eligible genes, with the selected ones marked and the best ones named.

    For GLP, this shows the trend and its outliers. Both the mean and the trend are divided by the
    positive ratio, which would otherwise press all genes onto a diagonal. For other flavors, and
    with batches, it shows the score against the mean count.

    Parameters
    ----------
    n_names
        How many of the best genes to name. A name that finds no room is left out.
    gene_symbols
        What to call the genes: a `var` column of an AnnData, or one name a gene.
    """
    require(is_integer(n_names) and n_names >= 0, "n_names", "a whole number", n_names)
    chosen, is_new = selection_of(selection), ax is None
    genes, params = chosen.genes, chosen.params
    names = genes.index if gene_symbols is None else gene_symbols
    if isinstance(gene_symbols, str) and hasattr(selection, "var"):
        names = selection.var[gene_symbols]
    wanted = "a `var` column of an AnnData, or one name a gene"
    require(np.shape(names) == (len(genes),), "gene_symbols", wanted, gene_symbols)

    ax = axes_for(ax, (7.2, 4.4))
    eligible, selected = (
        genes[name].to_numpy(bool) for name in ("hvg_eligible", "highly_variable")
    )
    has_curve = "hvg_outlier" in genes
    if has_curve:
        x = np.where(eligible, genes["positive_ratio"], np.nan)
        y = genes["means"].to_numpy() / x
        ax.set_xlabel("Positive ratio (share of cells that detect the gene)")
        ax.set_ylabel("Mean count in those cells")
    else:
        x, y = genes["means"].to_numpy(), genes["hvg_score"].to_numpy()
        ax.set_xlabel("Mean count")
        ax.set_ylabel(f"{'Mean score' if 'batches' in params else 'Score'} ({params['flavor']})")

    def scatter(which: Any, label: str, **style: Any) -> None:
        shown = which & eligible
        ax.scatter(x[shown], y[shown], label=f"{label} ({shown.sum():,})", rasterized=True, **style)

    scatter(~selected, "other genes", s=5, color=OTHER, linewidths=0)
    scatter(selected, "selected", s=7, color=SELECTED, linewidths=0)
    if has_curve:
        rings = {"s": 16, "facecolors": "none", "edgecolors": ACCENT, "linewidths": 0.45}
        scatter(genes["hvg_outlier"].to_numpy(bool), "outliers, not fitted", **rings)
    log_scale(ax, "x")
    if has_curve:
        log_scale(ax, "y")
        ratios, firsts = np.unique(x[eligible], return_index=True)
        curve = genes["hvg_trend"].to_numpy()[eligible][firsts] / ratios
        # A poor trend may dip toward 0, and must not take the axis with it.
        ax.plot(ratios, curve, color=INK, linewidth=1.2, label="trend", scaley=False)
    elif eligible.any():
        _scale_scores(ax, y[eligible])
    best = chosen.top[eligible[chosen.top]][:n_names]
    name_points(ax, np.asarray(names, object)[best], np.column_stack([x[best], y[best]]))
    legend_above(ax)
    return finish(ax, show, is_new)


def _scale_scores(ax: Axes, scores: HostArray) -> None:
    """Where a few scores dwarf the rest, the axis is linear among the bulk and then logarithmic."""
    bulk = np.quantile(np.abs(scores), 0.9)
    if 0 < 20 * bulk < scores.max():
        ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(bulk)))
        ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
