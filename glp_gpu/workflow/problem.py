"""The user's arguments, checked and resolved against the data."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.backends import backend_for
from glp_gpu.common import limits
from glp_gpu.common.arrays import HostArray
from glp_gpu.common.coverage import Coverage
from glp_gpu.options import Eligibility, Stability, is_integer, is_number, require
from glp_gpu.results.standing import Reason
from glp_gpu.sampling.design import Design, Output
from glp_gpu.sampling.planning import Cells, make_plan
from glp_gpu.sources.base import Dataset
from glp_gpu.sources.symbols import symbol_column
from glp_gpu.statistics.counts import Counts
from glp_gpu.statistics.passes import PassSettings
from glp_gpu.workflow.columns import joint, labels_of, mask_of
from glp_gpu.workflow.features import blanked_genes, other_features
from glp_gpu.workflow.matrix_choice import Choice, choose_matrix
from glp_gpu.workflow.measured import coverage_of
from glp_gpu.workflow.named_genes import GeneNames
from glp_gpu.workflow.ranking import Cut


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
    exclude: Any = None
    gene_symbols: str | None = None
    measured: Any = None
    genes_in: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "stability", Stability.of(self.stability))
        n, least, stability = self.n_top_genes, self.min_score, self.stability
        require(is_integer(n) and n > 0, "n_top_genes", "a whole number above 0", n)
        require(least is None or is_number(least), "min_score", "a number", least)
        devices = ("auto", "cpu", "gpu")
        require(self.device in devices, "device", "'auto', 'cpu' or 'gpu'", self.device)
        is_axis = self.genes_in in (None, "rows", "columns")
        require(is_axis, "genes_in", "'rows' or 'columns'", self.genes_in)
        is_rule = isinstance(self.eligibility, Eligibility)
        require(is_rule, "eligibility", "a `glp.Eligibility`", self.eligibility)
        is_plan = stability is None or isinstance(stability, Stability)
        require(is_plan, "stability", "True or a `glp.Stability`", stability)
        for name in ("include", "exclude"):
            if isinstance(genes := getattr(self, name), Iterator):  # to be used more than once
                object.__setattr__(self, name, list(genes))
        for name in ("mask_obs", "mask_var"):  # users change masks in place, as in a loop
            if hasattr(mask := getattr(self, name), "dtype"):
                object.__setattr__(self, name, mask.copy())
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
    #: Where the counts were found.
    matrix: str
    counts: Counts
    gene_names: pd.Index
    symbols: pd.Series | None
    #: Masks of the genes that can never be eligible, by reason.
    ruled_out: dict[Reason, HostArray]
    cut: Cut
    design: Design
    outputs: list[Output]
    #: The labels of `select_by` that get no output, and why.
    left_out: dict[Hashable, str]
    #: The cells in the mask that have no such label.
    n_unlabelled: int
    #: None if every cell measures every gene.
    coverage: Coverage | None
    #: The names of the parts, if the data comes in parts.
    parts: list[str] | None
    #: What the user should know about the options.
    warnings: list[str]

    @property
    def allowed(self) -> HostArray | None:
        """The genes that may be eligible (None: all)."""
        return ~np.logical_or.reduce(list(self.ruled_out.values())) if self.ruled_out else None

    @property
    def n_voters(self) -> int:
        return int(self.design.group_voter[-1]) + 1

    @property
    def n_cells(self) -> int:
        return int(self.design.group_cells.sum())


def open_counts(dataset: Dataset, request: Request) -> tuple[Counts, Choice, HostArray | None]:
    """The counts, where they were found, and the features that are no genes."""
    choice = choose_matrix(dataset, request.layer, request.use_raw, request.check_values)
    source, columns = choice.source, choice.columns
    n_cells, n_genes = source.shape[0], source.shape[1] if columns is None else len(columns)
    if not (n_cells and n_genes):
        raise ValueError(f"The matrix is empty: {n_cells:,} cells × {n_genes:,} genes.")
    limits.check_limit(n_cells, limits.MAX_CELLS, "cells")
    limits.check_limit(source.shape[1], limits.MAX_GENES, "genes")
    others, counted = other_features(dataset), None
    if others is not None and others.all():
        raise ValueError(
            f"By their feature type, none of the {n_genes:,} features is a gene. Pass the gene "
            "expression, or drop that column of `var` to rank these."
        )
    if others is not None:
        counted = np.ones(source.shape[1], bool)
        counted[slice(None) if columns is None else columns] = ~others
    device = request.device if request.device != "auto" else "gpu" if source.on_gpu else "cpu"
    settings = PassSettings(f"The matrix {choice.name}", source.shape, device, counted)
    return Counts(source, settings, columns, choice.whole_numbers), choice, others


def resolve(dataset: Dataset, request: Request, groupby: Any = None) -> Problem:
    counts, choice, others = open_counts(dataset, request)
    n_cells, stability = counts.source.shape[0], request.stability

    gene_names, symbols = dataset.names("var"), symbol_column(dataset, request.gene_symbols)
    named, forced, excluded, warnings = GeneNames(gene_names, symbols), None, None, list[str]()
    if request.include is not None:
        forced = named.included(request.include, request.n_top_genes)
    if request.exclude is not None:
        excluded, warnings = named.excluded(request.exclude, forced)
    gene_mask = mask_of(dataset, "var", request.mask_var, len(gene_names))
    ruled_out = {
        Reason.OTHER_FEATURE: others,
        Reason.BLANKED: blanked_genes(dataset),
        Reason.MASKED: None if gene_mask is None else ~gene_mask,
        Reason.EXCLUDED: excluded,
    }

    batch_columns = labels_of(dataset, "batch_key", request.batch_key, n_cells)
    cells = Cells(
        n_cells,
        mask=mask_of(dataset, "obs", request.mask_obs, n_cells),
        split_by=joint(labels_of(dataset, "groupby", groupby, n_cells)),
        batches=joint(batch_columns),
        donors=joint(labels_of(dataset, "by", stability and stability.by, n_cells)),
    )
    coverage = choice.coverage
    if request.measured is not None:
        keys = [] if cells.batches is None else [cells.batches, *batch_columns]
        declared = coverage_of(dataset, request.measured, keys, cells.mask)
        coverage = coverage if declared is None else declared.together_with(coverage)
    # Labels stay on the host unless the matrix is on the device: other sources need them there.
    is_on_device = counts.source.resident and counts.source.on_gpu
    plan = make_plan(counts.backend if is_on_device else backend_for("cpu"), cells, stability)

    return Problem(
        request=request,
        matrix=choice.name,
        counts=counts,
        gene_names=gene_names,
        symbols=symbols,
        ruled_out={reason: mask for reason, mask in ruled_out.items() if mask is not None},
        cut=Cut(min(int(request.n_top_genes), len(gene_names)), request.min_score, forced),
        design=plan.design,
        outputs=plan.outputs,
        left_out=plan.left_out,
        n_unlabelled=plan.n_unlabelled,
        coverage=coverage,
        parts=choice.parts,
        warnings=warnings,
    )
