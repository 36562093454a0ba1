"""Time cell_ranger, seurat_v3_paper and the zero-based flavors, each beside its peer.

    python benchmarks/flavors.py [--cells 20000] [--data counts.h5ad]

rapids-singlecell needs a GPU, so its formula in NumPy stands in for it. The R package M3Drop is not
run, so `m3drop` and `nbdrop` are timed alone.
"""

import argparse
from functools import partial

import anndata
import numpy as np
from harness import best_time, describe_machine, print_header, print_row, seconds
from peers import SCANPY_FLAVORS, fresh, poisson_select, scanpy_select

import glp_gpu as glp

N_TOP_GENES = 1000
FLAVORS = ("cell_ranger", "seurat_v3_paper", "poisson_gene_selection", "m3drop", "nbdrop")


def peers_genes(adata, flavor):
    if flavor == "poisson_gene_selection":
        return poisson_select(adata, N_TOP_GENES)
    scanpy_select(adata, flavor, N_TOP_GENES)
    return np.flatnonzero(adata.var["highly_variable"])


def compare(adata, flavor):
    ours = partial(glp.select, adata, flavor, n_top_genes=N_TOP_GENES)
    top, our_time = ours().top, best_time(ours)  # the first call compiles
    if flavor in ("m3drop", "nbdrop"):
        print_row(f"`{flavor}`", seconds(our_time), "not run", "", "", "")
        return
    peer, setup = partial(peers_genes, flavor=flavor), partial(fresh, adata, flavor)
    n_shared, peer_time = np.isin(top, peer(setup())).sum(), best_time(peer, 3, 2, setup)
    name = "scanpy" if flavor in SCANPY_FLAVORS else "the formula in NumPy"
    ratio = f"{peer_time / our_time:.1f}×"
    print_row(f"`{flavor}`", seconds(our_time), name, seconds(peer_time), ratio, f"{n_shared:,}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cells", type=int, default=20_000, help="cells to simulate")
    parser.add_argument("--data", help="an h5ad file of counts, in place of the simulation")
    arguments = parser.parse_args()
    adata = anndata.read_h5ad(arguments.data) if arguments.data else glp.simulate(arguments.cells)
    adata.var_names_make_unique()
    # The peers get the genes that we find eligible, as their users filter them first.
    adata = adata[:, np.asarray((adata.X > 0).sum(axis=0)).ravel() >= 3].copy()
    print(f"{adata.n_obs:,} cells × {adata.n_vars:,} genes; {describe_machine('scanpy')}")
    print_header("flavor", "glp_gpu", "peer", "its time", "ratio", f"shared of {N_TOP_GENES:,}")
    for flavor in FLAVORS:
        compare(adata, flavor)


if __name__ == "__main__":
    main()
