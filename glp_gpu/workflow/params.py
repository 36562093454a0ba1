"""`Selection.params`: every decision, as strings, numbers, lists and dicts that `uns` can store."""

import hashlib
import re
from dataclasses import is_dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glp_gpu._version import __version__
from glp_gpu.common.arrays import HostArray, is_on_gpu, to_host
from glp_gpu.common.spelling import arguments, expression, is_plain, plain
from glp_gpu.flavors.base import Flavor
from glp_gpu.flavors.scores import Fits, Status
from glp_gpu.results.outcome import Outcome
from glp_gpu.results.standing import Reason
from glp_gpu.sampling.design import Output
from glp_gpu.workflow.matrix_choice import RAW
from glp_gpu.workflow.named_genes import as_list
from glp_gpu.workflow.problem import Problem, Request

#: What stands in `params` for a function or an array.
FINGERPRINT = re.compile(r"(array of shape|function) .*, sha256 [0-9a-f]{16}")


def record_decisions(
    problem: Problem,
    output: Output,
    flavor: Flavor,
    outcome: Outcome,
    n_selected: int,
    unmeasured: HostArray | None,
) -> dict[str, Any]:
    request = problem.request
    if problem.cut.forced is not None:
        request = replace(request, include=problem.gene_names[problem.cut.forced].unique().tolist())
    if request.min_score is not None:  # then all genes may be asked for, to cut by score alone
        request = replace(request, n_top_genes=problem.cut.n_top_genes)
    if request.exclude is not None:
        request = replace(request, exclude=as_list(request.exclude))
    if problem.parts is None:  # parts may each keep their counts in another place
        layer = problem.matrix.removeprefix("layers/")
        in_layer = layer != problem.matrix
        request = replace(request, layer=layer if in_layer else None, use_raw=problem.matrix == RAW)
    fits, groups = outcome.fits, problem.design.groups_of(output.voters)
    scored, voted = fits.status == Status.SCORED, outcome.voter_orders is not None
    params = {
        "flavor": flavor.name,
        "flavor_options": _stored_fields(flavor),
        **_stored_fields(request),
        "matrix": problem.matrix,
        "n_cells": int(problem.design.group_cells[groups].sum()),
        "n_genes": len(problem.gene_names),
        "n_eligible": int(np.count_nonzero(~np.isnan(outcome.genes.score))),
        "n_selected": n_selected,
        "n_other_features": int(np.count_nonzero(problem.ruled_out.get(Reason.OTHER_FEATURE, 0))),
        **_trend_decisions(fits, scored, voted),
        **outcome.decisions,
        "device": problem.counts.settings.device,
        "version": __version__,
        "call": _call(flavor, request),
    }
    if (excluded := problem.ruled_out.get(Reason.EXCLUDED)) is not None:
        params["n_excluded"] = int(excluded.sum())
    if unmeasured is not None:
        params["n_unmeasured"] = int(np.count_nonzero(unmeasured & np.isnan(outcome.genes.score)))
    if problem.parts is not None:
        params["parts"] = problem.parts
    if output.voter_names is not None:
        params["n_batches"] = sum(map(len, output.voter_batches))
    if voted and (names := output.voter_names) is not None:
        pools = [pair for pair in zip(output.voter_batches, names, strict=True) if len(pair[0]) > 1]
        params["pooled_batches"] = [batch for batches, _ in pools for batch in batches]
        params["pooled_into"] = [name for batches, name in pools for _ in batches]
        skipped = np.flatnonzero(~scored).tolist()
        params["batches"] = [names[batch] for batch in np.flatnonzero(scored)]
        params["skipped_batches"] = [names[batch] for batch in skipped]
        params["skipped_batch_reasons"] = [fits.why_unscored(batch) for batch in skipped]
    if request.stability is not None and (drawn := outcome.draws) is not None:
        draws = problem.design.draws[1:, groups]
        params["stability"]["n_draws"] = len(draws)
        if request.stability.draws is not None:
            del params["stability"]["fraction"], params["stability"]["seed"]
        params["n_distinct_draws"] = len({draw.tobytes() for draw in np.packbits(draws, axis=1)})
        params["n_scored_draws"] = int(drawn.scored.sum())
        params["n_failed_draws"] = len(drawn.failures)
        # Voters that the full data scores, and that a scored draw holds but cannot score.
        params["n_skipped_batch_draws"] = int(
            (drawn.status[drawn.scored][:, scored] > Status.NO_CELLS).sum()
        )
        if (shares := drawn.replication) is not None:
            params["replication"] = float(shares[0])
            params["replication_by_length"] = {
                str(length): float(share)
                for length, share in zip(drawn.lengths, shares[1:], strict=True)
            }
    return params


def _trend_decisions(fits: Fits, scored: HostArray, batched: bool) -> dict[str, Any]:
    """The span and the BIC by span: numbers, or with batches lists in the order of `batches`."""

    def stored(values: HostArray) -> Any:
        return values.tolist() if batched else float(values[0])

    decisions: dict[str, Any] = {}
    if fits.span is not None:
        decisions["span"] = stored(fits.span[scored])
    if fits.spans is not None and fits.bic is not None:
        spans, bic = fits.spans[scored], fits.bic[scored]
        usable = np.unique(spans[~np.isnan(bic)])
        by_span = np.fmax.reduce(np.where(spans == usable[:, None, None], bic, np.nan), axis=2)
        decisions["bic"] = {
            str(span): stored(row) for span, row in zip(usable.tolist(), by_span, strict=True)
        }
    return decisions


def _stored_fields(options: Any) -> dict[str, Any]:
    """The options that are not None."""
    stored: dict[str, Any] = {}
    for name, value in vars(options).items():
        if is_dataclass(value) and not callable(value):
            stored[name] = _stored_fields(value)
        elif value is not None:
            stored[name] = plain(value) if is_plain(name, value) else _fingerprint(value)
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
    given = ["data", f"flavor={expression('flavor', flavor)}", *arguments(request)]
    return f"glp.select({', '.join(given)})"
