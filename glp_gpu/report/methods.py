"""A selection's decisions in words, and a paragraph for a paper."""

from typing import Any

import numpy as np

from glp_gpu.backends.records import SCORE_REACH
from glp_gpu.passes import NORMALIZED_TOTAL
from glp_gpu.ranking import FULL_VOTE

Params = dict[str, Any]

NORMALIZED = f"counts scaled to {NORMALIZED_TOTAL:,.0f} a cell"
SCALES = {"counts": "raw counts", "normalized": NORMALIZED, "log1p": f"log1p of {NORMALIZED}"}
NULL_MODEL = "a negative binomial (θ = {theta:g}) whose mean is cell total × gene share"
#: Each flavor's scale, trend and score. Its options, and the `span` in words, are filled in.
FLAVORS = {
    "glp": (
        "counts",
        "LOESS of mean count on positive ratio (degree {degree}, {span}), "
        "refitted without outliers",
        "the residual from the trend, as a z-score among the "
        f"{2 * SCORE_REACH} genes nearest in positive ratio",
    ),
    "excess_variance": (
        "{scale}",
        "LOESS of log variance on log mean (degree 2, {span})",
        "(variance − expected variance) / √expected variance",
    ),
    "seurat": (
        "normalized",
        "the mean log dispersion in each of {n_bins} bins of log mean",
        "the log dispersion, standardised within its bin",
    ),
    "seurat_v3": (
        "counts",
        "LOESS of log variance on log mean (degree 2, {span})",
        "the variance of standardised counts, clipped at √cells",
    ),
    "pearson_residuals": (
        "counts",
        NULL_MODEL,
        "the variance of Pearson residuals, clipped at ±√cells",
    ),
    "nb_deviance": ("counts", NULL_MODEL, "the deviance from that model"),
    "regularized_dispersion": (
        "normalized",
        "LOESS of log dispersion on log mean (degree 2, {span})",
        "the log dispersion less its trend, times x / (x + {prior_cells:g}) for a gene in x cells",
    ),
}


def scale_trend_and_score(params: Params) -> tuple[str, str, str]:
    options = params.get("flavor_options", {})
    words = options | {"span": _span_phrase(params)}
    scale, trend, score = (text.format(**words) for text in FLAVORS[params["flavor"]])
    if "trend" in options:
        trend = f"a given function of the mean ({options['trend']})"
    return SCALES[scale], trend, score


def _span_phrase(params: Params) -> str:
    if "span" not in params:
        return ""
    lowest, highest = np.min(params["span"]), np.max(params["span"])
    text = f"span {lowest:g}" if lowest == highest else f"spans {lowest:g} to {highest:g}"
    by_bic = "bic" in params and "span" not in params["flavor_options"]
    return f"{text} chosen by BIC" if by_bic else text


def filter_phrase(params: Params) -> str:
    rule = params["eligibility"]
    least, count = rule["min_cells"], rule.get("min_count")
    cells = f"{100 * least:g}% of the cells" if 0 < least < 1 else f"{max(least, 1):,.0f} cells"
    text = "detected" if count is None else f"with a count of {count:g} or more"
    total = f", and with a total of {rule['min_total']:g} or more" if rule["min_total"] else ""
    return f"{text} in at least {'1 cell' if least in (0, 1) else cells}{total}"


def vote_phrase(params: Params) -> str:
    return (
        f"each batch was scored apart and voted for its top {params['n_top_genes']:,}, with its "
        f"number of cells, up to {FULL_VOTE:,}, as the weight; genes were ordered by vote, then by "
        "median rank, then by mean score"
    )


def draws_phrase(params: Params) -> str:
    plan = params["stability"]
    if "draws" in plan:
        return f"{plan['n_draws']:,} given subsets of the cells"
    unit = f"the groups of cells by {plan['by']}" if "by" in plan else "the cells"
    return f"{plan['n_draws']:,} random draws of {100 * plan['fraction']:g}% of {unit}"


def methods_paragraph(params: Params) -> str:
    scale, trend, score = scale_trend_and_score(params)
    sentences = [
        f"Genes were selected with glp_gpu {params['version']} (flavor {params['flavor']}) from "
        f"{params['n_cells']:,} cells and {params['n_genes']:,} genes, on {scale}.",
        f"Genes {filter_phrase(params)} were eligible"
        f"{', within a given subset' if 'mask_var' in params else ''} "
        f"({params['n_eligible']:,} genes).",
        f"The trend was {trend}.",
        f"A gene's score was {score}.",
    ]
    if "batches" in params:
        sentences.append(f"There were {len(params['batches']):,} batches: {vote_phrase(params)}.")
    cut = f"The top {params['n_top_genes']:,} genes were taken"
    if "min_score" in params:
        cut += f", if they scored at least {params['min_score']:g}"
    if forced := params.get("include"):
        cut += f", including {len(forced):,} chosen beforehand"
    sentences.append(f"{cut}.")
    if "stability" in params:
        seed = f" (seed {params['stability']['seed']})" if "seed" in params["stability"] else ""
        sentences.append(f"The whole selection was repeated on {draws_phrase(params)}{seed}.")
        if (least := params["stability"].get("min_frequency")) is not None:
            sentences.append(f"Genes selected in under {100 * least:g}% of them were dropped.")
    if params["n_selected"] != params["n_top_genes"]:
        sentences.append(f"This left {params['n_selected']:,} genes.")
    return " ".join(sentences)
