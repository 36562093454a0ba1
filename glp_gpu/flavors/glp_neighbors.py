"""GLP proposes and neighbours confirm: a marker is high in cells that are alike in other genes."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from glp_gpu.backends.contracts.neighbors import Graph
from glp_gpu.common import progress
from glp_gpu.common.arrays import Array, HostArray, all_to_host, to_host
from glp_gpu.flavors.base import Flavor, Method, Params, Scorer, Tolerance, option
from glp_gpu.flavors.glp import GLP
from glp_gpu.flavors.scores import Scores, Status
from glp_gpu.options import is_integer, require
from glp_gpu.statistics.job import Job
from glp_gpu.statistics.neighborhood import embed, morans_i, neighbor_graph
from glp_gpu.statistics.ordering import best_first
from glp_gpu.statistics.sketch import MAX_SKETCH_CELLS, Sketch, draw_sketch
from glp_gpu.statistics.stack import Stack

#: A sample gets one neighbour, and one component, for so many of its cells at the most.
CELLS_PER_NEIGHBOR = 10
SEEDS_PER_COMPONENT = 4
MAX_PCS = MAX_NEIGHBORS = 200

LOG_COUNTS = "logarithms of counts scaled to the median cell total"
NEIGHBORS = (
    "{n_neighbors} nearest neighbours in up to {n_pcs} principal components of GLP's top "
    "{n_seed_genes:,} genes, among up to {n_sketch_cells:,} cells"
)


class Agreement(NamedTuple):
    """One sample's cells and their neighbours, and Moran's I of its eligible `genes`."""

    sketch: Sketch
    graph: Graph
    genes: HostArray
    scores: Array


class Ranking(NamedTuple):
    """A sample's row of `Scores.score` and of `Scores.priority`, and what to record about it."""

    score: Array
    priority: Array
    decisions: Params


