"""From a run's outcome to the `Selection`."""

from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import HostArray
from glp_gpu.flavors.base import Flavor
from glp_gpu.flavors.scores import Status, UnscorableError
from glp_gpu.results.outcome import DrawResults, Outcome
from glp_gpu.results.selection import COLUMNS, Selection
from glp_gpu.results.standing import Reason, Standing
from glp_gpu.sampling.design import Output
from glp_gpu.workflow.params import record_decisions
from glp_gpu.workflow.problem import Problem


def make_selection(problem: Problem, output: Output, flavor: Flavor, outcome: Outcome) -> Selection:
    _check_scored(flavor, outcome)
    found, stability = outcome.genes, problem.request.stability
    scored = outcome.fits.status == Status.SCORED
    selected, eligible = found.selected, ~np.isnan(found.score)
    n_cells, unmeasured = _measuring_cells(problem, output)
    columns = {
        "hvg_score": found.score,
        "hvg_eligible": eligible,
        "means": found.totals / n_cells,
        "positive_ratio": found.detected / n_cells,
    }
    if found.trend is not None:
        columns["hvg_trend"] = np.where(eligible, found.trend, np.nan)
    if found.outlier is not None:
        columns["hvg_outlier"] = found.outlier & eligible
    if found.n_votes is not None:
        columns["highly_variable_nbatches"] = found.n_votes
        columns["highly_variable_intersection"] = found.n_votes == np.count_nonzero(scored)
    if stability is not None and outcome.draws is not None:
        columns |= _frequencies(outcome.draws)
        if stability.min_frequency is not None:
            selected = selected & (columns["hvg_selection_frequency"] >= stability.min_frequency)
    top = np.flatnonzero(selected)
    top = top[np.argsort(found.rank[top])]
    ranks = np.full(len(selected), np.nan, np.float32)
    ranks[top] = np.arange(len(top))
    columns |= {"highly_variable": selected, "highly_variable_rank": ranks}
    table = {name: columns[name] for name in COLUMNS if name in columns}
    if (theirs := flavor.scanpy_columns) is not None:
        if theirs.spread is not None and found.spread is not None:
            table[theirs.spread] = np.where(eligible, found.spread, np.nan)
        table[theirs.score] = found.score.copy()
        # scanpy's plot asks for these after every flavor but `seurat_v3`.
        if theirs.spread == "variances" and flavor.name != "seurat_v3":
            table["dispersions"] = table["variances"] / np.where(eligible, table["means"], np.nan)
            table["dispersions_norm"] = found.score.copy()
    if problem.symbols is not None:
        table["gene_symbol"] = problem.symbols.array.copy()
    genes = pd.DataFrame(table, index=problem.gene_names.copy(), copy=False)

    reasons = problem.ruled_out | {Reason.TOO_RARE: ~found.abundant}
    if unmeasured is not None:
        reasons[Reason.UNMEASURED] = unmeasured
    if problem.cut.forced is not None:
        reasons[Reason.INCLUDED] = problem.cut.forced
    orders = outcome.voter_orders
    standing = Standing(
        found.rank, reasons, orders if orders is None or scored.all() else orders[scored]
    )
    # Genes that none of these cells measures are no loss.
    lost = None if unmeasured is None else unmeasured & ~np.isnan(n_cells)
    params = record_decisions(problem, output, flavor, outcome, len(top), lost)
    return Selection(genes, top, params, {"flavor": flavor, **vars(problem.request)}, standing)


def _measuring_cells(problem: Problem, output: Output) -> tuple[Any, HostArray | None]:
    """How many cells measure each gene, and the genes that no voter measures in all its cells."""
    design, coverage = problem.design, problem.coverage
    groups = design.groups_of(output.voters)
    if coverage is None:
        return design.group_cells[groups].sum(), None
    n_voters = output.voters.stop - output.voters.start
    voter_of = design.by_cell(design.group_voter) - output.voters.start
    voter_of[(voter_of < 0) | (voter_of >= n_voters)] = -1
    measured = coverage.measured_by_all(coverage.kinds_in(voter_of, n_voters))
    n_cells = coverage.cells_measuring(voter_of >= 0)
    return np.where(n_cells > 0, n_cells, np.nan), np.logical_not(measured.any(axis=0))


def _check_scored(flavor: Flavor, outcome: Outcome) -> None:
    fits, draws = outcome.fits, outcome.draws
    if not (fits.status == Status.SCORED).any():
        reasons = "; ".join(dict.fromkeys(map(fits.why_unscored, range(len(fits.status)))))
        what = "this data" if outcome.voter_orders is None else "any batch"
        raise UnscorableError(f"The flavor {flavor.name!r} cannot score {what}: {reasons}.")
    if draws is not None and not draws.scored.any():
        raise UnscorableError(
            f"None of the {len(draws.status):,} draws can be scored: {draws.failures[0].reason}."
        )


def _frequencies(draws: DrawResults) -> dict[str, HostArray]:
    n_scored, n_eligible = draws.scored.sum(), draws.n_eligible
    return {
        "hvg_selection_frequency": draws.n_selected / n_scored,
        "hvg_eligible_frequency": n_eligible / n_scored,
        "hvg_conditional_frequency": draws.n_both / np.where(n_eligible > 0, n_eligible, np.nan),
    }
