"""A selection's decisions in words, and a paragraph for a paper."""

from glp_gpu.flavors.base import Flavor, Method, Params

MOST_NAMES = 12


def scale_trend_and_score(params: Params) -> Method:
    return Flavor.named(params["flavor"]).describe(params)


def filter_phrase(params: Params) -> str:
    rule = params["eligibility"]
    least, count = rule["min_cells"], rule.get("min_count")
    cells = f"{100 * least:g}% of the cells" if 0 < least < 1 else f"{max(least, 1):,.0f} cells"
    text = "detected" if count is None else f"with a count of {count:g} or more"
    total = f", and with a total of {rule['min_total']:g} or more" if rule["min_total"] else ""
    return f"{text} in at least {'1 cell' if least in (0, 1) else cells}{total}"


def batch_count(params: Params) -> int:
    """0 without batches. Release 0.1.0 stored only their names."""
    n_named = len(params.get("batches", ())) + len(params.get("skipped_batches", ()))
    return int(params.get("n_batches", n_named))


def left_out_phrases(params: Params) -> list[str]:
    """The features that could not be eligible, whatever their counts."""
    kinds = {
        "n_other_features": "features that are not genes",
        "n_excluded": f"genes that match {listing(params.get('exclude', []))}",
        "n_unmeasured": "genes that were not measured in enough of the cells",
    }
    return [f"{kind} ({params[key]:,})" for key, kind in kinds.items() if params.get(key)]


def listing(names: list[object]) -> str:
    more = f" and {len(names) - MOST_NAMES:,} more" if len(names) > MOST_NAMES else ""
    return ", ".join(map(str, names[:MOST_NAMES])) + more


def pool_phrase(params: Params) -> str:
    n_pools = len(set(params["pooled_into"]))
    pools = "one pool" if n_pools == 1 else f"{n_pools:,} pools"
    return f"{len(params['pooled_batches']):,} were joined into {pools}, as some had few cells"


def vote_phrase(params: Params) -> str:
    voter = "each batch or pool" if params.get("pooled_batches") else "each batch"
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
    parts = f" in {len(params['parts']):,} parts" if "parts" in params else ""
    left_out, n_batches = left_out_phrases(params), batch_count(params)
    sentences = [
        f"Genes were selected with glp_gpu {params['version']} (flavor {params['flavor']}) from "
        f"{params['n_cells']:,} cells and {params['n_genes']:,} genes{parts}, on {scale}.",
        *([f"Left out beforehand were {'; '.join(left_out)}."] if left_out else []),
        f"Genes {filter_phrase(params)} were eligible"
        f"{', within a given subset' if 'mask_var' in params else ''} "
        f"({params['n_eligible']:,} genes).",
        *([f"The trend was {trend}."] if trend else []),
        f"A gene's score was {score}.",
    ]
    if "batches" in params:
        pools = f" ({pool_phrase(params)})" if params.get("pooled_batches") else ""
        sentences.append(f"There were {n_batches:,} batches{pools}: {vote_phrase(params)}.")
    elif n_batches:
        sentences.append(f"The {n_batches:,} batches were scored together, without a vote.")
    if "measured" in params or params.get("n_unmeasured"):
        sentences.append("A gene that was not measured in a cell was missing there, not zero.")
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
