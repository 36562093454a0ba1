"""R's LOESS for stacks of samples: the one smoother that every flavor uses."""

import math
from collections.abc import Sequence

import numpy as np

from glp_gpu.backends import backend_of
from glp_gpu.backends.contracts.fits import Knots
from glp_gpu.common.arrays import Array, namespace
from glp_gpu.common.ordering import LAST_KEY, flat_places, gather, scatter, stable_order

PERCENT_SPANS = tuple(k / 100 for k in range(1, 101))


class SortedGenes:
    """The x of the genes that take part, in ascending order. x is in whole numbers."""

    def __init__(self, x: Array, taking_part: Array) -> None:
        self.backend, self.xp = backend_of(x), namespace(x)
        keys = self.xp.where(taking_part, x, float(LAST_KEY)).astype(np.int64)
        self._places = flat_places(stable_order(keys))
        self.x = self.sort(x)
        self.n = taking_part.sum(axis=1).astype(np.int64)

    def sort(self, stack: Array) -> Array:
        return gather(stack, self._places)

    def unsort(self, stack: Array) -> Array:
        return scatter(stack, self._places)

    @property
    def present(self) -> Array:
        """Which of the sorted places hold a gene that takes part."""
        present: Array = self.xp.arange(self.x.shape[1]) < self.n[:, None]
        return present

    def knots(self, spans: Array, smallest_span: float) -> Knots:
        """Knots for samples × spans. A span of 0 is passed over."""
        # A leaf holds over 0.16·span of the genes. A split either gives each side a quarter of a
        # leaf, or is one of three around a run of ties that is half a leaf long: 10 splits a leaf.
        capacity = min(self.x.shape[1], math.ceil(63 / smallest_span)) + 2
        return self.backend.fits.place_knots(
            self.x, self.n, self.xp.ascontiguousarray(spans), capacity
        )

    def first_usable(self, spans: Sequence[float], wanted: Array | None = None) -> Array:
        """Each sample's first usable span, or 0 if there is none or the sample is not `wanted`."""
        xp = self.xp
        wanted = xp.ones(len(self.n)) if wanted is None else wanted
        candidates = wanted[:, None] * xp.asarray(np.array(spans, np.float64))
        usable = self.backend.fits.place_knots(self.x, self.n, candidates, 0).counts > 0
        first = xp.where(usable, candidates, np.inf).min(axis=1)
        return xp.where(first < np.inf, first, 0.0)

    def fit(self, y: Array, knots: Knots, degree: int, kept: Array | None = None) -> Array:
        kept = self.xp.ones(y.shape, bool) if kept is None else kept
        return self.backend.fits.fit_knots(self.x, y, kept, self.n, knots, degree)

    def curve(self, knots: Knots, fits: Array) -> Array:
        return self.backend.fits.interpolate(self.x, self.n, knots, fits)
