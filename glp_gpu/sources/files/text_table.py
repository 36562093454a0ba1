"""A CSV or TSV table of counts, as R, pandas and spreadsheets save it."""

import math
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import HostArray
from glp_gpu.sources.files.gene_table import gene_names
from glp_gpu.sources.files.loaded import LoadedSource
from glp_gpu.sources.files.orientation import find_genes, gene_evidence
from glp_gpu.sources.files.table_layout import (
    SUMMARY,
    Line,
    TableLayout,
    clean_name,
    read_lines,
    split,
)
from glp_gpu.sources.memory import FIRST_VALUES
from glp_gpu.sources.single import SingleMatrix

#: Counts that are parsed at a time. Only their non-zeros are kept.
BATCH_VALUES = 1 << 21
#: 1,250 and 1.250 are a thousand times as much in one country as in another.
GROUPED = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+")
DECIMAL = re.compile(r"\d+\.\d+")
SYMBOL_HEADING = re.compile(r".*symbols?|gene.?names?", re.IGNORECASE)


class TextTable(SingleMatrix):
    """Opening reads the names. The counts are parsed by the first pass."""

    def __init__(self, path: Path, genes_in: str | None) -> None:
        self.path, self.layout = path, TableLayout.of(path)
        self.summary_lines: set[int] = set()
        rows = self._read_annotations()
        columns = pd.DataFrame(index=[self.layout.header[i] for i in self.layout.counts])
        heading = rows.index.name or ""
        genes_in = genes_in or find_genes(
            list(rows.index.astype(str)), list(columns.index), heading
        )
        self.genes_in_rows, rows = genes_in == "rows", rows.rename_axis(None)
        if self.genes_in_rows and isinstance(rows.index, pd.RangeIndex):
            raise ValueError("its rows are the genes, but no column holds their names")
        obs, var = (columns, _with_symbols(rows)) if self.genes_in_rows else (rows, columns)
        source = LoadedSource(path, (len(obs), len(var)), self._load, self._peek)
        super().__init__(source, obs, var, close=source.release)

    def _lines(self) -> Iterator[Line]:
        for line in read_lines(self.path):
            if line.number >= self.layout.first_line and line.number not in self.summary_lines:
                yield line

    def _fields(self, lines: Iterable[Line], positions: list[int], dtype: type) -> HostArray:
        return np.loadtxt(
            (line.text for line in lines),
            dtype,
            comments=None,
            delimiter=self.layout.separator.strip(" ") or None,
            usecols=positions,
            ndmin=2,
            quotechar='"',
        )

    def _read_annotations(self) -> pd.DataFrame:
        """What the table says about each row, indexed by the rows' names."""
        layout, numbers = self.layout, list[int]()

        def noted(lines: Iterable[Line]) -> Iterator[Line]:
            for line in lines:
                numbers.append(line.number)
                yield line

        lines = noted(_without_grouped_digits(map(self._checked, self._lines()), layout.separator))
        fields = self._fields(lines, layout.annotations or [0], object)
        columns = {
            position: [clean_name(value).strip('"') for value in values]
            for position, values in zip(layout.annotations, fields.T, strict=False)
        }
        columns = {position: values for position, values in columns.items() if any(values)}
        table = pd.DataFrame(index=pd.RangeIndex(len(numbers)))
        if (position := _names_among(columns, layout)) is not None:
            table.index = pd.Index(columns.pop(position), name=layout.header[position])
        for position, values in columns.items():
            if layout.header[position]:
                table[layout.header[position]] = pd.Series(values).replace("", None).to_numpy()
        is_summary = np.array([SUMMARY.fullmatch(str(name)) is not None for name in table.index])
        self.summary_lines = set(np.compress(is_summary, numbers).tolist())
        return table[~is_summary] if is_summary.any() else table

    def _checked(self, line: Line) -> Line:
        separator, width = self.layout.separator, len(self.layout.header)
        if line.text.count(separator) + 1 != width:
            fields = split(line.text, separator)
            if len(fields) <= self.layout.counts[-1] or any(fields[width:]):
                raise ValueError(
                    f"line {line.number} ({line.text[:30]!r}) has {len(fields):,} fields, "
                    f"but the table has {width:,} columns"
                )
            return Line(line.number, line.text + separator * (width - len(fields)))
        return line

    def _batches(self, n_values: int) -> Iterator[HostArray]:
        lines = self._lines()
        while batch := list(islice(lines, 1 + n_values // len(self.layout.counts))):
            yield self._parse(batch)

    def _parse(self, lines: list[Line]) -> HostArray:
        # NumPy parses integers ten times as fast as floats, and pandas saves 12 as 12.0.
        end = self.layout.separator
        whole = (Line(n, text.replace(f".0{end}", end).removesuffix(".0")) for n, text in lines)
        # Before 2.3, NumPy cuts off decimals with a mere warning.
        strictly = warnings.catch_warnings(action="error", category=DeprecationWarning)
        with suppress(ValueError, DeprecationWarning), strictly:
            return self._fields(whole, self.layout.counts, np.int32)
        with suppress(ValueError):
            counts = self._fields(lines, self.layout.counts, float)
            if np.isfinite(counts).all():
                return counts
        return np.array([self._parse_slowly(line) for line in lines])

    def _parse_slowly(self, line: Line) -> list[float]:
        """Takes decimal commas too, and names any field that is no number."""
        fields, counts = split(line.text, self.layout.separator), []
        for position in self.layout.counts:
            field, count = fields[position], math.nan
            is_grouped = "," in field and GROUPED.fullmatch(field)
            with suppress(ValueError):
                count = math.nan if is_grouped else float(field.replace(",", "."))
            if not math.isfinite(count):
                place = f"line {line.number}, column {self.layout.header[position]!r},"
                if is_grouped:
                    raise ValueError(_grouped_digits(place, field))
                raise ValueError(
                    f"{place} {f'holds {field!r}' if field else 'is empty'}. Below the one "
                    "header row, each count must be a plain number, with 0 for none"
                )
            counts.append(count)
        return counts

    def _peek(self) -> HostArray:
        return next(self._batches(FIRST_VALUES), np.empty(0)).ravel()

    def _load(self) -> Any:
        from scipy import sparse

        batches = [sparse.csr_array(batch) for batch in self._batches(BATCH_VALUES)]
        counts = sparse.vstack(batches, format="csr")
        return counts.T.tocsr() if self.genes_in_rows else counts


def _names_among(columns: dict[int, list[str]], layout: TableLayout) -> int | None:
    """The column that names the rows: by its content if that is plain, or else the first."""
    texts = [position for position in columns if position in layout.texts]
    plain = (position for position in texts if gene_evidence(columns[position]))
    distinct = (i for i in texts if 2 * len(set(columns[i])) > len(columns[i]))
    return next(plain, next(distinct, 0 if 0 in columns else None))


def _with_symbols(var: pd.DataFrame) -> pd.DataFrame:
    if (column := next(filter(SYMBOL_HEADING.fullmatch, var.columns), None)) is None:
        return var
    names = gene_names(var.index, var[column])
    return var.assign(gene_symbols=var[column]).set_axis(names)


def _without_grouped_digits(lines: Iterable[Line], separator: str) -> Iterator[Line]:
    """Refuse 1.250 if nothing in the table shows that its points are decimal points."""
    unclear: tuple[str, str] | None = None
    is_decimal = separator == ","  # Where points group digits, commas separate no fields.
    for line in lines:
        if not is_decimal and "." in (values := line.text.partition(separator)[2]):
            for field in filter(DECIMAL.fullmatch, split(values, separator)):
                if GROUPED.fullmatch(field):
                    unclear = unclear or (f"line {line.number}", field)
                else:
                    is_decimal = True
        yield line
    if unclear and not is_decimal:
        raise ValueError(_grouped_digits(*unclear))


def _grouped_digits(place: str, field: str) -> str:
    return (
        f"{place} holds {field!r}, which may have a thousands separator or decimals. "
        "Save the counts as plain numbers, without thousands separators"
    )
