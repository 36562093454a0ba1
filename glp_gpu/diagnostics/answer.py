"""What each question gives back, and the phrases that they share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

#: A fault needs attention once it touches this share of the list.
NOTABLE_SHARE = 0.02
NAMES_SHOWN = 3


@dataclass(frozen=True)
class Finding:
    """One answer in plain language, and whether it needs attention."""

    text: str
    attention: bool


class Answer(NamedTuple):
    table: pd.DataFrame
    finding: Finding


def percent(share: float) -> str:
    """Rounded down, so that 100% means all."""
    return f"{math.floor(100 * share + 1e-9)}%"


def examples(names: Sequence[object]) -> str:
    return ", ".join(map(str, names[:NAMES_SHOWN])) + (", …" if len(names) > NAMES_SHOWN else "")
