"""The source for each kind of matrix object."""

import sys
from typing import Any

from glp_gpu.sources.base import Source
from glp_gpu.sources.files.streamed import open_stored_matrix
from glp_gpu.sources.memory import MemorySource


def is_instance(value: Any, module: str, *classes: str) -> bool:
    """`isinstance` that imports nothing: without its module, no instance can exist."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, c) for c in classes))


def is_stored(matrix: Any) -> bool:
    return (
        is_instance(matrix, "anndata.abc", "CSRDataset", "CSCDataset")
        or is_instance(matrix, "h5py", "Dataset")
        or is_instance(matrix, "zarr", "Array")
    )


def source_of(matrix: Any) -> Source:
    if is_instance(matrix, "dask.array", "Array"):
        from glp_gpu.sources.dask.array import DaskSource

        return DaskSource(matrix)
    if not is_stored(matrix):
        return MemorySource(matrix)
    node = getattr(matrix, "group", matrix)
    if hasattr(node, "store_path"):
        return open_stored_matrix(node, node.store_path)
    if not node.id.valid:
        raise ValueError("The HDF5 file that holds the matrix has been closed.")
    return open_stored_matrix(node, node.file.filename)
