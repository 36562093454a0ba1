"""Every feature, interface and layout, one factor at a time, on four shapes of data.

    python benchmarks/everything.py [--shapes small wide panel plate] [--folder /scratch]

It needs 20 GB of memory and 5 GB of disk.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import anndata
import dask.array as da
import numpy as np
import scipy.sparse as sp
from harness import (
    best_time,
    describe_machine,
    print_header,
    print_row,
    read_floor,
    seconds,
    stored_arrays,
)
from peers import SCANPY_FLAVORS, SHARED_FLAVORS, fresh, scanpy_select, scranpy_select, warm_up

import glp_gpu as glp

DENSE_VALUES = 500_000_000
SCANPY_PROCESS = """
import sys, scanpy as sc
adata = sc.read_h5ad(sys.argv[1])
sc.pp.highly_variable_genes(adata, flavor="seurat_v3", n_top_genes=int(sys.argv[2]))
adata.var.to_csv(sys.argv[3])
"""


def plate_data():
    """Read counts of full-length protocols: many genes a cell, and counts in the 100,000s."""
    adata, rng = glp.simulate(48_000, 24_000, n_donors=24), np.random.default_rng(0)
    order = np.lexsort([adata.obs["cell_type"].cat.codes, adata.obs["donor"].cat.codes])
    pooling = sp.csr_matrix((np.ones(48_000, "f4"), order, np.arange(0, 48_001, 8)))
    reads = pooling @ adata.X
    reads.sort_indices()
    reads.data = np.ceil(reads.data * rng.gamma(2, 100, reads.nnz)).astype("f4")
    return anndata.AnnData(reads, obs=adata.obs.iloc[order[::8]], var=adata.var)


SHAPES = {
    "small": partial(glp.simulate, 3000, 20_000, n_donors=6),
    "wide": partial(glp.simulate, 300_000, 60_000, n_donors=24, rare_share=0.5),
    "panel": partial(glp.simulate, 5_000_000, 400, n_donors=24),
    "plate": plate_data,
}


def unless_it_fails(peer, **options):
    try:
        return best_time(peer, **options)
    except ValueError:  # scanpy's LOESS fails on some data
        return np.inf


class Table:
    """One shape's timings. The peer is scanpy's `seurat_v3` on the same input, unless named."""

    def __init__(self, adata, folder):
        self.adata, self.folder = adata, folder
        self.top = {"n_top_genes": min(2000, adata.n_vars // 4)}
        self.floor = read_floor(adata.X)

    def ours(self, function, *arguments, **options):
        # Two runs at least, since the first may compile.
        run = partial(function, *arguments, **options)
        return min(best_time(run, repeats=1), best_time(run, budget=2))

    def select(self, data, **options):
        return self.ours(glp.select, data, **self.top, **options)

    def scanpy(self, adata, flavor="seurat_v3", **options):
        run = partial(scanpy_select, flavor=flavor, **self.top, **options)
        return unless_it_fails(run, repeats=3, budget=3, setup=lambda: fresh(adata, flavor))

    def row(self, case, time, peer=None, peer_name="", floor=None):
        beside = ("none", "") if peer is None else ("fails", "")
        if peer is not None and np.isfinite(peer):
            beside = (f"{seconds(peer)} {peer_name}".strip(), f"{peer / time:.1f}×")
        print_row(case, seconds(time), f"{time / (floor or self.floor):.1f}×", *beside)

    def features(self):
        adata, donors = self.adata, glp.Stability(by="donor")
        peers = {flavor: self.scanpy(adata, flavor) for flavor in SCANPY_FLAVORS}
        if find_spec("scranpy"):
            peers["scranpy"] = best_time(partial(scranpy_select, adata), repeats=3, budget=3)
        fastest = min(peers, key=peers.get)
        for flavor, kind in glp.flavors.FLAVORS.items():
            top = {"n_top_genes": 50} if flavor == "panel" else self.top
            time = self.ours(glp.highly_variable_genes, adata, flavor, **top)
            peer = flavor if flavor in peers else fastest if kind.votes else "seurat_v3"
            self.row(f"`{flavor}`", time, peers[peer], f"({peer})")

        cells, genes = np.arange(adata.n_obs) % 3 > 0, np.arange(adata.n_vars) % 10 > 0
        subset = best_time(lambda: scanpy_select(adata[cells, genes].copy(), **self.top), budget=3)
        self.row("masks", self.select(adata, mask_obs=cells, mask_var=genes), subset)
        batches = {"batch_key": "donor"}
        self.row("batches", self.select(adata, **batches), self.scanpy(adata, **batches))
        self.row("100 cell draws", self.select(adata, stability=glp.Stability()))
        self.row("100 donor draws", self.select(adata, stability=donors))
        together = self.ours(glp.compare, adata, SHARED_FLAVORS, **self.top)
        self.row("compare three", together, sum(map(peers.get, SHARED_FLAVORS)), "(all three)")
        selection = glp.select(adata, **self.top)
        self.row("explain 100 genes", self.ours(selection.explain, adata.var_names[:100]))
        exclude = ["gene1*", glp.Family.RIBOSOMAL, *adata.var_names[-50:]]
        self.row("exclude", self.select(adata, exclude=exclude), peers["seurat_v3"])
        by_type = self.ours(glp.select_by, adata, "cell_type", **self.top)
        types = adata.obs["cell_type"]
        each = sum(self.scanpy(adata[types == label].copy()) for label in types.unique())
        self.row("select_by", by_type, each, "(each, without subsetting)")

        def slicing():
            totals = adata.X.sum(axis=1)
            return totals, adata[:, selection.genes["highly_variable"]].copy()

        taking = self.ours(glp.extract, adata, selection)
        self.row("extract", taking, best_time(slicing, budget=3), "(anndata)")
        self.row("diagnose", self.ours(glp.diagnose, adata, selection))
        self.row("report", self.ours(glp.write_report, adata, selection, self.folder / "a.html"))
        return peers["seurat_v3"]

    def interfaces(self, in_memory_peer):
        adata, path, table = self.adata, self.folder / "a.h5ad", self.folder / "genes.csv"
        self.row("matrix", self.select(adata.X), in_memory_peer)
        fresh(adata, "seurat_v3").write_h5ad(path)
        peer = best_time(lambda: scanpy_select(anndata.read_h5ad(path), **self.top), budget=3)
        self.row("path", self.select(path), peer)

        def python(*arguments):
            subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)

        n = self.top["n_top_genes"]
        time = self.ours(python, "-m", "glp_gpu", "select", path, "-o", table, "--n-top-genes", n)
        peer = best_time(partial(python, "-c", SCANPY_PROCESS, path, n, table), budget=5)
        self.row("command line", time, peer)

        path.unlink()
        paths = [self.folder / f"part{number}.h5ad" for number in range(12)]
        for number, cells in enumerate(np.array_split(np.arange(adata.n_obs), len(paths))):
            genes = np.arange(adata.n_vars) % 100 != number  # each lacks some
            fresh(adata, "seurat_v3")[cells[0] : cells[-1] + 1, genes].copy().write_h5ad(
                paths[number]
            )

        def joining():
            joined = anndata.concat(list(map(anndata.read_h5ad, paths)), join="outer", label="part")
            scanpy_select(joined, batch_key="part", **self.top)

        time = self.select(paths, batch_key="part")
        self.row("12 files with different genes", time, unless_it_fails(joining, budget=3))

        chunks = (max(1000, adata.n_obs // 30), -1)
        lazy = anndata.AnnData(da.from_array(adata.X, chunks, asarray=False, name=False), adata.obs)
        self.row("Dask, threads", self.select(lazy), self.scanpy(lazy))
        lazy.X = lazy.X.persist()
        self.row("Dask, persisted", self.select(lazy), self.scanpy(lazy))

    def layouts(self):
        matrix, n_dense = self.adata.X, DENSE_VALUES // self.adata.n_vars
        csr_per_byte = self.select(matrix) / sum(a.nbytes for a in stored_arrays(matrix))

        def with_values(values):
            return sp.csr_matrix((values, matrix.indices, matrix.indptr), matrix.shape)

        for name, make in {
            "CSC": matrix.tocsc,
            "dense": lambda: matrix[:n_dense].toarray(),
            "dense, Fortran order": lambda: matrix[:n_dense].toarray(order="F"),
            "integer": lambda: with_values(matrix.data.astype(np.int32)),
            "fractional": lambda: with_values(matrix.data * np.float32(0.9)),
        }.items():
            other, checks = make(), {"check_values": name != "fractional"}
            time, peer = self.select(other, **checks), self.scanpy(anndata.AnnData(other), **checks)
            per_byte = time / sum(array.nbytes for array in stored_arrays(other)) / csr_per_byte
            cut = f", {other.shape[0]:,} cells" if other.shape != matrix.shape else ""
            case = f"{name}{cut} ({per_byte:.1f}× CSR a byte)"
            self.row(case, time, peer, floor=read_floor(other))
            del other


def scaling():
    adata, tenfold = glp.simulate(20_000), glp.simulate(200_000)

    def time(data, n_batches=None, n_draws=None):
        batches = n_batches and np.arange(data.n_obs) * n_batches // data.n_obs
        stability = n_draws and glp.Stability(n_draws)
        return best_time(
            partial(glp.select, data, batch_key=batches, stability=stability), budget=5
        )

    print_header("ten times the", "before", "after", "ratio")
    for what, before, after in (
        ("cells, 20,000 to 200,000", time(adata), time(tenfold)),
        ("batches, 100 to 1,000", time(tenfold, 100), time(tenfold, 1000)),
        ("draws, 100 to 1,000", time(tenfold, n_draws=100), time(tenfold, n_draws=1000)),
    ):
        print_row(what, seconds(before), seconds(after), f"{after / before:.1f}×")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    choices = [*SHAPES, "scaling"]
    parser.add_argument("--shapes", nargs="+", choices=choices, default=choices)
    parser.add_argument("--folder", help="where to put the temporary files")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    warm_up()
    print(describe_machine("scanpy", "scranpy", "dask"))
    for shape in filter(SHAPES.get, arguments.shapes):
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            table = Table(SHAPES[shape](), Path(folder))
            (n_cells, n_genes), largest = table.adata.shape, table.adata.X.data.max()
            print(f"\n{shape}: {n_cells:,} × {n_genes:,}, {table.adata.X.nnz:,} non-zeros", end="")
            print(f" up to {largest:,.0f}, read once in {seconds(table.floor)}")
            print_header("case", "glp_gpu", "of the read floor", "peer", "speed-up")
            table.interfaces(table.features())
            table.layouts()
            del table
    if "scaling" in arguments.shapes:
        scaling()


if __name__ == "__main__":
    main()
