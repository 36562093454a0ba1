"""The options of `glp.select`, as flags. A flag that is not given leaves the Python default."""

import inspect
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import glp_gpu as glp
from glp_gpu.common.arrays import HostArray
from glp_gpu.flavors import FLAVORS
from glp_gpu.sources.base import Dataset

#: For each option: its help, and how argparse reads it.
Flags = dict[str, tuple[str, dict[str, Any]]]


def number(text: str) -> int | float:
    return int(text) if text.isdigit() else float(text)


WHOLE, NUMBER = {"type": int, "metavar": "N"}, {"type": float, "metavar": "X"}
COLUMN, SWITCH = {"metavar": "COLUMN"}, {"action": BooleanOptionalAction}
COLUMNS, MASK = COLUMN | {"action": "append"}, {"metavar": "COLUMN[=VALUE]", "action": "append"}

DATA: Flags = {
    "layer": (
        "read this layer, not the first of X, counts and raw.X with counts",
        {"metavar": "NAME"},
    ),
    "use_raw": ("read raw.X, or never read it", SWITCH),
    "batch_key": (
        "obs column of batches, or several with commas: each batch is scored alone, and they "
        "vote. Several inputs have the column 'part'",
        COLUMNS,
    ),
    "measured": (
        "table in varm: which genes each batch of a joined matrix has",
        {"metavar": "KEY"},
    ),
    "mask_obs": ("use these cells only: a boolean obs column, or COLUMN=VALUE[,VALUE…]", MASK),
    "mask_var": ("only these genes are eligible: the same, for a var column", MASK),
    "genes_in": ("for a text table whose names do not tell", {"choices": ["rows", "columns"]}),
    "check_values": ("--no-check-values admits fractional counts (SoupX, alevin)", SWITCH),
}
RANKING: Flags = {
    "flavor": (f"the method: {', '.join(FLAVORS)}", {"choices": FLAVORS, "metavar": "NAME"}),
    "n_top_genes": ("how many genes to select", WHOLE),
    "min_score": ("also drop genes that score below this", NUMBER),
}
DEVICE: Flags = {
    "device": ("where to compute; auto means the CPU", {"choices": ["auto", "cpu", "gpu"]}),
}
READ_AS: dict[type, dict[str, Any]] = {int: WHOLE, float: NUMBER, bool: SWITCH}
FLAVOR: Flags = {
    field.name: (
        own.help,
        READ_AS.get(own.parse, {"metavar": "NAME"}),
    )
    for flavor in FLAVORS.values()
    for field in getattr(flavor, "__dataclass_fields__", {}).values()
    if (own := field.metadata.get("flag"))
}
ELIGIBILITY: Flags = {
    "min_cells": (
        "a gene must be detected in this many cells; below 1, a share",
        {"type": number, "metavar": "N"},
    ),
    "min_count": ("the count from which a cell counts toward --min-cells", NUMBER),
    "min_total": ("a gene's counts must add up to this", NUMBER),
}
STABILITY: Flags = {
    "n_draws": ("rerun on N draws of cells, and report how often each gene is selected", WHOLE),
    "fraction": ("the share of the cells in a draw", NUMBER),
    "by": ("obs column: draw whole donors or samples, not cells", COLUMN),
    "min_frequency": ("drop selected genes that fewer than this share of draws select", NUMBER),
    "seed": ("seed of the draws, and of a flavor's sketch", WHOLE),
    "draws": (
        "your own draws: a boolean draws × cells array",
        {"type": Path, "metavar": "FILE.npy"},
    ),
}


def add_input(parser: ArgumentParser, nargs: str) -> None:
    text = (
        "raw counts: h5ad, zarr, loom, h5mu, a 10x .h5 or .tar.gz, a matrix folder, or a CSV or "
        "TSV table. Several, or a folder of samples, are the parts of one atlas"
    )
    parser.add_argument("inputs", type=Path, metavar="INPUT", help=text, nargs=nargs)


