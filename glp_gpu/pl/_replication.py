"""How much of a list replicates, by its length."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from glp_gpu.pl._canvas import ACCENT, OTHER, SELECTED, axes_for, finish, legend_above, log_scale
from glp_gpu.results.annotation import selection_of


def replication(selection: Any, *, ax: Axes | None = None, show: bool | None = None) -> Axes | None:
    """Plot the share of their lists that two disjoint halves have in common, by length of list."""
    params, is_new = selection_of(selection).params, ax is None
    if "replication" not in params:
        raise ValueError("This selection has no draws in halves: make it with `stability=True`.")
    by_length = sorted((int(n), s) for n, s in params.get("replication_by_length", {}).items())
    lengths, shares = np.reshape(by_length, (-1, 2)).T

    ax = axes_for(ax)
    ax.plot(lengths, shares, "o-", color=SELECTED, markersize=3, linewidth=1.2, label="best genes")
    chance = np.minimum(lengths / params["n_eligible"], 1)
    ax.plot(lengths, chance, "--", color=OTHER, linewidth=1.2, label="random genes")
    own = params["n_top_genes"], params["replication"]
    ax.scatter(*own, s=45, color=ACCENT, zorder=3, label=f"this list: {own[1]:.0%}")
    log_scale(ax, "x")
    ax.set_ylim(-0.03, 1.03)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel("Length of the list")
    ax.set_ylabel("Shared by two halves of the data")
    legend_above(ax)
    return finish(ax, show, is_new)
