"""`include` and `exclude`: genes by name, symbol, pattern or family."""

import fnmatch
import re
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import HostArray
from glp_gpu.common.families import Family, matching
from glp_gpu.options import require
from glp_gpu.sources.symbols import as_symbols

#: `params` stores a family as this text, which is therefore understood too.
FAMILIES = {str(family): family for family in Family}
NAMES_SHOWN = 10


def as_list(entries: Any) -> list[Any]:
    """Nested lists are flattened, and the gaps of a table's column are passed over."""
    if not pd.api.types.is_list_like(entries):
        return [] if pd.isna(entries) else [entries]
    return [each for entry in entries for each in as_list(entry)]


def _entries(option: str, entries: Any, kinds: tuple[type, ...], wanted: str) -> list[Any]:
    for entry in (listed := as_list(entries)):
        if isinstance(entry, bool | np.bool_):
            raise ValueError(
                f"`{option}` takes {wanted}. A mask is `mask_var`, or `var_names[mask]`."
            )
        require(isinstance(entry, (str, Integral, *kinds)), option, wanted, entry)
    return listed


def listing(names: list[Any]) -> str:
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(map(repr, names[:NAMES_SHOWN])) + more


class GeneNames:
    def __init__(self, names: pd.Index, symbols: pd.Series | None) -> None:
        self.names, self._symbols = names, symbols

    @cached_property
    def spellings(self) -> list[pd.Index]:
        return [self.names] if self._symbols is None else [self.names, as_symbols(self._symbols)]

    def included(self, include: Any, n_top_genes: int) -> HostArray:
        """A name of the index means that gene alone, even if it is the symbol of others."""
        wanted = pd.Index(_entries("include", include, (), "names or symbols"))
        forced: HostArray = self.names.isin(wanted)
        if len(wanted := wanted[~wanted.isin(self.names)]):
            forced = forced | self.spellings[-1].isin(wanted)
        if unknown := self._unknown(wanted.tolist()):
            raise ValueError(
                f"`include` has {len(unknown):,} names that are no genes here: {listing(unknown)}."
                + (
                    " It takes no patterns."
                    if set(str(unknown[0])) & set("*?")
                    else self._hint(unknown)
                )
            )
        if forced.sum() > n_top_genes:
            raise ValueError(
                f"`include` names {forced.sum():,} genes, more than `n_top_genes` "
                f"({n_top_genes:,})."
            )
        return forced

    def excluded(self, exclude: Any, forced: HostArray | None) -> tuple[HostArray, list[str]]:
        """The mask, and a warning about the entries that match nothing."""
        entries = _entries("exclude", exclude, (Family,), "names, patterns and families")
        names = [entry for entry in entries if not isinstance(entry, Family)]
        mask = np.logical_or.reduce([each.isin(names) for each in self.spellings])
        if forced is not None and len(both := self.spellings[-1][mask & forced]):
            raise ValueError(
                f"`include` and `exclude` share {len(both):,} genes, such as {both[0]!r}."
            )
        unmatched = []
        for entry in (*self._unknown(names), *(e for e in entries if isinstance(e, Family))):
            found = self._pattern_matches(entry)
            if found is None or not found.any():
                unmatched.append(str(entry))
            else:
                mask = mask | found
        if not unmatched:
            return mask, []
        return mask, [f"In `exclude`, no gene matches {listing(unmatched)}.{self._hint(unmatched)}"]

    def _pattern_matches(self, entry: Any) -> HostArray | None:
        if isinstance(family := FAMILIES.get(entry, entry), Family):
            return np.asarray(np.any([family.members(each) for each in self.spellings], axis=0))
        if not (isinstance(entry, str) and set(entry) & set("*?[")):
            return None
        return self._matches(re.compile(fnmatch.translate(entry)))

    def _matches(self, pattern: re.Pattern[str]) -> HostArray:
        return np.asarray(np.any([matching(each, pattern) for each in self.spellings], axis=0))

    def _unknown(self, names: list[Any]) -> list[Any]:
        asked = pd.Index(names, dtype=object)
        known: Any = np.any([asked.isin(each) for each in self.spellings], axis=0) if names else []
        return [name for name, is_known in zip(names, known, strict=True) if not is_known]

    def _hint(self, unmatched: list[Any]) -> str:
        for entry in map(str, unmatched[:NAMES_SHOWN]):
            pattern = re.compile(fnmatch.translate(entry), re.IGNORECASE)
            for each in self.spellings:
                if len(twins := each[matching(each, pattern)]):
                    return f" Case matters: the data has {twins[0]!r}."
            if entry.startswith("^") or ".*" in entry:
                return " Patterns are those of the shell, such as 'MT-*'."
        examples = " or ".join(repr(each[0]) for each in self.spellings)
        return f" The data has names like {examples}; `gene_symbols` names a column of symbols."
