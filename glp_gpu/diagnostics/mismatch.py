"""Why a selection does not repeat on the data that it is diagnosed with."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from glp_gpu.results.selection import Selection
from glp_gpu.sources import Dataset

OTHER_DATA = "This is not the data that the selection was made from"
#: Wide enough for another device's arithmetic.
TOLERANCE = 1e-5


def unrepeatable(refusal: Exception) -> ValueError:
    reason = refusal.args[0] if isinstance(refusal, KeyError) else refusal
    return ValueError(f"The selection cannot be repeated on this data. {reason}")


def check_genes(names: pd.Index, selection: Selection) -> None:
    n_genes = selection.params["n_genes"]
    if len(names) != n_genes or len(selection.genes) != n_genes:
        found = len(names) if len(names) != n_genes else len(selection.genes)
        raise ValueError(
            f"{OTHER_DATA}: that had {n_genes:,} genes, not {found:,}. "
            "Diagnose a selection before subsetting to it."
        )


def check_results(dataset: Dataset, repeated: Selection, selection: Selection) -> None:
    then, now = selection.params["n_cells"], repeated.params["n_cells"]
    if then != now:
        raise ValueError(f"{OTHER_DATA}: that used {then:,} cells, not {now:,}.")
    is_old = selection.params["version"] == "0.1.0"
    if n_genes := _n_differing(repeated, selection, "means", 0):
        if is_old:
            _blame_release(list(_changed_matrix(repeated, selection)))
        raise ValueError(f"{OTHER_DATA}: the mean count differs for {n_genes:,} of the genes.")

    expected = repeated.genes["highly_variable"].to_numpy()
    if (least := selection.params.get("stability", {}).get("min_frequency")) is not None:
        expected = expected & (selection.genes["hvg_selection_frequency"].to_numpy() >= least)
    n_edited = int((expected != selection.genes["highly_variable"].to_numpy(bool)).sum())
    n_rescored = _n_differing(repeated, selection, "hvg_score", TOLERANCE)
    if is_old and (n_rescored or n_edited):
        _blame_release(list(_changed_rules(dataset, repeated, selection)))
    if n_rescored:
        raise ValueError(f"{OTHER_DATA}: the score differs for {n_rescored:,} of the genes.")
    if n_edited:
        raise ValueError(
            f"`highly_variable` has been changed for {n_edited:,} of the genes since the "
            "selection. Use `include` and `exclude` instead, which are recorded."
        )


def _n_differing(repeated: Selection, selection: Selection, column: str, floor: float) -> int:
    new, old = (result.genes[column].to_numpy(float) for result in (repeated, selection))
    return int((~np.isclose(new, old, TOLERANCE, floor, equal_nan=True)).sum())


def _blame_release(changes: list[str]) -> None:
    if changes:
        raise ValueError(
            "This list was made by glp_gpu 0.1.0, and the same options now give another: "
            f"{'; '.join(changes)}. Its plots still work. To diagnose it, select again with "
            "`glp.highly_variable_genes` and the options in `adata.uns['hvg']['call']`."
        )


def _changed_matrix(repeated: Selection, selection: Selection) -> Iterator[str]:
    then, now = selection.params["matrix"], repeated.params["matrix"]
    if then != now and not selection.params["check_values"]:
        yield f"the whole counts in {now} are preferred to the fractional values in {then}"


def _changed_rules(dataset: Dataset, repeated: Selection, selection: Selection) -> Iterator[str]:
    """The changes since 0.1.0 that can have touched this list."""
    params = selection.params
    is_batched = "batches" in params
    if is_batched:
        yield "batches have equal votes, not votes by their size, and small ones are pooled"
    least = params["eligibility"]["min_cells"]
    if 0 < least < 1 and (is_batched or least * params["n_cells"] <= 2):
        yield "a share for `min_cells` never means fewer than 3 cells"
    then, now = (each.genes["hvg_eligible"].to_numpy(bool) for each in (selection, repeated))
    if "feature_types" in dataset.columns("var") and (now & ~then).any():
        yield "features of unknown type in `feature_types` count as genes"
    if "feature_type" in dataset.columns("var") and repeated.params.get("n_other_features"):
        yield "features that `feature_type` marks as antibodies or the like are left out"
