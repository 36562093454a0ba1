"""The user's arguments, checked and resolved against the data."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.backends import backend_for
from glp_gpu.common import limits
from glp_gpu.common.arrays import HostArray, is_on_gpu, to_host
from glp_gpu.common.coverage import Coverage
from glp_gpu.options import Eligibility, Stability, is_integer, is_number, require
from glp_gpu.sampling.design import Design, Output
from glp_gpu.sampling.planning import Labels, make_design
from glp_gpu.sources.base import Dataset
from glp_gpu.statistics.counts import Counts
from glp_gpu.statistics.passes import PassSettings
from glp_gpu.workflow.matrix_choice import RAW, choose_matrix, columns_in_raw
from glp_gpu.workflow.ranking import Cut

GENE_TYPES = ["Gene Expression", "GEX"]
OTHER_10X_TYPES = [
    "Antibody Capture",
    "Antigen Capture",
    "CRISPR Guide Capture",
    "Custom",
    "Multiplexing Capture",
    "Peaks",
]


@dataclass(frozen=True, eq=False)
class Request:
    """The options of `select` that do not depend on the flavor."""

    n_top_genes: int = 1000
    min_score: float | None = None
    layer: str | None = None
    use_raw: bool | None = None
    batch_key: Any = None
    mask_obs: Any = None
    mask_var: Any = None
    include: Any = None
    eligibility: Eligibility = Eligibility()  # noqa: RUF009 (it is frozen)
    stability: Stability | None = None
    check_values: bool = True
    device: str = "auto"

    def __post_init__(self) -> None:
        n, least, stability = self.n_top_genes, self.min_score, self.stability
        require(is_integer(n) and n > 0, "n_top_genes", "a whole number above 0", n)
        require(least is None or is_number(least), "min_score", "a number", least)
        devices = ("auto", "cpu", "gpu")
        require(self.device in devices, "device", "'auto', 'cpu' or 'gpu'", self.device)
        is_rule = isinstance(self.eligibility, Eligibility)
        require(is_rule, "eligibility", "a `glp.Eligibility`", self.eligibility)
        is_plan = stability is None or isinstance(stability, Stability)
        require(is_plan, "stability", "a `glp.Stability`", stability)
        if isinstance(self.include, Iterator):  # so that the selection can be repeated
            object.__setattr__(self, "include", list(self.include))
        if self.layer is not None and self.use_raw:
            raise ValueError("Pass either `layer` or `use_raw=True`, not both.")


class UnknownOptionError(ValueError, TypeError):
    """A keyword that `select` does not take."""


def check_option_names(options: dict[str, Any]) -> None:
    known = [field.name for field in fields(Request)]
    if unknown := [name for name in options if name not in known]:
        raise UnknownOptionError(
            f"There is no option `{unknown[0]}`. The options are {', '.join(known)}. A flavor's "
            "own go in its object, as in `flavor=glp.SeuratV3(span=0.5)`."
        )


@dataclass(frozen=True)
class Problem:
    request: Request
    matrix: str
    counts: Counts
    gene_names: pd.Index
    #: The genes that may be eligible (None: all).
    allowed: HostArray | None
    cut: Cut
    design: Design
    outputs: list[Output]
    #: None if every cell measures every gene.
    coverage: Coverage | None = None

    @property
    def n_voters(self) -> int:
        return int(self.design.group_voter[-1]) + 1

    @property
    def n_cells(self) -> int:
        return int(self.design.group_cells.sum())


def resolve(dataset: Dataset, request: Request) -> Problem:
    if request.device == "gpu":
        backend_for("gpu")  # refuse before reading anything
    matrix, source = choose_matrix(dataset, request.layer, request.use_raw, request.check_values)
    gene_names = dataset.names("var")
    n_cells, n_genes = source.shape[0], len(gene_names)
    if not (n_cells and n_genes):
        raise ValueError(f"The matrix is empty: {n_cells:,} cells × {n_genes:,} genes.")
    limits.check_limit(n_cells, limits.MAX_CELLS, "cells")
    limits.check_limit(source.shape[1], limits.MAX_GENES, "genes")
    columns = columns_in_raw(gene_names, dataset.names("raw/var")) if matrix == RAW else None

    is_gene = _gene_expression(dataset)
    counted = is_gene
    if is_gene is not None and columns is not None:
        counted = np.ones(source.shape[1], bool)
        counted[columns] = is_gene
    masks = [is_gene, _unfiltered(dataset), _mask(dataset, "var", request.mask_var, n_genes)]
    given = [mask for mask in masks if mask is not None]
    allowed = np.logical_and.reduce(given) if given else None

    cells, stability = _mask(dataset, "obs", request.mask_obs, n_cells), request.stability
    batches = _labels(dataset, "batch_key", request.batch_key, n_cells, cells)
    donors = _labels(dataset, "by", stability and stability.by, n_cells, cells)
    if batches is not None:
        limits.check_limit(len(batches.names), limits.MAX_BATCHES, "batches")

    device = request.device if request.device != "auto" else "gpu" if source.on_gpu else "cpu"
    settings = PassSettings(f"The matrix {matrix}", source.shape, device, counted)
    forced = _forced(request.include, gene_names, request.n_top_genes)
    design, outputs = make_design(n_cells, cells, batches, donors, stability)
    return Problem(
        request=request,
        matrix=matrix,
        counts=Counts(source, settings, columns, bool(request.check_values)),
        gene_names=gene_names,
        allowed=allowed,
        cut=Cut(min(int(request.n_top_genes), n_genes), request.min_score, forced),
        design=design,
        outputs=outputs,
    )


def _column(dataset: Dataset, table: str, option: str, value: Any, length: int) -> pd.Series:
    """A column by its name, or given as values."""
    if isinstance(value, str):
        return dataset.column(table, value)
    value = to_host(value) if is_on_gpu(value) else value
    if np.shape(value) != (length,):
        unit = "cells" if table == "obs" else "genes"
        raise ValueError(
            f"`{option}` must be a column name, or one value for each of the {length:,} {unit}, "
            f"but its shape is {np.shape(value)}."
        )
    if isinstance(value, pd.Series) and not pd.api.types.is_integer_dtype(value.index):
        names = dataset.names(table)
        if not value.index.equals(names) and value.index.isin(names).all():
            raise ValueError(f"`{option}` is a Series in another order than `{table}`: reindex it.")
    return pd.Series(value, copy=False)


def _mask(dataset: Dataset, table: str, value: Any, length: int) -> HostArray | None:
    if value is None:
        return None
    option = f"mask_{table}"
    column = _column(dataset, table, option, value, length)
    if column.dtype != bool:
        values = column.astype(object)
        if n_missing := int(values.isna().sum()):
            raise ValueError(f"`{option}` has {n_missing:,} missing values.")
        if pd.api.types.infer_dtype(values) != "boolean":
            raise ValueError(f"`{option}` must be boolean, not {column.dtype}.")
    mask: HostArray = column.to_numpy(bool)
    if not mask.any():
        raise ValueError(f"`{option}` is False everywhere, which leaves nothing to select from.")
    return mask


def _labels(
    dataset: Dataset, option: str, value: Any, n_cells: int, cells: HostArray | None
) -> Labels | None:
    if value is None:
        return None
    column = _column(dataset, "obs", option, value, n_cells)
    codes, names = pd.factorize(column if cells is None else column.iloc[cells])
    if n_missing := int(np.count_nonzero(codes < 0)):
        raise ValueError(
            f"{n_missing:,} cells have a missing `{option}` label. "
            "Label them, or leave them out with `mask_obs`."
        )
    return Labels(codes, [str(name) for name in names])


def _gene_expression(dataset: Dataset) -> HostArray | None:
    """The genes among 10x features, if there are antibodies, guides or peaks beside them."""
    if "feature_types" not in dataset.columns("var"):
        return None
    types = dataset.column("var", "feature_types")
    is_gene: HostArray = types.isin(GENE_TYPES).to_numpy(bool)
    is_known = is_gene.any() or types.isin(OTHER_10X_TYPES).any()
    return is_gene if is_known and not is_gene.all() else None


def _unfiltered(dataset: Dataset) -> HostArray | None:
    """The genes that CELLxGENE has not blanked in the normalised matrix."""
    if "feature_is_filtered" not in dataset.columns("var"):
        return None
    filtered: HostArray = dataset.column("var", "feature_is_filtered").isin([True]).to_numpy(bool)
    return ~filtered


def _forced(include: Any, gene_names: pd.Index, n_top_genes: int) -> HostArray | None:
    if include is None:
        return None
    names = pd.Index(list(include) if pd.api.types.is_list_like(include) else [include])
    if len(unknown := names[~names.isin(gene_names)]):
        shown = ", ".join(map(repr, unknown[:10].tolist()))
        raise ValueError(f"`include` has {len(unknown):,} names that are no genes here: {shown}.")
    forced: HostArray = gene_names.isin(names)
    if forced.sum() > n_top_genes:
        raise ValueError(
            f"`include` names {forced.sum():,} genes, more than `n_top_genes` ({n_top_genes:,})."
        )
    return forced
