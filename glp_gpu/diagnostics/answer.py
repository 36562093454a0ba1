"""What each question gives back, and the phrases that they share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

#: A fault needs attention once it touches this share of the list.
NOTABLE_SHARE = 0.02
NAMES_SHOWN = 3

#: Well above 75%, which is how often a half holds either of two given cells.
SAFE_FREQUENCY = 0.9
DROP_UNSTABLE = f"stability=glp.Stability(min_frequency={SAFE_FREQUENCY})"
USE_NEIGHBORS = 'flavor="glp_neighbors"'


@dataclass(frozen=True)
class Finding:
    """One answer in plain language.

    Attributes
    ----------
    text
        What was found, and what it means.
    attention
        Whether it should be looked into before the list is used.
    advice
        What to do about it. Empty if nothing needs doing.
    weight
        The share of the list that it concerns, by which findings are ordered.
    """

    text: str
    attention: bool
    advice: str = ""
    weight: float = 0.0

    def __str__(self) -> str:
        return f"{self.text} {self.advice}".strip()


class Answer(NamedTuple):
    table: pd.DataFrame
    finding: Finding


def weighed(text: str, share: float, tolerated: float, advice: str) -> Finding:
    """A finding about a share of the list, which needs attention and advice from `tolerated` on."""
    attention = bool(share >= tolerated)
    return Finding(text, attention, advice if attention else "", float(share))


def percent(share: float) -> str:
    """100% means all."""
    return f"{share if share >= 1 else min(share, 0.99):.0%}"


def examples(names: Sequence[object] | pd.Index) -> str:
    return ", ".join(map(str, names[:NAMES_SHOWN])) + (", …" if len(names) > NAMES_SHOWN else "")
