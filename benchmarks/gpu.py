"""The GPU targets, beside rapids-singlecell in the same run: `python benchmarks/gpu.py`.

Targets in milliseconds are for the default sizes on an H200.
"""

import argparse
import sys
import warnings
from functools import partial
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from types import SimpleNamespace

import anndata
import cupy
import numpy as np
from cupyx.scipy import sparse
from harness import best_time, describe_machine, print_header, print_row, seconds, verdict

import glp_gpu as glp
from glp_gpu.backends.contracts.passes import Summands, Term
from glp_gpu.backends.cuda.passes import add_sums
from glp_gpu.common.blocks import Block

N_TOP_GENES = 2000
CELLXGENE_GENES, PANEL_GENES = 60_664, 400


def load_rapids():
    """rapids-singlecell, or None if it is not installed."""
    if find_spec("rapids_singlecell") is None:
        return None
    if find_spec("cuml") is not None:
        return import_module("rapids_singlecell")
    print("No cuML: rapids-singlecell's functions are loaded alone, and run without RMM's pool.")
    # Its compiled extensions expect that cuML has loaded the CUDA runtime.
    import_module("cuda.pathfinder").load_nvidia_dynamic_lib("cudart")
    # Empty packages in place of the two whose `__init__` imports cuML.
    for package in ("rapids_singlecell", "rapids_singlecell.preprocessing"):
        sys.modules[package] = module_from_spec(find_spec(package))
    selecting = import_module("rapids_singlecell.preprocessing._hvg")
    normalising = import_module("rapids_singlecell.preprocessing._normalize")
    pp = SimpleNamespace(
        highly_variable_genes=selecting.highly_variable_genes,
        normalize_total=normalising.normalize_total,
        log1p=normalising.log1p,
    )
    return SimpleNamespace(pp=pp)


def device_time(function, setup=None):
    """The best time until the device is idle again, after one run that compiles."""

    def finished(work, *arguments):
        result = work(*arguments)
        cupy.cuda.get_current_stream().synchronize()
        return result

    run, prepare = partial(finished, function), setup and partial(finished, setup)
    best_time(run, repeats=1, setup=prepare)
    return best_time(run, setup=prepare)


def own_time(adata, flavor="glp", **options):
    annotate = partial(glp.highly_variable_genes, adata, flavor, n_top_genes=N_TOP_GENES)
    return device_time(partial(annotate, **options))


def rapids_time(rapids, adata, flavor, **options):
    """`seurat` takes logged values, and rapids-singlecell's normalising is counted with it."""

    def fresh():
        matrix = adata.X.copy() if flavor == "seurat" else adata.X
        return anndata.AnnData(matrix, obs=adata.obs, var=adata.var[[]])

    def run(own):
        if flavor == "seurat":
            rapids.pp.normalize_total(own, target_sum=1e4)
            rapids.pp.log1p(own)
        rapids.pp.highly_variable_genes(own, flavor=flavor, n_top_genes=N_TOP_GENES, **options)

    return device_time(run, fresh)


def within(time, limit):
    return verdict(seconds(limit), time <= limit)


def speed(adata, rapids):
    print_header("case", "glp_gpu", "rapids-singlecell", "speed-up", "targets")
    batches = {"batch_key": "donor"}
    # The case, our flavor and options, the peer's, and the targets: a time and a speed-up.
    for case, flavor, options, peer_flavor, peer_options, limit, factor in (
        ("GLP", "glp", {}, "seurat_v3", {}, 0.006, 30),
        ("100 draws (peer: one)", "glp", {"stability": glp.Stability()}, "seurat_v3", {}, 0.025, 1),
        ("100 batches", "glp", batches, "seurat_v3", batches, 0.022, 30),
        ("`glp_neighbors`", "glp_neighbors", {}, "seurat_v3", {}, None, 3),
        ("`seurat_v3`", "seurat_v3", {}, "seurat_v3", {}, None, 15),
        ("`seurat`", "seurat", {}, "seurat", {}, None, 8),
        ("`pearson_residuals`", "pearson_residuals", {}, "pearson_residuals", {}, None, 5),
    ):
        time = own_time(adata, flavor, **options)
        verdicts = [] if limit is None else [within(time, limit)]
        if rapids is None:
            peer_columns = ["not installed", ""]
            verdicts.append(f"{factor}×: not measured")
        else:
            peer = rapids_time(rapids, adata, peer_flavor, **peer_options)
            peer_columns = [seconds(peer), f"{peer / time:.1f}×"]
            verdicts.append(verdict(f"{factor}×", peer / time >= factor))
        print_row(case, seconds(time), *peer_columns, "; ".join(verdicts))


