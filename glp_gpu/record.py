"""`Selection.params`: every decision, as strings, numbers, lists and dicts that `uns` can store."""

import hashlib
import math
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glp_gpu._version import __version__
from glp_gpu.arrays import HostArray, is_on_gpu, to_host
from glp_gpu.flavors.base import Flavor, Status, why_unscored
from glp_gpu.matrix_choice import RAW
from glp_gpu.problem import Problem, Request
from glp_gpu.tally import Tally


def record_decisions(
    problem: Problem, flavor: Flavor, tally: Tally, n_selected: int
) -> dict[str, Any]:
    request = problem.request
    if problem.cut.forced is not None:
        request = replace(request, include=problem.gene_names[problem.cut.forced].unique().tolist())
    layer = problem.matrix.removeprefix("layers/") if problem.matrix.startswith("layers/") else None
    request = replace(request, layer=layer, use_raw=problem.matrix == RAW)

    scored = tally.batches["status"] == Status.SCORED
    params = {
        "flavor": flavor.name,
        "flavor_options": _stored_fields(flavor),
        **_stored_fields(request),
        "matrix": problem.matrix,
        "n_cells": problem.n_cells,
        "n_genes": len(problem.gene_names),
        "n_eligible": int(tally.genes["eligible"].sum()),
        "n_selected": n_selected,
        **_trend_decisions(tally.batches, scored, problem.batch_names is not None),
        "device": problem.reader.reading.device,
        "version": __version__,
        "call": _call(flavor, request),
    }
    if (names := problem.batch_names) is not None:
        skipped = np.flatnonzero(~scored).tolist()
        params["batches"] = [names[batch] for batch in np.flatnonzero(scored)]
        params["skipped_batches"] = [names[batch] for batch in skipped]
        params["skipped_batch_reasons"] = [why_unscored(tally.batches, batch) for batch in skipped]
    if request.stability is not None:
        draws = problem.design.draws[1:]
        params["stability"]["n_draws"] = len(draws)
        if request.stability.draws is not None:
            del params["stability"]["fraction"], params["stability"]["seed"]
        params["n_distinct_draws"] = len({draw.tobytes() for draw in np.packbits(draws, axis=1)})
        params["n_scored_draws"] = tally.n_scored_draws
        params["n_failed_draws"] = len(tally.failures)
        params["n_skipped_batch_draws"] = tally.n_skipped_batch_draws
        if tally.overlaps:
            params["replication"] = float(np.mean(tally.overlaps))
    return params


def _trend_decisions(
    batches: dict[str, HostArray], scored: HostArray, batched: bool
) -> dict[str, Any]:
    """The span and the BIC by span: numbers, or with batches lists in the order of `batches`."""

    def stored(values: HostArray) -> Any:
        return values.tolist() if batched else float(values[0])

    decisions: dict[str, Any] = {}
    if "span" in batches:
        decisions["span"] = stored(batches["span"][scored])
    if "bic" in batches:
        spans, bic = batches["spans"][scored], batches["bic"][scored]
        decisions["bic"] = {
            str(span): stored(np.fmax.reduce(np.where(spans == span, bic, np.nan), axis=1))
            for span in np.unique(spans[~np.isnan(bic)]).tolist()
        }
    return decisions


def _is_plain(name: str, value: Any) -> bool:
    return name == "include" or value is None or np.isscalar(value)


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _stored_fields(options: Any) -> dict[str, Any]:
    """The options that are not None."""
    stored: dict[str, Any] = {}
    for name, value in vars(options).items():
        if is_dataclass(value) and not callable(value):
            stored[name] = _stored_fields(value)
        elif value is not None:
            stored[name] = _plain(value) if _is_plain(name, value) else _fingerprint(value)
    return stored


def _fingerprint(value: Any) -> str:
    """A short description and a hash of a function or an array."""
    if callable(value):
        what = f"function {getattr(value, '__name__', type(value).__name__)}"
        code = getattr(value, "__code__", None)
        content = repr(value).encode() if code is None else _function_content(value, code)
    else:
        array = to_host(value) if is_on_gpu(value) else np.asarray(value)
        what = f"array of shape {array.shape}"
        if array.dtype == bool:
            content = np.packbits(array).tobytes()
        else:
            content = pd.util.hash_array(array.ravel()).tobytes()
    return f"{what}, sha256 {hashlib.sha256(content).hexdigest()[:16]}"


def _function_content(function: Any, code: Any) -> bytes:
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    values = [*code.co_consts, *code.co_names, *enclosed, *(function.__defaults__ or ())]
    # The text of other objects holds their address, which differs from run to run.
    stable = [value for value in values if np.isscalar(value) or isinstance(value, np.ndarray)]
    return bytes(code.co_code) + repr(stable).encode()


def _call(flavor: Flavor, request: Request) -> str:
    """Python that repeats the selection. A function or array is a variable named as its option."""
    arguments = ["data", f"flavor={_expression('flavor', flavor)}", *_arguments(request)]
    return f"glp.select({', '.join(arguments)})"


def _arguments(options: Any) -> list[str]:
    named = ((field.name, getattr(options, field.name)) for field in fields(options))
    return [f"{name}={_expression(name, value)}" for name, value in named if value is not None]


def _expression(name: str, value: Any) -> str:
    if is_dataclass(value) and not callable(value):
        return f"glp.{type(value).__name__}({', '.join(_arguments(value))})"
    if isinstance(value, float) and math.isinf(value):
        return f"float('{value}')"
    return repr(_plain(value)) if _is_plain(name, value) else name
