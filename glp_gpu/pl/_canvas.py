"""The axes, colours and finish that the plots share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from glp_gpu.common.arrays import HostArray
from glp_gpu.results.selection import Selection

# Blue against orange suits colour-blind readers.
SELECTED, ACCENT, RING, OTHER, INK = "#0072b2", "#d55e00", "#f0b860", "#b8bec6", "#1f2328"
#: Text properties under which `$` starts no formula.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def axes_for(ax: Axes | None, size: tuple[float, float] = (5.4, 3.8)) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=size, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def finish(ax: Axes, show: bool | None, is_new: bool) -> Axes | None:
    if not (is_new if show is None else show):
        return ax
    from matplotlib import pyplot

    pyplot.show()
    return None


def log_scale(ax: Axes, which: str) -> None:
    """A logarithmic "x" or "y" axis with plain numbers, for the data that is drawn already."""
    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    lowest, highest = axis.get_view_interval()
    steps = (1,) if highest > 300 * lowest else (1, 2, 5) if highest > 4 * lowest else range(1, 10)
    axis.set_major_locator(LogLocator(subs=list(steps)))
    axis.set_major_formatter(FuncFormatter(lambda v, _: f"{v:,.10f}".rstrip("0").rstrip(".")))
    axis.set_minor_formatter(NullFormatter())


def rank_axis(ax: Axes, selection: Selection) -> HostArray:
    """Make x the rank, and give each gene's x: just past the list if it is not selected."""
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set_xlabel("Rank (0 is the best)")
    x = np.full(len(selection.genes), 1.05 * len(selection.top))
    x[selection.top] = np.arange(len(selection.top))
    return x


def legend_above(ax: Axes) -> None:
    """Outside the axes, where it hides no data."""
    ax.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=5,
        frameon=False,
        fontsize="small",
        borderaxespad=0.2,
        handlelength=1.2,
        handletextpad=0.4,
        columnspacing=1.2,
    )
