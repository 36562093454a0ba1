"""A short list without redundancy: each gene adds most to what the genes before it tell."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import Array, HostArray, is_host, namespace, to_host
from glp_gpu.common.blocks import SLAB_VALUES
from glp_gpu.flavors.base import Method, Params
from glp_gpu.flavors.glp_neighbors import LOG_COUNTS, NEIGHBORS, Agreement, GLPNeighbors, Ranking
from glp_gpu.statistics.job import Job
from glp_gpu.statistics.neighborhood import CONSTANT, standardised, sum_by
from glp_gpu.statistics.ordering import best_first

#: The genes that neighbours agree on most. A panel is chosen from them, to predict them.
N_CANDIDATES = 2000
#: A gene is passed over once the chosen ones leave less than this share of its sum of squares.
REDUNDANT = 1e-6
#: A smaller share than this of a sum of squares, as it was before any step, is rounding error.
NEGLIGIBLE = 1e-12
#: Gains that differ by less than this share are equal.
TIED = 1e-7


@dataclass(frozen=True)
class Panel(GLPNeighbors):
    """Choose genes one at a time, each the one that best completes a prediction of the others.

    What is predicted is each cell's neighbourhood mean of the 2,000 best genes of `GLPNeighbors`,
    whose options this takes. Genes are ranked in the order of choice, starting from `include`, and
    a score is the share that the gene adds. Past about 200 genes, `GLPNeighbors` is as good.
    """

    name: ClassVar[str] = "panel"
    method: ClassVar[Method] = Method(
        LOG_COUNTS,
        None,
        f"the share that it added, in a forward selection, to a linear fit of the {N_CANDIDATES:,} "
        "genes with the highest Moran's I, centred by batch and averaged over each cell's "
        + NEIGHBORS,
    )

    def rank(self, agreement: Agreement, job: Job) -> Ranking:
        xp, n_genes = job.counts.xp, job.counts.n_genes
        best = to_host(best_first(agreement.scores[None])[0, :N_CANDIDATES])
        targets = np.sort(agreement.genes[best])
        forced = np.zeros(0, int) if job.forced is None else np.flatnonzero(job.forced)
        genes = np.append(targets, np.setdiff1d(forced, targets))
        fit = _ForwardFit(*_products(agreement, genes, len(targets)), job.n_top_genes)
        is_forced = xp.asarray(np.isin(genes, forced))
        fit.extend(len(forced), among=is_forced)
        fit.extend(job.n_top_genes - len(forced), among=~is_forced)

        chosen, score = xp.asarray(genes[fit.chosen]), xp.zeros(n_genes)
        score[chosen] = shares = fit.shares()
        # The genes that were not chosen follow in the order of Moran's I.
        priority = xp.minimum(super().rank(agreement, job).score, 1.0)
        priority[chosen] = 1.0 + xp.arange(len(chosen), 0, -1)
        return Ranking(score, priority, {"explained": np.cumsum(to_host(shares)).tolist()})

    def cautions(self, genes: pd.DataFrame, params: Params) -> Iterator[str]:
        n_idle = int((genes["highly_variable"] & (genes["hvg_score"] == 0)).sum())
        if n_idle:
            yield (
                f"{n_idle:,} of the panel's {params['n_selected']:,} genes add nothing to the "
                f"others, or lie beyond its {N_CANDIDATES:,} candidates. They have a score of 0, "
                "and come last, in the order of `glp_neighbors`."
            )


def _centred(agreement: Agreement, genes: HostArray) -> Array:
    """Cells × genes: standardised, capped, and less the mean of the cell's batch."""
    sketch, graph = agreement.sketch, agreement.graph
    xp, n_batches = sketch.backend.xp, len(graph.batch_sizes)
    centred = xp.empty((len(sketch), len(genes)))
    for portion, values in standardised(sketch, genes):
        own = centred[:, portion.genes]
        pairs = portion.gene_of + own.shape[1] * graph.batch_of[portion.rows].astype(np.int64)
        sums = sum_by(pairs, values, n_batches * own.shape[1]).reshape(n_batches, -1)
        own[...] = (-sums / graph.batch_sizes[:, None])[graph.batch_of]
        own[portion.rows, portion.gene_of] += values
    return centred


