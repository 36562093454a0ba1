"""What a flavor is. It scores, and it tells the rest of the package about itself."""

from collections.abc import Iterator
from dataclasses import field
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np
import pandas as pd

from glp_gpu.backends.contracts.passes import Term
from glp_gpu.common.arrays import HostArray
from glp_gpu.flavors.scores import Scores
from glp_gpu.statistics.job import Job
from glp_gpu.statistics.passes import NORMALIZED_TERMS, NORMALIZED_TOTAL
from glp_gpu.statistics.stack import Stack

Value = TypeVar("Value")
#: `Selection.params`.
Params = dict[str, Any]

RAW_COUNTS = "raw counts"
NORMALIZED_COUNTS = f"counts scaled to {NORMALIZED_TOTAL:,.0f} a cell"


class Method(NamedTuple):
    """A flavor in words, each part as it follows "on", "The trend was" or "A gene's score was"."""

    scale: str
    #: None if it has no trend.
    trend: str | None
    score: str


class Tolerance(NamedTuple):
    """How far the two devices' trends and scores may differ."""

    size: float
    #: Whether differences in scores above 1 are taken relative to the score.
    relative: bool


class ScanpyColumns(NamedTuple):
    """What scanpy calls `Scores.spread` and `Scores.score` in `var`, if it writes them."""

    spread: str | None
    score: str


class Flag(NamedTuple):
    """How an option of a flavor is given on the command line."""

    parse: type
    help: str


class Scorer(Protocol):
    """Scores the stacks of one run, in order. The first sample of all is the full data."""

    def score(self, stack: Stack) -> Scores: ...

    def decisions(self) -> Params:
        """What else to record about the full data, once everything is scored."""


def option(default: Value, parse: type, help: str) -> Value:
    """A flavor's field that is also a command-line option."""
    return field(default=default, metadata={"flag": Flag(parse, help)})


class Flavor:
    """A ranking method: a frozen dataclass whose fields are its options.

    It needs a `name` and `score`. All else has a default.
    """

    name: ClassVar[str]
    #: `{span}`, and the names of its options in braces, are filled in.
    method: ClassVar[Method] = Method(RAW_COUNTS, None, "that of the flavor")
    #: Whether batches are scored apart and vote. If not, its `scorer` sees them all together.
    votes: ClassVar[bool] = True
    needs_cell_totals: ClassVar[bool] = False
    #: Whether it compares neighbouring cells, which every draw must find afresh.
    uses_neighbors: ClassVar[bool] = False
    #: The column of the gene table that its trend runs along.
    axis: ClassVar[str] = "means"
    scanpy_columns: ClassVar[ScanpyColumns | None] = None

    _by_name: ClassVar[dict[str, type["Flavor"]]] = {}

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            Flavor._by_name[cls.name] = cls

    @staticmethod
    def named(name: str) -> type["Flavor"]:
        """The class behind `params["flavor"]`, which need not be one of the package's own."""
        if name not in Flavor._by_name:
            raise ValueError(f"The selection was made by the flavor {name!r}, which is not known.")
        return Flavor._by_name[name]

    @property
    def terms(self) -> tuple[Term, ...]:
        """The sums that `score` needs from the first pass, beside `Term.COUNTS`."""
        return ()

    @property
    def is_relative(self) -> bool:
        """Whether it judges a value against its cell's total."""
        return self.needs_cell_totals or not NORMALIZED_TERMS.isdisjoint(self.terms)

    @property
    def tolerance(self) -> Tolerance:
        return Tolerance(1e-6, relative=True)

    def score(self, stack: Stack) -> Scores:
        """Score every sample of a stack."""
        raise NotImplementedError(f"{type(self).__name__} must define `score` or `scorer`.")

    def decisions(self) -> Params:
        return {}

    def scorer(self, job: Job) -> Scorer:
        """For a flavor that keeps something from one stack to the next."""
        return self

    def alternatives(self, params: Params) -> list["Flavor"]:
        """Other reasonable settings, against which the diagnostics try a list."""
        return []

    def residuals(self, genes: pd.DataFrame) -> HostArray:
        """Each gene's distance above the trend, in units that do not grow with its expression."""
        return np.asarray(genes["hvg_score"])

    def cautions(self, genes: pd.DataFrame, params: Params) -> Iterator[str]:
        """Warnings about a selection by this flavor."""
        return iter(())

    @classmethod
    def describe(cls, params: Params) -> Method:
        words = params.get("flavor_options", {}) | {"span": _span_phrase(params)}
        scale, trend, score = cls.method
        return Method(scale.format(**words), trend and trend.format(**words), score.format(**words))


def _span_phrase(params: Params) -> str:
    if "span" not in params:
        return ""
    lowest, highest = np.min(params["span"]), np.max(params["span"])
    text = f"span {lowest:g}" if lowest == highest else f"spans {lowest:g} to {highest:g}"
    by_bic = "bic" in params and "span" not in params.get("flavor_options", {})
    return f"{text} chosen by BIC" if by_bic else text
