"""Every kind of input, behind one interface. A format's libraries load when it is first met."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.sources.base import Dataset, Source
from glp_gpu.sources.matrices import is_instance, is_stored, source_of
from glp_gpu.sources.single import SingleMatrix

__all__ = ["Dataset", "Source", "open_dataset"]


def open_dataset(data: Any, genes_in: str | None = None) -> Dataset:
    """Open a path, an AnnData, a DataFrame or a cells × genes matrix.

    `genes_in` says whether a text table has its genes in `"rows"` or `"columns"`. Other inputs
    know their orientation, and ignore it.
    """
    if genes_in not in (None, "rows", "columns"):
        raise ValueError(f"`genes_in` must be 'rows' or 'columns', not {genes_in!r}.")
    if isinstance(data, str | os.PathLike):
        from glp_gpu.sources.files.paths import open_path

        return open_path(Path(data).expanduser(), genes_in)
    if is_instance(data, "anndata", "AnnData"):
        from glp_gpu.sources.annotated import AnnDataObject

        return AnnDataObject(data)
    if is_instance(data, "mudata", "MuData"):
        from glp_gpu.sources.annotated import AnnDataObject
        from glp_gpu.sources.multimodal import RnaModality, rna_modality

        whole = SingleMatrix(source_of(np.empty((data.n_obs, 0))), data.obs)
        return RnaModality(AnnDataObject(data.mod[rna_modality(data.mod)]), whole)
    if isinstance(data, pd.DataFrame):
        obs, var = pd.DataFrame(index=data.index), pd.DataFrame(index=data.columns)
        return SingleMatrix(source_of(_values_of(data)), obs, var)
    if is_stored(data) or (hasattr(data, "shape") and hasattr(data, "dtype")):
        return SingleMatrix(source_of(data))
    raise ValueError(
        f"Expected an AnnData, a cells × genes matrix or a path, but got a {type(data).__name__}."
    )


def _values_of(frame: pd.DataFrame) -> Any:
    if hasattr(frame, "sparse") and frame.shape[1]:
        return frame.sparse.to_coo().tocsr()
    if others := [name for name, dtype in frame.dtypes.items() if dtype.kind not in "biuf"]:
        raise ValueError(
            f"Counts must be numbers, but the column {others[0]!r} holds other values."
        )
    values = frame.to_numpy()
    # Nullable and mixed columns come as objects.
    return frame.to_numpy(float, na_value=float("nan")) if values.dtype == object else values
