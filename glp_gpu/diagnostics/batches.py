"""Genes that one voter carries, and genes that look zero-filled in some batches."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from glp_gpu.backends.contracts.passes import Term
from glp_gpu.common import limits
from glp_gpu.common.arrays import HostArray
from glp_gpu.diagnostics.answer import Answer, Finding, examples
from glp_gpu.diagnostics.case import Case

#: A voter carries a gene if no other ranks it within this many lengths of the list.
REACH = 2
TOLERATED_CARRIED = 0.1
#: A batch without a gene looks zero-filled if it should detect it in this many cells, even at the
#: lowest rate of any batch that has it. A gene that is merely off still leaves stray counts.
EXPECTED_CELLS = 20
#: The share of the eligible genes, and the number, that may look so. A few do by the donors' sex.
TOLERATED_FILLED, FEWEST_FILLED = 0.005, 20


def examine_batches(case: Case) -> Answer:
    top, batch_names = case.selection.top, _batch_names(case)
    voter_of = _carrying_voters(case)
    n_zero, first_zero = _zero_filled(case)
    ranks = np.full(len(case.names), np.nan)
    ranks[top] = np.arange(len(top))
    columns = {
        "rank": ranks,
        "carried_by": voter_of,
        "n_zero_batches": n_zero,
        "zero_in": np.array([*batch_names, None], object)[np.where(n_zero > 0, first_zero, -1)],
    }
    table = pd.DataFrame(columns, case.names.rename("gene"))
    table = table[pd.notna(voter_of) | (n_zero > 0)].sort_values("rank", kind="stable")
    if len(batch_names) < 2:
        return Answer(table, Finding("The cells were not divided into batches.", False))
    return Answer(table, _finding(case, table))


def _batch_names(case: Case) -> list[str]:
    """In the order of `Design.group_batch`."""
    return [name for names in case.problem.outputs[0].voter_batches for name in names]


def _carrying_voters(case: Case) -> HostArray:
    """For each selected gene that only one voter speaks for, that voter. Else None."""
    voter_of, top = np.full(len(case.names), None, object), case.selection.top
    if (by_voter := case.undrawn.batch_ranks) is None or by_voter.shape[1] < 2:
        return voter_of
    if case.problem.cut.forced is not None:
        top = top[~case.problem.cut.forced[top]]
    ranks, n_listed = by_voter.to_numpy()[top], case.problem.cut.n_top_genes
    is_carried = (ranks < n_listed).any(axis=1) & ((ranks < REACH * n_listed).sum(axis=1) == 1)
    voters = np.argmax(ranks[is_carried] < n_listed, axis=1)
    voter_of[top[is_carried]] = by_voter.columns.to_numpy(object)[voters]
    return voter_of


def _zero_filled(case: Case) -> tuple[HostArray, HostArray]:
    """For each gene: in how many batches it looks zero-filled, and the largest of them."""
    n_genes, n_batches = len(case.names), len(_batch_names(case))
    if n_batches < 2:
        return np.zeros(n_genes, int), np.full(n_genes, -1)
    is_absent, depths = np.empty((n_batches, n_genes), bool), np.empty(n_batches)
    lowest_rate = np.full(n_genes, np.inf)
    for batches, detected in _detecting_cells(case, n_batches):
        is_absent[batches], depths[batches] = detected == 0, detected.sum(axis=1)
        rates = detected / np.maximum(depths[batches, None], 1)
        lowest_rate = np.minimum(lowest_rate, np.where(detected > 0, rates, np.inf).min(axis=0))
    design = case.problem.design
    if (coverage := case.problem.coverage) is not None:
        kinds = coverage.kinds_in(design.by_cell(design.group_batch), n_batches)
        is_absent &= coverage.measured_by_all(kinds)
    is_absent &= case.undrawn.genes["hvg_eligible"].to_numpy()
    is_absent &= depths[:, None] >= EXPECTED_CELLS / np.where(lowest_rate < 1, lowest_rate, 1e-300)
    # However deep its cells, a batch cannot detect a gene in more than all of them.
    is_absent &= (np.bincount(design.group_batch, design.group_cells) >= EXPECTED_CELLS)[:, None]
    largest_first = np.argsort(-depths, kind="stable")
    return is_absent.sum(axis=0), largest_first[is_absent[largest_first].argmax(axis=0)]


def _detecting_cells(case: Case, n_batches: int) -> Iterator[tuple[slice, HostArray]]:
    """Some batches at a time, with their cells that detect each gene."""
    counts, design = case.problem.counts, case.problem.design
    batch_of, genes = design.by_cell(design.group_batch), np.arange(counts.n_genes)
    step = max(1, limits.TABLE_BYTES // (64 * counts.source.shape[1]))
    for first in range(0, n_batches, step):
        labels = np.where((batch_of >= first) & (batch_of < first + step), batch_of - first, -1)
        sums, _ = counts.sums_of_genes(Term.COUNTS, labels, genes)
        yield slice(first, first + step), sums[..., 0]


def _finding(case: Case, table: pd.DataFrame) -> Finding:
    n_selected, n_eligible = len(case.selection.top), case.undrawn.params["n_eligible"]
    carried, filled = table[table["carried_by"].notna()], table[table["n_zero_batches"] > 0]
    sentences, advice = [], []
    if len(carried):
        by_voter = carried["carried_by"].value_counts(sort=False)
        sentences.append(
            f"Of the selected genes, {len(carried):,} vary in a single batch "
            f"({examples(carried.index)}), {by_voter.max():,} of them in {by_voter.idxmax()}. "
            "They are that batch's own biology, or its noise."
        )
    elif len(case.undrawn.params.get("batches", ())) > 1:
        sentences.append("No selected gene rests on a single batch.")
    if len(carried) >= TOLERATED_CARRIED * n_selected:
        advice.append("To integrate the batches, keep genes with highly_variable_nbatches > 1.")
    if len(filled):
        sentences.append(
            f"Some batches, such as {filled['zero_in'].mode().iloc[0]}, have no count at all of "
            f"{len(filled):,} of the genes that the others detect well ({examples(filled.index)}). "
            "Joining samples with different genes leaves such zeros, but so can sex or a treatment."
        )
    else:
        sentences.append("No gene looks zero-filled in any batch.")
    if len(filled) >= max(TOLERATED_FILLED * n_eligible, FEWEST_FILLED):
        advice.append(
            "If they were not measured there, say so with measured=, or pass the samples' own "
            'files with batch_key="part".'
        )
    weight = max(len(carried) / n_selected, len(filled) / n_eligible)
    return Finding(" ".join(sentences), bool(advice), " ".join(advice), weight)
