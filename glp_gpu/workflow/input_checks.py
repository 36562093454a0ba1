"""Input that can be scored, but is probably not what the user meant to score."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import HostArray, to_host
from glp_gpu.results.outcome import Outcome
from glp_gpu.sources.base import Dataset
from glp_gpu.sources.parts import Parts
from glp_gpu.workflow.named_genes import listing
from glp_gpu.workflow.problem import Problem
from glp_gpu.workflow.scales import Scale, advice_for, scale_of

BARCODE = re.compile(r"[ACGT]{10,}")
NAMES_SAMPLED = 64
FOR_FRACTIONS = "`check_values=False` is for fractional counts."

#: Only a whole transcriptome this shallow, or without a gene in most cells, is looked at by cell.
FEWEST_GENES, SHALLOW_TOTAL, COMMONEST_RATIO = 2000, 1000, 0.8
#: A droplet is empty below this total, and below this share of the total of a full one.
EMPTY_TOTAL, EMPTY_SHARE = 200, 0.05
#: The total that stands for a full droplet: the one at this rank, or at 1% if that is sooner.
FULL_RANK = 200


def doubts_about_names(names: pd.Index) -> Iterator[str]:
    sample = [str(name) for name in names[:: len(names) // NAMES_SAMPLED + 1].tolist()]
    if sum(bool(BARCODE.search(name)) for name in sample) > 0.8 * len(sample):
        yield (
            f"The gene names look like cell barcodes, such as {sample[0]!r}, so the genes may be "
            "in the rows. Cells must be in the rows: transpose the data, as with `adata.T`."
        )
    elif "" in sample and (n_empty := int(np.count_nonzero(names == ""))) > 1:
        yield (
            f"{n_empty:,} of the {len(names):,} gene names are empty, as when a chunk of a zarr "
            "store is lost. Copy the data again, or restore the index of `var`."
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
        yield from _doubts_about_scale(dataset, problem)
    elif len(totals) >= FEWEST_GENES:
        yield from _doubts_about_droplets(problem, detected, totals)


def _doubts_about_scale(dataset: Dataset, problem: Problem) -> Iterator[str]:
    if not isinstance(dataset, Parts):
        if (scale := scale_of(problem.counts.source)) is not Scale.FRACTIONAL:
            yield f"{FOR_FRACTIONS} {advice_for(scale, problem.matrix)}"
        return
    for part, matrix, source in dataset.each_matrix(problem.counts.source):
        values = source.first_values()
        if (values != np.floor(values)).any() and (
            scale := scale_of(source)
        ) is not Scale.FRACTIONAL:
            yield (f"{FOR_FRACTIONS} In the part {part!r}, " + advice_for(scale, matrix))
            return


def _doubts_about_droplets(
    problem: Problem, detected: HostArray, totals: HostArray
) -> Iterator[str]:
    n_cells, design = problem.n_cells, problem.design
    if totals.sum() >= SHALLOW_TOTAL * n_cells and detected.max() >= COMMONEST_RATIO * n_cells:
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
