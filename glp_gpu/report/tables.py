"""The diagnosis's tables as headings and text."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glp_gpu.common.families import Family
from glp_gpu.diagnostics import Diagnosis
from glp_gpu.diagnostics.answer import SAFE_FREQUENCY
from glp_gpu.diagnostics.families import MEANINGS

WHOLE, SHORT, SHARE, TEXT = "{:,.0f}", "{:.3g}", "{:.2f}", "{}"
SCORE, PERCENT = "{:z,.3f}", "{:.0%}"
#: The columns that are shown, in order, each with its heading and format.
COLUMNS = {
    "gene": ("Gene", TEXT),
    "rank": ("Rank", WHOLE),
    "identifier": ("Identifier", TEXT),
    "reason": ("In the list?", TEXT),
    "hvg_score": ("Score", SCORE),
    "neighbor_score": ("Neighbour score", "{:z.2f}"),
    "means": ("Mean count", SHORT),
    "positive_ratio": ("Positive ratio", SHORT),
    "n_cells": ("Detecting cells", WHOLE),
    "highly_variable_nbatches": ("Votes", WHOLE),
    "selection_frequency": ("Selection frequency", SHARE),
    "eligible_frequency": ("Eligible frequency", SHARE),
    "notes": ("Notes", TEXT),
    "highest": ("Band up to", SHORT),
    "family": ("Family", TEXT),
    "n_eligible": ("Eligible", WHOLE),
    "n_genes": ("Genes", WHOLE),
    "n_selected": ("Selected", WHOLE),
    "genes": ("Genes", TEXT),
    "offset": ("Offset", "{:+z.2f}"),
    "spread": ("Spread", SHARE),
    "fits": ("Fits", TEXT),
    "alternative": ("Alternative", TEXT),
    "n_shared": ("Genes kept", WHOLE),
    "rank_correlation": ("Rank correlation", "{:z.2f}"),
    "confirmed": ("Confirmed", PERCENT),
    "n_top_genes": ("Length of the list", WHOLE),
    "replication": ("Shared by two halves", PERCENT),
    "carried_by": ("Carried by", TEXT),
    "zero_in": ("All zero in", TEXT),
    "n_zero_batches": ("Such batches", WHOLE),
    "first_cell": ("Cell", TEXT),
    "first_count": ("Count", "{:,.6g}"),
    "second_cell": ("Second cell", TEXT),
    "second_count": ("Count", "{:,.6g}"),
    "rank_without": ("Rank without", WHOLE),
    "duplicate_of": ("Near-duplicate of", TEXT),
    "its_rank": ("Its rank", WHOLE),
    "correlation": ("Correlation", "{:.3f}"),
}


class Table(NamedTuple):
    headings: list[str]
    is_text: list[bool]
    rows: list[tuple[str, ...]]


def tables(diagnosis: Diagnosis) -> dict[str, Table]:
    passing = diagnosis.filter.drop(columns="selection_frequency")
    frames = {
        "filter": passing[passing["eligible_frequency"] < SAFE_FREQUENCY],
        "trend": diagnosis.trend.assign(fits=np.where(diagnosis.trend["fits"], "yes", "no")),
        "sensitivity": diagnosis.sensitivity.drop(columns="n_cells"),
        "influence": diagnosis.influence.drop(columns="carried_by"),
        "batches": diagnosis.batches,
        "families": diagnosis.families.rename(lambda name: MEANINGS[Family[name]][0]),
        "replication": diagnosis.replication,
        "redundancy": diagnosis.redundancy,
        "genes": _gene_table(diagnosis),
        "others": _other_genes(diagnosis),
    }
    return {name: _as_text(frame.reset_index()) for name, frame in frames.items()}


def _gene_table(diagnosis: Diagnosis) -> pd.DataFrame:
    selection = diagnosis.selection
    genes = selection.genes.iloc[selection.top]
    notes: list[list[str]] = [[] for _ in selection.top]
    for rank in np.flatnonzero(genes.index.isin(selection.params.get("include", []))):
        notes[rank].append("forced")
    for rank, n_cells in diagnosis.influence[["rank", "carried_by"]].to_numpy():
        notes[rank].append(f"carried by {'one cell' if n_cells == 1 else 'two cells'}")
    for rank, voter in diagnosis.batches[["rank", "carried_by"]].dropna().to_numpy():
        notes[int(rank)].append(f"carried by the batch {voter}")
    for rank, other in diagnosis.redundancy[["rank", "duplicate_of"]].to_numpy():
        notes[rank].append(f"near-duplicate of {other}")

    columns: dict[str, Any] = {}
    if not diagnosis.gene_names.equals(selection.genes.index):
        columns["identifier"] = genes.index.to_numpy()
    columns |= {name: genes[name].to_numpy() for name in genes.columns}
    columns["neighbor_score"] = diagnosis.confirmation["neighbor_score"].to_numpy()
    return diagnosis.filter.assign(**columns, notes=list(map("; ".join, notes)))


def _other_genes(diagnosis: Diagnosis) -> pd.DataFrame:
    """Every gene that is not selected, best first, with the reason."""
    selection = diagnosis.selection
    explained = selection.explain()
    columns = {name: explained[name].to_numpy() for name in ("rank", "reason", "positive_ratio")}
    columns["hvg_score"] = explained["score"].to_numpy()
    columns["neighbor_score"] = diagnosis.neighbor_scores.to_numpy()
    if "votes" in explained:
        columns["highly_variable_nbatches"] = explained["votes"].to_numpy()
    if (drawn := diagnosis.with_draws) is not None:
        columns["selection_frequency"] = drawn.genes["hvg_selection_frequency"].to_numpy()
    if not diagnosis.gene_names.equals(selection.genes.index):
        columns["identifier"] = selection.genes.index.to_numpy()
    table = pd.DataFrame(columns, diagnosis.gene_names.rename("gene"))
    return table[~explained["selected"].to_numpy(bool)].sort_values("rank", kind="stable")


def _as_text(frame: pd.DataFrame) -> Table:
    shown = {name: layout for name, layout in COLUMNS.items() if name in frame}
    cells = (
        ["–" if pd.isna(value) else pattern.format(value) for value in frame[name].tolist()]
        for name, (_, pattern) in shown.items()
    )
    return Table(
        headings=[heading for heading, _ in shown.values()],
        is_text=[pattern == TEXT for _, pattern in shown.values()],
        rows=list(zip(*cells, strict=True)),
    )
