"""Which cells belong to which batch and draw."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from glp_gpu.arrays import HostArray, to_host
from glp_gpu.limits import MAX_BATCH_DRAWS, MAX_DRAWS, check_limit
from glp_gpu.options import Stability

BLOCKS = 512
BLOCKS_IN_A_BATCH = 128


class Labels(NamedTuple):
    """A code for each cell in use, numbered by first appearance, whatever the labels' type."""

    codes: HostArray
    names: list[str]


@dataclass(frozen=True)
class Design:
    """Cells fall into groups, which no batch or draw divides. Groups are sorted by batch."""

    #: Each cell's group, -1 outside the mask. None: one group of all cells.
    group_of: HostArray | None
    group_batch: HostArray
    group_cells: HostArray
    #: Which groups each draw takes. The first draw of a whole design is the full data.
    draws: HostArray

    @property
    def batch_starts(self) -> HostArray:
        return np.searchsorted(self.group_batch, np.arange(self.group_batch[-1] + 2))

    def regrouped_by_draws(self) -> "Design":
        """Join the groups of a batch that are in the same draws, of which there must be few."""
        assert self.group_of is not None
        key = self.group_batch.astype(np.int64)
        for draw in self.draws:
            key = 2 * key + draw
        joined, _ = pd.factorize(key, sort=True)
        example = np.empty(joined.max() + 1, np.int64)
        example[joined] = np.arange(len(joined))
        cells = np.bincount(joined, self.group_cells).astype(np.int64)
        group_of = np.append(joined, -1)[self.group_of]
        return Design(group_of, self.group_batch[example], cells, self.draws[:, example])


def make_design(
    n_cells: int,
    mask: HostArray | None,
    batches: Labels | None,
    donors: Labels | None,
    stability: Stability | None,
) -> Design:
    n_used = n_cells if mask is None else int(np.count_nonzero(mask))
    if stability is None and batches is None:
        group_of = None if mask is None else mask.astype(np.int16) - 1
        return Design(group_of, np.zeros(1, int), np.array([n_used]), np.ones((1, 1), bool))

    batch = np.zeros(n_used, np.int16) if batches is None else batches.codes.astype(np.int16)
    n_batches = 1 if batches is None else len(batches.names)
    if stability is None:
        group_of, group_batch, draws = batch, np.arange(n_batches), np.ones((0, n_batches), bool)
    else:
        given = None if stability.draws is None else _given_draws(stability, n_cells, mask)
        n_draws = stability.n_draws if given is None else len(given)
        check_limit(n_batches * n_draws, MAX_BATCH_DRAWS, "batches × draws")
        if given is not None:
            group_of, group_batch, draws = _single_cells(batch, given)
        elif donors is not None:
            group_of, group_batch, draws = _whole_donors(batch, donors, stability)
        else:
            most = BLOCKS if batches is None else BLOCKS_IN_A_BATCH
            group_of, group_batch, draws = _random_blocks(batch, most, stability)

    draws = np.vstack([np.ones(len(group_batch), bool), draws])
    design = Design(group_of, group_batch, np.bincount(group_of), draws)
    if mask is None:
        return design
    everywhere = np.full(n_cells, -1)
    everywhere[mask] = group_of
    return replace(design, group_of=everywhere)


Grouping = tuple[HostArray, HostArray, HostArray]


def _random_blocks(batch: HostArray, most: int, stability: Stability) -> Grouping:
    rng = np.random.default_rng(stability.seed)
    sizes = np.bincount(batch)
    n_blocks = np.minimum(sizes, most)
    first_blocks = np.cumsum(n_blocks) - n_blocks
    dealt = [
        first + rng.permutation(size) % k
        for first, size, k in zip(first_blocks, sizes, n_blocks, strict=True)
    ]
    group_of = np.empty(len(batch), np.int64)
    group_of[np.argsort(batch, kind="stable")] = np.concatenate(dealt)
    draws = np.hstack([_draw(int(k), stability, rng) for k in n_blocks])
    return group_of, np.repeat(np.arange(len(sizes)), n_blocks), draws


def _whole_donors(batch: HostArray, donors: Labels, stability: Stability) -> Grouping:
    n_donors = len(donors.names)
    if n_donors < 2:
        raise ValueError(f"`by` needs at least two donors, but all cells have {donors.names[0]!r}.")
    group_of, pairs = pd.factorize(batch.astype(np.int64) * n_donors + donors.codes, sort=True)
    draws = _draw(n_donors, stability, np.random.default_rng(stability.seed))
    return group_of, pairs // n_donors, draws[:, pairs % n_donors]


def _single_cells(batch: HostArray, draws: HostArray) -> Grouping:
    order = np.argsort(batch, kind="stable")
    group_of = np.empty(len(batch), np.int64)
    group_of[order] = np.arange(len(batch))
    return group_of, batch[order], draws.take(order, axis=1)


def _draw(n_blocks: int, stability: Stability, rng: np.random.Generator) -> HostArray:
    size = max(1, min(math.floor(stability.fraction * n_blocks + 0.5), n_blocks - 1))
    draws = rng.permuted(np.tile(np.arange(n_blocks) < size, (stability.n_draws, 1)), axis=1)
    if stability.fraction == 0.5:
        draws[1::2] = ~draws[:-1:2]
    return draws


def _given_draws(stability: Stability, n_cells: int, mask: HostArray | None) -> HostArray:
    draws = to_host(stability.draws)
    if draws.dtype != bool or draws.ndim != 2 or draws.shape[1] != n_cells or not len(draws):
        raise ValueError(
            f"`draws` must be a boolean array of draws × {n_cells:,} cells, "
            f"not {draws.dtype} of shape {draws.shape}."
        )
    check_limit(len(draws), MAX_DRAWS, "draws")
    return draws if mask is None else draws[:, mask]
