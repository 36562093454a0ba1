"""The `var` table of formats that give each gene an id and a symbol."""

import re
from typing import Any

import numpy as np
import pandas as pd

#: What tools write where they have no id. CellBender numbers its own.
NO_ID = re.compile(r"|NA|N/A|nan|NaN|None|NA_\d+")
#: A 10x probe is named `gene id|symbol|hash`.
PROBE_ID = re.compile(r"[^|]+\|[^|]+\|[0-9a-f]{7}")
PROBE_LEVEL = (
    "it counts probes, several for each gene. "
    "Use the feature_bc_matrix that Cell Ranger wrote beside it, which counts genes"
)


def gene_names(ids: Any, symbols: Any) -> pd.Index:
    """Each gene's id, or its symbol if it has none."""
    if symbols is not None and any(lacking := [bool(NO_ID.fullmatch(name)) for name in ids]):
        ids = np.where(lacking & pd.notna(np.asarray(symbols)), symbols, ids)
    return pd.Index(ids)


def refuse_probes(ids: Any) -> None:
    if len(ids) and all(map(PROBE_ID.fullmatch, ids[:20])):
        raise ValueError(PROBE_LEVEL)
