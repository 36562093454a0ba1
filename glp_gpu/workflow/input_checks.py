"""Input that can be scored, but is probably not what the user meant to score."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import HostArray, to_host
from glp_gpu.common.coverage import Coverage
from glp_gpu.results.annotation import TOTAL_COLUMN
from glp_gpu.results.outcome import Outcome
from glp_gpu.sources.base import Dataset, Source
from glp_gpu.sources.parts import PART, Parts
from glp_gpu.workflow.named_genes import listing
from glp_gpu.workflow.problem import Problem
from glp_gpu.workflow.scales import Scale, advice_for, scale_of

BARCODE = re.compile(r"[ACGT]{10,}")
NAMES_SAMPLED = 64

#: Only a whole transcriptome this shallow, or without a gene in most cells, is looked at by cell.
FEWEST_GENES, SHALLOW_TOTAL, COMMONEST_RATIO = 2000, 1000, 0.8
#: A droplet is empty below this total, and below this share of the total of a full one.
EMPTY_TOTAL, EMPTY_SHARE = 200, 0.05
#: The total that stands for a full droplet: the one at this rank, or at 1% if that is sooner.
FULL_RANK = 200


def _sample_of(names: pd.Index) -> list[str]:
    return [str(name) for name in names[:: len(names) // NAMES_SAMPLED + 1].tolist()]


def _are_barcodes(sample: list[str]) -> bool:
    return sum(bool(BARCODE.search(name)) for name in sample) > 0.8 * len(sample)


def doubts_about_names(names: pd.Index) -> Iterator[str]:
    if _are_barcodes(sample := _sample_of(names)):
        yield (
            f"The gene names look like cell barcodes, such as {sample[0]!r}, so the genes may be "
            "in the rows. Cells must be in the rows: transpose the data, as with `adata.T`."
        )
    elif "" in sample and (n_empty := int(np.count_nonzero(names == ""))) > 1:
        yield (
            f"{n_empty:,} of the {len(names):,} gene names are empty, as when a chunk of a zarr "
            "store is lost. Copy the data again, or restore the index of `var`."
        )
    elif len(sample) > 10 and len(set(sample)) == 1:
        yield (
            f"The genes are all named {sample[0]!r}, as when their ids were lost. Set "
            "`adata.var_names` to their symbols."
        )


def doubts_about_parts(dataset: Dataset, coverage: Coverage | None) -> Iterator[str]:
    """`select *.h5ad --extract subset.h5ad` finds its own output when it is run again."""
    if coverage is None or coverage.measured.mean(axis=1).min() > 0.5:  # spares opening all parts
        return
    if isinstance(dataset, Parts) and TOTAL_COLUMN in dataset.columns("obs"):
        is_extract = dataset.column("obs", TOTAL_COLUMN).notna().to_numpy()
        if not is_extract.all():
            parts = dataset.column("obs", PART)[is_extract].unique().tolist()
            yield (
                f"The parts {listing(parts)} were written by `extract`, so their cells may count "
                "twice, and they have few genes. Leave them out of the inputs."
            )


def doubts_about_counts(
    dataset: Dataset, problem: Problem, outcomes: list[Outcome]
) -> Iterator[str]:
    """`outcomes` holds one flavor's, for all outputs."""
    detected, totals = outcomes[0].genes.detected, outcomes[0].genes.totals
    for outcome in outcomes[1:]:
        detected, totals = detected + outcome.genes.detected, totals + outcome.genes.totals
    if (forced := problem.cut.forced) is not None and (absent := forced & (detected == 0)).any():
        yield (
            f"No cell detects the included genes {listing(problem.gene_names[absent].tolist())}. "
            "Their columns are all zero, which scaling cannot handle: leave them out of `include`."
        )
    if not problem.counts.whole_numbers and (totals != np.floor(totals)).any():
        yield from doubts_about_scale(dataset, problem.counts.source, problem.matrix)
    elif len(totals) >= FEWEST_GENES:
        yield from _doubts_about_droplets(problem, detected, totals)


def doubts_about_scale(dataset: Dataset, source: Source, matrix: str) -> Iterator[str]:
    """For a matrix that is known to hold fractional values."""
    matrices = (
        dataset.each_matrix(source) if isinstance(dataset, Parts) else [(None, matrix, source)]
    )
    for part, name, own in matrices:
        if (scale := scale_of(own)) is not Scale.FRACTIONAL:
            where = "" if part is None else f"In the part {part!r}, "
            yield f"`check_values=False` is for fractional counts. {where}{advice_for(scale, name)}"
            return


def _doubts_about_droplets(
    problem: Problem, detected: HostArray, totals: HostArray
) -> Iterator[str]:
    n_cells, design = problem.n_cells, problem.design
    if totals.sum() >= SHALLOW_TOTAL * n_cells and detected.max() >= COMMONEST_RATIO * n_cells:
        return
    if _are_barcodes(_sample_of(problem.gene_names)):  # the "cells" are genes, as was said
        return
    by_cell = to_host(problem.counts.cell_totals)[design.by_cell(design.group_voter) >= 0]
    place = n_cells - 1 - min(FULL_RANK, n_cells // 100)
    least = max(min(EMPTY_TOTAL, EMPTY_SHARE * np.partition(by_cell, place)[place]), 1)
    if (n_empty := int(np.count_nonzero(by_cell < least))) > n_cells / 2:
        yield (
            f"{n_empty:,} of the {n_cells:,} cells have a total below {least:,.0f}, as the empty "
            "droplets of a raw matrix do, and they change the list. Use the filtered matrix, or "
            "choose the cells with `mask_obs`."
        )
