"""The CPU targets, beside scanpy in the same run: `python benchmarks/cpu.py [pbmc3k.h5ad]`."""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial

import anndata
import numpy as np
from harness import (
    best_time,
    describe_machine,
    extra_memory,
    print_header,
    print_row,
    read_floor,
    seconds,
    verdict,
)
from peers import N_TOP_GENES, fresh, scanpy_select, warm_up

import glp_gpu as glp


def speed(adata):
    def ours(flavor="glp", **options):
        annotate = partial(glp.highly_variable_genes, adata, flavor, n_top_genes=N_TOP_GENES)
        return best_time(lambda: annotate(**options), repeats=7, budget=6)

    def theirs(flavor, **options):
        run = partial(scanpy_select, flavor=flavor, **options)
        return best_time(run, repeats=3, setup=lambda: fresh(adata, flavor))

    def row(case, time, peer, factor):
        met = verdict(f"{factor}×", peer / time >= factor)
        print_row(case, seconds(time), seconds(peer), f"{peer / time:.1f}×", met)

    plain, plain_v3, peer, floor = (
        ours(),
        ours("seurat_v3"),
        theirs("seurat_v3"),
        read_floor(adata.X),
    )
    draws = glp.Stability(100)
    print_header("case", "glp_gpu", "scanpy", "speed-up", "target")
    row("GLP", plain, peer, 20)
    row("GLP, 100 draws (scanpy: one run)", ours(stability=draws), peer, 2)
    row("GLP, 40 batches", ours(batch_key="donor"), theirs("seurat_v3", batch_key="donor"), 15)
    row("`seurat_v3`", plain_v3, peer, 8)
    row("`seurat`", ours("seurat"), theirs("seurat"), 8)
    row("`pearson_residuals`", ours("pearson_residuals"), theirs("pearson_residuals"), 15)

    print_header("case", "time", "beside", "ratio", "target")
    for case, time, name, base, most in (
        ("GLP", plain, "reading the arrays once", floor, 3),
        ("`seurat_v3`, 100 draws", ours("seurat_v3", stability=draws), "a plain run", plain_v3, 10),
    ):
        met = verdict(f"at most {most}×", time / base <= most)
        print_row(case, seconds(time), f"{name}, {seconds(base)}", f"{time / base:.1f}×", met)


def memory(adata):
    def batches(count):
        return np.arange(adata.n_obs) * count // adata.n_obs

    print_header("case", "time", "extra memory", "target")
    for case, options, most in (
        ("GLP", {}, 100),
        ("1,000 batches", {"batch_key": batches(1000)}, 2000),
        (
            "100 batches × 100 draws",
            {"batch_key": batches(100), "stability": glp.Stability()},
            2000,
        ),
    ):
        run = partial(glp.select, adata, n_top_genes=N_TOP_GENES, **options)
        extra, time = extra_memory(run), best_time(run, budget=3)
        print_row(case, seconds(time), f"{extra:,.0f} MB", verdict(f"{most:,} MB", extra < most))


def slow_paths(adata):
    selection = glp.select(adata, stability=glp.Stability())
    with tempfile.TemporaryDirectory() as folder:
        path, page = f"{folder}/a.h5ad", f"{folder}/report.html"
        adata.write_h5ad(path)
        print_header("case", "time", "target")
        for case, data in (("report, with 100 draws", adata), ("the same from a file", path)):
            time = best_time(partial(glp.write_report, data, selection, page), repeats=2, budget=20)
            print_row(case, seconds(time), verdict("15 s", time <= 15))
    draws = partial(glp.select, adata, "pearson_residuals", stability=glp.Stability())
    print_row("`pearson_residuals`, 100 draws", seconds(best_time(draws, repeats=1)), "")
    simulating = best_time(partial(glp.simulate, adata.n_obs), repeats=1)
    print_row("simulating the cells", seconds(simulating), "")


def small_file(path):
    first_call = (
        "import sys, time, anndata, glp_gpu; adata = anndata.read_h5ad(sys.argv[1]); "
        "start = time.perf_counter(); glp_gpu.highly_variable_genes(adata); "
        "print(time.perf_counter() - start)"
    )
    adata = anndata.read_h5ad(path)
    with tempfile.TemporaryDirectory() as folder:
        python = partial(subprocess.check_output, stderr=subprocess.DEVNULL)
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}
        first = float(python([sys.executable, "-c", first_call, path], env=environment))
        command = [sys.executable, "-m", "glp_gpu", "select", path, "-o", f"{folder}/genes.csv"]
        whole = best_time(lambda: python(command))
    print_header("case", "time", "target")
    for case, time, most in (
        ("warm call", best_time(lambda: glp.highly_variable_genes(adata), repeats=20), 0.025),
        ("first call after an install", first, 15),
        ("`glp-gpu select`, the whole process", whole, 3),
    ):
        print_row(case, seconds(time), verdict(seconds(most), time <= most))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pbmc3k", nargs="?", help="also time this small h5ad file")
    parser.add_argument("--cells", type=int, default=200_000)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    warm_up()
    adata = glp.simulate(arguments.cells, n_donors=40)
    print(describe_machine("scanpy"))
    print(f"{adata.n_obs:,} × {adata.n_vars:,}, {adata.X.nnz:,} non-zeros")
    speed(adata)
    memory(adata)
    slow_paths(adata)
    if arguments.pbmc3k:
        small_file(arguments.pbmc3k)


if __name__ == "__main__":
    main()
