"""Selecting from files and Dask arrays: time beside scanpy, peak memory, and 2³¹ non-zeros.

    python benchmarks/files.py --folder /scratch/glp-bench

The first run writes 40 GB of simulated files into the folder, and later runs use them again.
It needs Linux and 10 GB of memory. `--only readers` takes a minute and leaves no files.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import scanpy as sc
import zarr
from distributed import Client, LocalCluster
from harness import (
    best_time,
    describe_machine,
    print_header,
    print_row,
    seconds,
    verdict,
)
from scipy import sparse

import glp_gpu as glp
from glp_gpu.common.threads import n_threads
from glp_gpu.sources import open_dataset
from glp_gpu.sources.dask.cluster import ClusterFile
from glp_gpu.sources.files.hdf5 import open_hdf5_array
from glp_gpu.sources.files.hdf5_names import fingerprint
from glp_gpu.sources.files.stored_table import StoredTable
from glp_gpu.sources.files.zarr_folder import open_zarr_array

N_CELLS, N_TOP_GENES, N_BATCHES = 200_000, 2000, 100
DASK_CHUNK_CELLS = 10_000
#: scanpy is stopped once it has taken this many times what the target allows us.
PATIENCE = 1.25

#: A reader of our own must be this much faster than the library's, or it is not worth its code.
LEAST_GAIN = 1.5
READER_CELLS = 10_000

#: Each prints the time to read a column in a new process, as on the command line.
READ_COLUMN = """
import sys, time, h5py
from glp_gpu.sources.files.stored_table import StoredTable
obs, start = h5py.File(sys.argv[1])["obs"], time.perf_counter()
{}
print(time.perf_counter() - start)
"""
OUR_COLUMN = READ_COLUMN.format('StoredTable(obs).read("donor")')
THEIR_COLUMN = READ_COLUMN.format('import anndata; anndata.io.read_elem(obs["donor"])')

ONE_RUN = """
import re, sys, time, glp_gpu as glp
n_draws = int(sys.argv[3])
options = {"stability": glp.Stability(n_draws) if n_draws else None}
glp.select(sys.argv[2], **options)
start = time.perf_counter()
glp.select(sys.argv[1], **options)
seconds = time.perf_counter() - start
print(seconds, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def simulated(folder, n_cells):
    path = folder / f"simulated_{n_cells}.h5ad"
    if not path.exists():
        glp.write_simulation(path, n_cells)
    return path


def as_anndata_writes_them(folder):
    """The same cells as a plain h5ad, a gzip h5ad and a zarr store, with anndata's defaults."""
    paths = {kind: folder / kind for kind in ("plain.h5ad", "gzip.h5ad", "default.zarr")}
    finished = folder / "anndata_files_are_complete"
    if not finished.exists():
        adata = glp.simulate(N_CELLS)
        adata.write_h5ad(paths["plain.h5ad"])
        adata.write_h5ad(paths["gzip.h5ad"], compression="gzip")
        adata.write_zarr(paths["default.zarr"])
        finished.touch()
    return paths


def seurat_v3(adata, **options):
    sc.pp.highly_variable_genes(adata, flavor="seurat_v3", n_top_genes=N_TOP_GENES, **options)


def select(data, **options):
    glp.select(data, n_top_genes=N_TOP_GENES, **options)


def file_to_genes(folder):
    paths = as_anndata_writes_them(folder)
    seurat_v3(glp.simulate(2000))
    print_header("200,000 cells, file in the cache", "glp", "read + scanpy", "ratio", "target")
    for kind, target in {"plain.h5ad": 6, "gzip.h5ad": 4, "default.zarr": None}.items():
        path, read = paths[kind], ad.read_zarr if kind.endswith("zarr") else ad.read_h5ad
        select(path)
        ours = best_time(partial(select, path))
        theirs = best_time(lambda path=path, read=read: seurat_v3(read(path)), repeats=2, budget=20)
        met = verdict(f"{target}×", theirs / ours >= target) if target else ""
        print_row(kind, seconds(ours), seconds(theirs), f"{theirs / ours:.1f}×", met)


def lazy(path):
    root = zarr.open_group(path, mode="r")
    counts = ad.experimental.read_elem_lazy(root["X"], chunks=(DASK_CHUNK_CELLS, -1))
    return ad.AnnData(counts, obs=ad.io.read_elem(root["obs"]), var=ad.io.read_elem(root["var"]))


class OutOfPatience(BaseException):
    pass


def time_within(limit, function):
    """The time of one call, or None if it takes longer than `limit` seconds."""

    def stop(*signal_and_frame):
        raise OutOfPatience

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, limit)
    try:
        return best_time(function, repeats=1)
    except OutOfPatience:
        return None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def dask_over_zarr(folder):
    path = as_anndata_writes_them(folder)["default.zarr"]
    adata = lazy(path)
    # scanpy reads a chunk once for each batch that has cells in it, so their order matters.
    batches = np.random.default_rng(0).integers(N_BATCHES, size=N_CELLS)
    adata.obs["mixed"], adata.obs["sorted"] = map(pd.Categorical, (batches, np.sort(batches)))
    cases = [
        ("plain", None, 4),
        ("100 batches, one after another", "sorted", 20),
        ("100 batches, mixed", "mixed", 20),
    ]
    workers = {"n_workers": n_threads(), "threads_per_worker": 1, "memory_limit": None}
    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(**workers, **local, env={"NUMBA_NUM_THREADS": "1"}) as cluster,
        Client(cluster),
        ClusterFile(path) as store,
    ):
        seurat_v3(adata[: n_threads() * DASK_CHUNK_CELLS].copy())
        floor = best_time(partial(compute_chunks, adata.X), repeats=2)
        print(f"\nComputing the chunks of the Dask array, and no more: {seconds(floor)}")
        title = f"Dask over zarr, {n_threads()} workers"
        print_header(title, "scanpy", "glp, same array", "target", "glp, as with `--scheduler`")
        for name, batch_key, target in cases:
            labels = batch_key and adata.obs[batch_key]
            ours, direct = (
                best_time(partial(select, data, batch_key=labels), repeats=3)
                for data in (adata, store)
            )
            limit = PATIENCE * target * ours if batch_key else 600
            theirs = time_within(limit, partial(seurat_v3, adata, batch_key=batch_key))
            over, theirs = ("", theirs) if theirs else ("over ", limit)
            met = verdict(f"{target}×", theirs / ours >= target)
            same, other = (f"{seconds(t)}, {over}{theirs / t:.1f}×" for t in (ours, direct))
            print_row(name, over + seconds(theirs), same, met, other)


