"""What a user must be told about a selection that did succeed."""

import inspect
import warnings
from collections import Counter
from collections.abc import Iterator

from glp_gpu.flavors import Flavor
from glp_gpu.results.outcome import Outcome
from glp_gpu.results.selection import Selection


def warn(message: str) -> None:
    """Warn at the user's own line, however deep in the package this is."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("glp_gpu."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


def cautions(flavor: Flavor, selection: Selection, outcome: Outcome) -> Iterator[str]:
    params = selection.params
    n_eligible, n_wanted = params["n_eligible"], params["n_top_genes"]
    if n_eligible < n_wanted and not ("min_score" in params and n_wanted == params["n_genes"]):
        yield f"Only {n_eligible:,} genes are eligible, fewer than the {n_wanted:,} asked for."
    yield from flavor.cautions(selection.genes, params)
    if (n_unmeasured := params.get("n_unmeasured")) and "batch_key" not in params:
        yield (
            f"{n_unmeasured:,} of the {params['n_genes']:,} genes are not in every part, and are "
            'ineligible. With `batch_key="part"`, each is scored in the parts that have it.'
        )
    elif n_unmeasured and "parts" in params and params["batch_key"] != "part":
        yield (
            f"{n_unmeasured:,} genes are ineligible, because every batch has cells from a part "
            'that lacks them. With `batch_key="part"`, each is scored in the parts that have it.'
        )
    if skipped := params.get("skipped_batches"):
        names: dict[str, list[str]] = {}
        for name, reason in zip(skipped, params["skipped_batch_reasons"], strict=True):
            names.setdefault(reason, []).append(repr(name))
        listing = "; ".join(f"{', '.join(group)} ({reason})" for reason, group in names.items())
        yield f"Skipped the batches that cannot be scored: {listing}."
    if outcome.draws is None:
        return
    n_draws, n_distinct = params["stability"]["n_draws"], params["n_distinct_draws"]
    if failures := outcome.draws.failures:
        reason = Counter(failures).most_common(1)[0][0].reason
        yield (
            f"{len(failures):,} of {n_draws:,} draws cannot be scored ({reason}). "
            "The frequencies are over the others."
        )
    if n_skipped := params["n_skipped_batch_draws"]:
        yield (
            f"{n_skipped:,} times, a draw left too little of a batch to score, "
            "and that batch did not vote in it."
        )
    if n_distinct < 0.8 * n_draws:
        yield (
            f"Only {n_distinct:,} of the {n_draws:,} draws are distinct, since there are few "
            "donors or cells to draw from. The frequencies are coarse."
        )
