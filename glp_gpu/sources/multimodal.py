"""A MuData, in memory or on disk: its RNA modality, with the columns of the global `obs`."""

import re
from collections.abc import Iterable

import pandas as pd

from glp_gpu.sources.base import Dataset
from glp_gpu.sources.forwarding import Forwarding

RNA_NAME = re.compile(
    r"(sc|sn|m)?rna([ _-]?seq)?|gex|gene[ _]?expression|expression", re.IGNORECASE
)


def rna_modality(modalities: Iterable[str]) -> str:
    names = list(modalities)
    likely = [name for name in names if RNA_NAME.fullmatch(name) or len(names) == 1]
    if len(likely) != 1:
        raise ValueError(
            f"The names of the MuData's modalities ({', '.join(names) or 'none'}) do not say "
            "which is the RNA. Pass that one as an AnnData: `mdata[name]`, or "
            "`mudata.read_h5ad(path, name)`."
        )
    return likely[0]


class RnaModality(Forwarding):
    def __init__(self, rna: Dataset, whole: Dataset) -> None:
        """Of `whole`, only `obs` is read. It may have cells that the RNA lacks, in any order."""
        super().__init__(rna)
        self.whole = whole

    def columns(self, table: str) -> list[str]:
        shared = self.whole.columns(table) if table == "obs" else []
        return list(dict.fromkeys(self.inner.columns(table) + shared))

    def read_column(self, table: str, name: str) -> pd.Series:
        if name in self.inner.columns(table):
            return self.inner.read_column(table, name)
        cells, all_cells = self.inner.names(table), self.whole.names(table)
        column = self.whole.read_column(table, name).set_axis(all_cells)
        if cells.equals(all_cells):
            return column
        if not all_cells.is_unique:
            raise ValueError(
                f"The MuData repeats cell names, so its column {name!r} cannot be matched to the "
                "RNA's cells. Call `mdata.obs_names_make_unique()` first."
            )
        return column.reindex(cells)

    def close(self) -> None:
        self.inner.close()
        self.whole.close()