def compute_chunks(array):
    chunks = array.map_blocks(lambda _: np.zeros((1, 1)), chunks=(1, 1), meta=np.zeros((0, 0)))
    chunks.compute()


def evict(path):
    """Drop a file from the cache: the largest cannot stay there, so none may."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def time_to_read(path):
    evict(path)
    buffer, start = bytearray(1 << 24), time.perf_counter()
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass
    return time.perf_counter() - start


def memory_and_growth(folder):
    warm_up = simulated(folder, 2000)
    print_header(
        "cells, from disk",
        "draws",
        "time",
        "for a million",
        "reading the file",
        "peak memory",
        "target",
    )
    for n_cells, n_draws in [(100_000, 0), (300_000, 0), (1_000_000, 0), (1_000_000, 100)]:
        path = simulated(folder, n_cells)
        floor = seconds(time_to_read(path)) if not n_draws else ""
        evict(path)
        line = [sys.executable, "-c", ONE_RUN, path, warm_up, str(n_draws)]
        taken, kibibytes = map(float, subprocess.check_output(line).split())
        gigabytes, target = kibibytes * 1024 / 1e9, 1.5 if n_draws else 1
        times = (seconds(taken), seconds(taken * 1e6 / n_cells), floor)
        met = verdict(f"{target} GB", gigabytes < target)
        print_row(f"{n_cells:,}", n_draws, *times, f"{gigabytes:.2f} GB", met)


def beyond_int32(folder):
    path, step = simulated(folder, 1_250_000), 1 << 22
    start = time.perf_counter()
    genes = glp.select(path).genes
    taken = time.perf_counter() - start
    detected, totals = np.zeros((2, len(genes)))
    with h5py.File(path) as file:
        n_cells, n_stored = int(file["X"].attrs["shape"][0]), len(file["X/data"])
        for first in range(0, n_stored, step):
            values, indices = (
                file["X"][name][first : first + step] for name in ("data", "indices")
            )
            indices = indices.astype(np.intp)
            detected += np.bincount(indices, values > 0, len(genes))
            totals += np.bincount(indices, values, len(genes))
    same = np.array_equal(genes["means"], totals / n_cells)
    same &= np.array_equal(genes["positive_ratio"], detected / n_cells)
    print_header("cells", "non-zeros", "time", "sums beside h5py and `bincount`", "target")
    met = verdict("over 2³¹, equal", same and n_stored > 2**31)
    print_row(f"{n_cells:,}", f"{n_stored:,}", seconds(taken), "equal" if same else "DIFFER", met)


def print_gain(reader, library, ours, theirs):
    met = verdict(f"{LEAST_GAIN}×", theirs / ours >= LEAST_GAIN)
    print_row(reader, seconds(ours), library, seconds(theirs), f"{theirs / ours:.1f}×", met)


def compare_arrays(reader, library, array, open_array, read_with_library):
    """Both fill a buffer that is already in use."""
    region, out = tuple(map(slice, [0] * array.ndim, array.shape)), np.empty_like(array[...])
    ours = best_time(lambda: open_array(array).read_into(region, out), repeats=100, budget=1)
    assert np.array_equal(out, array[...])
    print_gain(reader, library, ours, best_time(lambda: read_with_library(array, out), 100, 1))


def readers(folder):
    """Each reader of our own, beside the library call that it replaces."""
    adata = glp.simulate(READER_CELLS)
    print_header("our reader", "time", "library", "time", "gain", "target")
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        plain, packed, store = (Path(temporary, name) for name in "abc")
        adata.write_h5ad(plain)
        adata.write_h5ad(packed, compression="gzip")
        adata.write_zarr(store)
        for reader, path in {"HDF5, plain chunks": plain, "HDF5, gzip": packed}.items():
            with h5py.File(path) as file:
                theirs = h5py.Dataset.read_direct
                compare_arrays(reader, "h5py", file["X/data"], open_hdf5_array, theirs)
        array = zarr.open_array(store / "X" / "data", mode="r")
        compare_arrays("zarr folder", "zarr", array, open_zarr_array, lambda array, _: array[...])

        with h5py.File(plain) as file:
            names = StoredTable(file["var"]).index_array()
            fingerprint(names)
            ours = best_time(lambda: fingerprint(names))
            theirs = best_time(lambda: hash(b"\0".join(names[...])))
            print_gain("key of 30,000 gene names", "h5py", ours, theirs)
        ours, theirs = (
            min(float(subprocess.check_output([sys.executable, "-c", code, plain])) for _ in "ab")
            for code in (OUR_COLUMN, THEIR_COLUMN)
        )
        print_gain("a column of `obs`, with imports", "anndata", ours, theirs)

        table = Path(temporary, "counts.csv")
        adata[:500].to_df().T.astype(int).to_csv(table)
        ours = best_time(lambda: list(open_dataset(table, "rows").matrix("X").blocks(None)), 2)
        theirs = best_time(lambda: sparse.csr_array(pd.read_csv(table, index_col=0).T), 2)
        print_row(
            "CSV, by NumPy", seconds(ours), "pandas", seconds(theirs), f"{theirs / ours:.1f}×", ""
        )


PARTS = {
    "readers": readers,
    "files": file_to_genes,
    "dask": dask_over_zarr,
    "memory": memory_and_growth,
    "int64": beyond_int32,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True, help="where the large files are kept")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    print(describe_machine("anndata", "scanpy", "zarr", "dask"))
    for part in arguments.only:
        PARTS[part](arguments.folder)


if __name__ == "__main__":
    main()
