"""Counting the cells of each label, batch and donor, on the device that holds the matrix."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import Array, HostArray, Namespace, all_to_host


class Labels(NamedTuple):
    """One label a cell."""

    #: Positions in `values`, and -1 where the label is missing.
    codes: HostArray
    values: pd.Index

    def names(self, codes: HostArray) -> list[str]:
        return [str(value) for value in self.values[codes].tolist()]


class Census(NamedTuple):
    """The cells in runs, each of which has the same labels and is in or out of the mask."""

    #: The cells, run after run, each run in input order. None: one run of all cells.
    cells: Array | None
    sizes: HostArray
    first_cells: HostArray
    in_mask: HostArray
    #: For each kind of label, each run's code. 0 where there are no such labels.
    codes: list[HostArray]


def take_census(
    xp: Namespace, n_cells: int, mask: HostArray | None, kinds: list[Labels | None]
) -> Census:
    if mask is None and all(labels is None for labels in kinds):
        zero = np.zeros(1, np.int64)
        return Census(None, np.array([n_cells]), zero, np.ones(1, bool), [zero] * len(kinds))
    # One number a cell, with a digit for each kind. The narrower it is, the quicker the sort.
    bases = [1 if labels is None else len(labels.values) + 1 for labels in kinds]
    key = xp.ones(n_cells, np.min_scalar_type(2 * math.prod(bases)))
    for labels, base in zip(kinds, bases, strict=True):
        if labels is not None:
            key = key * base + (xp.asarray(labels.codes).astype(key.dtype) + 1)
    if mask is not None:
        key *= xp.asarray(mask)
    cells = xp.argsort(key, kind="stable")
    key, is_first = key.take(cells), xp.ones(n_cells, bool)
    is_first[1:] = key[1:] != key[:-1]
    found = xp.flatnonzero(is_first)
    starts, keys, first_cells = all_to_host([found, key.take(found), cells.take(found)])
    keys, codes = keys.astype(np.int64), []
    for labels, base in reversed(list(zip(kinds, bases, strict=True))):
        keys, digit = np.divmod(keys, base)
        codes.append(digit if labels is None else digit - 1)
    return Census(cells, np.diff(starts, append=n_cells), first_cells, keys > 0, codes[::-1])
