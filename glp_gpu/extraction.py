"""The selected genes' counts as an AnnData, without loading the others."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.api import opened
from glp_gpu.backends.contracts.passes import Fault
from glp_gpu.common.arrays import HostArray, is_on_gpu, to_host
from glp_gpu.results.annotation import selection_of, with_gene_table
from glp_gpu.results.selection import Selection
from glp_gpu.sources.base import Dataset
from glp_gpu.sources.joined import JoinedSource
from glp_gpu.statistics.faults import VALUE_FAULTS, fault_of_sample
from glp_gpu.statistics.gene_columns import take_columns
from glp_gpu.workflow.columns import mask_of
from glp_gpu.workflow.named_genes import listing
from glp_gpu.workflow.params import FINGERPRINT
from glp_gpu.workflow.problem import Request, open_counts

#: Not `total_counts`, which scanpy's quality metrics would overwrite with the total of the subset.
TOTAL_COLUMN = "total_counts_all_genes"
#: The values that are held at once while a file is written.
WRITTEN_VALUES = 1 << 24


def extract(
    data: Any, selection: Any = None, device: str = "auto", *, all_cells: bool = False
) -> Any:
    """The selected genes' counts as an AnnData, in memory that follows its size.

    `X` is CSR, with the genes in input order. `obs` is that of the data, with each cell's total
    over all genes as `total_counts_all_genes`. `var` has the gene table, and `uns["hvg"]` the
    `params`. Where parts lack genes, `varm["measured"]` says which: those zeros are fillers.

    Parameters
    ----------
    data
        Anything that `select` takes. If it has other genes than the selection, they go by name.
    selection
        A `Selection`. By default, the one that `highly_variable_genes` wrote to `data`.
    device
        `"gpu"` gives the `cupyx` matrix that rapids-singlecell takes. By default, the data's own.
    all_cells
        Also take the cells that the selection's `mask_obs`, or its group, left out.
    """
    chosen = selection_of(data if selection is None else selection)
    with opened(data, chosen.params.get("genes_in")) as dataset:
        job = Extraction(dataset, chosen, device, all_cells)
        matrix, totals = job.matrix(job.cells)
        return job.annotated(matrix, totals)


class Extraction:
    def __init__(
        self, dataset: Dataset, selection: Selection, device: str, all_cells: bool
    ) -> None:
        self.dataset, self.selection, params = dataset, selection, selection.params
        options = selection.options or params | {"use_raw": params.get("use_raw") or None}
        reading = {
            name: options[name] for name in ("layer", "use_raw", "check_values") if name in options
        }
        self.counts, self.choice, _ = open_counts(dataset, Request(**reading, device=device))
        self.rows, self.genes = _positions(selection, dataset.names("var"))
        mask, n_cells = None if all_cells else options.get("mask_obs"), self.counts.source.shape[0]
        if isinstance(mask, str) and FINGERPRINT.fullmatch(mask):
            raise ValueError(
                "`uns` holds only a hash of the selection's `mask_obs`. Pass the `Selection` "
                "itself, or `all_cells=True`."
            )
        mask = mask_of(dataset, "obs", mask, n_cells)
        self.cells = np.ones(n_cells, bool) if mask is None else mask
        stored = self.counts.source.first_values().dtype.newbyteorder("=")
        # `cupyx` holds floats alone, and SciPy no float16.
        needs_float = self.counts.settings.device == "gpu" or stored.kind in "bf"
        self.dtype = np.dtype(np.float32) if needs_float and stored != np.float64 else stored

    def matrix(self, cells: HostArray) -> tuple[Any, HostArray]:
        """The CSR matrix of some cells, and their totals."""
        values, indices, pointers, totals = take_columns(self.counts, self.genes, cells, self.dtype)
        fault = fault_of_sample(totals := to_host(totals))
        if fault and (fault != Fault.FRACTIONAL or self.counts.whole_numbers):
            raise ValueError(
                f"The matrix {self.choice.name} holds {VALUE_FAULTS[fault]}. "
                "Extract from the raw counts that the selection was made from."
            )
        if is_on_gpu(values):
            from cupyx.scipy import sparse
        else:
            from scipy import sparse  # type: ignore[no-redef,unused-ignore]
        index_type = np.int32 if len(values) < 2**31 else np.int64
        arrays = (values, indices.astype(index_type, copy=False), pointers.astype(index_type))
        matrix = sparse.csr_matrix(arrays, shape=(len(totals), len(self.genes)))
        matrix.sum_duplicates()  # which also sorts each cell's genes, if need be
        return matrix, totals

    def annotated(self, matrix: Any, totals: HostArray) -> Any:
        import anndata

        obs = _storable(self.dataset.table("obs")[self.cells]).assign(**{TOTAL_COLUMN: totals})
        var, table = (
            self.dataset.table("var").iloc[self.genes],
            self.selection.genes.iloc[self.rows],
        )
        var = _storable(with_gene_table(var, table, replaces_scanpy=True))
        adata = anndata.AnnData(matrix, obs, var, uns={"hvg": deepcopy(self.selection.params)})
        if isinstance(joined := self.counts.source, JoinedSource) and joined.coverage is not None:
            measured = joined.measured[:, self.genes].T
            adata.varm["measured"] = pd.DataFrame(measured, adata.var_names, self.choice.parts)
        return adata

    def write(self, path: Path) -> None:
        """Write an h5ad file, holding only some of its cells at a time."""
        import anndata
        import h5py

        with h5py.File(path, "w") as file:
            totals = []
            for cells in self._ranges():
                matrix, own_totals = self.matrix(cells)
                matrix = matrix.get() if is_on_gpu(matrix) else matrix
                totals.append(own_totals)
                if "X" in file:
                    anndata.io.sparse_dataset(file["X"]).append(matrix)
                else:
                    anndata.io.write_elem(
                        file, "X", matrix, dataset_kwargs={"indptr_dtype": np.int64}
                    )
            adata = self.annotated(None, np.concatenate(totals))
            adata.strings_to_categoricals()
            file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
            with anndata.settings.override(allow_write_nullable_strings=True):
                for name in ("obs", "var", "varm", "uns"):
                    element = getattr(adata, name)
                    anndata.io.write_elem(
                        file, name, element if name in ("obs", "var") else dict(element)
                    )

    def _ranges(self) -> Iterator[HostArray]:
        """Masks of consecutive cells. A matrix that is stored by gene is read but once."""
        source, n_cells = self.counts.source, len(self.cells)
        per_cell = np.nansum(self.selection.genes["positive_ratio"].to_numpy()[self.rows])
        step = int(WRITTEN_VALUES / max(per_cell, 1))
        cuts = np.flatnonzero(self.cells)[::step]
        if isinstance(source, JoinedSource):  # some parts are loaded whole
            starts = np.array([each.cells.start for each in source.placed])
            whole_parts = starts[np.searchsorted(starts, cuts, side="right") - 1]
            is_streamed = np.array([each.whole_cells for each in source.placed])
            cuts = np.where(
                is_streamed[np.searchsorted(starts, cuts, side="right") - 1], cuts, whole_parts
            )
        elif source.resident or not source.whole_cells:
            cuts = cuts[:1]
        for start, stop in pairwise([*np.unique(cuts).tolist(), n_cells]):
            cells = np.zeros(n_cells, bool)
            cells[start:stop] = self.cells[start:stop]
            if cells.any():
                yield cells


def _positions(selection: Selection, names: pd.Index) -> tuple[HostArray, HostArray]:
    """The selected genes' rows in the selection's table and in the data, in the data's order."""
    rows, table = np.sort(selection.top), selection.genes.index
    if not len(rows):
        raise ValueError("The selection is empty, so there is nothing to extract.")
    if names.equals(table):
        return rows, rows
    wanted = table[rows]
    if len(missing := wanted[~wanted.isin(names)]):
        raise ValueError(
            f"The data lacks {len(missing):,} selected genes: {listing(missing.tolist())}."
        )
    genes = np.flatnonzero(names.isin(wanted))
    if len(genes) != len(rows) or not wanted.is_unique:
        raise ValueError(
            "The data has other genes than the selection was made from, and the names of the "
            "selected ones repeat, so they cannot be told apart."
        )
    return rows[wanted.get_indexer(names[genes])], genes


def _storable(frame: pd.DataFrame) -> pd.DataFrame:
    """Columns that some parts lack come as objects, which an h5ad file cannot hold."""
    frame = frame.set_axis(frame.index.astype(str))
    for name in frame.columns[frame.dtypes == np.dtype(object)]:
        kind = pd.api.types.infer_dtype(column := frame[name])
        if kind == "boolean":
            frame[name] = column.astype("boolean")
        elif kind in ("integer", "floating", "mixed-integer-float", "empty"):
            frame[name] = column.astype(float)
        elif kind != "string" or column.hasnans:
            frame[name] = column.map(str, na_action="ignore").astype("category")
    return frame
