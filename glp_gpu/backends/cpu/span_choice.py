"""Choosing each sample's span by BIC."""

import math

import numpy as np

from glp_gpu.backends.contracts.fits import BIC_TIE, EXACT_FIT, Knots, SpanChoice
from glp_gpu.backends.cpu.jit import kernel, unsigned, vectorised
from glp_gpu.backends.cpu.loess import fit_errors
from glp_gpu.common.arrays import Array, HostArray


def choose_span(
    x: HostArray,
    y: HostArray,
    n: HostArray,
    n_cells: HostArray,
    spans: HostArray,
    knots: Knots,
    fits: HostArray,
) -> SpanChoice:
    rss, trace = fit_errors(x, y, n, knots, fits)
    bic, best, is_exact = np.empty(rss.shape), np.empty(len(y), np.int64), np.empty(len(y), bool)
    _choose(y, n, n_cells, rss, trace, bic, best, is_exact)
    winners = np.arange(len(y))[:, None], best[:, None]
    chosen = Knots._make(field[winners] for field in knots)
    is_unusable = chosen.counts[:, 0] == 0
    return SpanChoice(bic, spans[winners][:, 0], chosen, fits[winners], is_unusable, is_exact)


@vectorised
def _sum_of_squares(y: Array, n: int) -> float:
    total = 0.0
    for gene in range(unsigned(n)):
        total += y[gene] * y[gene]
    return total


@kernel
def _choose(
    y: Array,
    sizes: Array,
    n_cells: Array,
    rss: Array,
    trace: Array,
    bic: Array,
    best: Array,
    is_exact: Array,
) -> None:
    for sample in range(len(y)):
        n, lowest = sizes[sample], np.inf
        for column in range(rss.shape[1]):
            mean_square = rss[sample, column] / (n_cells[sample, 0] * n_cells[sample, 0]) / n
            value = n * math.log(max(mean_square, 1e-300)) + math.log(n) * trace[sample, column]
            bic[sample, column], lowest = value, value if value < lowest else lowest
        winner = 0
        for column in range(rss.shape[1] - 1, -1, -1):
            if bic[sample, column] <= lowest + BIC_TIE:
                winner = column
        best[sample] = winner
        is_exact[sample] = rss[sample, winner] <= EXACT_FIT * _sum_of_squares(y[sample], n)
