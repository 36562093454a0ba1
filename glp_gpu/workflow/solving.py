"""A problem's selections, with what the user must be told about them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from glp_gpu.backends.contracts.passes import Fault
from glp_gpu.flavors.base import Flavor
from glp_gpu.flavors.scores import UnscorableError
from glp_gpu.results.cautions import cautions, warn
from glp_gpu.results.outcome import Outcome
from glp_gpu.results.selection import Selection
from glp_gpu.sources.base import Dataset
from glp_gpu.sources.parts import Parts
from glp_gpu.statistics.faults import NotCountsError
from glp_gpu.workflow.assembly import make_selection
from glp_gpu.workflow.input_checks import (
    doubts_about_counts,
    doubts_about_names,
    doubts_about_parts,
)
from glp_gpu.workflow.matrix_choice import way_to_counts
from glp_gpu.workflow.named_genes import listing
from glp_gpu.workflow.problem import Problem
from glp_gpu.workflow.run import run


def solve(dataset: Dataset, problem: Problem, flavors: Sequence[Flavor]) -> list[Selection]:
    """One selection a flavor, from shared passes."""
    (output,), selections, messages = problem.outputs, [], list[str]()
    for flavor, (outcome,) in zip(flavors, _outcomes(dataset, problem, flavors), strict=True):
        selections.append(make_selection(problem, output, flavor, outcome))
        messages += cautions(flavor, selections[-1], outcome)
    _warn_of(messages)
    return selections


def solve_each(
    dataset: Dataset, problem: Problem, flavor: Flavor, groupby: Any
) -> dict[Hashable, Selection]:
    """One selection a label. Each is what a mask of its cells gives, and records that mask."""
    design, selections, left_out = problem.design, {}, dict(problem.left_out)
    voter_of, labels_by_message = (
        design.by_cell(design.group_voter).astype(np.int32),
        defaultdict(list),
    )
    n_unlabelled = problem.n_unlabelled
    (outcomes,) = _outcomes(dataset, problem, [flavor])
    for output, outcome in zip(problem.outputs, outcomes, strict=True):
        mask = (voter_of >= output.voters.start) & (voter_of < output.voters.stop)
        masked = replace(problem, request=replace(problem.request, mask_obs=mask))
        try:
            selection = selections[output.label] = make_selection(masked, output, flavor, outcome)
        except UnscorableError as error:
            left_out[output.label] = str(error)
            continue
        selection.params["group"] = str(output.label)
        if isinstance(groupby, str):
            selection.params["groupby"] = groupby
        for message in cautions(flavor, selection, outcome):
            labels_by_message[message].append(output.label)
    labels_by_reason = defaultdict(list)
    for label, reason in left_out.items():
        labels_by_reason[reason].append(label)
    reasons = " ".join(f"{listing(labels)}: {why}" for why, labels in labels_by_reason.items())
    if not selections:
        raise UnscorableError(f"No group can be scored. {reasons}")
    _warn_of([f"Left out the groups that cannot be scored. {reasons}"] * bool(left_out))
    _warn_of([f"{n_unlabelled:,} cells have no label, and are in no group."] * bool(n_unlabelled))
    _warn_of(f"In {listing(labels)}: {message}" for message, labels in labels_by_message.items())
    return selections


def _warn_of(messages: Iterable[str]) -> None:
    for message in dict.fromkeys(messages):
        warn(message)


def _outcomes(dataset: Dataset, problem: Problem, flavors: Sequence[Flavor]) -> list[list[Outcome]]:
    """Doubts about the input come before any error that it leads to."""
    _warn_of(
        [
            *problem.warnings,
            *doubts_about_names(problem.gene_names),
            *doubts_about_parts(dataset, problem.coverage),
        ]
    )
    try:
        outcomes = run(problem, flavors)
    except NotCountsError as error:
        advice = _way_out(dataset, problem, error)
        raise NotCountsError(f"{error} {advice}", error.fault) from None
    _warn_of(doubts_about_counts(dataset, problem, outcomes[0]))
    return outcomes


def _way_out(dataset: Dataset, problem: Problem, error: NotCountsError) -> str:
    matrix = problem.matrix
    with ExitStack() as stack:
        if isinstance(dataset, Parts):
            if (part := getattr(error, "part", None)) is None:
                return "Raw counts are needed in every part."
            matrix = dataset.matrix_in(problem.counts.source, part)
            dataset = stack.enter_context(dataset.open(part))
        return way_to_counts(dataset, [matrix], matrix if error.fault == Fault.FRACTIONAL else None)
