"""The result of a selection."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import HostArray
from glp_gpu.results.explanation import explanation, find_genes
from glp_gpu.results.standing import Reason, Standing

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
    "highly_variable_intersection",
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
    standing
        What `explain` and `batch_ranks` need beyond the table.
    """

    genes: pd.DataFrame
    top: HostArray
    params: dict[str, Any]
    options: dict[str, Any] = field(default_factory=dict)
    standing: Standing | None = None

    @property
    def names(self) -> pd.Index:
        """The names of the selected genes, best first."""
        return self.genes.index[self.top]

    @cached_property
    def batch_ranks(self) -> pd.DataFrame | None:
        """Genes × voters: each gene's rank from 0, NaN if ineligible. None if no batches voted."""
        ranks = self._standing.voter_ranks()
        return (
            None if ranks is None else pd.DataFrame(ranks, self.genes.index, self.params["batches"])
        )

    def explain(self, genes: Any = None) -> pd.DataFrame:
        """Why each of some genes, given by name or symbol, is in the list or not. By default, all.

        `rank`
            Among all eligible genes, from 0. NaN if the gene is ineligible.
        `selected`, `reason`
            Whether it is in the list, and why.
        `score`, `cut_score`
            Its score, and that of the last gene to make the list by its rank.
        `positive_ratio`
            The share of cells that detect it.
        `votes`, `cut_votes`, `rank in BATCH`
            With batches: its votes, those of that last gene, and its rank for each voter.
        `selection_frequency`, `eligible_frequency`
            With draws.
        """
        table, ranks = explanation(self.genes, self.params, self._standing), self.batch_ranks
        names, positions = table.index, np.arange(len(table))
        if genes is not None:
            asked = list(genes) if pd.api.types.is_list_like(genes) else [genes]
            names, positions = find_genes(self.genes, asked)
        frames = [table] if ranks is None else [table, ranks.add_prefix("rank in ")]
        rows = pd.concat(
            [each.reset_index(drop=True).reindex(positions) for each in frames], axis=1
        )
        rows["selected"] = np.append(table["selected"], False)[positions]
        rows["reason"] = np.append(table["reason"], Reason.UNKNOWN.value)[positions]
        return rows.set_axis(pd.Index(names, name="gene"))

    @property
    def _standing(self) -> Standing:
        if self.standing is None:
            raise ValueError("An AnnData does not keep every gene's rank: use `glp.select`.")
        return self.standing

    def __repr__(self) -> str:
        shown = ", ".join(map(str, self.names[:5])) + (", …" if len(self.top) > 5 else "")
        counts = f"{len(self.top):,} of {len(self.genes):,} genes"
        return f"<Selection of {counts} by {self.params['flavor']}: {shown}>"