def kernel_time(matrix):
    table, faults = cupy.zeros((1, matrix.shape[1], 1, 2)), cupy.zeros(1, np.uint32)
    return device_time(partial(add_sums, Block.of(matrix), Summands((Term.COUNTS,)), table, faults))


def bandwidth(matrix):
    copy = cupy.empty_like(matrix.data)
    copying = 2 * copy.nbytes / device_time(partial(cupy.copyto, copy, matrix.data))
    del copy
    time = kernel_time(matrix)
    reading = (matrix.data.nbytes + matrix.indices.nbytes) / time
    print(
        f"The statistics kernel reads {reading / 1e9:,.0f} GB/s, {reading / copying:.0%} of a "
        f"copy's {copying / 1e9:,.0f} GB/s, in {seconds(time)}. {within(time, 0.0033)}"
    )


def side_paths(adata):
    plain, half = own_time(adata), np.random.default_rng(0).random(adata.n_obs) < 0.5
    for case, options in (
        ("a mask of half the cells", {"mask_obs": half}),
        ("`check_values=False`", {"check_values": False}),
    ):
        time = own_time(adata, **options)
        met = verdict("1.2 plain runs", time <= 1.2 * plain)
        print_row(case, f"{seconds(time)}, {time / plain:.2f} plain runs", met)


def other_shapes(n_cells, n_genes, wide_genes):
    # With nine tenths of the cells, the indices are still int32.
    wide = glp.simulate(n_cells * 9 // 10, wide_genes, device="gpu").X
    time = kernel_time(wide)
    print_row(f"the kernel, {wide.shape[0]:,} × {wide_genes:,}", seconds(time), within(time, 0.004))
    del wide
    panel = glp.simulate(10 * n_cells, min(PANEL_GENES, n_genes), device="gpu")
    time = own_time(panel, stability=glp.Stability())
    print_row(f"100 draws, {panel.n_obs:,} × {panel.n_vars}", seconds(time), within(time, 0.03))


def from_host(n_cells, n_genes):
    matrix = glp.simulate(n_cells, n_genes, device="gpu").X.get()
    upload = device_time(partial(sparse.csr_matrix, matrix))
    time = own_time(anndata.AnnData(matrix), device="gpu")
    print_row(
        f'`device="gpu"`, {n_cells:,} cells on the host',
        f"{seconds(time)}, {time / upload:.2f} plain uploads",
        verdict("half an upload", time <= upload / 2),
    )


def beyond_int32(n_genes):
    """Repeat a thousand cells past 2³¹ non-zeros, whose sums are then known from SciPy."""
    part = glp.simulate(1000, n_genes).X
    copies = 2**31 // part.nnz + 1
    pointers = np.r_[0, np.cumsum(np.tile(np.diff(part.indptr), copies))]
    stored = (cupy.asarray(part.data), cupy.asarray(part.indices, np.int64))
    arrays = (*(cupy.tile(array, copies) for array in stored), cupy.asarray(pointers))
    large = sparse.csr_matrix(arrays, shape=(1000 * copies, part.shape[1]))
    means = glp.select(large).genes["means"]
    exact = np.array_equal(means, part.astype(float).sum(axis=0).A1 / 1000)
    print(verdict(f"Exact sums over {large.nnz:,} non-zeros", exact))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=1_000_000)
    parser.add_argument("--genes", type=int, default=30_000)
    parser.add_argument("--wide-genes", type=int, default=CELLXGENE_GENES)
    parser.add_argument("--beyond-int32", action="store_true", help="also check 2³¹+ non-zeros")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    rapids = load_rapids()
    name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    print(f"{name}; {describe_machine('cupy-cuda12x', 'cupy-cuda13x')}")
    adata = glp.simulate(arguments.cells, arguments.genes, n_donors=100, device="gpu")
    print(f"{adata.n_obs:,} × {adata.n_vars:,}, {adata.X.nnz:,} non-zeros")
    print(glp.check_parity(adata))
    bandwidth(adata.X)
    speed(adata, rapids)
    print_header("case", "glp_gpu", "target")
    side_paths(adata)
    del adata
    other_shapes(arguments.cells, arguments.genes, arguments.wide_genes)
    from_host(arguments.cells // 2, arguments.genes)
    if arguments.beyond_int32:
        beyond_int32(arguments.genes)


if __name__ == "__main__":
    main()
