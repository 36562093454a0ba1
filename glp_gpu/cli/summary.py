"""What a command says about a selection, on one screen."""

from collections.abc import Hashable
from typing import TextIO

import numpy as np

from glp_gpu import Selection
from glp_gpu.sources.symbols import as_symbols, symbols_or_names

GENES_SHOWN, GROUPS_SHOWN = 10, 30
#: The selection frequency from which the summary counts a gene.
FREQUENT = 0.8


def describe(selection: Selection) -> dict[str, str]:
    params, top = selection.params, selection.top
    method = params["flavor"]
    if isinstance(span := params.get("span"), float):
        method += f", span {span:.3g}"
    size = f"{params['n_cells']:,} cells × {params['n_genes']:,} genes"
    facts = {
        "counts": f"{params['matrix']}, {size}",
        "method": f"{method}, on the {params['device'].upper()}",
    }
    if "parts" in params:
        facts["counts"] += f", in {len(params['parts']):,} parts"
    if "n_batches" in params:
        facts["batches"] = (
            f"{params['n_batches']:,} by {' and '.join(np.atleast_1d(params['batch_key']))}"
        )
        if pooled := params.get("pooled_batches"):
            facts["batches"] += f", {len(pooled):,} of them pooled"
        if skipped := params.get("skipped_batches"):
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
    facts["top genes"] = _best_names(selection, GENES_SHOWN)
    return facts


def describe_groups(selections: dict[Hashable, Selection]) -> dict[str, str]:
    facts = {
        "groups": f"{len(selections):,}, by {next(iter(selections.values())).params['flavor']}"
    }
    for label, selection in list(selections.items())[:GROUPS_SHOWN]:
        sizes = f"{len(selection.top):,} genes from {selection.params['n_cells']:,} cells"
        facts[f"  {label}"] = f"{sizes}: {_best_names(selection, GENES_SHOWN // 2)}"
    return facts


def _best_names(selection: Selection, count: int) -> str:
    best = selection.genes.iloc[selection.top[:count]]
    symbols = as_symbols(best["gene_symbol"]) if "gene_symbol" in best else None
    return ", ".join(map(str, symbols_or_names(best.index, symbols))) or "none"


def print_facts(facts: dict[str, str], stream: TextIO | None = None) -> None:
    width = max(map(len, facts)) + 2
    for label, text in facts.items():
        # Names come from the file, and must not steer the terminal.
        print("".join(filter(str.isprintable, label.ljust(width) + text)), file=stream)
