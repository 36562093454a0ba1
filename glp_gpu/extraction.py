"""The selected genes' counts as an AnnData, without loading the others."""

from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.api import opened
from glp_gpu.backends.contracts.passes import Fault
from glp_gpu.common.arrays import HostArray, is_on_gpu, to_host
from glp_gpu.common.spelling import is_plain
from glp_gpu.results.annotation import TOTAL_COLUMN, selection_of, with_gene_table
from glp_gpu.results.cautions import warn
from glp_gpu.results.selection import Selection
from glp_gpu.sources.base import Dataset
from glp_gpu.sources.joined import JoinedSource
from glp_gpu.statistics.faults import VALUE_FAULTS, fault_of_sample
from glp_gpu.statistics.gene_columns import take_columns
from glp_gpu.workflow.columns import mask_of
from glp_gpu.workflow.input_checks import doubts_about_scale
from glp_gpu.workflow.measured import measured_table
from glp_gpu.workflow.named_genes import listing
from glp_gpu.workflow.params import FINGERPRINT
from glp_gpu.workflow.problem import Request, open_counts

OTHER_CELLS = (
    "The selection was made within some cells, which it knows by their positions, and this data "
    "has other cells or another order. Give the very same data, or pass `all_cells=True`."
)


def extract(
    data: Any, selection: Any = None, device: str = "auto", *, all_cells: bool = False
) -> Any:
    """The selected genes' counts as an AnnData, in memory that follows its size.

    `X` is CSR, with the genes in input order. `obs` is that of the data, with each cell's total
    over all genes as `total_counts_all_genes`. `var` has the gene table, and `uns["hvg"]` the
    `params`. Where batches lack genes, `varm["measured"]` says which: those zeros are fillers.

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
    if selection is None and not hasattr(data, "uns"):
        raise ValueError("Pass a `Selection`: only an AnnData in Python can give its own.")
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
        #: Whether the cells go by position, so that it must be the very same data.
        self._by_position = mask is not None and not is_plain("mask_obs", mask)
        if self._by_position and np.shape(options["mask_obs"]) != (n_cells,):
            raise ValueError(OTHER_CELLS)
        self._gene_totals = np.zeros(len(self.genes))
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
        if self._by_position:
            xp = self.counts.xp
            by_gene = (
                xp.bincount(matrix.indices, matrix.data.astype(np.float64), len(self.genes))
                if matrix.nnz
                else 0
            )
            self._gene_totals += to_host(by_gene)
        return matrix, totals

    def _check(self, totals: HostArray) -> None:
        """Once all cells are read: that they are the right ones, and hold counts."""
        if not self.counts.whole_numbers and (totals != np.floor(totals)).any():
            for doubt in doubts_about_scale(self.dataset, self.counts.source, self.choice.name):
                warn(doubt)
        if not self._by_position:
            return
        means = self.selection.genes["means"].to_numpy()[self.rows]
        # A gene that some cells do not measure has its mean over the others.
        is_partial = self.choice.coverage is not None or "measured" in self.selection.params
        compared = self._measured().all(axis=1).to_numpy() if is_partial else slice(None)
        if not np.allclose(self._gene_totals[compared] / len(totals), means[compared], 1e-6, 0):
            raise ValueError(OTHER_CELLS)

    def _measured(self) -> pd.DataFrame:
        """The genes × parts, or the table that the selection was given."""
        names = self.dataset.names("var")
        if isinstance(joined := self.counts.source, JoinedSource) and joined.coverage is not None:
            return pd.DataFrame(joined.measured[:, self.genes].T, None, self.choice.parts)
        given = (self.selection.options or self.selection.params).get("measured")
        if given is None or (isinstance(given, str) and FINGERPRINT.fullmatch(given)):
            return pd.DataFrame(index=range(len(self.genes)))
        table, headings = measured_table(self.dataset, given, names)
        return pd.DataFrame(table[self.genes], None, headings)

    def _with_totals(self, obs: pd.DataFrame, totals: HostArray) -> pd.DataFrame:
        width, selection = self.counts.source.shape[1], self.selection
        n_genes, is_own = selection.params["n_genes"], not selection.options
        if width >= n_genes or not (
            width == len(self.genes) or (is_own and width == len(selection.genes))
        ):
            return obs.assign(**{TOTAL_COLUMN: totals})
        if TOTAL_COLUMN not in obs:
            warn(
                f"The data has been cut to {width:,} of its {n_genes:,} genes, so its cells' "
                f"totals are lost, and there is no `{TOTAL_COLUMN}`. Extract before subsetting."
            )
        return obs

    def annotated(self, matrix: Any, totals: HostArray) -> Any:
        import anndata

        self._check(totals)
        obs = self._with_totals(_storable(self.dataset.table("obs")[self.cells]), totals)
        var, table = (
            self.dataset.table("var").iloc[self.genes],
            self.selection.genes.iloc[self.rows],
        )
        var = _storable(with_gene_table(var.copy(), table.copy(), replaces_scanpy=True))
        adata = anndata.AnnData(matrix, obs, var, uns={"hvg": deepcopy(self.selection.params)})
        if (measured := self._measured()).shape[1]:
            measured.index = adata.var_names
            # A slash would start a folder in the file.
            adata.varm["measured"] = measured.rename(columns=lambda name: name.replace("/", "_"))
        return adata


def _positions(selection: Selection, names: pd.Index) -> tuple[HostArray, HostArray]:
    """The selected genes' rows in the selection's table and in the data, in the data's order."""
    rows, table = np.sort(selection.top), selection.genes.index
    if not len(rows):
        raise ValueError("The selection is empty, so there is nothing to extract.")
    is_bare = isinstance(names, pd.RangeIndex) or isinstance(table, pd.RangeIndex)
    if names.equals(table) or (is_bare and len(names) == len(table)):
        return rows, rows
    if is_bare:
        raise ValueError(
            f"The selection was made from {len(table):,} genes and the data has {len(names):,}, "
            "and a bare matrix has no names to match them by."
        )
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
