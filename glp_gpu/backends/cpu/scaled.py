"""Normalised values, or their logarithms, added up while a cell's counts are in the cache."""

from typing import Any, NamedTuple

import numpy as np

from glp_gpu.backends.contracts.passes import Term
from glp_gpu.backends.cpu.instructions import add_pair
from glp_gpu.backends.cpu.jit import fused, helper, unsigned
from glp_gpu.backends.cpu.lines import Lines
from glp_gpu.backends.cpu.terms import TermInputs, log_ratio
from glp_gpu.common.arrays import Array, HostArray

#: Whole values below this have their logarithm worked out once a cell.
LOGGED_ONCE = 64

#: An array, the flat position of the first gene's pair in it, and the step to the next gene's.
Target = tuple[Array, Any, Any]


class Scaling(NamedTuple):
    cell_scales: HostArray
    takes_logs: bool
    #: Room for one cell's logarithms of 0, 1, 2 and so on.
    logs: HostArray
    #: A table of one row and one layer, which fits the cache better than a row with all its layers.
    pairs: HostArray

    @classmethod
    def of(cls, term: Term, lines: Lines, inputs: TermInputs) -> "Scaling":
        pairs = np.zeros((1, lines.width, 1, 2))
        return cls(inputs.cell_scales, term == Term.LOG1P, np.empty(_n_logs(lines)), pairs)


def _n_logs(lines: Lines) -> int:
    return min(LOGGED_ONCE, int(lines.mean_length) // 4)


def has_small_values(lines: Lines) -> bool:
    """Whether nearly all logarithms could be looked up."""
    return lines.share_at_least(_n_logs(lines)) < 0.1


@fused
def add_scaled(
    values: Array, genes: Array, start: Any, stop: Any, scaling: Scaling, cell: Any, target: Target
) -> None:
    """Add one cell, whose values and genes have been checked. Logs need whole values."""
    (sums, base, stride), scale, logs = target, scaling.cell_scales[cell], scaling.logs
    if not scaling.takes_logs:
        for k in range(start, stop):
            scaled = values[k] * scale
            add_pair(sums, base + stride * unsigned(genes[k]), scaled, scaled * scaled)
        return
    for small in range(len(logs)):
        logs[small] = log_ratio(1.0 + np.int32(small) * scale, 1.0)
    limit = np.float32(len(logs))
    for k in range(start, stop):
        if values[k] < limit:
            logged = logs[unsigned(np.int64(values[k]))]
        else:
            logged = log_ratio(1.0 + values[k] * scale, 1.0)
        add_pair(sums, base + stride * unsigned(genes[k]), logged, logged * logged)


@helper
def move_pairs(pairs: Array, target: Target) -> None:
    """Add `Scaling.pairs` to a table, and clear them."""
    sums, base, stride = target
    for gene in range(pairs.shape[1]):
        pair = pairs[0, gene, 0]
        add_pair(sums, base + stride * unsigned(gene), pair[0], pair[1])
        pair[0] = pair[1] = 0.0
