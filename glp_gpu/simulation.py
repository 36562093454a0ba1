"""A seeded simulator of droplet counts with planted cell types, markers and donors.

A cell is a number of molecules, each of which picks a gene from the cell's profile, so the work
follows the counts and not cells × genes. Random numbers are a hash of the molecule's number, so
the data does not depend on the device, the threads or the chunks.
"""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.backends import backend_for
from glp_gpu.common.arrays import Array, HostArray, namespace
from glp_gpu.common.blocks import line_ranges
from glp_gpu.common.limits import MAX_CELLS, MAX_GENES, check_limit
from glp_gpu.common.threads import ordered_map
from glp_gpu.options import is_integer, require

N_TYPES = 12
MARKER_SHARE = 0.02
#: Of the genes, for each donor. They take 2 in 256 of the donor's molecules.
DONOR_GENE_SHARE = 0.0005
#: Molecules in a typical cell: about 1,800 non-zeros at 30,000 genes, and fewer for small panels.
MOLECULES, MOLECULES_PER_GENE = 2980, 0.4
FILE_CHUNK = 1 << 18

#: Counts, their genes, and the number of them in each cell.
Chunk = tuple[Array, Array, Array]


class Simulator:
    """The cells and genes of one simulation. `chunks` makes its counts."""

    def __init__(
        self, n_cells: int, n_genes: int, seed: int, n_donors: int, rare_share: float
    ) -> None:
        for name, size in (("n_cells", n_cells), ("n_genes", n_genes), ("n_donors", n_donors)):
            require(is_integer(size) and size > 0, name, "a whole number above 0", size)
        require(0 <= rare_share <= 0.9, "rare_share", "from 0 to 0.9", rare_share)
        check_limit(n_cells, MAX_CELLS, "cells")
        check_limit(n_genes, MAX_GENES, "genes")
        rng = np.random.default_rng(seed)
        self.n_genes, self.salt = n_genes, np.uint64(rng.integers(1 << 62))

        rare = rng.random(n_genes) < rare_share
        level = np.minimum(rng.normal(0, 2.2, n_genes), 7.0)
        level[rare] = rng.uniform(-11, -3, rare.sum())
        # Markers and donor genes are moderately expressed, and never the same genes.
        moderate = rng.permutation(np.flatnonzero(~rare & (level > -1.5) & (level < 3.0)))
        markers, others = np.split(moderate, [round(MARKER_SHARE * (~rare).sum())])
        shape = (n_donors, int(np.ceil(DONOR_GENE_SHARE * n_genes)))
        self.donor_genes = np.resize(others, shape).astype(np.int32)
        self.marker_of = np.full(n_genes, -1)
        self.marker_of[markers] = np.arange(len(markers)) % N_TYPES
        profiles = level + rng.normal(0, 0.1, (N_TYPES, n_genes))
        profiles[:, markers] -= 1.0
        profiles[self.marker_of[markers], markers] += rng.uniform(3.0, 5.0, len(markers))
        self.aliases = np.concatenate([_alias_table(np.exp(profile)) for profile in profiles])
        self.burstiness = (rng.beta(2, 40, n_genes) * 256).astype(np.uint8)

        type_shares = 0.7 ** np.arange(N_TYPES)
        self.cell_type = rng.choice(N_TYPES, n_cells, p=type_shares / type_shares.sum())
        self.donor = np.arange(n_cells) * n_donors // n_cells
        typical = np.clip(MOLECULES_PER_GENE * n_genes, 50, MOLECULES)
        depth = rng.normal(0, 0.4, n_cells) + rng.normal(0, 0.05, n_donors)[self.donor]
        self.first_molecule = np.r_[0, np.cumsum(np.ceil(typical * np.exp(depth)), dtype=np.int64)]

    def annotations(self) -> dict[str, pd.DataFrame]:
        types = [f"type{k}" for k in range(N_TYPES)]
        donors = [f"donor{k}" for k in range(len(self.donor_genes))]
        obs = {
            "cell_type": pd.Categorical.from_codes(self.cell_type, types),
            "donor": pd.Categorical.from_codes(self.donor, donors),
        }
        var = {
            "marker": self.marker_of >= 0,
            "marker_of": pd.Categorical.from_codes(self.marker_of, types),
            "donor_gene": np.isin(np.arange(self.n_genes), self.donor_genes),
        }
        return {
            "obs": pd.DataFrame(obs, [f"cell{k}" for k in range(len(self.donor))]),
            "var": pd.DataFrame(var, [f"gene{k}" for k in range(self.n_genes)]),
        }

    def chunks(self, xp: Any) -> Iterator[Chunk]:
        """Consecutive cells: small chunks on all cores, or large ones on the GPU."""
        tables = [xp.asarray(table) for table in (self.aliases, self.donor_genes, self.burstiness)]
        ranges = line_ranges(self.first_molecule, 1 << 17 if xp is np else 1 << 25)
        each = ordered_map if xp is np else map
        return each(lambda cells: self._chunk(slice(*cells), *tables), ranges)

    def _chunk(self, cells: slice, aliases: Array, donor_genes: Array, burstiness: Array) -> Chunk:
        xp, n_cells = namespace(aliases), cells.stop - cells.start
        starts = self.first_molecule[cells.start : cells.stop + 1]
        key_type = np.int32 if (n_cells + 1) * self.n_genes < 2**31 else np.int64
        new_cell = xp.zeros(int(starts[-1] - starts[0]), key_type)
        new_cell[xp.asarray(starts[1:-1] - starts[0])] = 1
        cell = xp.cumsum(new_cell, dtype=key_type)

        random = _mix(xp.arange(int(starts[0]), int(starts[-1]), dtype=np.uint64) + self.salt)
        slot = (((random >> np.uint64(32)) * np.uint64(self.n_genes)) >> np.uint64(32)).view("i8")
        alias = aliases.take(xp.asarray(self.cell_type[cells] * self.n_genes).take(cell) + slot)
        chance = random.view(np.int64) & 0xFFFFFFFF
        genes = xp.where(chance < (alias >> 20), slot, alias & (MAX_GENES - 1)).astype(key_type)
        own = xp.flatnonzero((chance & 0xFF) < 2)
        donors = xp.asarray(self.donor[cells])[cell[own]]
        genes[own] = donor_genes[donors, slot[own] % donor_genes.shape[1]]

        keys: Array = cell * key_type(self.n_genes)
        keys += genes
        keys.sort()
        is_edge = xp.ones(len(keys) + 1, bool)
        is_edge[1:-1] = keys[1:] != keys[:-1]
        edges = xp.flatnonzero(is_edge)
        keys = keys.take(edges[:-1])
        genes = (keys - keys // key_type(self.n_genes) * key_type(self.n_genes)).astype(np.int32)
        # A burst doubles or triples a gene in a cell, which overdisperses the counts.
        luck = (chance.take(edges[:-1]) >> 8).astype(np.uint8)
        odds = burstiness.take(genes)
        bursts: Array = (luck < odds).astype(np.float32)
        bursts += (luck < odds // 3) + np.float32(1)
        bounds = xp.searchsorted(keys, xp.arange(n_cells + 1, dtype=key_type) * self.n_genes)
        return xp.diff(edges).astype(np.float32) * bursts, genes, xp.diff(bounds)


def _mix(numbers: Array) -> Array:
    """SplitMix64, in place."""
    numbers *= np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        numbers ^= numbers >> np.uint64(shift)
        numbers *= np.uint64(factor)
    numbers ^= numbers >> np.uint64(31)
    return numbers


def _alias_table(weights: HostArray) -> HostArray:
    """Walker's table: a slot's chance of keeping its gene, in 2⁻³², above 20 bits of its alias."""
    chances = (weights / weights.mean()).tolist()
    aliases = list(range(len(chances)))
    small = [gene for gene in aliases if chances[gene] < 1]
    large = [gene for gene in aliases if chances[gene] >= 1]
    while small and large:
        gene = small.pop()
        aliases[gene] = large[-1]
        chances[large[-1]] -= 1 - chances[gene]
        if chances[large[-1]] < 1:
            small.append(large.pop())
    thresholds = (np.array(chances).clip(0, 1) * 2.0**32).astype(np.int64)
    return np.asarray(thresholds << 20 | np.array(aliases))


def simulate(
    n_cells: int,
    n_genes: int = 30_000,
    *,
    seed: int = 0,
    n_donors: int = 8,
    rare_share: float = 0.0,
    device: str = "cpu",
) -> Any:
    """An AnnData of simulated counts, as float32 CSR on the host or (`"gpu"`) the device.

    `obs` has `cell_type` and `donor`. `var` has `marker`, `marker_of` and `donor_gene`.
    `rare_share` of the genes are very rare, as most of an atlas's non-coding genes are.
    """
    import anndata

    require(device in ("cpu", "gpu"), "device", "'cpu' or 'gpu'", device)
    xp = backend_for(device).xp
    if device == "gpu":
        from cupyx.scipy import sparse
    else:
        from scipy import sparse  # type: ignore[no-redef,unused-ignore]

    simulator = Simulator(n_cells, n_genes, seed, n_donors, rare_share)
    # Room for a non-zero a molecule. On the host, what is never written takes no memory.
    values, genes = (xp.empty(int(simulator.first_molecule[-1]), t) for t in (np.float32, np.int32))
    lengths, used = [xp.zeros(1, np.int64)], 0
    for chunk_values, chunk_genes, chunk_lengths in simulator.chunks(xp):
        part = slice(used, used := used + len(chunk_values))
        values[part], genes[part] = chunk_values, chunk_genes
        lengths.append(chunk_lengths)
    values, genes = (
        array[:used] if device == "cpu" else array[:used].copy() for array in (values, genes)
    )
    pointers = xp.cumsum(xp.concatenate(lengths)).astype(np.int32 if used < 2**31 else np.int64)
    arrays = (values, genes.astype(pointers.dtype, copy=False), pointers)
    return anndata.AnnData(sparse.csr_matrix(arrays, (n_cells, n_genes)), **simulator.annotations())


def write_simulation(
    path: str | os.PathLike[str],
    n_cells: int,
    n_genes: int = 30_000,
    *,
    seed: int = 0,
    n_donors: int = 8,
    rare_share: float = 0.0,
    compression: str | None = None,
) -> None:
    """Write what `simulate` gives as an h5ad file, chunk by chunk, in little memory."""
    import anndata
    import h5py

    from glp_gpu.common.outputs import atomic_output

    simulator = Simulator(n_cells, n_genes, seed, n_donors, rare_share)
    with atomic_output(path) as temporary:
        anndata.AnnData(**simulator.annotations()).write_h5ad(temporary)
        with h5py.File(temporary, "r+", rdcc_nbytes=16 * FILE_CHUNK) as file:
            file.pop("X", None)
            matrix = file.create_group("X")
            matrix.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0"})
            matrix.attrs["shape"] = (n_cells, n_genes)
            layout = {"maxshape": (None,), "chunks": (FILE_CHUNK,), "compression": compression}
            data = matrix.create_dataset("data", (0,), np.float32, **layout)
            indices = matrix.create_dataset("indices", (0,), np.int32, **layout)
            lengths = [np.zeros(1, np.int64)]
            for values, genes, chunk_lengths in simulator.chunks(np):
                for stored, addition in ((data, values), (indices, genes)):
                    stored.resize((len(stored) + len(addition),))
                    stored[len(stored) - len(addition) :] = addition
                lengths.append(chunk_lengths)
            matrix["indptr"] = np.cumsum(np.concatenate(lengths))
