"""Data in parts: several files or AnnData, read one after another as if they were joined.

No file stays open, so there may be thousands.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import HostArray
from glp_gpu.sources.base import Dataset, Source
from glp_gpu.sources.gene_alignment import GeneAxis
from glp_gpu.sources.joined import JoinedSource, Placed, naming, placed_at
from glp_gpu.sources.part_columns import Agreement, is_flag, is_measure, joined_cell_column

#: The `obs` column that names each cell's part.
PART = "part"
#: What a part's own column of that name is called.
ORIGINAL_PART = "original_part"
#: CELLxGENE marks the genes that it has blanked in one file, which others may still hold.
BLANKED = "feature_is_filtered"


class Facts(NamedTuple):
    """What is noted of a part, the one time that all are opened."""

    n_cells: int
    #: Each of its genes' row in the joined `var`. Parts with the same genes share the array.
    places: HostArray
    gene_columns: list[str]
    #: Its only matrix, if it has just one.
    only_matrix: Placed | None


class Parts(Dataset):
    """`openers` has a function for each part that opens it. `obs` may add columns to theirs."""

    def __init__(
        self, openers: Mapping[str, Callable[[], Dataset]], obs: pd.DataFrame | None = None
    ) -> None:
        self._openers, self._obs = openers, pd.DataFrame() if obs is None else obs
        self.part_names = list(openers)
        self._facts: dict[str, Facts] = {}
        self._joined: dict[Hashable, JoinedSource] = {}
        self._read: dict[tuple[str, str], pd.Series] = {}
        genes, first_cell = _Aligner(), 0
        for name in openers:
            with self.open(name) as part:
                matrices = part.matrix_names
                source = part.matrix(matrices[0]) if matrices else None
                own_names = genes.names_of(part, "var")
                n_cells = len(part.names("obs")) if source is None else source.shape[0]
                columns = part.columns("var")
            places, only = genes.places_of(name, own_names), None
            cells = slice(first_cell, first_cell := first_cell + n_cells)
            if source is not None and matrices == ["X"]:
                only = placed_at(name, "X", cells, places, source)
            self._facts[name] = Facts(n_cells, places, columns, only)
        self._genes = genes.joined_names

    @contextmanager
    def open(self, name: str) -> Iterator[Dataset]:
        with naming(name), self._openers[name]() as part:
            yield part

    @property
    def matrix_names(self) -> list[str]:
        return ["X"]

    def matrix(self, name: str) -> Source:
        return self.joined(name, lambda part: name)

    def joined(self, key: Hashable, choose: Callable[[Dataset], str]) -> JoinedSource:
        """Join the matrix that `choose` names in each part. `key` stands for that rule."""
        if key in self._joined:
            return self._joined[key]
        # A `raw` may hold further genes, which count toward its cells' totals.
        wide, placed, first_cell, only_x = _Aligner(self._genes), [], 0, None
        for name, facts in self._facts.items():
            cells = slice(first_cell, first_cell := first_cell + facts.n_cells)
            if facts.only_matrix is not None and only_x:  # there is but one answer
                placed.append(facts.only_matrix)
                continue
            with self.open(name) as part:
                matrix, places = choose(part), facts.places
                only_x = only_x or facts.only_matrix is not None
                if matrix == "raw/X":
                    places = wide.places_of(name, wide.names_of(part, "raw/var"))
                    if len(lacking := self._genes[np.setdiff1d(facts.places, places)]):
                        raise ValueError(
                            f"{len(lacking):,} genes of `var` are not in `raw`, such as "
                            f"{lacking[0]!r}. If they were renamed, use `adata.raw.to_adata()`."
                        )
                placed.append(placed_at(name, matrix, cells, places, part.matrix(matrix)))
        self._joined[key] = JoinedSource(
            self.open, placed, len(self._genes), len(wide.joined_names)
        )
        return self._joined[key]

    def varm(self, key: str) -> Any:
        raise KeyError(f"The `varm` of parts is not read. Pass {key!r} itself, as a DataFrame.")

    def matrix_in(self, joined: Source, part: str) -> str:
        """Which of a part's matrices is in the joined one."""
        assert isinstance(joined, JoinedSource)
        return joined.placed[self.part_names.index(part)].matrix

    def each_matrix(self, joined: Source) -> Iterator[tuple[str, str, Source]]:
        """Each part's name, and the name and source of its matrix, which is open meanwhile."""
        assert isinstance(joined, JoinedSource)
        for placed in joined.placed:
            with self.open(placed.part) as part:
                yield placed.part, placed.matrix, part.matrix(placed.matrix)

    def names(self, table: str) -> pd.Index:
        return self._genes if table == "var" else self._cells([]).index

    def columns(self, table: str) -> list[str]:
        if table == "var":
            names = [name for facts in self._facts.values() for name in facts.gene_columns]
        else:
            names = [*self._cell_columns, *self._obs.columns, PART]
        return list(dict.fromkeys(names))

    @cached_property
    def _cell_columns(self) -> list[str]:
        """The parts' own. Most runs do without them, and so do not open every part for them."""
        names: dict[str, None] = {}
        for name in self._facts:
            with self.open(name) as part:
                names |= dict.fromkeys(part.columns("obs"))
        return list(dict.fromkeys(ORIGINAL_PART if name == PART else name for name in names))

    def column(self, table: str, name: str) -> pd.Series:
        is_known = table == "obs" and name == PART
        return self.read_column(table, name) if is_known else super().column(table, name)

    def read_column(self, table: str, name: str) -> pd.Series:
        if (table, name) not in self._read:
            read = self._cell_column if table == "obs" else self._gene_column
            self._read[table, name] = read(name)
        return self._read[table, name]

    def table(self, table: str) -> pd.DataFrame:
        if table == "var":
            return self._gene_table()
        own = [name for name in self._cell_columns if name not in self._obs]
        frame = self._cells(own)
        for name in (*self._obs.columns, PART):
            frame[name] = self._cell_column(name).array
        return frame

    def _cells(self, columns: list[str], named: bool = True) -> pd.DataFrame:
        """Some `obs` columns, missing in the parts that lack them. Names are made unique."""
        pieces: dict[str, list[pd.Series | None]] = {column: [] for column in columns}
        indexes = []
        for name in self._facts:
            with self.open(name) as part:
                indexes += [part.names("obs").astype(str)] if named else []
                present = part.columns("obs") if columns else []
                for column, own in pieces.items():
                    is_renamed = column == ORIGINAL_PART and PART in present
                    stored = PART if is_renamed else column
                    own.append(part.read_column("obs", stored) if stored in present else None)
        sizes = [facts.n_cells for facts in self._facts.values()]
        index = indexes[0].append(indexes[1:]) if named else pd.RangeIndex(sum(sizes))
        values = {column: joined_cell_column(own, sizes).array for column, own in pieces.items()}
        frame = pd.DataFrame(values, index)
        if not frame.index.is_unique:
            frame.index = frame.index + "-" + self._cell_column(PART).to_numpy(object)
        return frame

    def _cell_column(self, name: str) -> pd.Series:
        if name == PART:
            sizes = [facts.n_cells for facts in self._facts.values()]
            codes = np.repeat(np.arange(len(sizes)), sizes)
            return pd.Series(pd.Categorical.from_codes(codes, self.part_names))
        return self._obs[name] if name in self._obs else self._cells([name], named=False)[name]

    def _gene_table(self) -> pd.DataFrame:
        """Without the flags and numbers on which parts disagree: they are not the whole's."""
        columns = {name: self._first_values(name) for name in self.columns("var")}
        measures = {
            name: own for name, own in columns.items() if name != BLANKED and is_measure(own)
        }
        for name, agreement in self._agreements(measures).items():
            columns[name] = agreement.column()
            if agreement.conflict:
                del columns[name]
        if BLANKED in columns:
            columns[BLANKED] = self.read_column("var", BLANKED)
        return pd.DataFrame({name: own.array for name, own in columns.items()}, self._genes)

    def _gene_column(self, column: str) -> pd.Series:
        if column == BLANKED:
            return self._blanked_everywhere()
        if not is_flag(first := self._first_values(column)):
            return first
        agreement = self._agreements({column: first})[column]
        if agreement.conflict:
            gene, one, other = agreement.conflict
            raise ValueError(
                f"The parts {one!r} and {other!r} disagree on the `var` column {column!r}, as for "
                f"the gene {self._genes[gene]!r}. Make it the same in all, or leave it out."
            )
        return agreement.column()

    def _agreements(self, examples: dict[str, pd.Series]) -> dict[str, Agreement]:
        found = {name: Agreement.like(own, len(self._genes)) for name, own in examples.items()}
        for name, facts in self._facts.items():
            unsettled = [each for each in facts.gene_columns if each in found]
            if unsettled := [each for each in unsettled if not found[each].conflict]:
                with self.open(name) as part:
                    for column in unsettled:
                        found[column].add(name, facts.places, part.read_column("var", column))
        return found

    def _blanked_everywhere(self) -> pd.Series:
        blanked = np.ones(len(self._genes), bool)
        for name, facts in self._facts.items():
            if BLANKED not in facts.gene_columns:
                blanked[facts.places] = False
            elif blanked[facts.places].any():
                with self.open(name) as part:
                    blanked[facts.places] &= (
                        part.read_column("var", BLANKED).isin([True]).to_numpy()
                    )
        return pd.Series(blanked, name=BLANKED)

    def _first_values(self, column: str) -> pd.Series:
        """Each gene's first value that is not missing."""
        values, asked = np.full(len(self._genes), None, object), set()
        for name, facts in self._facts.items():
            is_new = column in facts.gene_columns and id(facts.places) not in asked
            if is_new and (lacking := pd.isna(values[facts.places])).any():
                asked.add(id(facts.places))
                with self.open(name) as part:
                    own = part.read_column("var", column).to_numpy(object)
                values[facts.places[lacking]] = own[lacking]
        return pd.Series(values, name=column).infer_objects()


class _Aligner:
    """Aligns each distinct list of genes once: most parts of an atlas have the same."""

    def __init__(self, start: pd.Index | None = None) -> None:
        self._axis = None if start is None else GeneAxis("var", start)
        self._by_key: dict[bytes, pd.Index] = {}
        self._aligned: list[tuple[pd.Index, HostArray]] = []

    @property
    def joined_names(self) -> pd.Index:
        assert self._axis is not None
        return self._axis.names

    def names_of(self, part: Dataset, table: str) -> pd.Index:
        key = part.names_key(table) if hasattr(part, "names_key") else None
        if key is None:
            return part.names(table)
        if key not in self._by_key:
            self._by_key[key] = part.names(table)
        return self._by_key[key]

    def places_of(self, part: str, names: pd.Index) -> HostArray:
        for known, places in self._aligned[-8:]:
            if known is names or known.equals(names):
                return places
        self._axis = self._axis or GeneAxis(part, names)
        self._aligned.append((names, self._axis.add(part, names)))
        return self._aligned[-1][1]
