"""Several flavors or settings side by side. Their scores are never averaged."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.api import opened
from glp_gpu.flavors import USUAL_FLAVORS, Flavor, flavor_of
from glp_gpu.results.selection import Selection
from glp_gpu.workflow.problem import Request, check_option_names, resolve
from glp_gpu.workflow.solving import solve


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """How far several methods agree.

    Attributes
    ----------
    selections
        Each method's `Selection`, by its label.
    overlap
        Methods × methods: the number of genes that both select.
    rank_correlation
        Methods × methods: Spearman's correlation of their scores, over the genes that both score.
    genes
        One row a gene: whether each method selects it, and `n_methods`, how many do.
    """

    selections: dict[str, Selection]
    overlap: pd.DataFrame
    rank_correlation: pd.DataFrame
    genes: pd.DataFrame

    def __repr__(self) -> str:
        by_all = int((self.genes["n_methods"] == len(self.selections)).sum())
        return f"Genes in common ({by_all:,} are selected by all):\n{self.overlap.to_string()}"


def compare(
    data: Any,
    flavors: Iterable[str | Flavor] | Mapping[str, str | Flavor] = USUAL_FLAVORS,
    **options: Any,
) -> Comparison:
    """Run several flavors or settings, sharing the first pass, and compare their lists.

    `flavors` lists names or objects such as `GLP(span=0.2)`, or maps your own labels to them. The
    other options are those of `select`, and apply to all.
    """
    check_option_names(options)
    labelled = _labelled(flavors)
    with opened(data, options.get("genes_in")) as dataset:
        results = solve(dataset, resolve(dataset, Request(**options)), list(labelled.values()))
    return comparison_of(dict(zip(labelled, results, strict=True)))


def comparison_of(selections: dict[str, Selection]) -> Comparison:
    """Compare selections over the same genes."""
    labels, tables = list(selections), [selection.genes for selection in selections.values()]
    chosen = np.stack([table["highly_variable"].to_numpy() for table in tables], axis=1)
    genes = pd.DataFrame(chosen, index=tables[0].index, columns=labels)
    genes["n_methods"] = chosen.sum(axis=1)
    overlap = chosen.T.astype(np.int64) @ chosen

    scores = pd.DataFrame(np.stack([t["hvg_score"].to_numpy(np.float32) for t in tables], axis=1))
    # Without the genes that none scores, pandas can rank each column once and not once a pair.
    correlation = scores.dropna(how="all").corr("spearman").to_numpy(copy=True)
    np.fill_diagonal(correlation, 1.0)
    overlap, correlation = (pd.DataFrame(each, labels, labels) for each in (overlap, correlation))
    return Comparison(selections, overlap, correlation, genes)


def label_of(flavor: Flavor) -> str:
    """The flavor's name, with the options that are not its defaults."""
    options: Any = flavor
    changed = [
        f"{field.name}={getattr(value, '__name__', value)}"
        for field in fields(options)
        if (value := getattr(flavor, field.name)) != field.default
    ]
    return f"{flavor.name}({', '.join(changed)})" if changed else flavor.name


def _labelled(flavors: Iterable[str | Flavor] | Mapping[str, str | Flavor]) -> dict[str, Flavor]:
    if isinstance(flavors, Mapping):
        pairs = [(str(label), flavor_of(flavor)) for label, flavor in flavors.items()]
    else:
        listed = [flavors] if isinstance(flavors, str | Flavor) else flavors
        pairs = [(label_of(flavor), flavor) for flavor in map(flavor_of, listed)]
    labels = [label for label, _ in pairs]
    if len(labels) < 2:
        raise ValueError("`flavors` must list at least two flavors or settings.")
    if len({*labels, "n_methods"}) <= len(labels):
        raise ValueError(
            f"`flavors` needs distinct labels, but has {labels}. A dict can name them."
        )
    return dict(pairs)
