"""`--extract`: the selected genes' counts, streamed to an h5ad file."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from glp_gpu.common.arrays import HostArray
from glp_gpu.extraction import Extraction
from glp_gpu.sources.joined import JoinedSource

#: The values that are held at once.
WRITTEN_VALUES = 1 << 24


def write_extract(job: Extraction, path: Path) -> None:
    """Write an h5ad file, holding only some of its cells at a time."""
    import anndata
    import h5py

    with h5py.File(path, "w") as file:
        totals = []
        for cells in _ranges(job):
            matrix, own_totals = job.matrix(cells)
            totals.append(own_totals)
            if "X" in file:
                anndata.io.sparse_dataset(file["X"]).append(matrix)
            else:
                anndata.io.write_elem(file, "X", matrix, dataset_kwargs={"indptr_dtype": np.int64})
        adata = job.annotated(None, np.concatenate(totals))
        adata.strings_to_categoricals()
        file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        with anndata.settings.override(allow_write_nullable_strings=True):
            for name in ("obs", "var", "varm", "uns"):
                element = getattr(adata, name)
                anndata.io.write_elem(
                    file, name, element if name in ("obs", "var") else dict(element)
                )


def _ranges(job: Extraction) -> Iterator[HostArray]:
    """Masks of consecutive cells. A matrix that is stored by gene is read but once."""
    source, n_cells = job.counts.source, len(job.cells)
    per_cell = np.nansum(job.selection.genes["positive_ratio"].to_numpy()[job.rows])
    step = int(WRITTEN_VALUES / max(per_cell, 1))
    cuts = np.flatnonzero(job.cells)[::step]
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
        cells[start:stop] = job.cells[start:stop]
        if cells.any():
            yield cells
