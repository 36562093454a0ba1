"""`measured`: which genes each batch of an already joined matrix has."""

from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import HostArray
from glp_gpu.common.coverage import Coverage
from glp_gpu.sampling.census import Labels
from glp_gpu.sources.base import Dataset
from glp_gpu.workflow.columns import JOINT
from glp_gpu.workflow.named_genes import listing


def coverage_of(
    dataset: Dataset, measured: Any, keys: list[Labels], mask: HostArray | None
) -> Coverage | None:
    """`keys` holds the batches, and then each of the columns that they are made of."""
    if not keys:
        raise ValueError("`measured` has a column for each batch, so it needs `batch_key`.")
    table, headings = measured_table(dataset, measured, dataset.names("var"))
    lacking: list[list[str]] = []
    for labels in keys:
        used = np.unique(labels.codes if mask is None else labels.codes[mask])
        names = labels.names(used := used[used >= 0])
        # As `extract` must spell them.
        names = [name if name in headings else name.replace("/", "_") for name in names]
        columns = np.zeros(len(labels.values) + 1, np.int64)
        columns[used] = headings.get_indexer(names)
        lacking.append([name for name in names if name not in headings])
        if not lacking[-1]:
            return Coverage.of(columns[labels.codes], table.T, has_fillers=True)
    raise ValueError(f"`measured` has no column for the batches {listing(min(lacking, key=len))}.")


def measured_table(dataset: Dataset, measured: Any, genes: pd.Index) -> tuple[HostArray, pd.Index]:
    """Genes × batches, and the batches' names."""
    frame = dataset.varm(measured) if isinstance(measured, str) else measured
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(
            "`measured` must be a DataFrame of genes × batches, or the key of one in `varm`, so "
            f"that its columns name the batches, but it is a {type(frame).__name__}."
        )
    headings = pd.Index(
        [JOINT.join(map(str, each)) if isinstance(each, tuple) else str(each) for each in frame]
    )
    if not headings.is_unique:
        raise ValueError(f"`measured` has several columns {headings[headings.duplicated()][0]!r}.")
    return _by_gene(frame, genes), headings


def _by_gene(frame: pd.DataFrame, genes: pd.Index) -> HostArray:
    by_position = isinstance(frame.index, pd.RangeIndex) and len(frame) == len(genes)
    if not (by_position or frame.index.equals(genes)):
        if len(unknown := genes[~genes.isin(frame.index)]):
            raise ValueError(f"`measured` has no row for the genes {listing(unknown.tolist())}.")
        if not frame.index.is_unique:
            raise ValueError("`measured` repeats gene names, so it must be in the order of `var`.")
        frame = frame.reindex(genes)
    if not frame.isin([0, 1]).to_numpy(bool).all():
        raise ValueError("`measured` must hold only True and False, and no missing value.")
    table: HostArray = frame.to_numpy(bool)
    return table
