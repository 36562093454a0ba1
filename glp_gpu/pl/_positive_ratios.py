"""Whether a selection leans toward rare or common genes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from glp_gpu.common.arrays import HostArray
from glp_gpu.pl._canvas import OTHER, SELECTED, axes_for, finish, legend_above, log_scale
from glp_gpu.pl._marks import marks_for
from glp_gpu.results.annotation import selection_of

N_BINS = 24


def positive_ratios(
    selection: Any,
    *,
    genes: Any = None,
    gene_symbols: Any = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Plot how the positive ratios of the selected and of all eligible genes are distributed.

    `genes` and `gene_symbols` are as for `trend`. The marks stand on the x axis.
    """
    chosen, is_new = selection_of(selection), ax is None
    marks = marks_for(selection, chosen, genes, gene_symbols)
    ratios, n_cells = chosen.genes["positive_ratio"].to_numpy(), chosen.params["n_cells"]
    cells = np.rint(ratios * n_cells)
    eligible, selected = cells[chosen.genes["hvg_eligible"].to_numpy(bool)], cells[chosen.top]
    selected = selected[selected > 0]  # a forced gene may be in no cell
    # Edges lie between whole numbers of cells, or bins among the rarest genes would be empty.
    fewest = np.concatenate([eligible, selected]).min(initial=n_cells)
    edges = np.unique(np.rint(np.geomspace(fewest, n_cells + 1, N_BINS + 1))) - 0.5

    ax = axes_for(ax)

    def outline(values: HostArray, name: str, **style: Any) -> None:
        shares = np.histogram(values, edges)[0] / max(len(values), 1)
        ax.stairs(shares, edges / n_cells, label=f"{name} ({len(values):,})", **style)

    outline(eligible, "all eligible genes", color=OTHER, fill=True)
    outline(selected, "selected", color=SELECTED, linewidth=1.6)
    marks.draw(ax, np.where(ratios > 0, ratios, np.nan), np.zeros(len(ratios)), marks.genes)
    log_scale(ax, "x")
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    ax.set_xlabel("Positive ratio")
    ax.set_ylabel("Share of the genes")
    legend_above(ax)
    return finish(ax, show, is_new)
