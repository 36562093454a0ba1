"""What genes are called in a plot, and marks on those that the user asks for."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glp_gpu.common.arrays import HostArray
from glp_gpu.options import require
from glp_gpu.pl._canvas import ACCENT
from glp_gpu.pl._names import name_points
from glp_gpu.results.cautions import warn
from glp_gpu.results.selection import Selection
from glp_gpu.sources.symbols import SYMBOL_COLUMNS, as_symbols, symbols_or_names


class Marks(NamedTuple):
    #: What every gene is called.
    names: pd.Index
    #: The positions of the genes to mark.
    genes: HostArray

    def draw(
        self, ax: Axes, x: HostArray, y: HostArray, others: HostArray, n_names: int = 0
    ) -> None:
        """Mark and name the genes, then name the first of `others`. NaN is no place in the plot."""
        points = np.column_stack([x, y])
        has_place = np.isfinite(points[self.genes]).all(axis=1)
        if not has_place.all():
            missing = ", ".join(map(repr, self.names[self.genes[~has_place]]))
            warn(f"Not eligible, and so not in the plot: {missing}. `selection.explain` says why.")
        marked = self.genes[has_place]
        if len(marked):
            label = f"marked ({len(marked):,})"
            style: dict[str, Any] = {"color": ACCENT, "edgecolors": "white", "linewidths": 0.5}
            ax.scatter(
                x[marked],
                y[marked],
                s=24,
                marker="D",
                zorder=4,
                clip_on=False,
                label=label,
                **style,
            )
        shown = pd.unique(np.concatenate([marked, others]))
        n_named = len(np.union1d(marked, others[:n_names]))
        name_points(ax, self.names[shown[:n_named]], points[shown], n_accented=len(marked))


def marks_for(holder: Any, selection: Selection, genes: Any, gene_symbols: Any) -> Marks:
    """`genes` are names or symbols. `holder` is the AnnData or `Selection` that was passed."""
    index = selection.genes.index
    names = symbols_or_names(index, _symbols(holder, selection, gene_symbols))
    asked = [] if genes is None else list(genes) if pd.api.types.is_list_like(genes) else [genes]
    if unknown := [gene for gene in asked if gene not in index and gene not in names]:
        shown = ", ".join(map(repr, unknown[:10]))
        raise ValueError(f"`genes` has {len(unknown):,} names that are no genes here: {shown}.")
    return Marks(names, np.flatnonzero(index.isin(asked) | names.isin(asked)))


def _symbols(holder: Any, selection: Selection, given: Any) -> pd.Index | None:
    table = getattr(holder, "var", selection.genes)
    if given is None:
        usual = (selection.params.get("gene_symbols"), "gene_symbol", *SYMBOL_COLUMNS)
        if (given := next((name for name in usual if name in table.columns), None)) is None:
            return None
    symbols = table[given] if isinstance(given, str) and given in table.columns else given
    wanted = "a `var` column of an AnnData, or one name a gene"
    require(np.shape(symbols) == (len(selection.genes),), "gene_symbols", wanted, given)
    return as_symbols(pd.Series(np.asarray(symbols, object)))
