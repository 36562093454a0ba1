"""How many genes several methods have in common."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from glp_gpu.comparison import Comparison, comparison_of
from glp_gpu.pl._canvas import INK, LITERAL, axes_for, finish
from glp_gpu.results.annotation import selection_of


def overlap(selections: Any, *, ax: Axes | None = None, show: bool | None = None) -> Axes | None:
    """Plot the number of genes that each pair of methods both select.

    `selections` is a `Comparison`, a list of selections, or a dict that names them.
    """
    table, is_new = _comparison(selections).overlap, ax is None
    counts, places = table.to_numpy(), range(len(table))
    smaller = np.minimum.outer(counts.diagonal(), counts.diagonal())
    shares = counts / np.maximum(smaller, 1)

    ax = axes_for(ax, (5.8, 4.6))
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    text: dict[str, Any] = {"fontsize": "small", **LITERAL}
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.6 else INK
        ax.text(column, row, f"{count:,}", ha="center", va="center", color=colour, **text)
    ax.set_xticks(places, table.columns, rotation=35, ha="right", rotation_mode="anchor", **text)
    ax.set_yticks(places, table.index, **text)
    ax.tick_params(length=0)
    ax.grid(False)
    ax.spines[:].set_visible(False)
    ax.set_title("Genes selected by both", loc="left", fontsize="medium")
    return finish(ax, show, is_new)


def _comparison(given: Any) -> Comparison:
    if isinstance(given, Comparison):
        return given
    if not isinstance(given, Mapping | list | tuple) or len(given) < 2:
        raise ValueError("`overlap` takes a `Comparison`, or a list or dict of several selections.")
    selections = list(map(selection_of, given.values() if isinstance(given, Mapping) else given))
    if not all(other.genes.index.equals(selections[0].genes.index) for other in selections):
        raise ValueError("The selections must be over the same genes, in the same order.")
    flavors = [selection.params["flavor"] for selection in selections]
    labels = list(map(str, given)) if isinstance(given, Mapping) else flavors
    if len(set(labels)) < len(labels):
        labels = [f"{label} ({number})" for number, label in enumerate(labels, 1)]
    return comparison_of(dict(zip(labels, selections, strict=True)))
