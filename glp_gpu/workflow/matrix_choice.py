"""Finding the raw counts among a data set's matrices."""

import logging
from typing import NamedTuple

import numpy as np
import pandas as pd

from glp_gpu.backends.contracts.passes import Fault
from glp_gpu.common.arrays import HostArray
from glp_gpu.common.coverage import Coverage
from glp_gpu.sources.base import Dataset, Source
from glp_gpu.sources.gene_alignment import numbered
from glp_gpu.sources.parts import Parts
from glp_gpu.statistics.faults import VALUE_FAULTS, fault_of_sample
from glp_gpu.workflow.scales import Scale, advice_for, scale_of

RAW = "raw/X"
USUAL_PLACES = ("X", "layers/counts", RAW)
#: ln(1 + v) stays below this even for counts per million.
LARGEST_LOGGED = 14

logger = logging.getLogger("glp_gpu")


class Choice(NamedTuple):
    name: str
    source: Source
    #: Each gene's column, where the matrix has other columns than `var` has rows.
    columns: HostArray | None
    #: Whether the passes refuse fractional values.
    whole_numbers: bool
    coverage: Coverage | None = None
    parts: list[str] | None = None


def choose_matrix(
    dataset: Dataset, layer: str | None, use_raw: bool | None, check_values: bool
) -> Choice:
    if isinstance(dataset, Parts):
        joined = dataset.joined(
            (layer, use_raw, check_values),
            lambda part: _find(part, layer, use_raw, check_values)[0],
        )
        return Choice(
            joined.name,
            joined,
            joined.columns,
            bool(check_values),
            joined.coverage,
            dataset.part_names,
        )
    name, source, whole_numbers = _find(dataset, layer, use_raw, check_values)
    columns = (
        columns_in_raw(dataset.names("var"), dataset.names("raw/var")) if name == RAW else None
    )
    return Choice(name, source or dataset.matrix(name), columns, whole_numbers)


def _find(
    dataset: Dataset, layer: str | None, use_raw: bool | None, check_values: bool
) -> tuple[str, Source | None, bool]:
    """The matrix, its source if that had to be opened, and whether it must hold whole numbers."""
    present, strict = dataset.matrix_names, bool(check_values)
    listing = f"The matrices here: {', '.join(present) or 'none'}."
    if layer is not None or use_raw:
        name = RAW if use_raw else f"layers/{layer}"
        if name not in present:
            missing = "`raw` matrix" if use_raw else f"layer {layer!r}"
            raise KeyError(f"There is no {missing}. {listing}")
        return name, None, strict
    names = [name for name in USUAL_PLACES if name in present and (name != RAW or use_raw is None)]
    if not names:
        raise ValueError(f"There is no X to take counts from, and no layer 'counts'. {listing}")
    if len(present) == 1:  # nothing to choose, and the pass checks every value
        return names[0], None, strict
    sources: dict[str, Source] = {}
    faults: dict[str, Fault] = {}
    for name in names:
        sources[name] = dataset.matrix(name)
        faults[name] = fault_of_sample(sources[name].first_values())
        if not faults[name]:
            logger.info("Taking the counts from %s.", name)
            # If it turns fractional further on, another matrix of whole counts is the better one.
            others = names[len(faults) :]
            return name, sources[name], strict or bool(_starting_with_counts(dataset, others))
    fractional = [name for name, fault in faults.items() if fault == Fault.FRACTIONAL]
    if fractional and not strict:
        name = min(fractional, key=lambda each: _rank_of(sources[each]))
        logger.info("Taking the counts from %s.", name)
        return name, sources[name], False
    found = "; ".join(f"{name} holds {VALUE_FAULTS[fault]}" for name, fault in faults.items())
    best = min(fractional, key=lambda each: _rank_of(sources[each]), default=None)
    advice = way_to_counts(dataset, names, best)
    raise ValueError(f"Found no raw counts: {found}. {advice} {listing}")


def _rank_of(source: Source) -> tuple[bool, bool]:
    """Fractional counts come before normalised values, and logged ones last."""
    is_counts = scale_of(source) is Scale.FRACTIONAL
    return not is_counts, bool(source.first_values().max() <= LARGEST_LOGGED)


def _starting_with_counts(dataset: Dataset, names: list[str]) -> list[str]:
    return [name for name in names if not fault_of_sample(dataset.matrix(name).first_values())]


def way_to_counts(dataset: Dataset, refused: list[str], fractional: str | None) -> str:
    """What to do when some matrices hold no counts, one of them perhaps for its fractions."""
    others = [name for name in dataset.matrix_names if name not in refused]
    scale = None if fractional is None else scale_of(dataset.matrix(fractional))
    if better := _starting_with_counts(dataset, others):
        name = min(better, key=lambda each: each not in USUAL_PLACES)
        option = "use_raw=True" if name == RAW else f"layer={name.removeprefix('layers/')!r}"
        action = "leave out `layer` and `use_raw`" if name == "X" else f"pass `{option}`"
        advice = f"{name} starts with whole counts: {action}."
        if scale is not Scale.FRACTIONAL or _starting_with_counts(dataset, refused):
            return advice
    else:
        advice = "Raw counts are needed: pass them, or point to them with `layer` or `use_raw`."
    return (
        advice
        if scale is None or fractional is None
        else f"{advice} {advice_for(scale, fractional)}"
    )


def columns_in_raw(genes: pd.Index, raw_genes: pd.Index) -> HostArray | None:
    """Each gene's column in `raw`, or None if they are the same. Repeated names pair in order."""
    if genes.equals(raw_genes):
        return None
    if genes.is_unique and raw_genes.is_unique:
        columns: HostArray = raw_genes.get_indexer(genes)
    else:
        columns = numbered(raw_genes).get_indexer(numbered(genes))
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
