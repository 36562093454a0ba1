"""The draws that a diagnosis rests on, and how much of a list disjoint halves share."""

import pandas as pd

from glp_gpu.diagnostics.case import Case, solve_each
from glp_gpu.options import Stability
from glp_gpu.results.selection import Selection

MOST_DRAWS, FEWEST_DRAWS = 20, 4
#: Voters × draws, each of which is a fit.
MOST_FITS = 160


def with_halves(case: Case) -> Selection | None:
    """The selection with draws in disjoint halves: its own, or a few new ones.

    None if no half can be scored.
    """
    if "replication_by_length" in case.selection.params:
        return case.selection
    n_draws = min(max(MOST_FITS // case.problem.n_voters // 2 * 2, FEWEST_DRAWS), MOST_DRAWS)
    stability = Stability(n_draws if case.has_cheap_draws else FEWEST_DRAWS)
    return solve_each(case.varied(stability=stability), [case.flavor])[0]


def replication_table(halves: Selection | None) -> pd.DataFrame:
    shares = {} if halves is None else halves.params.get("replication_by_length", {})
    lengths = pd.Index(list(map(int, shares)), int, name="n_top_genes")
    return pd.DataFrame({"replication": list(shares.values())}, lengths, dtype=float).sort_index()
