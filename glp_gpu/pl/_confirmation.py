"""Which selected genes neighbouring cells agree on."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from glp_gpu.diagnostics import Diagnosis
from glp_gpu.pl._canvas import INK, OTHER, SELECTED, axes_for, finish, legend_above, rank_axis
from glp_gpu.pl._marks import marks_for


def confirmation(
    diagnosis: Diagnosis, *, genes: Any = None, ax: Axes | None = None, show: bool | None = None
) -> Axes | None:
    """Plot each selected gene's neighbour score against its rank, from a `Diagnosis`.

    `genes` lists names or symbols to mark. Those that are not selected stand past the last rank.
    """
    if not isinstance(diagnosis, Diagnosis):
        raise ValueError("`confirmation` takes the result of `glp.diagnose`.")
    if (least := diagnosis.verdict.confirming_score) is None:
        raise ValueError(diagnosis.findings["structure"].text)
    chosen, table, is_new = diagnosis.selection, diagnosis.confirmation, ax is None
    marks = marks_for(chosen, chosen, genes, diagnosis.gene_names)

    ax = axes_for(ax)
    for label, rows, colour in (
        ("confirmed", table[table["confirmed"]], SELECTED),
        ("not confirmed", table[~table["confirmed"]], OTHER),
    ):
        style: dict[str, Any] = {"s": 7, "color": colour, "linewidths": 0}
        ax.scatter(rows["rank"], rows["neighbor_score"], label=f"{label} ({len(rows):,})", **style)
    ax.axhline(least, color=INK, linewidth=0.8, linestyle="--")
    scores = diagnosis.neighbor_scores.to_numpy()
    marks.draw(ax, rank_axis(ax, chosen), scores, chosen.top[np.isfinite(scores[chosen.top])])
    ax.set_ylim(top=1.03)
    ax.set_ylabel("Neighbour score")
    legend_above(ax)
    return finish(ax, show, is_new)
