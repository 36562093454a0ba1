"""`Selection.explain`: why each of some genes is in the list or not."""

from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import HostArray
from glp_gpu.results.standing import Reason, Standing


def explanation(genes: pd.DataFrame, params: dict[str, Any], standing: Standing) -> pd.DataFrame:
    """A row for every gene."""
    selected, eligible = (
        genes[name].to_numpy(bool) for name in ("highly_variable", "hvg_eligible")
    )
    score, nobody = genes["hvg_score"].to_numpy(), np.zeros(len(genes), bool)
    forced = standing.reasons.get(Reason.INCLUDED, nobody)
    has_score = score >= params.get("min_score", -np.inf)
    # Included genes take places from the end of the list.
    order = np.argsort(standing.rank)
    within = order[(eligible & ~forced)[order]][: max(params["n_top_genes"] - forced.sum(), 0)]
    made_it = forced.copy()
    made_it[within] = has_score[within]
    applies = {reason: mask & ~eligible for reason, mask in standing.reasons.items()} | {
        Reason.INFREQUENT: made_it & ~selected,
        Reason.INCLUDED: forced,
        Reason.SELECTED: selected,
        Reason.UNSCORED: ~eligible,
        Reason.BELOW_CUT: standing.rank >= params["n_top_genes"],
        Reason.LOW_SCORE: ~has_score,
        Reason.DISPLACED: ~nobody,
    }
    reasons = [reason for reason in Reason if reason in applies]
    first = np.argmax([applies[reason] for reason in reasons], axis=0)
    last = within[has_score[within]][-1:]
    columns = {
        "rank": np.where(eligible, standing.rank, np.nan),
        "selected": selected,
        "reason": np.array([reason.value for reason in reasons], object)[first],
        "score": score,
        "cut_score": score[last[0]] if len(last) else np.nan,
        "positive_ratio": genes["positive_ratio"].to_numpy(),
    }
    if "highly_variable_nbatches" in genes:
        columns["votes"] = votes = genes["highly_variable_nbatches"].to_numpy()
        columns["cut_votes"] = votes[last[0]] if len(last) else np.nan
    for name in ("selection_frequency", "eligible_frequency"):
        if f"hvg_{name}" in genes:
            columns[name] = genes[f"hvg_{name}"].to_numpy()
    return pd.DataFrame(columns, index=genes.index.rename("gene"))


def find_genes(genes: pd.DataFrame, asked: list[Any]) -> tuple[list[Any], HostArray]:
    """Each name once for each gene that has it, or else that symbol, with its position or -1."""
    spellings = [genes.index]
    if "gene_symbol" in genes:
        spellings.append(pd.Index(genes["gene_symbol"].astype(object)))
    names: list[Any] = []
    positions: list[int] = []
    for name in asked:
        known = next((each for each in spellings if name in each), None)
        found = [-1] if known is None else known.get_indexer_for([name]).tolist()
        names += [name] * len(found)
        positions += found
    return names, np.array(positions, np.int64)
