"""Time and memory of `glp_neighbors` and `panel`: `python benchmarks/neighbors.py [pbmc3k.h5ad]`.

The file of a million cells takes 15 GB in `--folder` and minutes to simulate,
and is deleted afterwards.
"""

import argparse
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import anndata
import numpy as np
from harness import (
    best_time,
    describe_machine,
    extra_memory,
    print_header,
    print_row,
    seconds,
    verdict,
)

import glp_gpu as glp

#: Each flavor, with the length of its list.
CASES = {"glp_neighbors": 1000, "panel": 50}
MOST_MB = 1000
RARE_CELLS = 100


def select(data, flavor, **options):
    return glp.select(data, flavor, n_top_genes=CASES[flavor], **options)


def warm_up(folder):
    """Compile the code for matrices and for files, which no timing includes."""
    path = Path(folder) / "small.h5ad"
    glp.write_simulation(path, 1500, 1000)
    for data in (path, anndata.read_h5ad(path)):
        glp.select(data, glp.Panel(n_sketch_cells=1000), n_top_genes=5, stability=glp.Stability(2))


def memory_verdict(extra):
    return f"{extra:,.0f} MB", verdict(f"{MOST_MB:,} MB", extra < MOST_MB)


def in_memory(n_cells):
    from peers import fresh, scanpy_select

    adata = glp.simulate(n_cells, n_donors=40)
    print(f"{adata.n_obs:,} × {adata.n_vars:,}, {adata.X.nnz:,} non-zeros")
    scanpy_select(fresh(adata[:2000].copy(), "seurat_v3"))
    peer = best_time(scanpy_select, repeats=2, budget=20, setup=lambda: fresh(adata, "seurat_v3"))
    print(f"scanpy's `seurat_v3`: {seconds(peer)}")
    print_header("case", "time", "of scanpy's", "target", "extra memory", "target")
    for case, flavor, options, has_target in (
        ("`glp_neighbors`", "glp_neighbors", {}, True),
        ("`glp_neighbors`, 40 batches", "glp_neighbors", {"batch_key": "donor"}, True),
        ("`panel` of 50", "panel", {}, True),
        ("`glp_neighbors`, 10 draws", "glp_neighbors", {"stability": glp.Stability(10)}, False),
    ):
        run = partial(select, adata, flavor, **options)
        extra, taken = extra_memory(run), best_time(run, repeats=3, budget=5)
        met = verdict("at most 0.5", taken <= peer / 2) if has_target else ""
        print_row(case, seconds(taken), f"{taken / peer:.2f}", met, *memory_verdict(extra))


def one_run(path, flavor):
    """In a process of its own, so that no memory is left over from earlier runs."""
    warm_up(path.parent)
    found, start = [], time.perf_counter()
    extra = extra_memory(lambda: found.append(select(path, flavor).top))
    return time.perf_counter() - start, extra, found[0]


def from_file(n_cells, folder):
    path = Path(folder) / "atlas.h5ad"
    glp.write_simulation(path, n_cells, rare_types=[RARE_CELLS], n_programs=10)
    markers = np.flatnonzero(anndata.read_h5ad(path, backed="r").var["marker_of"] == "rare0")
    print_header(
        f"{n_cells:,} cells from a file",
        "time",
        "extra memory",
        "target",
        f"markers of a type of {RARE_CELLS} cells",
        "target",
    )
    for flavor in CASES:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            taken, extra, top = process.submit(one_run, path, flavor).result()
        n_found = int(np.isin(markers, top).sum())
        print_row(
            f"`{flavor}`, {CASES[flavor]:,} genes",
            seconds(taken),
            *memory_verdict(extra),
            f"{n_found} of {len(markers)}",
            verdict("all", n_found == len(markers)) if flavor == "glp_neighbors" else "",
        )


def small_file(path):
    adata = anndata.read_h5ad(path)
    print_header(Path(path).stem, "time", "target")
    for flavor, most in (("glp_neighbors", 0.3), ("panel", 1.0)):
        taken = best_time(partial(select, adata, flavor), repeats=10, budget=4)
        case = f"`{flavor}`, {CASES[flavor]:,} genes"
        print_row(case, seconds(taken), verdict(seconds(most), taken <= most))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pbmc3k", nargs="?", help="also time this small h5ad file")
    parser.add_argument("--cells", type=int, default=200_000, help="in memory; 0 skips this")
    parser.add_argument("--file-cells", type=int, default=1_000_000, help="0 skips the file")
    parser.add_argument("--folder", help="where to write the file")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(describe_machine("scanpy"))
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        warm_up(folder)
        if arguments.pbmc3k:
            small_file(arguments.pbmc3k)
        if arguments.cells:
            in_memory(arguments.cells)
        if arguments.file_cells:
            from_file(arguments.file_cells, folder)


if __name__ == "__main__":
    main()
