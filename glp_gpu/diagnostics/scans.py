"""The engine's passes, with arguments and results on the host."""

import numpy as np

from glp_gpu.arrays import HostArray, to_host
from glp_gpu.backends.records import Entries, Summands, Term
from glp_gpu.passes import NORMALIZED_TERMS, cell_scales
from glp_gpu.problem import Problem


def sums_by_label(
    problem: Problem, term: Term, labels: HostArray, genes: HostArray
) -> tuple[HostArray, HostArray]:
    """A term's sums (labels × genes × 2), and what it scaled each cell by. -1 leaves a cell out."""
    reader = problem.reader
    summands, normalises = Summands((term,), labels.astype(np.int16)), term in NORMALIZED_TERMS
    sums = reader.sums(summands, int(labels.max()) + 1, labels >= 0, normalises)
    columns = reader.xp.asarray(genes)
    table = sums.table[:, :, 0][:, columns if reader.columns is None else reader.columns[columns]]
    if not normalises:
        return to_host(table), np.ones(len(labels))
    return to_host(table), cell_scales(np.where(labels >= 0, to_host(sums.cell_totals), 0.0))


def values_above(
    problem: Problem, labels: HostArray, genes: HostArray, thresholds: HostArray
) -> Entries:
    """Some genes' values above thresholds (labels × genes), with genes as places in `genes`."""
    reader, n_genes = problem.reader, len(problem.gene_names)
    everywhere = np.full((len(thresholds), n_genes), np.inf)
    everywhere[:, genes] = thresholds
    upload = reader.xp.asarray
    found = reader.values_above(upload(labels.astype(np.int16)), upload(everywhere), labels >= 0)
    place_of = np.empty(n_genes, np.int64)
    place_of[genes] = np.arange(len(genes))
    return Entries(to_host(found.cells), place_of[to_host(found.genes)], to_host(found.values))
