"""What a simulation can have besides its common cell types: rare types, and gene programs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from glp_gpu.common.arrays import HostArray
from glp_gpu.common.limits import check_limit
from glp_gpu.options import is_integer, require

MAX_RARE_TYPES = 100
MARKERS_PER_RARE_TYPE = 20
#: The range of a marker's mean count in a cell of its rare type, at the typical depth.
RARE_MARKER_COUNTS = (3.0, 10.0)

GENES_PER_PROGRAM = 40
#: The share of the cells that run a program, and the most of a cell's molecules that it takes.
ACTIVE_SHARE, MAX_ACTIVITY = 0.5, 0.04


@dataclass(frozen=True, eq=False)
class RareTypes:
    """Types of a given number of cells, with strong markers that are faint in all other cells."""

    #: The cells of any rare type, and the type of each, from 0.
    cells: HostArray
    types: HostArray
    #: Types × markers: the genes, and their mean counts in their own type.
    markers: HostArray
    marker_counts: HostArray


@dataclass(frozen=True, eq=False)
class Programs:
    """Sets of genes that rise together, by degrees and in any cell type, as in the cell cycle."""

    #: Programs × genes.
    genes: HostArray
    #: For each cell, its program (-1 for none) and the share of its molecules that this takes.
    of_cell: HostArray
    activity: HostArray


def plant_rare_types(
    rng: np.random.Generator, sizes: Sequence[int], n_cells: int, faint_genes: HostArray
) -> RareTypes:
    is_list = np.ndim(sizes) == 1 and all(is_integer(size) and size > 0 for size in sizes)
    require(is_list, "rare_types", "a list of cell numbers above 0, such as [100, 500]", sizes)
    check_limit(len(sizes), MAX_RARE_TYPES, "rare types")
    require(sum(sizes) <= n_cells, "rare_types", f"at most {n_cells:,} cells in all", sizes)
    markers = _gene_sets(rng, faint_genes, len(sizes), MARKERS_PER_RARE_TYPE, "rare_types")
    return RareTypes(
        cells=rng.choice(n_cells, sum(sizes), replace=False),
        types=np.repeat(np.arange(len(sizes)), np.array(sizes, int)),
        markers=markers,
        marker_counts=rng.uniform(*RARE_MARKER_COUNTS, markers.shape),
    )


def plant_programs(
    rng: np.random.Generator, n_programs: int, n_cells: int, free_genes: HostArray
) -> Programs | None:
    is_count = is_integer(n_programs) and n_programs >= 0
    require(is_count, "n_programs", "a whole number, 0 or more", n_programs)
    if n_programs == 0:
        return None
    genes = _gene_sets(rng, free_genes, n_programs, GENES_PER_PROGRAM, "n_programs")
    is_active = rng.random(n_cells) < ACTIVE_SHARE
    return Programs(
        genes=genes,
        of_cell=np.where(is_active, rng.integers(n_programs, size=n_cells), -1),
        activity=is_active * rng.uniform(0, MAX_ACTIVITY, n_cells),
    )


def _gene_sets(
    rng: np.random.Generator, genes: HostArray, n_sets: int, size: int, option: str
) -> HostArray:
    """Disjoint sets, one a row."""
    if n_sets * size > len(genes):
        raise ValueError(
            f"`{option}` needs {n_sets * size:,} genes of a suitable level, and the simulation has "
            f"{len(genes):,}. Ask for fewer, or raise `n_genes`."
        )
    return rng.choice(genes, (n_sets, size), replace=False)
