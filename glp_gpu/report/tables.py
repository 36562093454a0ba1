"""The diagnosis's tables as headings and text."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glp_gpu.diagnostics import Diagnosis
from glp_gpu.diagnostics.filter import SAFE_FREQUENCY

WHOLE, SHORT, SHARE, TEXT = "{:,.0f}", "{:.3g}", "{:.2f}", "{}"
#: The columns that are shown, in order, each with its heading and format.
COLUMNS = {
    "rank": ("Rank", WHOLE),
    "gene": ("Gene", TEXT),
    "identifier": ("Identifier", TEXT),
    "hvg_score": ("Score", "{:,.2f}"),
    "means": ("Mean count", SHORT),
    "positive_ratio": ("Positive ratio", SHORT),
    "n_cells": ("Detecting cells", WHOLE),
    "highly_variable_nbatches": ("Batches", WHOLE),
    "selection_frequency": ("Selection frequency", SHARE),
    "eligible_frequency": ("Eligible frequency", SHARE),
    "notes": ("Notes", TEXT),
    "highest": ("Band up to", SHORT),
    "n_genes": ("Genes", WHOLE),
    "n_selected": ("Selected", WHOLE),
    "offset": ("Offset", "{:+z.2f}"),
    "spread": ("Spread", SHARE),
    "fits": ("Fits", TEXT),
    "alternative": ("Alternative", TEXT),
    "n_shared": ("Genes kept", WHOLE),
    "rank_correlation": ("Rank correlation", "{:z.2f}"),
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
        "sensitivity": diagnosis.sensitivity,
        "influence": diagnosis.influence,
        "redundancy": diagnosis.redundancy,
        "genes": _gene_table(diagnosis),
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
    for rank, other in diagnosis.redundancy[["rank", "duplicate_of"]].to_numpy():
        notes[rank].append(f"near-duplicate of {other}")

    columns: dict[str, Any] = {}
    if not diagnosis.gene_names.equals(selection.genes.index):
        columns["identifier"] = genes.index.to_numpy()
    columns |= {name: genes[name].to_numpy() for name in genes.columns}
    return diagnosis.filter.assign(**columns, notes=list(map("; ".join, notes)))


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
