"""The cells and genes of a simulation, and the making of its counts.

A cell is a number of molecules, each of which picks a gene from the cell's profile, so the work
follows the counts and not cells × genes. Random numbers are a hash of the molecule's number, so
the data does not depend on the device, the threads or the chunks.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import Array, HostArray, namespace
from glp_gpu.common.blocks import line_ranges
from glp_gpu.common.limits import MAX_CELLS, MAX_GENES, check_limit
from glp_gpu.common.threads import ordered_map
from glp_gpu.options import is_integer, require
from glp_gpu.simulation.structure import Programs, plant_programs, plant_rare_types

N_TYPES = 12
MARKER_SHARE = 0.02
#: Of the genes, for each donor. They take 2 in 256 of the donor's molecules.
DONOR_GENE_SHARE = 0.0005
#: Molecules in a typical cell: about 1,800 non-zeros at 30,000 genes, and fewer for small panels.
MOLECULES, MOLECULES_PER_GENE = 2980, 0.4

#: Counts, their genes, and the number of them in each cell.
Chunk = tuple[Array, Array, Array]


class Simulator:
    """The cells and genes of one simulation. `chunks` makes its counts."""

    def __init__(
        self,
        n_cells: int,
        n_genes: int,
        seed: int,
        n_donors: int,
        rare_share: float,
        rare_types: Sequence[int] = (),
        n_programs: int = 0,
    ) -> None:
        for name, size in (("n_cells", n_cells), ("n_genes", n_genes), ("n_donors", n_donors)):
            require(is_integer(size) and size > 0, name, "a whole number above 0", size)
        require(0 <= rare_share <= 0.9, "rare_share", "from 0 to 0.9", rare_share)
        check_limit(n_cells, MAX_CELLS, "cells")
        check_limit(n_genes, MAX_GENES, "genes")
        rng = np.random.default_rng(seed)
        self.n_genes, self.salt = n_genes, np.uint64(rng.integers(1 << 62))

        # A gene's level is the logarithm of its weight among a cell's molecules.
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
        self.burstiness = (rng.beta(2, 40, n_genes) * 256).astype(np.uint8)

        type_shares = 0.7 ** np.arange(N_TYPES)
        self.cell_type = rng.choice(N_TYPES, n_cells, p=type_shares / type_shares.sum())
        self.donor = np.arange(n_cells) * n_donors // n_cells
        typical = np.clip(MOLECULES_PER_GENE * n_genes, 50, MOLECULES)
        depth = rng.normal(0, 0.4, n_cells) + rng.normal(0, 0.05, n_donors)[self.donor]
        self.first_molecule = np.r_[0, np.cumsum(np.ceil(typical * np.exp(depth)), dtype=np.int64)]

        # Rare types and programs have their own generators, so each leaves the rest as it is.
        for_types, for_programs = rng.spawn(2)
        faint = np.flatnonzero(~rare & (level > -4.0) & (level <= -1.5))
        added = plant_rare_types(for_types, rare_types, n_cells, faint)
        self.cell_type[added.cells] = N_TYPES + added.types
        self.type_names = [f"type{k}" for k in range(N_TYPES)]
        weights = [np.exp(profile) for profile in profiles]
        unmarked = np.exp(level - (self.marker_of >= 0))
        for k, (genes, counts) in enumerate(zip(added.markers, added.marker_counts, strict=True)):
            self.marker_of[genes] = N_TYPES + k
            self.type_names.append(f"rare{k}")
            weights.append(unmarked * (typical / unmarked.sum()))
            weights[-1][genes] = counts
        self.aliases = np.concatenate([_alias_table(of_type) for of_type in weights])
        free = others[self.donor_genes.size :]
        self.programs = plant_programs(for_programs, n_programs, n_cells, free)

    def annotations(self) -> dict[str, pd.DataFrame]:
        donors = [f"donor{k}" for k in range(len(self.donor_genes))]
        obs = {
            "cell_type": pd.Categorical.from_codes(self.cell_type, self.type_names),
            "donor": pd.Categorical.from_codes(self.donor, donors),
        }
        var = {
            "marker": self.marker_of >= 0,
            "marker_of": pd.Categorical.from_codes(self.marker_of, self.type_names),
            "donor_gene": np.isin(np.arange(self.n_genes), self.donor_genes),
        }
        if programs := self.programs:
            names = [f"program{k}" for k in range(len(programs.genes))]
            of_gene = np.full(self.n_genes, -1)
            of_gene[programs.genes] = np.arange(len(names))[:, None]
            var["program"] = pd.Categorical.from_codes(of_gene, names)
            obs["program"] = pd.Categorical.from_codes(programs.of_cell, names)
            obs["program_activity"] = programs.activity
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
        # The upper 32 bits pick a slot of the type's table, and the lower its gene or its alias.
        slot = (((random >> np.uint64(32)) * np.uint64(self.n_genes)) >> np.uint64(32)).view("i8")
        alias = aliases.take(xp.asarray(self.cell_type[cells] * self.n_genes).take(cell) + slot)
        chance = random.view(np.int64) & 0xFFFFFFFF
        genes = xp.where(chance < (alias >> 20), slot, alias & (MAX_GENES - 1)).astype(key_type)
        own = xp.flatnonzero((chance & 0xFF) < 2)
        donors = xp.asarray(self.donor[cells])[cell[own]]
        genes[own] = donor_genes[donors, slot[own] % donor_genes.shape[1]]
        if self.programs:
            _give_to_programs(self.programs, cells, cell, _mix(random.copy()), genes)

        # Sorting by cell and gene turns each non-zero into a run of equal keys.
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


def _give_to_programs(
    programs: Programs, cells: slice, cell: Array, random: Array, genes: Array
) -> None:
    """Move a share of each cell's molecules to its program's genes. Arrays are by molecule."""
    xp = namespace(genes)
    thresholds = xp.asarray((programs.activity[cells] * 2.0**32).astype(np.int64))
    moved = xp.flatnonzero((random.view(np.int64) & 0xFFFFFFFF) < thresholds.take(cell))
    program = xp.asarray(programs.of_cell[cells])[cell[moved]]
    member = (random[moved] >> np.uint64(32)).view(np.int64) % programs.genes.shape[1]
    genes[moved] = xp.asarray(programs.genes.astype(genes.dtype))[program, member]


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
