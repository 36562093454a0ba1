"""The keywords of scanpy's and rapids-singlecell's `highly_variable_genes`, in our terms."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

from glp_gpu.common.limits import MAX_GENES
from glp_gpu.common.spelling import expression
from glp_gpu.flavors import flavor_of
from glp_gpu.flavors.base import Flavor
from glp_gpu.flavors.dispersion import DispersionFlavor
from glp_gpu.options import Eligibility, is_number, require

Options = dict[str, Any]

#: With scanpy's defaults. They choose the genes only where `n_top_genes` is not given.
CUTOFFS = {"min_mean": 0.0125, "max_mean": 3, "min_disp": 0.5, "max_disp": math.inf}
#: The settings of single methods, each with the flavor that it belongs to in scanpy.
SETTINGS = {
    "span": "seurat_v3",
    "n_bins": "seurat",
    "theta": "pearson_residuals",
    "clip": "pearson_residuals",
}
DEFAULTS = CUTOFFS | {"span": 0.3, "n_bins": 20, "theta": 100, "clip": None}
#: We need no chunks, and draw no samples.
NEEDLESS = ("chunksize", "n_samples")
FILTER = "filter_unexpressed_genes"
#: The flavors of those libraries, where the keywords of other flavors are ignored.
LIBRARY_FLAVORS = (
    "cell_ranger",
    "pearson_residuals",
    "poisson_gene_selection",
    "seurat",
    "seurat_v3",
    "seurat_v3_paper",
)
#: What they select for `n_top_genes=None`, in the flavors without cutoffs.
LIBRARY_TOP_GENES = 2000


def adopt_keywords(
    flavor: str | Flavor, options: Options, *, subset: bool = False, inplace: bool = True
) -> tuple[Flavor, Options]:
    """The flavor and the options of `select` that do what these keywords do in scanpy.

    Any other keyword is passed on. `subset` and `inplace` only serve to show the call in errors.
    """
    arguments = {"flavor": flavor, **options}
    arguments |= ({"subset": True} if subset else {}) | ({} if inplace else {"inplace": False})
    chosen, call = flavor_of(flavor), _Call(arguments)
    theirs = {*DEFAULTS, *NEEDLESS, FILTER}
    ours = {name: value for name, value in options.items() if name not in theirs}
    settings, cutoffs = call.given(*SETTINGS), call.given(*CUTOFFS)
    foreign = [name for name in settings if not hasattr(chosen, name)]
    by_cutoffs = ours.get("n_top_genes") is None and (bool(cutoffs) or "n_top_genes" in ours)

    if chosen.name not in LIBRARY_FLAVORS and (stray := foreign + list(cutoffs) * by_cutoffs):
        raise call.belongs_elsewhere(stray, chosen.name)
    if "clip" in foreign and chosen.name == SETTINGS["clip"]:
        raise ValueError(f"There is no `clip`: it is always √cells. Use {call.without('clip')}.")
    chosen = _with_options(chosen, {name: settings[name] for name in settings.keys() - foreign})
    if isinstance(chosen, DispersionFlavor) and (by_cutoffs or call.given(FILTER)):
        # scanpy scores every gene that is detected, and by default bins the others too.
        ours.setdefault("eligibility", Eligibility(min_cells=1))
        if not (options.get(FILTER) or call.given("batch_key")):
            chosen = _with_options(chosen, {FILTER: False})
    if by_cutoffs and isinstance(chosen, DispersionFlavor):
        chosen, ours = _with_cutoffs(chosen, ours, call)
        cutoffs = {}
    elif by_cutoffs:
        is_theirs = chosen.name in LIBRARY_FLAVORS
        ours.pop("n_top_genes", None)
        ours |= {"n_top_genes": LIBRARY_TOP_GENES} if is_theirs else {}

    reasons = dict.fromkeys(foreign, f"{chosen.name!r} has no such setting")
    reasons |= dict.fromkeys(cutoffs, "the genes are chosen by `n_top_genes`")
    for name, reason in reasons.items():
        if options[name] != DEFAULTS[name]:
            warnings.warn(f"`{name}` is ignored, as in scanpy: {reason}.", stacklevel=3)
    return chosen, ours


@dataclass(frozen=True)
class _Call:
    """The user's call, to be shown again with a change."""

    arguments: Options

    def given(self, *names: str) -> Options:
        return {name: value for name in names if (value := self.arguments.get(name)) is not None}

    def without(self, *names: str, **changes: Any) -> str:
        kept = {name: value for name, value in self.arguments.items() if name not in names}
        shown = (f"{name}={expression(name, value)}" for name, value in (kept | changes).items())
        return f"`glp.highly_variable_genes(adata, {', '.join(shown)})`"

    def belongs_elsewhere(self, keywords: list[str], flavor: str) -> ValueError:
        owner = SETTINGS.get(keywords[0], "seurat")
        theirs = self.without("clip", flavor=owner)
        if self.given("batch_key") and not self.given("n_top_genes"):
            theirs = self.without("clip", *CUTOFFS, flavor=owner, n_top_genes=LIBRARY_TOP_GENES)
        return ValueError(
            f"`{keywords[0]}` belongs to the flavor {owner!r}, not to {flavor!r}. For scanpy's "
            f"method, use {theirs}. To keep {flavor!r}, use {self.without(*keywords)}."
        )


def _with_options(flavor: Any, options: Options) -> Any:
    for name, value in options.items():
        if (own := getattr(flavor, name)) not in (value, getattr(type(flavor), name)):
            raise ValueError(
                f"`{name}` is given twice: as {value!r}, and in the flavor as {own!r}."
            )
    return replace(flavor, **options) if options else flavor


def _with_cutoffs(flavor: Flavor, ours: Options, call: _Call) -> tuple[Flavor, Options]:
    """Select every gene within the cutoffs."""
    if call.given("batch_key"):
        raise ValueError(
            "Batches vote for their best genes, so cutoffs cannot take the place of `n_top_genes`. "
            f"Use {call.without(*CUTOFFS, n_top_genes=LIBRARY_TOP_GENES)}."
        )
    if len(call.given("min_disp", "min_score")) == 2:
        raise ValueError("`min_disp` is scanpy's name for `min_score`: pass only one of them.")
    unset = {name: value for name, value in CUTOFFS.items() if getattr(flavor, name, None) is None}
    bounds = unset | call.given(*CUTOFFS)
    least = bounds.pop("min_disp")
    require(is_number(least), "min_disp", "a number", least)
    if least in (0, 1):  # scanpy's bound is exclusive, and genes do score exactly these
        least += 1e-9
    if bounds.get("max_disp") == math.inf:
        del bounds["max_disp"]
    cut = {"n_top_genes": MAX_GENES, "min_score": least} | call.given("min_score")
    return _with_options(flavor, bounds), ours | cut
