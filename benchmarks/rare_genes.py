"""What `min_cells` does on a simulated atlas with rare cell types and many very rare genes.

python benchmarks/rare_genes.py [--n-cells 1000000]
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata
import h5py
from harness import describe_machine, print_header, print_row

import glp_gpu as glp

SIMULATION = {"n_genes": 60_000, "rare_share": 0.5, "rare_types": [20, 100], "n_programs": 5}
FLAVORS = ("glp", "glp_neighbors")
MIN_CELLS = {"3": 3, "0.01%": 0.0001, "0.1%": 0.001, "1%": 0.01}
FEW_CELLS = 100


def planted_genes(var):
    """Masks of the genes that a good list holds."""
    rare = {
        f"markers of the {size}-cell type": var["marker_of"] == f"rare{k}"
        for k, size in enumerate(SIMULATION["rare_types"])
    }
    common = var["marker_of"].str.startswith("type", na=False)
    return {"markers of common types": common, **rare, "program genes": var["program"].notna()}


def measure(selection, planted):
    picks = selection.genes.iloc[selection.top]
    n_detecting = (picks["positive_ratio"] * selection.params["n_cells"]).round()
    row = {f"picks in under {FEW_CELLS} cells": (n_detecting < FEW_CELLS).sum()}
    for kind, mask in planted.items():
        row[f"{kind} (of {mask.sum()})"] = mask.iloc[selection.top].sum()
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    text = "a million take about 15 GB in the temporary folder"
    parser.add_argument("--n-cells", type=int, default=200_000, help=text)
    n_cells = parser.parse_args().n_cells
    print(describe_machine())
    print(f"The top 1,000 of {n_cells:,} cells × {SIMULATION['n_genes']:,} genes")

    rows = {}
    with TemporaryDirectory() as folder:
        path = Path(folder) / "atlas.h5ad"
        glp.write_simulation(path, n_cells, **SIMULATION)
        with h5py.File(path) as file:
            planted = planted_genes(anndata.io.read_elem(file["var"]))
        for flavor in FLAVORS:
            for label, min_cells in MIN_CELLS.items():
                selection = glp.select(path, flavor, eligibility=glp.Eligibility(min_cells))
                rows[flavor, label] = measure(selection, planted)
    print_header("flavor", "min_cells", *next(iter(rows.values())))
    for labels, row in rows.items():
        print_row(*labels, *row.values())


if __name__ == "__main__":
    main()
