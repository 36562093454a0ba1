"""An atlas in many files, beside the same cells in one, and beside scanpy.

    python benchmarks/atlas.py --folder /scratch/glp-atlas

The first run writes 29 GB into the folder, and later runs use it again. It needs Linux, and enough
memory to cache half of that.
"""

import argparse
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
from harness import best_time, describe_machine, print_header, print_row, seconds, verdict
from peers import N_TOP_GENES, scanpy_select, warm_up

import glp_gpu as glp

PART_CELLS = 2000
#: The files that are simulated, and that scanpy has the memory for. Further ones are copies.
DISTINCT_PARTS = 100
OPEN_FILES = 256

THREE_RUNS = f"""
import re, resource, sys, time, glp_gpu as glp
resource.setrlimit(resource.RLIMIT_NOFILE, ({OPEN_FILES}, {OPEN_FILES}))
times = []
for _ in range(3):
    start = time.perf_counter()
    glp.select(sys.argv[1], n_top_genes={N_TOP_GENES})
    times.append(time.perf_counter() - start)
print(min(times), re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def write_files(folder, n_parts, compression):
    paths = [folder / f"part{number:04}.h5ad" for number in range(n_parts)]
    if (folder / "whole.h5ad").exists():
        return paths
    adata = glp.simulate(min(n_parts, DISTINCT_PARTS) * PART_CELLS)
    obs = adata.obs.iloc[np.arange(n_parts * PART_CELLS) % adata.n_obs].reset_index(drop=True)
    ad.AnnData(obs=obs.rename(index=str), var=adata.var).write_h5ad(draft := folder / "draft")
    with h5py.File(draft, "r+") as file:
        file.pop("X", None)
        storage = {"indptr_dtype": np.int64, "compression": compression}
        ad.io.write_elem(file, "X", adata.X, dataset_kwargs=storage)
        for start in range(adata.n_obs, len(obs), adata.n_obs):
            ad.io.sparse_dataset(file["X"]).append(adata.X[: len(obs) - start])
    for number, path in enumerate(paths):
        if number < DISTINCT_PARTS:
            part = adata[number * PART_CELLS : (number + 1) * PART_CELLS].copy()
            part.write_h5ad(path, compression=compression)
        else:
            shutil.copy(paths[number % DISTINCT_PARTS], path)
    draft.rename(folder / "whole.h5ad")
    return paths


def in_a_process(data):
    """The best time of three, the first of which fills the disk cache, and the peak GB."""
    time, peak = subprocess.check_output([sys.executable, "-c", THREE_RUNS, data]).split()
    return float(time), int(peak) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--parts", type=int, default=500)
    parser.add_argument("--compression", choices=["gzip"], help="give it a folder of its own")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    (folder := arguments.folder).mkdir(parents=True, exist_ok=True)
    paths = write_files(folder, arguments.parts, arguments.compression)
    print(describe_machine("scanpy"))

    (parts, peak), (whole, _) = map(in_a_process, (folder / "part*.h5ad", folder / "whole.h5ad"))
    print_header("case", "glp_gpu", "beside", "ratio", "target")
    case = f"{len(paths)} files of {PART_CELLS:,} cells"
    met = verdict("at most 1.3×", parts <= 1.3 * whole)
    print_row(case, seconds(parts), f"one file, {seconds(whole)}", f"{parts / whole:.2f}×", met)
    print_row("its peak memory", f"{peak:.2f} GB", "", "", verdict("1.5 GB", peak < 1.5))

    warm_up()
    few = paths[:DISTINCT_PARTS]
    ours = best_time(lambda: glp.select(few, n_top_genes=N_TOP_GENES))
    theirs = best_time(lambda: scanpy_select(ad.concat([ad.read_h5ad(path) for path in few])), 2)
    beside, met = (
        f"reading, joining and scanpy, {seconds(theirs)}",
        verdict("10×", theirs >= 10 * ours),
    )
    print_row(f"{len(few)} files", seconds(ours), beside, f"{theirs / ours:.1f}×", met)


if __name__ == "__main__":
    main()
