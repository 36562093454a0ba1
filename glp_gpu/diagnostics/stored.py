"""A selection and its options, read back from an annotated AnnData."""

import re
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.flavors import FLAVORS
from glp_gpu.options import Eligibility
from glp_gpu.problem import Request
from glp_gpu.selection import COLUMNS, Selection

FINGERPRINT = re.compile(r"(array of shape|function) .*, sha256 [0-9a-f]{16}")


def selection_of(holder: Any) -> Selection:
    """A `Selection` as it is, or the one that `highly_variable_genes` wrote to an AnnData."""
    if isinstance(holder, Selection):
        return holder
    if not (hasattr(holder, "var") and hasattr(holder, "uns")):
        raise ValueError(
            "Expected a `Selection`, or an AnnData annotated by `glp.highly_variable_genes`, "
            f"but got a {type(holder).__name__}."
        )
    var = holder.var if isinstance(holder.var, pd.DataFrame) else holder.var.to_memory()
    needed = {"highly_variable", "highly_variable_rank", "hvg_score", "hvg_eligible"}
    if "call" not in holder.uns.get("hvg", ()) or not needed <= set(var.columns):
        raise ValueError(
            "This AnnData holds no selection by glp_gpu: run `glp.highly_variable_genes` on it."
        )
    genes = var[[name for name in COLUMNS if name in var.columns]]
    selected = np.flatnonzero(genes["highly_variable"].to_numpy(bool))
    ranks = genes["highly_variable_rank"].to_numpy(float)[selected]
    return Selection(genes, selected[np.argsort(ranks, kind="stable")], _plain(holder.uns["hvg"]))


def _plain(value: Any) -> Any:
    """Lists and numbers come back from a file as NumPy's."""
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    return np.asarray(value).tolist() if hasattr(value, "dtype") else value


def options_of(selection: Selection) -> dict[str, Any]:
    """The arguments of `select` that repeat a selection, without its draws."""
    if selection.options:
        return selection.options | {"stability": None}
    params = selection.params
    # The file may have moved to another machine, and the counts from X to a layer or to `raw`.
    left_out = {"stability", "device"} | ({"use_raw"} if params["matrix"] == "X" else set())
    names = [field.name for field in fields(Request) if field.name not in left_out]
    options = {name: params[name] for name in names if name in params}
    flavor_options = params.get("flavor_options", {})
    for name, value in (options | flavor_options).items():
        if isinstance(value, str) and FINGERPRINT.fullmatch(value):
            raise ValueError(
                f"The selection cannot be repeated from `uns`, which holds only a hash of `{name}` "
                f"({value}). Make it again with `glp.select`, and pass that `Selection`."
            )
    return options | {
        "flavor": FLAVORS[params["flavor"]](**flavor_options),
        "eligibility": Eligibility(**params["eligibility"]),
    }
