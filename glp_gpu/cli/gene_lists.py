"""Lists of gene names in text files, as people type them and spreadsheets save them."""

import csv
import re
import warnings
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import HostArray

SEPARATORS = "\t,;|"
HEADER = re.compile(r"x|0|((gene|feature|ensembl|hgnc|marker)s?[ _.]?)?(name|symbol|id)?s?", re.I)
#: What a spreadsheet makes of SEPT2 or MARCH1.
DATE = re.compile(r"\d+[- ](mar|sep|oct|dec)\w*|(mar|sep|oct|dec)[- ]\d+|\d+([-/.]\d+){2}", re.I)
NAMES_SHOWN = 10

#: The positions of the genes that go by each name.
Genes = dict[str, set[int]]


def match_gene_list(path: Path, spellings: Sequence[pd.Index]) -> HostArray:
    """A mask of the listed genes. Each of `spellings` has a name for every gene of the data."""
    known: Genes = {}
    for names in spellings:
        for position, name in enumerate(names.fillna("").tolist()):
            known.setdefault(name, set()).add(position)
    known.pop("", None)
    listed = _read_names(path, known)
    for pattern in (name for name in listed if name not in known and set(name) & set("*?[")):
        if matches := [name for name in known if fnmatchcase(str(name), pattern)]:
            known[pattern] = set().union(*(known[name] for name in matches))
    unmatched = [name for name in listed if name not in known]
    if not listed:
        raise ValueError(f"{path} lists no genes.")
    if len(unmatched) == len(listed):
        examples = " or ".join(repr(name) for names in spellings for name in names[:1])
        raise ValueError(
            f"No name in {path} is a gene of the data: {_describe(unmatched, known)} The data has "
            f"names like {examples}; --gene-symbols COLUMN also matches on a column of var."
        )
    if unmatched:
        warnings.warn(
            f"{len(unmatched)} of the {len(listed)} names in {path} are not genes of the data: "
            + _describe(unmatched, known),
            stacklevel=2,
        )
    mask = np.zeros(len(spellings[0]), bool)
    mask[[gene for name in listed for gene in known.get(name, ())]] = True
    return mask


def _read_names(path: Path, known: Genes) -> list[str]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(
            f'{path} is not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in a spreadsheet).'
        ) from error
    lines = [line for line in text.splitlines() if not line.lstrip().startswith("#")]
    rows = max(
        (_split(lines, separator) for separator in SEPARATORS),
        key=lambda rows: sum(cell in known for row in rows for cell in row),
    )
    names = [name for name in _gene_column(path, rows, known) if name]
    if names and names[0] not in known and HEADER.fullmatch(names[0]):
        del names[0]
    return list(dict.fromkeys(names))


def _split(lines: list[str], separator: str) -> list[list[str]]:
    # Line by line, so that a stray quote cannot swallow the rest of the list.
    rows = (next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines)
    stripped = ([cell.strip() for cell in row] for row in rows)
    return [row for row in stripped if any(row)]


def _gene_column(path: Path, rows: list[list[str]], known: Genes) -> Sequence[str]:
    if len(rows) <= 1:
        return rows[0] if rows else []
    columns = list(zip_longest(*rows, fillvalue=""))
    matches = [[name for name in column if name in known] for column in columns]
    best = max(range(len(columns)), key=lambda column: len(matches[column]))
    genes = {gene for name in matches[best] for gene in known[name]}
    for other, names in enumerate(matches):
        # A second column may name the same genes, as ids beside symbols do.
        if others := [name for name in names if genes.isdisjoint(known[name])]:
            raise ValueError(
                f"{path} has gene names in columns {best + 1} and {other + 1} (such as "
                f"{others[0]!r}). Keep one column of names, one name a line."
            )
    return columns[best]


def _describe(unmatched: list[str], known: Genes) -> str:
    text = ", ".join(map(repr, unmatched[:NAMES_SHOWN]))
    text += f" and {len(unmatched) - NAMES_SHOWN} more." if len(unmatched) > NAMES_SHOWN else "."
    by_folded_case = {name.casefold(): name for name in known}
    if twin := next(filter(None, (by_folded_case.get(n.casefold()) for n in unmatched)), None):
        text += f" Case matters: the data has {twin!r}."
    if date := next(filter(DATE.fullmatch, unmatched), None):
        text += f" {date!r} looks like a name that a spreadsheet turned into a date."
    return text
