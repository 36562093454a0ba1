"""R's LOESS for stacks of samples: the one smoother that every flavor uses."""

import math
from collections.abc import Sequence

import numpy as np

from glp_gpu.backends import backend_of
from glp_gpu.backends.contracts.fits import LARGEST_X, Knots
from glp_gpu.common.arrays import Array, namespace
from glp_gpu.statistics.ordering import scatter

PERCENT_SPANS = tuple(k / 100 for k in range(1, 101))


class SortedGenes:
    """Points in ascending order of x, which is in whole numbers within ±`largest`.

    Only the first `n` of each sample take part.
    """

    def __init__(self, x: Array, y: Array, taking_part: Array, largest: int = LARGEST_X) -> None:
        self.backend, self.xp = backend_of(x), namespace(x)
        x, y, taking_part = map(self.xp.ascontiguousarray, (x, y, taking_part))
        self.places, self.x, self.y, self.n = self.backend.fits.sort_genes(
            x, y, taking_part, largest
        )

    def unsort(self, stack: Array) -> Array:
        return scatter(stack, self.places)

    def knots(self, spans: Array, smallest_span: float) -> Knots:
        """Knots for samples × spans. A span of 0 is passed over."""
        # Room for the most knots that ties can cause. A leaf of the tree is over 0.16·span of the
        # genes, and costs at most 10 splits: each either gives both sides a quarter of a leaf, or
        # is one of three that cut out a run of ties half a leaf long.
        capacity = min(self.x.shape[1], math.ceil(63 / smallest_span)) + 2
        return self.backend.fits.place_knots(
            self.x, self.n, self.xp.ascontiguousarray(spans), capacity
        )

    def count_knots(self, spans: Array) -> Array:
        """Samples × spans, and 0 where a span is not usable. One row of spans serves all."""
        return self.backend.fits.place_knots(self.x, self.n, spans, 0).counts

    def first_usable(self, spans: Sequence[float], wanted: Array | None = None) -> Array:
        """Each sample's first usable span, or 0 if there is none or the sample is not `wanted`."""
        candidates = self.xp.asarray(np.array([spans], np.float64))
        if wanted is not None:
            candidates = wanted[:, None] * candidates
        usable = self.count_knots(candidates) > 0
        first = self.xp.where(usable, candidates, np.inf).min(axis=1)
        return self.xp.where(first < np.inf, first, 0.0)

    def fit(self, knots: Knots, degree: int, kept: Array | None = None) -> Array:
        return self.backend.fits.fit_knots(self.x, self.y, kept, self.n, knots, degree)

    def curve(self, knots: Knots, fits: Array) -> Array:
        return self.backend.fits.interpolate(self.x, self.n, knots, fits)
