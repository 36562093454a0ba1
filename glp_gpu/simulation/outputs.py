"""A simulation as an AnnData, or as a file."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from glp_gpu.backends import backend_for
from glp_gpu.options import require
from glp_gpu.simulation.simulator import Simulator

FILE_CHUNK = 1 << 18


def simulate(
    n_cells: int,
    n_genes: int = 30_000,
    *,
    seed: int = 0,
    n_donors: int = 8,
    rare_share: float = 0.0,
    rare_types: Sequence[int] = (),
    n_programs: int = 0,
    device: str = "cpu",
) -> Any:
    """An AnnData of simulated counts, as float32 CSR on the host or (`"gpu"`) the device.

    `obs` has `cell_type` and `donor`. `var` has `marker`, `marker_of` and `donor_gene`.

    Parameters
    ----------
    rare_share
        The share of the genes that are very rare, as most of an atlas's non-coding genes are.
    rare_types
        The number of cells of each added type: `[100, 500]` gives `rare0` and `rare1`. Each has 20
        markers, with 3 to 10 counts in its own cells and hardly any in the others.
    n_programs
        Sets of 40 genes that rise together. Half of the cells, of any type, run one of them, each
        to its own degree. Adds `program` to `var`, and `program` and `program_activity` to `obs`.
    """
    import anndata

    require(device in ("cpu", "gpu"), "device", "'cpu' or 'gpu'", device)
    xp = backend_for(device).xp
    if device == "gpu":
        from cupyx.scipy import sparse
    else:
        from scipy import sparse  # type: ignore[no-redef,unused-ignore]

    simulator = Simulator(n_cells, n_genes, seed, n_donors, rare_share, rare_types, n_programs)
    # Room for a non-zero a molecule. On the host, what is never written takes no memory.
    values, genes = (xp.empty(int(simulator.first_molecule[-1]), t) for t in (np.float32, np.int32))
    lengths, used = [xp.zeros(1, np.int64)], 0
    for chunk_values, chunk_genes, chunk_lengths in simulator.chunks(xp):
        part = slice(used, used := used + len(chunk_values))
        values[part], genes[part] = chunk_values, chunk_genes
        lengths.append(chunk_lengths)
    values, genes = (
        array[:used] if device == "cpu" else array[:used].copy() for array in (values, genes)
    )
    pointers = xp.cumsum(xp.concatenate(lengths)).astype(np.int32 if used < 2**31 else np.int64)
    arrays = (values, genes.astype(pointers.dtype, copy=False), pointers)
    return anndata.AnnData(sparse.csr_matrix(arrays, (n_cells, n_genes)), **simulator.annotations())


def write_simulation(
    path: str | os.PathLike[str],
    n_cells: int,
    n_genes: int = 30_000,
    *,
    seed: int = 0,
    n_donors: int = 8,
    rare_share: float = 0.0,
    rare_types: Sequence[int] = (),
    n_programs: int = 0,
    compression: str | None = None,
) -> None:
    """Write what `simulate` gives as an h5ad file, chunk by chunk, in little memory."""
    import anndata
    import h5py

    from glp_gpu.common.outputs import atomic_output

    simulator = Simulator(n_cells, n_genes, seed, n_donors, rare_share, rare_types, n_programs)
    with atomic_output(path) as temporary:
        anndata.AnnData(**simulator.annotations()).write_h5ad(temporary)
        with h5py.File(temporary, "r+", rdcc_nbytes=16 * FILE_CHUNK) as file:
            file.pop("X", None)
            matrix = file.create_group("X")
            matrix.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0"})
            matrix.attrs["shape"] = (n_cells, n_genes)
            layout = {"maxshape": (None,), "chunks": (FILE_CHUNK,), "compression": compression}
            data = matrix.create_dataset("data", (0,), np.float32, **layout)
            indices = matrix.create_dataset("indices", (0,), np.int32, **layout)
            lengths = [np.zeros(1, np.int64)]
            for values, genes, chunk_lengths in simulator.chunks(np):
                for stored, addition in ((data, values), (indices, genes)):
                    stored.resize((len(stored) + len(addition),))
                    stored[len(stored) - len(addition) :] = addition
                lengths.append(chunk_lengths)
            matrix["indptr"] = np.cumsum(np.concatenate(lengths))
