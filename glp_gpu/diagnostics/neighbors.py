"""Whether the cells have structure, and which selected genes follow it.

Both come from the scores of `glp_neighbors` on a small sketch, whatever flavor made the list.
Replication cannot tell: a flavor that favours abundant genes replicates its list on pure noise.
"""

from typing import NamedTuple

import numpy as np

from glp_gpu.common.arrays import HostArray
from glp_gpu.diagnostics.answer import USE_NEIGHBORS, Answer, Finding, examples, weighed
from glp_gpu.diagnostics.case import Case, solve_each
from glp_gpu.flavors.glp_neighbors import GLPNeighbors

SKETCH_CELLS = 4000
#: The best gene of noise stays within this of the noise level.
NOISE_REACH = 0.1
#: Where noise can reach more than this, a low best score does not rule structure out.
HIGHEST_NOISE = 0.35
#: The share of the list that may lack confirmation.
TOLERATED_SHARE = 0.5


class Agreement(NamedTuple):
    """How far neighbouring cells agree on each gene."""

    #: About the share of a gene's variance that a cell's neighbours predict. NaN if ineligible.
    scores: HostArray
    #: A gene is confirmed from this score on.
    noise_level: float

    @property
    def best(self) -> float:
        return float(np.nanmax(self.scores))

    @property
    def has_structure(self) -> bool:
        """Whether the best score is well past that of noise."""
        return self.best >= NOISE_REACH + 2 * self.noise_level

    @property
    def is_confirmed(self) -> HostArray:
        return (self.scores >= self.noise_level) & self.has_structure

    def confirmed_share(self, genes: HostArray) -> float:
        return float(self.is_confirmed[genes].mean())


def noise_level(n_cells: int, n_seed_genes: int) -> float:
    """About the score that 1 in 100 genes of Poisson noise reach.

    It is fitted to noise with the margins of eleven real data sets. It rises with few cells by
    chance, and with few genes because each then helps to choose the neighbours that judge it.
    """
    return 0.025 + 12 / n_cells + 40 / n_seed_genes


def ask_neighbors(case: Case) -> Agreement | None:
    """None if the data is too small, or its structure too faint, to tell it from noise."""
    (scored,) = solve_each(case.problem, [GLPNeighbors(n_sketch_cells=SKETCH_CELLS)])
    if scored is None:
        return None
    level = noise_level(scored.params["n_sketch_cells"], scored.params["n_seed_genes"])
    agreement = Agreement(scored.genes["hvg_score"].to_numpy(), level)
    is_noise = agreement.best < level + NOISE_REACH <= HIGHEST_NOISE
    return agreement if agreement.has_structure or is_noise else None


def structure_finding(case: Case, agreement: Agreement | None) -> Finding:
    if agreement is None:
        text = "With this number of cells and genes, any structure is too faint to tell from noise."
        return Finding(text, False)
    scores = f"{agreement.best:.2f}, where noise often reaches {agreement.noise_level:.2f}"
    if agreement.has_structure:
        best = np.argsort(-agreement.scores.astype(np.float32), kind="stable")
        text = f"Similar cells agree on genes ({examples(case.names[best])}), with scores up to"
        return Finding(f"{text} {scores}.", False)
    within = " within the batches" if len(case.problem.design.group_cells) > 1 else ""
    text = (
        f"There is no signal{within}: similar cells agree on no gene clearly more than in "
        f"random counts (the best score is {scores}). The list ranks noise."
    )
    advice = (
        "Do not cluster on it: any clusters would be chance. Check that these are cells and not "
        "empty droplets. If they are one cell type, these counts show no subtypes of it."
    )
    return Finding(text, True, advice, 1.0)


def examine_confirmation(case: Case, agreement: Agreement | None) -> Answer:
    top = case.selection.top
    columns = {
        "neighbor_score": np.full(len(top), np.nan) if agreement is None else agreement.scores[top],
        "confirmed": np.zeros(len(top), bool) if agreement is None else agreement.is_confirmed[top],
    }
    table = case.by_gene(np.arange(len(top)), columns)
    if agreement is None or not agreement.has_structure:
        return Answer(table, Finding("No gene can be confirmed without clear structure.", False))
    doubtful = table.index[~table["confirmed"]]
    if doubtful.empty:
        text = "Neighbouring cells agree on every selected gene."
        if case.flavor.uses_neighbors:
            text += " This flavor selects for that, so replication is the stricter check."
        return Answer(table, Finding(text, False))
    text = (
        f"Cells that are otherwise alike do not agree on {len(doubtful):,} of the {len(top):,} "
        f"selected genes ({examples(doubtful)}). Such a gene adds noise, or marks a group of only "
        "a few cells."
    )
    advice = _advice(case, agreement)
    return Answer(table, weighed(text, len(doubtful) / len(top), TOLERATED_SHARE, advice))


def _advice(case: Case, agreement: Agreement) -> str:
    n_confirmed, n_selected = int(agreement.is_confirmed.sum()), len(case.selection.top)
    steps = [] if case.flavor.uses_neighbors else [USE_NEIGHBORS]
    if n_confirmed < n_selected:
        steps.append(f"n_top_genes={n_confirmed}")
    elif not steps:
        steps.append(f"n_top_genes={max(int(agreement.is_confirmed[case.selection.top].sum()), 1)}")
    return f"Neighbours confirm {n_confirmed:,} genes in all. Select with {', '.join(steps)}."
