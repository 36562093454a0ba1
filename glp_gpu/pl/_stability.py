"""How often draws of the cells select each gene."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glp_gpu.pl._canvas import ACCENT, INK, SELECTED, axes_for, finish, legend_above, rank_axis
from glp_gpu.pl._marks import marks_for
from glp_gpu.results.annotation import selection_of


def stability(
    selection: Any,
    *,
    genes: Any = None,
    gene_symbols: Any = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Plot each selected gene's selection frequency against its rank.

    `genes` and `gene_symbols` are as for `trend`. Marked genes that are not selected stand past
    the last rank.
    """
    chosen, is_new = selection_of(selection), ax is None
    if "hvg_selection_frequency" not in chosen.genes:
        raise ValueError("This selection has no draws: make it with `stability=True`.")
    marks = marks_for(selection, chosen, genes, gene_symbols)
    by_gene = chosen.genes["hvg_selection_frequency"].to_numpy()
    ranks, frequencies = np.arange(len(chosen.top)), by_gene[chosen.top]

    ax = axes_for(ax)
    style: dict[str, Any] = {"s": 7, "color": SELECTED, "alpha": 0.5, "linewidths": 0}
    ax.scatter(ranks, frequencies, label="selected genes", **style)
    running = pd.Series(frequencies).rolling(max(len(ranks) // 10, 5), 1, center=True).mean()
    ax.plot(ranks, running, color=INK, linewidth=1.2, label="running mean")
    if (least := chosen.params["stability"].get("min_frequency")) is not None:
        ax.axhline(least, color=ACCENT, linewidth=1, linestyle="--", label="min_frequency")
    ax.set_ylim(-0.03, 1.03)
    marks.draw(ax, rank_axis(ax, chosen), by_gene, chosen.top)
    ax.set_ylabel(f"Selection frequency in {chosen.params['n_scored_draws']:,} draws")
    legend_above(ax)
    return finish(ax, show, is_new)
