"""How often draws of the cells select each gene."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from glp_gpu.pl._canvas import ACCENT, INK, SELECTED, axes_for, finish, legend_above
from glp_gpu.results.annotation import selection_of


def stability(selection: Any, *, ax: Axes | None = None, show: bool | None = None) -> Axes | None:
    """Plot each selected gene's selection frequency against its rank."""
    chosen, is_new = selection_of(selection), ax is None
    if "hvg_selection_frequency" not in chosen.genes:
        raise ValueError("This selection has no draws: make it with `stability=glp.Stability()`.")
    frequencies = chosen.genes["hvg_selection_frequency"].to_numpy()[chosen.top]
    ranks = np.arange(len(frequencies))

    ax = axes_for(ax)
    style: dict[str, Any] = {"s": 7, "color": SELECTED, "alpha": 0.5, "linewidths": 0}
    ax.scatter(ranks, frequencies, label="selected genes", **style)
    running = pd.Series(frequencies).rolling(max(len(ranks) // 10, 5), 1, center=True).mean()
    ax.plot(ranks, running, color=INK, linewidth=1.2, label="running mean")
    if (least := chosen.params["stability"].get("min_frequency")) is not None:
        ax.axhline(least, color=ACCENT, linewidth=1, linestyle="--", label="min_frequency")
    ax.set_ylim(-0.03, 1.03)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set_xlabel("Rank (0 is the best)")
    ax.set_ylabel(f"Selection frequency in {chosen.params['n_scored_draws']:,} draws")
    legend_above(ax)
    return finish(ax, show, is_new)
