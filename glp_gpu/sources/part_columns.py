"""Columns of `obs` and `var` that each part has its own way."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_bool_dtype, is_integer_dtype, is_numeric_dtype

from glp_gpu.common.arrays import HostArray


def joined_cell_column(pieces: list[pd.Series | None], sizes: list[int]) -> pd.Series:
    """One piece for each part, or None. A label stays one label, however a part stores it."""
    present = {at: piece for at, piece in enumerate(pieces) if piece is not None}
    are_numbers = {_holds_numbers(piece) for piece in present.values() if piece.notna().any()}
    if len(are_numbers) > 1:
        present = {at: _as_text(piece) for at, piece in present.items()}
    elif len(present) < len(pieces):  # The missing values would turn integers into floats.
        present = {at: _nullable(piece) for at, piece in present.items()}
    starts = np.cumsum([0, *sizes])
    placed = [piece.set_axis(range(*starts[at : at + 2])) for at, piece in present.items()]
    return pd.concat(placed).reindex(range(starts[-1]))


def _plain(column: pd.Series) -> pd.Series | pd.Index:
    return column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column


def _holds_numbers(column: pd.Series) -> bool:
    return infer_dtype(_plain(column)) in ("integer", "floating", "mixed-integer-float")


def _as_text(column: pd.Series) -> pd.Series:
    def text(label: object) -> str:
        return str(int(label) if isinstance(label, float) and label.is_integer() else label)

    return column.astype(object).map(text, na_action="ignore").astype(object)


def _nullable(column: pd.Series) -> pd.Series:
    return column.astype("Int64") if is_integer_dtype(_plain(column)) else column


def is_measure(column: pd.Series) -> bool:
    """Flags and numbers may be about one part's cells. Text is about the gene."""
    return bool(is_numeric_dtype(column) or is_flag(column))


def is_flag(column: pd.Series) -> bool:
    return bool(is_bool_dtype(column) or infer_dtype(column) == "boolean")


@dataclass
class Agreement:
    """A `var` column of flags or numbers, gathered for as long as the parts agree."""

    #: For each gene, the value (NaN: none yet), and the part that gave it.
    values: HostArray
    givers: HostArray
    #: The first part's column, for its type.
    example: pd.Series
    #: Once two parts differ: the gene's row, and their names.
    conflict: tuple[int, str, str] | None = None

    @classmethod
    def like(cls, example: pd.Series, n_genes: int) -> "Agreement":
        return cls(np.full(n_genes, np.nan), np.empty(n_genes, object), example)

    def add(self, part: str, places: HostArray, column: pd.Series) -> None:
        own = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
        known = self.values[places]
        is_new = np.isnan(known)
        if (differing := places[(own != known) & ~is_new & ~np.isnan(own)]).size:
            self.conflict = (int(differing[0]), self.givers[differing[0]], part)
        self.values[places[is_new]], self.givers[places[is_new]] = own[is_new], part

    def column(self) -> pd.Series:
        column = pd.Series(self.values, name=self.example.name)
        has_gaps = bool(column.isna().any())
        if is_flag(self.example):
            return column.astype("boolean" if has_gaps else bool)
        is_whole = is_integer_dtype(self.example) and (column.dropna() % 1 == 0).all()
        return column.astype("Int64" if has_gaps else np.int64) if is_whole else column
