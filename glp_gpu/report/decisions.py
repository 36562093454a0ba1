"""Every decision behind a list, and the call that repeats it."""

import ast
import platform
from importlib.metadata import version

from glp_gpu._version import __version__
from glp_gpu.flavors.base import Params
from glp_gpu.report.methods import (
    batch_count,
    draws_phrase,
    filter_phrase,
    left_out_phrases,
    listing,
    pool_phrase,
    scale_trend_and_score,
    vote_phrase,
)

LIBRARIES = ("numpy", "scipy", "numba", "pandas", "anndata")


def decisions(params: Params) -> dict[str, str]:
    scale, trend, score = scale_trend_and_score(params)
    plan = params.get("stability", {})
    thresholds = {
        "score": params.get("min_score"),
        "selection frequency": plan.get("min_frequency"),
    }
    minimums = [f"{name} at least {v:g}" for name, v in thresholds.items() if v is not None]
    order = vote_phrase(params) if "batches" in params else "best first"
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    return {
        "Matrix": params["matrix"] + ("" if params["check_values"] else ", fractions admitted"),
        **({"Parts": listing(params["parts"])} if "parts" in params else {}),
        "Cells": _masked(params, "n_cells", "mask_obs"),
        "Genes": _masked(params, "n_genes", "mask_var"),
        **({"Symbols": params["gene_symbols"]} if "gene_symbols" in params else {}),
        "Left out": "; ".join(left_out_phrases(params)) or "none",
        **({"Measured genes": params["measured"]} if "measured" in params else {}),
        "Flavor": params["flavor"],
        "Scale": scale,
        "Filter": f"{filter_phrase(params)}; {params['n_eligible']:,} genes pass",
        "Trend": trend or "none",
        "Score": score,
        "Batches": _batches(params),
        "Ranking rule": f"{order}; ties by input order",
        "Gene count": f"{params['n_top_genes']:,} asked for, {params['n_selected']:,} selected",
        "Threshold": "; ".join(minimums) or "none",
        "Forced genes": ", ".join(map(str, params.get("include", []))) or "none",
        "Draws": _draws(params),
        "Seed": _seeds(params),
        "Device": params["device"].upper(),
        "Versions": f"selected with glp_gpu {params['version']}; reported with glp_gpu "
        f"{__version__}, Python {platform.python_version()}, {libraries}",
    }


def _masked(params: Params, count: str, mask: str) -> str:
    return f"{params[count]:,}" + (f"; {mask}: {params[mask]}" if mask in params else "")


def _batches(params: Params) -> str:
    if not batch_count(params):
        return "none"
    key = params["batch_key"]
    phrases = [f"{batch_count(params):,} by {' × '.join(key) if isinstance(key, list) else key}"]
    if "batches" not in params:
        return f"{phrases[0]}; scored together, without a vote"
    if pooled := params.get("pooled_batches"):
        phrases.append(f"{pool_phrase(params)} ({listing(pooled)})")
    skipped = zip(params["skipped_batches"], params["skipped_batch_reasons"], strict=True)
    return "; ".join(phrases + [f"{name} was skipped ({reason})" for name, reason in skipped])


def _seeds(params: Params) -> str:
    of_draws = params.get("stability", {}).get("seed")
    if (of_flavor := params.get("flavor_options", {}).get("seed")) is None:
        return "none: the selection draws no random numbers" if of_draws is None else str(of_draws)
    return f"{of_flavor}" + (
        "" if of_draws is None else f" for the flavor, {of_draws} for the draws"
    )


def _draws(params: Params) -> str:
    if "stability" not in params:
        return "none"
    given = params["stability"].get("draws")
    return (
        f"{draws_phrase(params)}{f' ({given})' if given else ''}; "
        f"{params['n_distinct_draws']:,} distinct, {params['n_scored_draws']:,} scored"
    )


def call_of(params: Params) -> str:
    """The recorded call as a script, with one argument a line."""
    call = ast.parse(params["call"], mode="eval").body
    assert isinstance(call, ast.Call)
    arguments = "".join(f"    {ast.unparse(part)},\n" for part in (*call.args, *call.keywords))
    return f"import glp_gpu as glp\n\nselection = {ast.unparse(call.func)}(\n{arguments})"
