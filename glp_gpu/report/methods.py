"""A selection's decisions in words, and a paragraph for a paper."""

from glp_gpu.flavors.base import Flavor, Method, Params


def scale_trend_and_score(params: Params) -> Method:
    return Flavor.named(params["flavor"]).describe(params)


def filter_phrase(params: Params) -> str:
    rule = params["eligibility"]
    least, count = rule["min_cells"], rule.get("min_count")
    cells = f"{100 * least:g}% of the cells" if 0 < least < 1 else f"{max(least, 1):,.0f} cells"
    text = "detected" if count is None else f"with a count of {count:g} or more"
    total = f", and with a total of {rule['min_total']:g} or more" if rule["min_total"] else ""
    return f"{text} in at least {'1 cell' if least in (0, 1) else cells}{total}"


def vote_phrase(params: Params) -> str:
    voter = "each batch, or pool of small ones," if params.get("pooled_batches") else "each batch"
    return (
        f"{voter} was scored apart and cast an equal vote for its top {params['n_top_genes']:,}; "
        "genes were ordered by votes, then by median rank, then by mean score"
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
        *([f"The trend was {trend}."] if trend else []),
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
