"""Sums that are kept, for work that scores the same cells again and again."""

from collections.abc import Callable

import numpy as np

from glp_gpu.backends.contracts.passes import Term
from glp_gpu.common.arrays import Array, namespace, to_host
from glp_gpu.sources.base import Partial
from glp_gpu.statistics.passes import GroupedSums

#: A larger table is not kept.
MOST_BYTES = 1 << 28


class RememberedSums:
    """Answers a pass from earlier ones, if they summed its terms over the same groups.

    It keeps only sums with the groups, and any given cell totals, of the first pass that it sees.
    """

    def __init__(self) -> None:
        self._labels: Array | None = None
        self._given_totals: Array | None = None
        #: Groups × columns × 2, by term and `min_count`.
        self._layers: dict[tuple[Term, float], Array] = {}
        #: The rest of the passes' results: the faults, and any cell totals.
        self._others: Partial = {}

    def run(self, wanted: GroupedSums, read: Callable[[GroupedSums], Partial]) -> Partial:
        """The result of a pass. The caller may change its table."""
        summands = wanted.summands
        is_plain = summands.targets is None and summands.shares is None
        if not is_plain or wanted.result_bytes > MOST_BYTES:
            return read(wanted)
        labels = np.zeros(1, np.int16) if summands.labels is None else to_host(summands.labels)
        if self._labels is None:
            self._labels, self._given_totals = labels, summands.cell_totals
        totals = summands.cell_totals
        if (totals is not None and totals is not self._given_totals) or (
            labels != self._labels
        ).any():
            return read(wanted)

        keys = [(term, summands.min_count * (term == Term.SQUARES)) for term in summands.terms]
        names = ["faults", "cell_totals"] if wanted.finds_totals else ["faults"]
        if not (set(names) <= set(self._others) and set(keys) <= set(self._layers)):
            self._others |= read(wanted)
            table = self._others.pop("table")
            self._layers |= {key: table[:, :, place] for place, key in enumerate(keys)}
        layers = [self._layers[key] for key in keys]
        others = {name: self._others[name] for name in names}
        return others | {"table": namespace(layers[0]).stack(layers, axis=2)}
