"""The GPU targets, beside rapids-singlecell in the same run: `python benchmarks/gpu.py`."""

import argparse
import warnings
from functools import partial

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


def device_time(function, setup=None):
    """The best time until the device is idle again, after one run that compiles."""

    def finished(work, *arguments):
        result = work(*arguments)
        cupy.cuda.get_current_stream().synchronize()
        return result

    run, prepare = partial(finished, function), setup and partial(finished, setup)
    best_time(run, repeats=1, setup=prepare)
    return best_time(run, setup=prepare)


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


def speed(adata, rapids):
    print_header("case", "glp_gpu", "rapids-singlecell", "speed-up", "target")
    batches, times = {"batch_key": "donor"}, []
    for case, flavor, options, peer_options, factor in (
        ("GLP", "glp", {}, {}, 10),
        ("GLP, 100 draws (peer: one run)", "glp", {"stability": glp.Stability()}, {}, 1),
        ("GLP, 100 batches", "glp", batches, batches, 30),
        *((f"`{name}`", name, {}, {}, 5) for name in ("seurat_v3", "seurat", "pearson_residuals")),
    ):
        annotate = partial(glp.highly_variable_genes, adata, flavor, n_top_genes=N_TOP_GENES)
        times.append(time := device_time(partial(annotate, **options)))
        if rapids is None:
            print_row(case, seconds(time), "not installed", "", f"{factor}×: not measured")
            continue
        peer_flavor = "seurat_v3" if flavor == "glp" else flavor
        peer = rapids_time(rapids, adata, peer_flavor, **peer_options)
        met = verdict(f"{factor}×", peer / time >= factor)
        print_row(case, seconds(time), seconds(peer), f"{peer / time:.1f}×", met)
    print("\n" + verdict("GLP in 15 ms (for a million cells on an H100)", times[0] <= 0.015))


def bandwidth(matrix):
    copy = cupy.empty_like(matrix.data)
    copying = 2 * copy.nbytes / device_time(partial(cupy.copyto, copy, matrix.data))
    del copy
    table, faults = cupy.zeros((1, matrix.shape[1], 1, 2)), cupy.zeros(1, np.uint32)
    kernel = partial(add_sums, Block.of(matrix), Summands((Term.COUNTS,)), table, faults)
    reading = (matrix.data.nbytes + matrix.indices.nbytes) / device_time(kernel)
    print(
        f"The statistics kernel reads {reading / 1e9:,.0f} GB/s, {reading / copying:.0%} of a "
        f"copy's {copying / 1e9:,.0f} GB/s. {verdict('60%', reading >= 0.6 * copying)}"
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
    parser.add_argument("--beyond-int32", action="store_true", help="also check 2³¹+ non-zeros")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    try:
        import rapids_singlecell as rapids
    except ImportError:
        rapids = None
    name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
    print(f"{name}; {describe_machine('cupy-cuda12x', 'cupy-cuda13x')}")
    adata = glp.simulate(arguments.cells, arguments.genes, n_donors=100, device="gpu")
    print(f"{adata.n_obs:,} × {adata.n_vars:,}, {adata.X.nnz:,} non-zeros")
    print(glp.check_parity(adata))
    bandwidth(adata.X)
    speed(adata, rapids)
    if arguments.beyond_int32:
        del adata
        beyond_int32(arguments.genes)


if __name__ == "__main__":
    main()
