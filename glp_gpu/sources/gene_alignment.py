"""Lining up the genes of several parts by name, and moving a block's columns to match."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import Array, HostArray, is_on_gpu, namespace
from glp_gpu.common.blocks import Block, check_indices
from glp_gpu.common.families import matching
from glp_gpu.common.threads import ordered_map

#: Of the smaller set of genes. Even a targeted panel shares most of its names with a full one.
LEAST_SHARED = 0.1
LOOKUPS = 1 << 17
ENSEMBL_ID = re.compile(r"ENS[A-Z]*G\d{11}.*")


def _plainly(name: object) -> object:
    """Without an Ensembl id's version, and with "." for what R and Seurat replace."""
    if not isinstance(name, str):
        return name
    if ENSEMBL_ID.fullmatch(name):
        return re.sub(r"\.\d+", "", name)
    return name.replace("-", ".").replace("_", ".")


def numbered(names: pd.Index) -> pd.MultiIndex:
    """Each name with the number of times that it has come before."""
    values = pd.Series(names.to_numpy())
    return pd.MultiIndex.from_arrays([values, values.groupby(values).cumcount()])


class GeneAxis:
    """The genes of the parts so far, in order of first appearance."""

    def __init__(self, part: str, names: pd.Index) -> None:
        self.names, self._first_part = names, part

    def add(self, part: str, names: pd.Index) -> HostArray:
        """Take in a part's new genes, and give the place of each of its genes."""
        if names.equals(self.names):
            return np.arange(len(names))
        known = self.names
        if names.is_unique and known.is_unique:
            places: HostArray = known.get_indexer(names)
        else:
            places = numbered(known).get_indexer(numbered(names))
            self._check_repeats(part, names, places)
        places = self._with_respelt(names, places)
        is_new = places < 0
        self._check_shared(part, names, int((~is_new).sum()))
        self.names = known.append(names[is_new]) if is_new.any() else known
        return np.where(is_new, len(known) + np.cumsum(is_new) - 1, places)

    def _with_respelt(self, names: pd.Index, places: HostArray) -> HostArray:
        """Pair the leftovers of both sides whose names differ only as tools respell them."""
        new, is_unpaired = np.flatnonzero(places < 0), np.ones(len(self.names) + 1, bool)
        is_unpaired[places] = False
        unpaired = np.flatnonzero(is_unpaired[:-1])
        if not (len(new) and len(unpaired)):
            return places
        ours, theirs = (
            pd.Series(at, [_plainly(name) for name in each[at].tolist()])
            for each, at in ((names, new), (self.names, unpaired))
        )
        clear = [side[~side.index.duplicated(keep=False)] for side in (ours, theirs)]
        pairs, places = pd.concat(clear, axis=1, join="inner").to_numpy(np.int64), places.copy()
        places[pairs[:, 0]] = pairs[:, 1]
        return places

    def _check_shared(self, part: str, names: pd.Index, n_shared: int) -> None:
        if isinstance(names, pd.RangeIndex) or isinstance(self.names, pd.RangeIndex):
            raise ValueError(
                f"The parts {self._first_part!r} and {part!r} have different genes, and one "
                "of them has no gene names to align them by."
            )
        # Genes without a symbol go by their id, so lists of ids and of symbols do share some.
        few, many = sorted(
            matching(each[:: len(each) // 200 + 1], ENSEMBL_ID).mean()
            for each in (names, self.names)
        )
        if n_shared < LEAST_SHARED * min(len(names), len(self.names)) or few < 0.6 < 0.9 < many:
            own, other = (
                a[~a.isin(b)][:1].tolist() or a[:1].tolist()
                for a, b in ((names, self.names), (self.names, names))
            )
            raise ValueError(
                f"The part {part!r} shares only {n_shared:,} of its {len(names):,} gene names with "
                f"the parts before it: it has names like {own[0]!r}, and {self._first_part!r} like "
                f"{other[0]!r}. Index all parts by ids or all by symbols, of one species."
            )

    def _check_repeats(self, part: str, names: pd.Index, places: HostArray) -> None:
        """Repeats pair in order, if both have as many and the genes around them keep theirs."""
        times = pd.concat([names.value_counts(), self.names.value_counts()], axis=1, join="inner")
        unclear = times.index[times.max(axis=1) > 1]
        if (np.diff(places[places >= 0]) > 0).all():
            unclear = times.index[times.iloc[:, 0] != times.iloc[:, 1]]
        if len(unclear):
            raise ValueError(
                f"Several genes are named {unclear[0]!r}, and those of the part {part!r} cannot be "
                "paired with those of the parts before it. Index the parts by unique gene ids."
            )


def _looked_up(table: Array, indices: Array) -> Array:
    """`table[indices]`. NumPy first widens the indices, so the host takes them a few at a time."""
    if is_on_gpu(indices):
        check_indices(indices, len(table))
        return table.take(indices)
    result = np.empty(len(indices), table.dtype)

    def look_up(start: int) -> None:
        some = slice(start, start + LOOKUPS)
        check_indices(indices[some], len(table))
        table.take(indices[some], out=result[some], mode="clip")

    list(ordered_map(look_up, range(0, len(indices), LOOKUPS)))
    return result


def with_genes_at(slab: Block, places: HostArray, n_genes: int) -> Block:
    """A sparse copy of a small block, over all `n_genes`, with each of its genes at its place."""
    xp, slab = namespace(slab.values), slab.as_sparse()
    assert slab.indices is not None and slab.pointers is not None
    new_places = xp.asarray(places[slab.genes].astype(np.int32))
    wide = replace(slab, shape=(slab.shape[0], n_genes), first_gene=0)
    if slab.by_cell:
        return replace(wide, indices=_looked_up(new_places, slab.indices))
    genes = new_places.take(slab.lines_of_values())
    order = xp.argsort(genes, kind="stable")
    pointers = xp.searchsorted(genes.take(order), xp.arange(n_genes + 1, dtype=np.int32))
    return replace(
        wide, values=slab.values.take(order), indices=slab.indices.take(order), pointers=pointers
    )