def data_of(arguments: Namespace) -> Any:
    return arguments.inputs[0] if len(arguments.inputs) == 1 else arguments.inputs


def columns_named(given: list[str], dataset: Dataset) -> str | list[str]:
    """An option that may be repeated, or hold several columns with commas between them."""
    present = dataset.columns("obs")
    names = [name for each in given for name in ([each] if each in present else each.split(","))]
    return names[0] if len(names) == 1 else [name.strip() for name in names]


def with_columns(options: dict[str, Any], dataset: Dataset) -> dict[str, Any]:
    """Only the data can tell whether a comma parts two columns."""
    if "batch_key" in options:
        options = options | {"batch_key": columns_named(options["batch_key"], dataset)}
    if (plan := options.get("stability")) is not None and plan.by is not None:
        options = options | {"stability": replace(plan, by=columns_named([plan.by], dataset))}
    return options


def add_selection_options(parser: ArgumentParser, device: bool) -> None:
    sections: list[tuple[str, Flags, Callable[[str], str]]] = [
        ("selection", RANKING | (DEVICE if device else {}), _default_in(glp.select)),
        ("matrix, cells and genes", DATA, _default_in(glp.select)),
        ("eligibility", ELIGIBILITY, _default_in(glp.Eligibility)),
        ("stability (--n-draws or --draws turns it on)", STABILITY, _default_in(glp.Stability)),
        ("options of single flavors", FLAVOR, _flavors_with),
    ]
    for title, flags, note in sections:
        section = parser.add_argument_group(title)
        for name, (text, how) in flags.items():
            section.add_argument(flag(name), help=text + note(name), **how)


def selection_options(arguments: Namespace) -> dict[str, Any]:
    """The keyword arguments for `glp.select`. They still need `with_columns`."""
    options = _given(arguments, RANKING | DEVICE | DATA)
    name, own = options.get("flavor", "glp"), _given(arguments, FLAVOR)
    stability = _given(arguments, STABILITY)
    if "seed" in stability and "seed" in inspect.signature(FLAVORS[name]).parameters:
        own["seed"] = stability["seed"] if "n_draws" in stability else stability.pop("seed")
    options["flavor"] = _flavor(name, own)
    for mask in ("mask_obs", "mask_var"):
        if len(options.get(mask, ())) == 1:
            options[mask] = options[mask][0]
    options["eligibility"] = glp.Eligibility(**_given(arguments, ELIGIBILITY))
    if stability:
        options["stability"] = _stability(stability)
    return options


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _given(arguments: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def _flavor(name: str, options: dict[str, Any]) -> Any:
    for option in options.keys() - inspect.signature(FLAVORS[name]).parameters.keys():
        raise ValueError(f"The flavor {name} has no {flag(option)}{_flavors_with(option)}.")
    return FLAVORS[name](**options)


def _stability(options: dict[str, Any]) -> glp.Stability:
    if "draws" in options:
        for option in options.keys() - {"draws", "min_frequency"}:
            raise ValueError(f"{flag(option)} has no effect on draws that are given with --draws.")
        options["draws"] = _load_draws(options["draws"])
    elif "n_draws" not in options:
        raise ValueError(f"{flag(next(iter(options)))} needs --n-draws, which turns stability on.")
    return glp.Stability(**options)


def _load_draws(path: Path) -> HostArray:
    with path.open("rb") as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except ValueError as error:
            raise ValueError(f"{path} is not an array saved by `numpy.save`: {error}") from error


def _default_in(function: Callable[..., Any]) -> Callable[[str], str]:
    def note(name: str) -> str:
        default = inspect.signature(function).parameters[name].default
        unshown = default is None or isinstance(default, bool) or name == "n_draws"
        return "" if unshown else f" (default: {default})"

    return note


def _flavors_with(option: str) -> str:
    owners = [
        name if field.default is None else f"{name}, default {field.default}"
        for name, flavor in FLAVORS.items()
        if (field := inspect.signature(flavor).parameters.get(option))
    ]
    return f" (for {'; '.join(owners)})"
