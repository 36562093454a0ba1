"""From masks, labels and the plan of the draws to a `Design`."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import HostArray, to_host
from glp_gpu.common.limits import MAX_BATCH_DRAWS, MAX_DRAWS, check_limit
from glp_gpu.options import Stability
from glp_gpu.sampling.design import Design, Output

RANDOM_GROUPS = 512
RANDOM_GROUPS_IN_A_BATCH = 128


class Labels(NamedTuple):
    """A code for each cell in use, numbered by first appearance, whatever the labels' type."""

    codes: HostArray
    names: list[str]


def make_design(
    n_cells: int,
    mask: HostArray | None,
    batches: Labels | None,
    donors: Labels | None,
    stability: Stability | None,
) -> tuple[Design, list[Output]]:
    n_used = n_cells if mask is None else int(np.count_nonzero(mask))
    names = None if batches is None else batches.names
    n_batches = 1 if names is None else len(names)
    outputs = [Output(None, slice(0, n_batches), names, [[name] for name in names or ()])]
    if stability is None and batches is None:
        group_of, one = None if mask is None else mask.astype(np.int16) - 1, np.zeros(1, int)
        return Design(
            n_cells, group_of, one, one, np.array([n_used]), np.ones((1, 1), bool)
        ), outputs
    batch = np.zeros(n_used, np.int16) if batches is None else batches.codes.astype(np.int16)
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
            most = RANDOM_GROUPS if batches is None else RANDOM_GROUPS_IN_A_BATCH
            group_of, group_batch, draws = _random_groups(batch, most, stability)

    draws = np.vstack([np.ones(len(group_batch), bool), draws])
    everywhere = np.full(n_cells, -1)
    everywhere[slice(None) if mask is None else mask] = group_of
    return Design(
        n_cells, everywhere, group_batch, group_batch, np.bincount(group_of), draws
    ), outputs


Grouping = tuple[HostArray, HostArray, HostArray]


def _random_groups(batch: HostArray, most: int, stability: Stability) -> Grouping:
    rng = np.random.default_rng(stability.seed)
    sizes = np.bincount(batch)
    n_groups = np.minimum(sizes, most)
    first_groups = np.cumsum(n_groups) - n_groups
    dealt = [
        first + rng.permutation(size) % k
        for first, size, k in zip(first_groups, sizes, n_groups, strict=True)
    ]
    group_of = np.empty(len(batch), np.int64)
    group_of[np.argsort(batch, kind="stable")] = np.concatenate(dealt)
    draws = np.hstack([_draw(int(k), stability, rng) for k in n_groups])
    return group_of, np.repeat(np.arange(len(sizes)), n_groups), draws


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


def _draw(n_groups: int, stability: Stability, rng: np.random.Generator) -> HostArray:
    size = max(1, min(math.floor(stability.fraction * n_groups + 0.5), n_groups - 1))
    draws = rng.permuted(np.tile(np.arange(n_groups) < size, (stability.n_draws, 1)), axis=1)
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
