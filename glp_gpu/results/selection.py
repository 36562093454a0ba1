"""The result of a selection."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from glp_gpu.common.arrays import HostArray

COLUMNS = (
    "highly_variable",
    "highly_variable_rank",
    "hvg_score",
    "hvg_trend",
    "hvg_eligible",
    "hvg_outlier",
    "means",
    "positive_ratio",
    "highly_variable_nbatches",
    "hvg_selection_frequency",
    "hvg_eligible_frequency",
    "hvg_conditional_frequency",
)


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The genes that were selected, and why.

    Attributes
    ----------
    genes
        One row a gene, in input order. `highly_variable_genes` lists the columns.
    top
        The positions of the selected genes in that table, best first.
    params
        Every decision, in a form that `adata.uns` can store.
    options
        The arguments that repeat this selection: `select(data, **selection.options)`.
    """

    genes: pd.DataFrame
    top: HostArray
    params: dict[str, Any]
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def names(self) -> pd.Index:
        """The names of the selected genes, best first."""
        return self.genes.index[self.top]

    def __repr__(self) -> str:
        shown = ", ".join(map(str, self.names[:5])) + (", …" if len(self.top) > 5 else "")
        counts = f"{len(self.top):,} of {len(self.genes):,} genes"
        return f"<Selection of {counts} by {self.params['flavor']}: {shown}>"
