"""What `min_cells` does to GLP on a simulated atlas in which half the genes are very rare.

python benchmarks/rare_genes.py rare.h5ad
"""

import argparse
from pathlib import Path

import anndata
import h5py
from harness import describe_machine, print_header, print_row

import glp_gpu as glp

N_GENES, RARE_SHARE = 60_000, 0.5
MIN_CELLS = {"3": 3, "0.01%": 0.0001, "0.1%": 0.001, "1%": 0.01}
RARE_BELOW = (10, 100, 1000)
STABLE_FROM = 0.8


def measure(path, is_marker, min_cells):
    selection = glp.select(path, eligibility=glp.Eligibility(min_cells), stability=glp.Stability())
    genes, params = selection.genes.assign(marker=is_marker), selection.params
    picks = genes.iloc[selection.top]
    n_detecting = (picks["positive_ratio"] * params["n_cells"]).round()
    stable = picks[picks["hvg_selection_frequency"] >= STABLE_FROM]
    return {
        "eligible genes": f"{params['n_eligible']:,}",
        "eligible markers": genes["hvg_eligible"][is_marker].sum(),
        "marker recall": f"{picks['marker'].sum() / is_marker.sum():.1%}",
        **{f"picks in < {n:,} cells": f"{(n_detecting < n).mean():.1%}" for n in RARE_BELOW},
        "replication": f"{params['replication']:.2f}",
        "stable picks": len(stable),
        "stable markers": stable["marker"].sum(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", type=Path, help="written if absent: about 15 GB a million cells")
    parser.add_argument("--n-cells", type=int, default=1_000_000, help="if the file is written")
    options = parser.parse_args()

    if not options.path.exists():
        glp.write_simulation(options.path, options.n_cells, N_GENES, rare_share=RARE_SHARE)
    with h5py.File(options.path) as file:
        is_marker = anndata.io.read_elem(file["var/marker"])
        n_cells, n_genes = file["X"].attrs["shape"]
    print(describe_machine())
    print(f"{n_cells:,} cells × {n_genes:,} genes, of which {is_marker.sum()} are markers")

    rows = {label: measure(options.path, is_marker, value) for label, value in MIN_CELLS.items()}
    print_header("min_cells", *rows["3"])
    for label, row in rows.items():
        print_row(label, *row.values())


if __name__ == "__main__":
    main()
