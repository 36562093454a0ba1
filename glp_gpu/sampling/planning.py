"""From masks, labels and the plan of the draws to a `Design`.

Only the census and the dealing touch single cells, and both run where the matrix lives.
"""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from glp_gpu.backends import Backend
from glp_gpu.backends.contracts.sampling import Deal
from glp_gpu.common import limits
from glp_gpu.common.arrays import HostArray, to_host
from glp_gpu.options import Stability
from glp_gpu.sampling.census import Census, Labels, take_census
from glp_gpu.sampling.design import Design, Output
from glp_gpu.sampling.pools import voter_name, voters_of

#: Cells are dealt to this many groups, and a draw is a choice of groups.
RANDOM_GROUPS, RANDOM_GROUPS_IN_A_BATCH = 512, 128


class Cells(NamedTuple):
    """What the options say about each cell."""

    n_cells: int
    mask: HostArray | None
    #: Each of these labels gets a selection of its own.
    split_by: Labels | None
    batches: Labels | None
    donors: Labels | None


class Plan(NamedTuple):
    design: Design
    outputs: list[Output]
    #: The labels that get no output, and why.
    left_out: dict[Hashable, str]
    n_unlabelled: int


class _Runs(NamedTuple):
    """Runs of the census, in the order of their groups."""

    runs: HostArray
    voters: HostArray
    batches: HostArray
    n_groups: HostArray
    keys: HostArray
    #: Draws × groups, without the full data.
    draws: HostArray


class _TooFewDonors(ValueError):
    pass


def make_plan(backend: Backend, cells: Cells, stability: Stability | None) -> Plan:
    xp, labels = backend.xp, [cells.split_by, cells.batches, cells.donors]
    if stability is None and all(each is None for each in labels):
        mask, zero = cells.mask, np.zeros(1, int)
        group_of = None if mask is None else xp.asarray(mask).astype(np.int16) - np.int16(1)
        size = np.array([cells.n_cells if mask is None else np.count_nonzero(mask)])
        design = Design(cells.n_cells, group_of, zero, zero, size, np.ones((1, 1), bool))
        return Plan(design, [Output(None, slice(0, 1), None, [])], {}, 0)
    given = _given_draws(stability, cells.n_cells)
    n_draws = 0 if stability is None else stability.n_draws if given is None else len(given)
    census = take_census(xp, cells.n_cells, cells.mask, labels)
    outputs: list[Output] = []
    planned: list[_Runs] = []
    left_out: dict[Hashable, str] = {}
    n_voters = n_batches = 0
    for label, runs in _runs_by_output(census, cells):
        try:
            own, members = _plan_output(census, runs, cells, stability, n_draws)
        except _TooFewDonors as error:
            if cells.split_by is None:
                raise
            left_out[label] = str(error)
            continue
        planned.append(own._replace(voters=own.voters + n_voters, batches=own.batches + n_batches))
        voters = slice(n_voters, n_voters := n_voters + int(own.voters.max()) + 1)
        outputs.append(Output(label, voters, list(map(voter_name, members)) or None, members))
        n_batches += int(own.batches.max()) + 1
        limits.check_limit(n_batches * n_draws, limits.MAX_BATCH_DRAWS, "batches × draws")
    if not outputs:
        raise ValueError(next(iter(left_out.values()), "No cell in use has a `groupby` label."))
    joined = _Runs._make(map(np.hstack, zip(*planned, strict=True)))
    n_unlabelled = int(census.sizes[census.in_mask & (census.codes[0] < 0)].sum())
    return Plan(_deal(backend, census, joined, given), outputs, left_out, n_unlabelled)


def _runs_by_output(census: Census, cells: Cells) -> list[tuple[Hashable, HostArray]]:
    """Each output's label, and its runs by first appearance."""
    split, batch, donor = census.codes
    used = census.in_mask & (split >= 0)
    for option, codes in (("batch_key", batch), ("by", donor)):
        if n_missing := int(census.sizes[used & (codes < 0)].sum()):
            raise ValueError(
                f"{n_missing:,} cells have a missing `{option}` label. "
                "Label them, or leave them out with `mask_obs`."
            )
    runs = np.flatnonzero(used)
    runs = runs[np.lexsort((census.first_cells[runs], split[runs]))]
    found, starts = np.unique(split[runs], return_index=True)
    limits.check_limit(len(found), limits.MAX_SELECTIONS, "`groupby` labels")
    names = [None] if cells.split_by is None else cells.split_by.values[found].tolist()
    return list(zip(names, np.split(runs, starts[1:]), strict=True)) if len(runs) else []


