"""The CPU targets, beside scanpy in the same run: `python benchmarks/cpu.py [pbmc3k.h5ad]`."""

import argparse
import os
import subprocess
import sys
import tempfile
import timeit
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
    stored_arrays,
    verdict,
)
from peers import N_TOP_GENES, fresh, scanpy_select, warm_up

import glp_gpu as glp
from glp_gpu.results.annotation import annotate
from glp_gpu.sources import open_dataset
from glp_gpu.workflow.assembly import make_selection
from glp_gpu.workflow.problem import Request, resolve
from glp_gpu.workflow.run import run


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
    drawn, residuals = ours(stability=draws), ours("pearson_residuals")
    print_header("case", "glp_gpu", "scanpy", "speed-up", "target")
    row("GLP", plain, peer, 30)
    row("GLP, 100 draws (scanpy: one run)", drawn, peer, 2)
    row("GLP, 40 batches", ours(batch_key="donor"), theirs("seurat_v3", batch_key="donor"), 15)
    row("`seurat_v3`", plain_v3, peer, 8)
    row("`seurat`", ours("seurat"), theirs("seurat"), 8)
    row("`pearson_residuals`", residuals, theirs("pearson_residuals"), 15)

    selection, types = glp.select(adata, n_top_genes=N_TOP_GENES), np.arange(adata.n_obs) % 50
    by_type = best_time(lambda: glp.select_by(adata, types, n_top_genes=N_TOP_GENES))
    run = "a plain run"
    print_header("case", "time", "beside", "ratio", "target")
    for case, time, name, base, most in (
        ("GLP", plain, "reading the arrays once", floor, 1.8),
        ("100 draws", drawn, run, plain, 3),
        ("40 batches × 100 draws", ours(batch_key="donor", stability=draws), run, plain, 40),
        ("`select_by`, 50 labels", by_type, run, plain, 3),
        ("`extract`", best_time(lambda: glp.extract(adata, selection)), run, plain, 4),
        ("`diagnose`", best_time(lambda: glp.diagnose(adata, selection), 3, 15), run, plain, 20),
        ("`glp_neighbors`", ours("glp_neighbors"), "scanpy's `seurat_v3`", peer, 0.5),
        ("`seurat_v3`, 100 draws", ours("seurat_v3", stability=draws), "its own", plain_v3, 10),
        (
            "`pearson_residuals`, 100 draws",
            ours("pearson_residuals", stability=draws),
            "its own",
            residuals,
            12,
        ),
    ):
        met = verdict(f"at most {most}×", time / base <= most)
        print_row(case, seconds(time), f"{name}, {seconds(base)}", f"{time / base:.2f}×", met)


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
    selection, taken = glp.select(adata, n_top_genes=N_TOP_GENES), []
    extra = extra_memory(lambda: taken.append(glp.extract(adata, selection)))
    size = sum(array.nbytes for array in stored_arrays(taken[0].X)) / 1e6
    print_row(f"`extract`, for a matrix of {size:,.0f} MB", "", f"{extra:,.0f} MB", "")


def slow_paths(adata):
    selection = glp.select(adata, stability=glp.Stability())
    with tempfile.TemporaryDirectory() as folder:
        path, page = f"{folder}/a.h5ad", f"{folder}/report.html"
        adata.write_h5ad(path)
        print_header("case", "time", "target")
        for case, data in (("report, with 100 draws", adata), ("the same from a file", path)):
            time = best_time(partial(glp.write_report, data, selection, page), repeats=2, budget=20)
            print_row(case, seconds(time), verdict("15 s", time <= 15))
    simulating = best_time(partial(glp.simulate, adata.n_obs), repeats=1)
    print_row("simulating the cells", seconds(simulating), "")


def host_work():
    """What is left to the host after the last kernel. It does not depend on the number of cells."""
    adata, flavor = glp.simulate(2000), glp.GLP()
    problem = resolve(open_dataset(adata), Request(n_top_genes=N_TOP_GENES))
    ((outcome,),) = run(problem, [flavor])
    table = partial(make_selection, problem, problem.outputs[0], flavor, outcome)
    time = min(timeit.repeat(lambda: annotate(adata, table()), number=1, repeat=200))
    print_row("the table and annotating", seconds(time), verdict("1.5 ms", time < 0.0015))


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
    host_work()
    if arguments.pbmc3k:
        small_file(arguments.pbmc3k)


if __name__ == "__main__":
    main()
