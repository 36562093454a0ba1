"""Telling normalised and logged values from fractional counts, and the way back to counts.

Normalising multiplies a cell by one number, so its values stay whole multiples of one count.
"""

from collections.abc import Callable
from enum import Enum
from typing import Any

import numpy as np

from glp_gpu.common.arrays import HostArray, is_on_gpu, to_host
from glp_gpu.sources.base import Source
from glp_gpu.statistics.counts import Counts
from glp_gpu.statistics.passes import PassSettings

CELLS_SAMPLED = 16
#: The largest count that a cell's smallest value is taken for.
LARGEST_SMALLEST = 6
#: What undoes a transformation: nothing, and log1p to the bases e, 2 and 10.
INVERSES: tuple[Callable[[HostArray], HostArray], ...] = (
    lambda values: values,
    np.expm1,
    lambda values: np.expm1(values * np.log(2)),
    lambda values: np.expm1(values * np.log(10)),
)
#: Values above this are no logarithms of counts.
LARGEST_LOGARITHM = 25


class Scale(Enum):
    """What the values of a matrix that are not whole numbers look like."""

    FRACTIONAL = "fractional counts"
    NORMALIZED = "normalised"
    LOGGED = "log-transformed"
    #: Some cells hold whole counts, and others normalised or logged values.
    MIXED = "raw in some cells, and normalised or log-transformed in others"


def advice_for(scale: Scale, matrix: str) -> str:
    if scale is Scale.FRACTIONAL:
        return (
            f"{matrix} looks like fractional counts. If it is (SoupX, alevin, RSEM), "
            "pass `check_values=False`."
        )
    attribute = {"X": "X", "raw/X": "raw.X"}.get(matrix, f"layers[{matrix.partition('/')[2]!r}]")
    way_back = f'adata.layers["counts"] = glp.recover_counts(adata.{attribute})'
    if matrix == "raw/X":
        way_back = "adata = adata.raw.to_adata(); adata.X = glp.recover_counts(adata.X)"
    elif scale is Scale.MIXED and matrix == "X":
        way_back = "adata.X = glp.recover_counts(adata.X)"
    return (
        f"{matrix} looks {scale.value}, which gives a poor list. Keep the counts before "
        'normalising, with `adata.layers["counts"] = adata.X.copy()`. If they are lost, '
        f"`{way_back}` undoes normalising and log1p."
    )


def scale_of(source: Source) -> Scale:
    """From a few cells, spread over the whole matrix."""
    device = "gpu" if source.on_gpu else "cpu"
    counts = Counts(source, PassSettings("The matrix", source.shape, device), None, False)
    labels = np.full(source.shape[0], -1, np.int16)
    labels[np.linspace(0, len(labels) - 1, CELLS_SAMPLED).astype(int)] = 0
    found = counts.values_above(labels, counts.xp.zeros((1, source.shape[1])))
    cells, values = to_host(found.cells), to_host(found.values)
    rows = [values[(cells == cell) & np.isfinite(values)] for cell in np.unique(cells)]
    fractional = [row for row in rows if (row != np.floor(row)).any()]
    scale = _scale_of_rows(fractional) if fractional else Scale.FRACTIONAL
    # A normalised cell is whole by chance if its total divides the target.
    return Scale.MIXED if scale is not Scale.FRACTIONAL and len(fractional) < len(rows) else scale


def _scale_of_rows(rows: list[HostArray]) -> Scale:
    values = np.concatenate(rows)
    telling = [row for row in rows if len(np.unique(row)) >= 3]
    for inverse in INVERSES[: 1 if values.max() > LARGEST_LOGARITHM else None]:
        n_multiples = sum(_is_whole(inverse(row) / inverse(row).min()).all() for row in telling)
        totals = np.array([inverse(row).sum() for row in rows])
        same_totals = len(rows) > 2 and np.ptp(totals) < 1e-3 * totals.max()
        if same_totals or 2 * n_multiples > len(telling):
            return Scale.NORMALIZED if inverse is INVERSES[0] else Scale.LOGGED
    # Counts, however they were corrected, have a long tail, unless a cell has few and most are 1.
    needs_tail = np.median(values) > 1.1 or max(map(len, rows)) >= 1000
    is_squeezed = needs_tail and values.max() < 20 and _is_whole(values).mean() < 0.2
    return Scale.LOGGED if is_squeezed else Scale.FRACTIONAL


def _is_whole(values: HostArray) -> HostArray:
    """Up to the rounding of a logarithm in float32."""
    return np.asarray(np.abs(values - np.rint(values)) <= 1e-3 + 4e-6 * values)


def recover_counts(matrix: Any) -> Any:
    """The counts behind a matrix that was normalised by cell, log1p-transformed, or both.

    Each cell's values are taken as the smallest whole numbers in those proportions, so a cell in
    which no gene has a count of 1 may come out too low. A matrix that was scaled or corrected in
    any other way is refused. It returns float32 CSR on the host, and leaves `matrix` as it is.
    """
    from scipy import sparse

    matrix = matrix.get() if is_on_gpu(matrix) else matrix
    result = sparse.csr_matrix(matrix, dtype=np.float64, copy=True)
    result.sum_duplicates()
    result.eliminate_zeros()
    if not (np.isfinite(result.data) & (result.data > 0)).all():
        raise ValueError("The matrix holds negative or missing values, so its counts are lost.")
    counts = result.data.astype(np.float32)
    for cell in range(result.shape[0]):
        stored = slice(*result.indptr[cell : cell + 2])
        if (row := result.data[stored]).size:
            counts[stored] = _counts_of(row, cell)
    return sparse.csr_matrix((counts, result.indices, result.indptr), result.shape)


def _counts_of(row: HostArray, cell: int) -> HostArray:
    if row.min() == 1 and (row == np.floor(row)).all():
        return row
    inverses = INVERSES[: 1 if row.max() > LARGEST_LOGARITHM else None]
    for smallest in range(1, LARGEST_SMALLEST + 1):
        for inverse in inverses:
            values = inverse(row)
            if _is_whole(counts := values * (smallest / values.min())).all():
                return np.asarray(np.rint(counts))
    # Logarithms are often rounded to three decimals, which still tells small counts apart.
    for inverse in inverses[1:]:
        counts = inverse(row) / (one := inverse(row).min())
        error = counts * inverse(np.array(5e-4)) * (2 + 2 / one)
        if error.max() < 0.5 and (np.abs(counts - np.rint(counts)) <= error).all():
            return np.asarray(np.rint(counts))
    raise ValueError(
        f"The values of cell {cell:,} are no multiples of one count, logged or not. They were "
        "corrected in some other way, so the counts cannot be recovered."
    )
