"""Finding the raw counts among a data set's matrices."""

import logging

import numpy as np
import pandas as pd

from glp_gpu.backends.contracts.passes import Fault
from glp_gpu.common.arrays import HostArray
from glp_gpu.sources.base import Dataset, Source
from glp_gpu.statistics.faults import VALUE_FAULTS, fault_of_sample, way_out

RAW = "raw/X"
USUAL_PLACES = ("X", "layers/counts", RAW)
#: ln(1 + v) stays below this even for counts per million.
LARGEST_LOGGED = 14

logger = logging.getLogger("glp_gpu")


def choose_matrix(
    dataset: Dataset, layer: str | None, use_raw: bool | None, check_values: bool
) -> tuple[str, Source]:
    present = dataset.matrix_names
    listing = f"The matrices here: {', '.join(present) or 'none'}."
    if layer is not None or use_raw:
        name = RAW if use_raw else f"layers/{layer}"
        if name not in present:
            missing = "`raw` matrix" if use_raw else f"layer {layer!r}"
            raise KeyError(f"There is no {missing}. {listing}")
        return name, dataset.matrix(name)

    names = [name for name in USUAL_PLACES if name in present and (name != RAW or use_raw is None)]
    if not names:
        raise ValueError(f"There is no X to take counts from, and no layer 'counts'. {listing}")
    if len(present) == 1:  # nothing to choose, and the pass checks every value
        return names[0], dataset.matrix(names[0])

    faults: dict[str, Fault] = {}
    for name in names:
        source = dataset.matrix(name)
        values = source.first_values()
        faults[name] = fault_of_sample(values)
        admitted = not check_values and faults[name] == Fault.FRACTIONAL
        if not faults[name] or (admitted and values.max() > LARGEST_LOGGED):
            logger.info("Taking the counts from %s.", name)
            return name, source
    fractional = [name for name, fault in faults.items() if fault == Fault.FRACTIONAL]
    if fractional and not check_values:
        logger.info("Taking the counts from %s.", fractional[0])
        return fractional[0], dataset.matrix(fractional[0])
    found = "; ".join(f"{name} holds {VALUE_FAULTS[fault]}" for name, fault in faults.items())
    advice = way_out(Fault.FRACTIONAL if fractional else 0)
    raise ValueError(f"Found no raw counts: {found}. {advice} {listing}")


def columns_in_raw(genes: pd.Index, raw_genes: pd.Index) -> HostArray | None:
    """Each gene's column in `raw`, or None if they are the same. Repeated names pair in order."""
    if genes.equals(raw_genes):
        return None
    if genes.is_unique and raw_genes.is_unique:
        columns: HostArray = raw_genes.get_indexer(genes)
    else:
        columns = _numbered(raw_genes).get_indexer(_numbered(genes))
        repeats = raw_genes.value_counts().reindex(genes).to_numpy()
        if len(unclear := genes[repeats > genes.value_counts().reindex(genes).to_numpy()]):
            raise ValueError(
                f"`raw` has more genes named {unclear[0]!r} than `var`, so they cannot be paired. "
                "Select on `adata.raw.to_adata()` instead."
            )
    if len(missing := genes[columns < 0]):
        raise ValueError(
            f"{len(missing):,} genes of `var` are not in `raw`, such as {missing[0]!r}. "
            "If they were renamed, select on `adata.raw.to_adata()` instead."
        )
    return columns.astype(np.int64)


def _numbered(names: pd.Index) -> pd.MultiIndex:
    values = pd.Series(names.to_numpy())
    return pd.MultiIndex.from_arrays([values, values.groupby(values).cumcount()])