@dataclass(frozen=True)
class GLPNeighbors(Flavor):
    """Rank every gene by how much neighbouring cells agree on it (Moran's I).

    The neighbours are found from GLP's genes. With batches there is no vote: each gene is centred
    in each batch, so one that only differs between batches scores 0.

    Parameters
    ----------
    n_seed_genes
        How many of GLP's top genes the neighbours are found from.
    n_pcs
        The principal components of those genes in which cells are compared. At most 200.
    n_neighbors
        The neighbours of each cell. At most 200.
    n_sketch_cells
        The most cells that are compared, up to 100,000. From more than that, those with the largest
        counts of each seed gene are taken, and the rest are drawn at random.
    seed
        Seeds that draw, and the search for the components.
    """

    name: ClassVar[str] = "glp_neighbors"
    method: ClassVar[Method] = Method(
        LOG_COUNTS, None, f"Moran's I, centred by batch, over each cell's {NEIGHBORS}"
    )
    votes: ClassVar[bool] = False
    needs_cell_totals: ClassVar[bool] = True
    uses_neighbors: ClassVar[bool] = True
    axis: ClassVar[str] = "positive_ratio"

    n_seed_genes: int = option(2000, int, "GLP's top genes from which neighbours are found")
    n_pcs: int = option(50, int, "principal components in which cells are compared")
    n_neighbors: int = option(15, int, "neighbours of each cell")
    n_sketch_cells: int = option(20_000, int, "the most cells that are compared")
    seed: int = 0

    def __post_init__(self) -> None:
        for name, least, most in (
            ("n_seed_genes", 1, None),
            ("n_pcs", 1, MAX_PCS),
            ("n_neighbors", 1, MAX_NEIGHBORS),
            ("n_sketch_cells", CELLS_PER_NEIGHBOR, MAX_SKETCH_CELLS),
            ("seed", 0, None),
        ):
            value, upward = getattr(self, name), "up" if most is None else f"to {most:,}"
            holds = is_integer(value) and least <= value <= (most or value)
            require(holds, name, f"a whole number from {least} {upward}", value)

    @property
    def tolerance(self) -> Tolerance:
        return Tolerance(1e-8, relative=False)

    def scorer(self, job: Job) -> Scorer:
        return _SketchScorer(self, job)

    def alternatives(self, params: Params) -> list[Flavor]:
        """Half the neighbours, and half the components, that were used."""
        return [
            replace(self, **{name: params[name] // 2 or 2}) for name in ("n_neighbors", "n_pcs")
        ]

    def rank(self, agreement: Agreement, job: Job) -> Ranking:
        """The last step for one sample."""
        xp = job.counts.xp
        score = xp.zeros(job.counts.n_genes)
        score[xp.asarray(agreement.genes)] = agreement.scores
        return Ranking(score, score, {})


class _SketchScorer:
    """Draws the sketch for the full data. Each draw then takes its own cells of it."""

    def __init__(self, flavor: GLPNeighbors, job: Job) -> None:
        self.flavor, self.job = flavor, job
        self.rng = np.random.default_rng(flavor.seed)
        self.sketch: Sketch | None = None
        self._is_full_data = True
        self._decisions: Params = {}

    def decisions(self) -> Params:
        return self._decisions

    def score(self, stack: Stack) -> Scores:
        xp, scorable, candidates = stack.xp, stack.eligible, stack.eligible
        if (measures := self.job.batch_measures) is not None:
            scorable = scorable & xp.asarray(measures.any(axis=0))
            candidates = candidates & xp.asarray(measures.all(axis=0))
        status, seeds = self._propose(stack, candidates)
        score, priority = xp.zeros((2, *scorable.shape))
        for sample, is_scorable in enumerate(to_host(scorable)):
            if status[sample] == Status.SCORED:
                result = self._rank(stack, sample, seeds[sample], np.flatnonzero(is_scorable))
                if isinstance(result, Status):
                    status[sample] = result
                else:
                    score[sample], priority[sample] = result.score, result.priority
            self._is_full_data = False
            progress.advance(1 / len(stack))
        return Scores(xp.asarray(status), xp.where(scorable, score, np.nan), priority=priority)

    def _propose(self, stack: Stack, candidates: Array) -> tuple[HostArray, list[HostArray]]:
        """Each sample's status so far, and its seed genes from the best on."""
        xp, n_seeds = stack.xp, self.flavor.n_seed_genes
        sums = (stack.detected, stack.totals, candidates, stack.n_cells)
        proposed = stack.backend.fits.map_samples(GLP().score_sums, *sums)
        # A trend that failed leaves NaN, which must not put a candidate behind the other genes.
        merit = xp.where(xp.isnan(proposed.score), -np.inf, proposed.score)
        best = best_first(xp.where(candidates, merit, np.nan))[:, :n_seeds]
        status, n_candidates, best = all_to_host([proposed.status, candidates.sum(axis=1), best])
        # Where every candidate is a seed, GLP has nothing to decide, and so need not succeed.
        status[n_candidates <= n_seeds] = Status.SCORED
        status[n_candidates == 0] = Status.NO_SEEDS
        return status, [own[:n] for own, n in zip(best, n_candidates, strict=True)]

    def _rank(
        self, stack: Stack, sample: int, seeds: HostArray, genes: HostArray
    ) -> Ranking | Status:
        flavor = self.flavor
        if self._is_full_data:
            self.sketch = draw_sketch(self.job, stack, seeds, flavor.n_sketch_cells, self.rng)
        if (sketch := self.sketch) is None:  # the full data failed, which is the error to report
            return Status.NO_CELLS
        if not self._is_full_data:
            sketch = sketch.of_cells(stack.holds(sample, sketch.cells))
        if not (most := len(sketch) // CELLS_PER_NEIGHBOR):
            return Status.FEW_CELLS
        n_pcs = min(flavor.n_pcs, most, max(1, len(seeds) // SEEDS_PER_COMPONENT))
        n_neighbors = min(flavor.n_neighbors, most)
        # Every sample starts from the same numbers, so that none depends on those before it.
        points = embed(sketch, np.sort(seeds), n_pcs, deepcopy(self.rng))
        if (graph := neighbor_graph(sketch, points, n_neighbors)) is None:
            return Status.NO_VARIANCE
        agreement = Agreement(sketch, graph, genes, morans_i(sketch, graph, genes))
        ranking = flavor.rank(agreement, self.job)
        if self._is_full_data:
            self._decisions = {
                "n_seed_genes": len(seeds),
                "n_sketch_cells": len(sketch),
                "n_pcs": int(n_pcs),
                "n_neighbors": int(n_neighbors),
                **ranking.decisions,
            }
        return ranking
