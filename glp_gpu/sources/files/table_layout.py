"""Where a text table has its header, its names and its counts, told from its first lines."""

import csv
import gzip
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

HEAD_LINES = 30
#: A quotation that goes on for longer than this was opened by mistake.
MAX_QUOTED_LINES = 10
#: Anything that is meant as a number, in whichever country's spelling.
NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,\s]*([eE][-+]?\d+)?")
MISSING = {"", "NA", "NaN", "nan", "N/A", "n/a"}
#: Columns that describe a row, although they may hold numbers.
ANNOTATION = re.compile(
    r"|Unnamed: 0|index|id|start|end|(gene.?)?(length|width)|chr(om)?|strand|entrez.*"
    r"|(gene|feature|cell|barcode)s?[._ ]?(id|name)?|(assigned.)?cluster|batch|sample|donor"
    r"|nCount_RNA|nFeature_RNA|n_counts|n_genes|total_counts",
    re.IGNORECASE,
)
#: Sums that a spreadsheet adds, and the tallies of unassigned reads that HTSeq and STAR add.
SUMMARY = re.compile(
    r"(?i:(grand )?totals?:?)|Sum|SUM|__[a-z_Q]+|N_(unmapped|multimapping|noFeature|ambiguous)"
)


class Line(NamedTuple):
    number: int
    text: str


def read_lines(path: Path) -> Iterator[Line]:
    """The lines that hold anything. A line break within quotes does not end one."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            numbered = enumerate(file, 1)
            for number, text in numbered:
                following = islice(numbered, MAX_QUOTED_LINES)
                while '"' in text and text.count('"') % 2:
                    if (rest := next(following, None)) is None:
                        raise ValueError(f"a quotation mark in line {number} is never closed")
                    text = f"{text[:-1]} {rest[1]}"
                if text.lstrip(' \t,;"\n'):
                    yield Line(number, text.rstrip("\n"))
    except UnicodeDecodeError:
        raise ValueError(
            'its text is not in the UTF-8 encoding. In a spreadsheet, save it as "CSV UTF-8"'
        ) from None


def split(text: str, separator: str) -> list[str]:
    text = text.strip() if separator == " " else text
    fields = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    return [field.strip() for field in fields]


def clean_name(field: str) -> str:
    return unicodedata.normalize("NFC", field.strip())


@dataclass(frozen=True)
class TableLayout:
    separator: str
    #: The number of the first line of counts.
    first_line: int
    #: A name for each field of a line.
    header: list[str]
    #: The positions of the fields that are counts, and of those that describe their row.
    counts: list[int]
    annotations: list[int]
    #: Of the annotations, those that hold text.
    texts: list[int]

    @classmethod
    def of(cls, path: Path) -> "TableLayout":
        head = list(islice(read_lines(path), HEAD_LINES))
        if len(head) < 2:
            raise ValueError("it has no rows of counts below a header")
        separator = _separator(head)
        rows = [split(line.text, separator) for line in head]
        width = median_high(map(len, rows[len(rows) // 2 :]))
        # Titles, comments and notes above the header fill only a few fields.
        starts = (i for i, row in enumerate(rows[:-1]) if _is_full(row, width))
        if (start := next(starts, None)) is None:
            raise ValueError("it has no header with a name for each column of counts")
        is_open_ended = not any(row[-1] for row in rows[start + 1 :])
        if is_open_ended and len(rows[start]) < width and rows[start][-1]:
            rows[start].append("")  # The rows end with a separator, and the header does not.
        # R gives the column of row names no place in the header.
        header = ([""] * (width - len(rows[start])) + rows[start])[:width]
        body = [row for row in rows[start + 1 :] if len(row) == width]
        texts = [i for i, values in enumerate(zip(*body, strict=True)) if _is_text(values)]
        annotations = {*texts, *(i for i, name in enumerate(header) if ANNOTATION.fullmatch(name))}
        counts = [
            i
            for i, name in enumerate(header)
            if i not in annotations and not SUMMARY.fullmatch(name)
        ]
        if not counts:
            raise ValueError("none of its columns holds counts")
        names = [header[i] for i in counts]
        if len(set(names)) < len(names) and all(map(NUMBER.fullmatch, names)):
            raise ValueError(f"it has no header: line {head[start].number} holds counts, not names")
        for i in annotations.difference(texts):
            if i > 0 and not header[i] and any(row[i] for row in body):
                raise ValueError(f"column {i + 1} has no name in line {head[start].number}")
        header = list(map(clean_name, header))
        return cls(separator, head[start + 1].number, header, counts, sorted(annotations), texts)


def _separator(head: list[Line]) -> str:
    """Commas come last, because numbers may hold them too."""
    later = head[len(head) // 2 :]
    found = {mark: median_high(line.text.count(mark) for line in later) for mark in "\t;,"}
    return next((mark for mark, n in found.items() if n and 3 * n >= max(found.values())), " ")


def _is_full(row: list[str], width: int) -> bool:
    return width - 1 <= len(row) <= width + 1 and 2 * sum(map(bool, row)) >= width


def _is_text(values: tuple[str, ...]) -> bool:
    present = [value for value in values if value not in MISSING]
    return 2 * sum(NUMBER.fullmatch(value) is None for value in present) > len(present)
