"""Every decision behind a list, and the call that repeats it."""

import ast
import platform
from importlib.metadata import version

from glp_gpu._version import __version__
from glp_gpu.flavors.base import Params
from glp_gpu.report.methods import (
    draws_phrase,
    filter_phrase,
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
    order = vote_phrase(params) if "batches" in params else "highest score first"
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    return {
        "Matrix": params["matrix"] + ("" if params["check_values"] else ", fractions admitted"),
        "Cells": _masked(params, "n_cells", "mask_obs"),
        "Genes": _masked(params, "n_genes", "mask_var"),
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
        "Seed": str(plan.get("seed", "none: the selection draws no random numbers")),
        "Device": params["device"].upper(),
        "Versions": f"selected with glp_gpu {params['version']}; reported with glp_gpu "
        f"{__version__}, Python {platform.python_version()}, {libraries}",
    }


def _masked(params: Params, count: str, mask: str) -> str:
    return f"{params[count]:,}" + (f"; {mask}: {params[mask]}" if mask in params else "")


def _batches(params: Params) -> str:
    if "batches" not in params:
        return "none"
    skipped = zip(params["skipped_batches"], params["skipped_batch_reasons"], strict=True)
    reasons = "".join(f"; {name} was skipped ({reason})" for name, reason in skipped)
    return f"{len(params['batches']):,} by {params['batch_key']}{reasons}"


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
