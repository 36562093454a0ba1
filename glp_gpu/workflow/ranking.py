"""From scores to an order of the genes, and from an order to a list."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from glp_gpu.common.arrays import Array, HostArray, namespace
from glp_gpu.flavors.scores import Scores, Status
from glp_gpu.statistics.ordering import flat_places, gather, genes_in
from glp_gpu.statistics.stack import Stack


class RankedStack(NamedTuple):
    stack: Stack
    #: With NaN for the genes that are ineligible, and for all genes of a sample that failed.
    scores: Scores
    #: As from `best_genes`: whole for the full data, and only so deep as draws need for the rest.
    order: Array


class Lists(NamedTuple):
    """One row a draw."""

    #: By gene. With batches, the mean over the voters. NaN where the gene is ineligible.
    score: Array
    #: The best genes, as from `best_genes`.
    order: Array
    #: By gene, with batches: how many voters chose it.
    n_votes: Array | None


@dataclass(frozen=True)
class Cut:
    """How an order of genes becomes a list."""

    n_top_genes: int
    min_score: float | None
    #: A mask of the genes that are always selected.
    forced: HostArray | None

    def picks(self, lists: Lists) -> Array:
        """Which of each order's first `n_top_genes` are selected, not counting forced genes."""
        xp, leaders = namespace(lists.order), lists.order[:, : self.n_top_genes]
        picked: Array = leaders >= 0
        if self.min_score is not None:
            places = flat_places(genes_in(leaders), lists.score.shape[1])
            picked &= gather(lists.score, places) >= self.min_score
        if self.forced is not None:
            is_free = xp.asarray(~self.forced)[genes_in(leaders)]
            room = self.n_top_genes - int(self.forced.sum())
            picked &= is_free & (xp.cumsum(is_free, axis=1) <= room)
        return picked


def rank_stack(stack: Stack, scores: Scores, depth: int) -> RankedStack:
    """Order each sample's genes, though in a draw only the best `depth`."""
    xp, primitives = stack.xp, stack.backend.fits
    score, status = primitives.blank_unscored(
        xp.ascontiguousarray(scores.score, np.float64),
        stack.eligible,
        xp.ascontiguousarray(scores.status, np.int64),
        int(Status.NO_GENES),
    )
    merit = score if scores.priority is None else xp.where(xp.isnan(score), score, scores.priority)
    order = primitives.best_genes(merit, np.where(stack.is_full_data, score.shape[1], depth))
    return RankedStack(stack, scores._replace(status=status, score=score), order)


def rows_of(record: Sequence[Array | None], rows: Any, copy: bool = False) -> list[Any]:
    """Some rows of each field of a record. A copy lets the other rows be freed."""
    return [
        None if field is None else field[rows].copy() if copy else field[rows] for field in record
    ]


def joined(parts: Sequence[Any]) -> Any:
    """The rows of several arrays in one, or None for a field that is absent."""
    is_alone = len(parts) == 1 or parts[0] is None
    return parts[0] if is_alone else namespace(parts[0]).concatenate(parts)
