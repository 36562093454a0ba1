"""What a command says about a selection, on one screen."""

import numpy as np
import pandas as pd

from glp_gpu import Selection

GENES_SHOWN = 10
#: The selection frequency from which the summary counts a gene.
FREQUENT = 0.8


def describe(selection: Selection, symbols: pd.Index | None = None) -> dict[str, str]:
    params, top = selection.params, selection.top
    method = params["flavor"]
    if isinstance(span := params.get("span"), float):
        method += f", span {span:.3g}"
    size = f"{params['n_cells']:,} cells × {params['n_genes']:,} genes"
    facts = {
        "counts": f"{params['matrix']}, {size}",
        "method": f"{method}, on the {params['device'].upper()}",
    }
    if "batches" in params:
        facts["batches"] = f"{len(params['batches']):,} by {params['batch_key']}"
        if skipped := params["skipped_batches"]:
            facts["batches"] += f", and {len(skipped):,} skipped"
    facts["selected"] = f"{len(top):,} genes; {params['n_eligible']:,} were eligible"
    if "stability" in params:
        frequencies = selection.genes["hvg_selection_frequency"].to_numpy()[top]
        facts["stability"] = (
            f"{np.count_nonzero(frequencies >= FREQUENT):,} of them are selected in at least "
            f"{FREQUENT:.0%} of {params['n_scored_draws']:,} draws"
        )
    if "replication" in params:
        facts["replication"] = (
            f"two disjoint halves share {params['replication']:.0%} of their lists"
        )
    names = selection.genes.index.to_numpy()
    if symbols is not None:
        names = np.where(symbols.isna(), names, symbols)
    facts["top genes"] = ", ".join(map(str, names[top[:GENES_SHOWN]])) or "none"
    return facts


def print_facts(facts: dict[str, str]) -> None:
    width = max(map(len, facts)) + 2
    for label, text in facts.items():
        # Names come from the file, and must not steer the terminal.
        print(label.ljust(width) + "".join(filter(str.isprintable, text)))
