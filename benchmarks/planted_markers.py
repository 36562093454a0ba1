"""How many of the simulator's planted markers each flavor finds, and what hides the rest.

python benchmarks/planted_markers.py
"""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from harness import print_header, print_row

import glp_gpu as glp
from glp_gpu.simulation import Simulator

N_CELLS, N_GENES, N_DONORS, N_SEEDS = 20_000, 30_000, 8, 3
#: By a marker's mean count in the cells of its own type.
STRENGTHS = {"faint": (0, 0.3), "middling": (0.3, 1), "strong": (1, np.inf)}


def counts_of(simulator):
    pieces = [
        sp.csr_matrix((values, genes, np.r_[0, np.cumsum(lengths)]), (len(lengths), N_GENES))
        for values, genes, lengths in simulator.chunks(np)
    ]
    return sp.csr_array(sp.vstack(pieces))


def planted_and_found(seed):
    """Methods × kinds of gene: how many are in the top 1,000, below the number planted."""
    simulator = Simulator(N_CELLS, N_GENES, seed, N_DONORS, rare_share=0.0)
    counts, var = counts_of(simulator), simulator.annotations()["var"]
    own_mean = np.full(N_GENES, np.nan)
    for cell_type in np.unique(simulator.cell_type):
        own = simulator.marker_of == cell_type
        own_mean[own] = counts[simulator.cell_type == cell_type].mean(axis=0)[own]

    def found(matrix):
        return glp.compare(matrix).genes.drop(columns="n_methods").assign(planted=True).T

    kinds = {"markers": var["marker"]}
    kinds |= {
        name: (low <= own_mean) & (own_mean < high) for name, (low, high) in STRENGTHS.items()
    }
    kinds["donor genes"] = var["donor_gene"]
    table = found(counts) @ pd.DataFrame(kinds).reset_index(drop=True).astype(int)
    simulator.burstiness[:] = 0
    table["markers, without bursts"] = found(counts_of(simulator)) @ var["marker"].to_numpy(int)
    return table


def main():
    tables = pd.concat(planted_and_found(seed) for seed in range(N_SEEDS))
    print_header("method", *tables.columns)
    for method, rows in tables.groupby(level=0, sort=False):
        print_row(method, *(f"{rows[kind].mean():.0f} ± {rows[kind].std():.0f}" for kind in rows))


if __name__ == "__main__":
    main()