def _products(agreement: Agreement, genes: HostArray, n_targets: int) -> tuple[Array, Array, float]:
    """DᵀD, DᵀT and the sum of squares of T, the neighbourhood means of D's first columns."""
    backend, neighbors = agreement.sketch.backend, agreement.graph.neighbors
    xp, centred = backend.xp, _centred(agreement, genes)
    crossed, total = xp.zeros((len(genes), n_targets)), xp.zeros(())
    step = max(1, (SLAB_VALUES // 2 if is_host(xp) else 4 * SLAB_VALUES) // len(genes))
    for start in range(0, len(centred), step):
        cells = slice(start, start + step)
        targets = backend.neighbors.neighbor_means(centred, neighbors[cells])[:, :n_targets]
        crossed += centred[cells].T @ targets
        total += (targets * targets).sum()
    gram = centred.T @ centred
    # What centring leaves of a gene that varies in no batch is rounding error.
    varies = _diagonal(gram) > CONSTANT * len(centred)
    gram *= varies
    return gram, crossed, float(total)


def _diagonal(matrix: Array) -> Array:
    return matrix.reshape(-1)[:: len(matrix) + 1].copy()


class _ForwardFit:
    """A least-squares fit of T on more and more columns of D, from DᵀD and DᵀT alone.

    Each step takes the direction of one column's residual out of all others. The two matrices are
    never rewritten: the steps so far are taken off the one row or product that is needed.
    """

    def __init__(self, gram: Array, crossed: Array, total: float, most_steps: int) -> None:
        xp = self.xp = namespace(gram)
        self.gram, self.crossed, self.total = gram, crossed, total
        self.chosen: list[int] = []
        #: The product of each step's unit direction with the columns of D, and of T.
        self.along = xp.zeros((min(most_steps, len(gram)), len(gram)))
        self.fitted = xp.zeros((len(self.along), crossed.shape[1]))
        #: For each column's residual: its sum of squares, and that of its products with T.
        self.residuals, self.reach = _diagonal(gram), (crossed * crossed).sum(axis=1)
        self.reach_errors = NEGLIGIBLE * self.reach
        self.least_residuals = xp.where(self.residuals > 0, REDUNDANT * self.residuals, np.inf)

    def extend(self, n_steps: int, among: Array) -> None:
        """Take the best of some columns, up to `n_steps` times or until none adds anything."""
        xp = self.xp
        for _ in range(n_steps):
            usable = among & (self.residuals >= self.least_residuals)
            residuals = xp.where(usable, self.residuals, np.inf)
            gains, errors = self.reach / residuals, self.reach_errors / residuals
            # Gains within their errors of the best tie, and go by position on every device. At the
            # last step that the data's rank allows, they all do.
            ties = usable & (gains + errors >= (1 - TIED) * (gains - errors).max())
            column = int(ties.argmax())
            if float(gains[column]) <= NEGLIGIBLE * self.total:
                return
            self._take(column)

    def shares(self) -> Array:
        """The share of T's sum of squares that each step explained."""
        shares: Array = (self.fitted[: len(self.chosen)] ** 2).sum(axis=1) / self.total
        return shares

    def _take(self, column: int) -> None:
        step = len(self.chosen)
        along, fitted = self.along[:step], self.fitted[:step]
        length = self.xp.sqrt(self.residuals[column])
        direction = (self.gram[column] - along[:, column] @ along) / length
        fit = (self.crossed[column] - along[:, column] @ fitted) / length
        overlap = self.crossed @ fit - (fitted @ fit) @ along
        self.reach += direction * (direction * (fit @ fit) - 2 * overlap)
        self.residuals -= direction * direction
        self.along[step], self.fitted[step] = direction, fit
        self.chosen.append(column)
