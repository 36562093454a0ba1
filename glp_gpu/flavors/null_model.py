"""The model in which a count's expectation is its cell's total × its gene's share.

Residual flavors add up a function of that expectation as if every count were zero, and a pass over
the non-zeros corrects it. The sum is smooth in ln total and ln share, so it is taken on a grid of
both and interpolated, to about 1e-13, with no cells × genes work.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from glp_gpu.common.arrays import Array, namespace
from glp_gpu.flavors.base import Flavor, Params, option
from glp_gpu.options import is_number, require
from glp_gpu.statistics.ordering import flat_places, gather
from glp_gpu.statistics.stack import Stack

GRID_STEP = 1 / 64
STENCIL = 6
NULL_MODEL = "a negative binomial (θ = {theta:g}) whose mean is cell total × gene share"


@dataclass(frozen=True)
class ResidualFlavor(Flavor):
    needs_cell_totals: ClassVar[bool] = True
    theta: float = option(100, float, "negative binomial size")

    def __post_init__(self) -> None:
        require(is_number(self.theta) and self.theta > 0, "theta", "above 0", self.theta)

    def alternatives(self, params: Params) -> list[Flavor]:
        return [replace(self, theta=10 if self.theta > 30 else 100)]


class _Grid:
    """Evenly spaced logarithms around the positive ones of some values."""

    def __init__(self, values: Array, step: float) -> None:
        xp, self.step = namespace(values), step
        self.highest = float(values.max()) or 1.0  # waits for the device, as does the next line
        self.lowest = float(xp.where(values > 0, values, self.highest).min())
        size = math.ceil(math.log(self.highest / self.lowest) / self.step) + STENCIL + 1
        self.nodes = self.lowest * xp.exp((xp.arange(size) - (STENCIL // 2 - 1)) * step)

    def stencil(self, values: Array) -> Iterator[tuple[Array, Array]]:
        """The nodes around each value, with their Lagrange weights. Zeros get no weight."""
        xp = namespace(values)
        position = xp.log(xp.maximum(values / self.lowest, 1.0)) / self.step
        first = position.astype(np.int64)
        distances = [position - first + (STENCIL // 2 - 1 - node) for node in range(STENCIL)]
        for node in range(STENCIL):
            others = [other for other in range(STENCIL) if other != node]
            weight = (values > 0) / math.prod(node - other for other in others)
            for other in others:
                weight *= distances[other]
            yield first + node, weight


def _cells_by_total(stack: Stack) -> tuple[Array, Array, Array | float]:
    """The groups and totals of a stack's cells, with how many cells each entry stands for.

    Millions of cells have only thousands of distinct totals, if those are whole numbers.
    """
    xp, (groups, totals) = stack.xp, stack.cells
    size = float(totals.max()) + 1
    if stack.counts.whole_numbers and 0 < stack.n_groups * size < len(totals) and totals.min() >= 0:
        keys = totals.astype(np.int64)
        if stack.n_groups > 1:
            keys += groups * int(size)
        n_cells = xp.bincount(keys)
        keys = xp.flatnonzero(n_cells)
        return keys // int(size), (keys % int(size)).astype(np.float64), n_cells[keys]
    # A faulty matrix is reported once the pass is verified. Until then it must do no harm.
    return groups, xp.where(xp.isfinite(totals) & (totals > 0), totals, 0.0), 1.0


class NullModel:
    """Each gene's share in each sample of a stack, and sums over the sample's cells."""

    def __init__(self, stack: Stack, grid_step: float = GRID_STEP) -> None:
        self.stack, xp = stack, stack.xp
        groups, totals, n_cells = _cells_by_total(stack)
        by_group = xp.zeros(stack.n_groups)
        xp.add.at(by_group, groups, totals * n_cells)
        grand_total = stack.from_groups(by_group[:, None])
        #: Samples × genes, and 0 for ineligible genes.
        self.shares = stack.totals * stack.eligible / xp.where(grand_total > 0, grand_total, 1.0)

        self._total_grid, self._share_grid = _Grid(totals, grid_step), _Grid(self.shares, grid_step)
        #: The range of the totals of the cells that are not empty.
        self.lowest_total, self.highest_total = self._total_grid.lowest, self._total_grid.highest
        n_nodes = len(self._total_grid.nodes)
        weights = xp.zeros(stack.n_groups * n_nodes)
        for nodes, weight in self._total_grid.stencil(totals):
            xp.add.at(weights, groups * n_nodes + nodes, weight * n_cells)
        self._weights = stack.from_groups(weights.reshape(-1, n_nodes))

    def sum_over_cells(self, *functions: Callable[[Array], Array]) -> list[Array]:
        """Add up functions of the expectation, which are 0 at 0, for samples × genes."""
        expected = self._total_grid.nodes[:, None] * self._share_grid.nodes
        on_grid = [self._weights @ function(expected) for function in functions]
        return self._at_genes(on_grid)

    def sum_by_sample(self, function: Callable[..., list[Array]], *settings: Array) -> list[Array]:
        """Like `sum_over_cells`, where the functions also depend on the sample and the share.

        `function(expected, shares, *settings)` gives all of them, smooth in ln share. Its
        arguments broadcast against each other. Each setting is samples × 1.
        """
        xp, shares = self.stack.xp, self._share_grid.nodes
        expected = self._total_grid.nodes[:, None] * shares
        step, parts = max(1, (1 << 20) // expected.size), []
        for start in range(0, len(self.shares), step):
            rows = slice(start, start + step)
            values = function(expected, shares, *(setting[rows, None] for setting in settings))
            parts.append([xp.matmul(self._weights[rows, None], each)[:, 0] for each in values])
        return self._at_genes([xp.concatenate(each) for each in zip(*parts, strict=True)])

    def _at_genes(self, on_grid: list[Array]) -> list[Array]:
        def interpolate(shares: Array, *tables: Array) -> Array:
            sums = self.stack.xp.zeros((len(shares), len(tables), shares.shape[1]))
            for nodes, weight in self._share_grid.stencil(shares):
                places = flat_places(nodes, tables[0].shape[1])
                for number, table in enumerate(tables):
                    sums[:, number] += gather(table, places) * weight
            return sums

        sums = self.stack.backend.fits.map_samples(interpolate, self.shares, *on_grid)
        return [self.stack.xp.ascontiguousarray(sums[:, k]) for k in range(len(on_grid))]
