"""Sums that are kept, for work that scores the same cells again and again."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from glp_gpu.backends.contracts.passes import Term
from glp_gpu.common.arrays import Array, namespace, to_host
from glp_gpu.sources.base import Partial
from glp_gpu.statistics.passes import GroupedSums

#: A larger table is not kept.
MOST_BYTES = 1 << 28


@dataclass
class _Kept:
    """The sums for one grouping of the cells."""

    #: Groups × columns × 2, by term and `min_count`.
    layers: dict[tuple[Term, float], Array] = field(default_factory=dict)
    #: The rest of the passes' results: the faults, and any cell totals.
    others: Partial = field(default_factory=dict)


class RememberedSums:
    """Answers a pass from earlier ones, if they summed its terms over the same groups.

    Only the grouping of the first pass that it sees is kept.
    """

    def __init__(self) -> None:
        self._labels: Array | None = None
        self._kept = _Kept()

    def run(self, wanted: GroupedSums, read: Callable[[GroupedSums], Partial]) -> Partial:
        """The result of a pass. The caller may change its table."""
        summands, kept = wanted.summands, self._kept
        is_plain = summands.targets is None and summands.shares is None
        if not is_plain or wanted.result_bytes > MOST_BYTES:
            return read(wanted)
        labels = np.zeros(1, np.int16) if summands.labels is None else to_host(summands.labels)
        if self._labels is None:
            self._labels = labels
        elif not (labels == self._labels).all():
            return read(wanted)

        keys = [(term, summands.min_count * (term == Term.SQUARES)) for term in summands.terms]
        has_totals = "cell_totals" in kept.others or not wanted.finds_totals
        if not (has_totals and all(key in kept.layers for key in keys)):
            kept.others |= read(wanted)
            table = kept.others.pop("table")
            kept.layers |= {key: table[:, :, place] for place, key in enumerate(keys)}
        layers = [kept.layers[key] for key in keys]
        return kept.others | {"table": namespace(layers[0]).stack(layers, axis=2)}
