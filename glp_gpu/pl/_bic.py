"""How GLP chose its span."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from glp_gpu.pl._canvas import ACCENT, SELECTED, axes_for, finish, legend_above
from glp_gpu.results.annotation import selection_of


def bic(selection: Any, *, ax: Axes | None = None, show: bool | None = None) -> Axes | None:
    """Plot GLP's BIC at each usable span, above that of the chosen span. A line for each batch."""
    params, is_new = selection_of(selection).params, ax is None
    if "bic" not in params:
        raise ValueError(f"The flavor {params['flavor']!r} chooses no span by BIC, as GLP does.")
    keys = sorted(params["bic"], key=float)
    spans = np.array(keys, float)
    values = np.array([params["bic"][key] for key in keys], float).reshape(len(keys), -1)
    chosen = np.atleast_1d(params["span"])

    ax = axes_for(ax)
    above = values - np.nanmin(values, axis=0)
    opacity = max(0.15, len(chosen) ** -0.5)
    lines = ax.plot(spans, above, "o-", color=SELECTED, markersize=3, linewidth=1.2, alpha=opacity)
    if "batches" in params:
        lines[0].set_label(f"one line a batch ({len(chosen):,})")
    label = "chosen spans" if "batches" in params else f"chosen span: {chosen[0]:g}"
    ax.scatter(chosen, np.zeros(len(chosen)), s=45, color=ACCENT, zorder=3, label=label)
    ax.set_xlabel("Span (share of genes in a neighbourhood)")
    ax.set_ylabel("BIC above the lowest")
    legend_above(ax)
    return finish(ax, show, is_new)
