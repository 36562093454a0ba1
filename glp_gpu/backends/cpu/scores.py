"""Blanking the scores that do not count, and adding up the others."""

import numpy as np

from glp_gpu.backends.cpu.jit import kernel, unsigned
from glp_gpu.backends.cpu.portions import for_each, portions
from glp_gpu.common.arrays import Array, HostArray


def blank_unscored(
    scores: HostArray, eligible: HostArray, status: HostArray, if_no_genes: int
) -> tuple[HostArray, HostArray]:
    status = status.copy()
    # Most flavors leave nothing to blank, and looking is cheaper than a copy into fresh memory.
    if not _settle_status(scores, eligible, if_no_genes, status):
        return scores, status
    blanked = np.empty(scores.shape)

    def blank(rows: slice) -> None:
        blanked[rows] = np.where(eligible[rows] & (status[rows, None] == 0), scores[rows], np.nan)

    for_each(blank, portions(scores))
    return blanked, status


def add_scores(scores: HostArray, rows: HostArray, sums: HostArray, counts: HostArray) -> None:
    def add(draws: slice) -> None:
        _add(scores, rows[draws], sums[draws], counts[draws])

    for_each(add, portions(sums, is_light=True))


@kernel
def _settle_status(scores: Array, eligible: Array, if_no_genes: int, status: Array) -> int:
    """Returns how many scores must be blanked."""
    n_stray = 0
    for sample in range(len(scores)):
        is_scored, n_eligible = status[sample] == 0, 0
        for gene in range(unsigned(scores.shape[1])):
            score, is_eligible = scores[sample, gene], eligible[sample, gene]
            n_stray += (score == score) & (not (is_eligible & is_scored))
            n_eligible += is_eligible
        if n_eligible == 0:
            status[sample] = if_no_genes
    return n_stray


@kernel
def _add(scores: Array, rows: Array, sums: Array, counts: Array) -> None:
    for draw in range(len(rows)):
        for row in rows[draw]:
            if row < 0:
                continue
            for gene in range(unsigned(scores.shape[1])):
                score = scores[unsigned(row), gene]
                sums[draw, gene] += score if score == score else 0.0
                counts[draw, gene] += score == score