def _plan_output(
    census: Census, runs: HostArray, cells: Cells, stability: Stability | None, n_draws: int
) -> tuple[_Runs, list[list[str]]]:
    """One output, as if it were the only one. Also gives the names of each voter's batches."""
    sizes, (_, batch_codes, donor_codes) = census.sizes[runs], census.codes
    batches, codes = pd.factorize(batch_codes[runs])
    limits.check_limit(len(codes), limits.MAX_BATCHES, "batches")
    limits.check_limit(len(codes) * n_draws, limits.MAX_BATCH_DRAWS, "batches × draws")
    voter_of = voters_of(np.bincount(batches, sizes))
    members: list[list[str]] = []
    if cells.batches is not None:
        members = [[] for _ in range(voter_of.max() + 1)]
        for voter, name in zip(voter_of.tolist(), cells.batches.names(codes), strict=True):
            members[voter].append(name)
    order = np.lexsort((batches, voter_of[batches]))
    n_groups, keys = np.ones(len(runs), np.int64), np.zeros(len(runs), np.uint64)
    if stability is None:
        draws = np.ones((0, len(runs)), bool)
    elif stability.draws is not None:
        n_groups, draws = sizes[order], np.empty((n_draws, sizes.sum()), bool)
    elif cells.donors is not None:
        donors, found = pd.factorize(donor_codes[runs])
        if len(found) < 2:
            only = cells.donors.names(found)[0]
            raise _TooFewDonors(f"`by` needs at least two donors, but all cells have {only!r}.")
        draws = _draw(len(found), stability, np.random.default_rng(stability.seed))[
            :, donors[order]
        ]
    else:
        rng = np.random.default_rng(stability.seed)
        most = RANDOM_GROUPS if cells.batches is None else RANDOM_GROUPS_IN_A_BATCH
        n_groups = np.minimum(sizes[order], most)
        keys = rng.integers(1 << 63, size=len(runs), dtype=np.uint64)
        draws = np.hstack([_draw(count, stability, rng) for count in n_groups.tolist()])
    batches = batches[order]
    in_order = np.cumsum(np.diff(batches, prepend=batches[0]) != 0)
    return _Runs(runs[order], voter_of[batches], in_order, n_groups, keys, draws), members


def _deal(backend: Backend, census: Census, planned: _Runs, given: HostArray | None) -> Design:
    n_cells, n_groups = int(census.sizes.sum()), planned.n_groups
    first_groups = np.cumsum(n_groups) - n_groups

    def by_run(values: HostArray, unused: int) -> HostArray:
        everywhere = np.full(len(census.sizes), unused, values.dtype)
        everywhere[planned.runs] = values
        return backend.xp.asarray(everywhere)

    starts = backend.xp.asarray(np.r_[0, np.cumsum(census.sizes)])
    deal = Deal(
        census.cells, starts, by_run(first_groups, -1), by_run(n_groups, 1), by_run(planned.keys, 0)
    )
    group_of = backend.sampling.deal_cells(deal, n_cells)
    draws = planned.draws
    if given is not None:  # each cell is a group
        groups = to_host(group_of)
        cell_of = np.empty(draws.shape[1] + 1, np.int64)
        cell_of[groups] = np.arange(n_cells)
        draws = given.take(cell_of[:-1], axis=1)
    run_of = np.repeat(np.arange(len(n_groups)), n_groups)
    each, extra = np.divmod(census.sizes[planned.runs], n_groups)
    is_larger = np.arange(len(run_of)) - first_groups[run_of] < extra[run_of]
    return Design(
        n_cells=n_cells,
        group_of=group_of,
        group_voter=planned.voters[run_of],
        group_batch=planned.batches[run_of],
        group_cells=each[run_of] + is_larger,
        draws=np.vstack([np.ones(len(run_of), bool), draws]),
    )


def _draw(n_groups: int, stability: Stability, rng: np.random.Generator) -> HostArray:
    """Draws × groups. Of halves, each second one is the complement of the one before."""
    size = max(1, min(math.floor(stability.fraction * n_groups + 0.5), n_groups - 1))
    step = 2 if stability.fraction == 0.5 else 1
    draws = np.tile(np.arange(n_groups) < size, (stability.n_draws, 1))
    draws[::step] = rng.permuted(draws[::step], axis=1)
    if step == 2:
        draws[1::2] = ~draws[:-1:2]
    return draws


def _given_draws(stability: Stability | None, n_cells: int) -> HostArray | None:
    if stability is None or stability.draws is None:
        return None
    draws = to_host(stability.draws)
    if draws.dtype != bool or draws.ndim != 2 or draws.shape[1] != n_cells or not len(draws):
        raise ValueError(
            f"`draws` must be a boolean array of draws × {n_cells:,} cells, "
            f"not {draws.dtype} of shape {draws.shape}."
        )
    limits.check_limit(len(draws), limits.MAX_DRAWS, "draws")
    return draws
