"""The options that every flavor shares."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from glp_gpu.common.arrays import Array, namespace
from glp_gpu.common.limits import MAX_DRAWS, check_limit

#: In a small batch, a share meant for an atlas would else admit the genes of a single cell.
FEWEST_CELLS_OF_A_SHARE = 3


def is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value)


def require(holds: bool, name: str, wanted: str, value: Any) -> None:
    if not holds:
        raise ValueError(f"`{name}` must be {wanted}, not {value!r}.")


@dataclass(frozen=True)
class Eligibility:
    """Which genes are scored. It is decided afresh in every batch and draw.

    Parameters
    ----------
    min_cells
        The fewest cells that must detect the gene. A float below 1 is a share of the cells,
        which never means fewer than 3.
    min_count
        The smallest value that counts toward `min_cells`. By default, any value above 0.
    min_total
        The smallest sum of the gene's values.
    """

    min_cells: int | float = 3
    min_count: float | None = None
    min_total: float = 0

    def __post_init__(self) -> None:
        cells, count, total = self.min_cells, self.min_count, self.min_total
        is_share = is_number(cells) and 0 < cells < 1
        is_count = is_number(cells) and cells >= 0 and float(cells).is_integer()
        require(is_share or is_count, "min_cells", "a whole number or a share below 1", cells)
        require(count is None or (is_number(count) and count > 0), "min_count", "above 0", count)
        require(is_number(total) and total >= 0, "min_total", "0 or more", total)

    def admits(self, passing: Array, totals: Array, n_cells: Array) -> Array:
        """Eligibility from the cells that reach `min_count` and the totals, samples × genes."""
        xp = namespace(passing)
        needed: Array | float = self.min_cells
        if 0 < self.min_cells < 1:
            needed = xp.maximum(xp.ceil(self.min_cells * n_cells - 1e-9), FEWEST_CELLS_OF_A_SHARE)
        # A gene that no cell detects has no place on any trend, even with `min_cells=0`.
        return (passing >= needed) & (
            totals >= self.min_total if self.min_total > 0 else totals > 0
        )


@dataclass(frozen=True, eq=False)
class Stability:
    """Rerun the whole selection on subsets of the cells, and count how often each gene is chosen.

    Parameters
    ----------
    n_draws
        The number of subsets.
    fraction
        The share of cells, or of donors, in each. Halves come in complementary pairs. Larger
        draws make noise look stable.
    by
        An `obs` column, or one label a cell. Draws then take or leave whole donors.
    min_frequency
        Keep only those selected genes whose selection frequency reaches this.
    seed
        The draws depend on this alone, not on the device, the threads or the source.
    draws
        Your own draws, as a boolean draws × cells array, in place of the random ones.
    """

    n_draws: int = 100
    fraction: float = 0.5
    by: Any = None
    min_frequency: float | None = None
    seed: int = 0
    draws: Any = None

    def __post_init__(self) -> None:
        n, share, least = self.n_draws, self.fraction, self.min_frequency
        require(is_integer(n) and n >= 1, "n_draws", "a whole number above 0", n)
        check_limit(n, MAX_DRAWS, "draws")
        require(is_number(share) and 0 < share < 1, "fraction", "between 0 and 1", share)
        in_range = least is None or (is_number(least) and 0 <= least <= 1)
        require(in_range, "min_frequency", "from 0 to 1", least)
        require(is_integer(self.seed) and self.seed >= 0, "seed", "a whole number", self.seed)
        if self.draws is None:
            return
        own_count = np.shape(self.draws)[:1] == (n,)
        if self.by is not None or share != 0.5 or not (n == Stability.n_draws or own_count):
            raise ValueError("`draws` replaces `n_draws`, `fraction` and `by`: leave those out.")

    @classmethod
    def of(cls, stability: "Stability | bool | None") -> "Stability | None":
        """True stands for the defaults."""
        if isinstance(stability, bool):
            return cls() if stability else None
        return stability
