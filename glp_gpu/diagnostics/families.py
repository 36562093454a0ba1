"""How much of the list comes from gene families that often vary for reasons beside cell type."""

import numpy as np
import pandas as pd

from glp_gpu.common.families import Family
from glp_gpu.diagnostics.answer import NOTABLE_SHARE, Answer, Finding, examples
from glp_gpu.diagnostics.case import Case

#: What each family is called, and what it tends to separate cells by.
MEANINGS = {
    Family.MITOCHONDRIAL: ("mitochondrial", "damage"),
    Family.RIBOSOMAL: ("ribosomal", "growth and library quality"),
    Family.HEMOGLOBIN: ("haemoglobin", "contamination from red blood cells"),
    Family.IMMUNE_RECEPTOR: ("immune-receptor variable", "clone"),
    Family.SEX_LINKED: ("sex-linked", "the donor's sex"),
}


def examine_families(case: Case) -> Answer:
    top, eligible = case.selection.top, case.selection.genes["hvg_eligible"].to_numpy(bool)
    members = {family: family.members(case.names) for family in Family}
    selected = {family: case.names[top[mask[top]]] for family, mask in members.items()}
    table = pd.DataFrame(
        {
            "n_eligible": [np.count_nonzero(mask & eligible) for mask in members.values()],
            "n_selected": [len(genes) for genes in selected.values()],
            "share": [len(genes) / len(top) for genes in selected.values()],
            "genes": [", ".join(map(str, genes)) for genes in selected.values()],
        },
        pd.Index([family.name for family in Family], name="family"),
    )
    if not any(mask.any() for mask in members.values()):
        text = "No gene family can be told from these names: that takes human or mouse symbols."
        return Answer(table, Finding(text, False))
    found = sorted((f for f in Family if len(selected[f])), key=lambda f: -len(selected[f]))
    if not found:
        *most, last = (name for name, _ in MEANINGS.values())
        return Answer(table, Finding(f"No selected gene is {', '.join(most)} or {last}.", False))

    counted = [f"{len(selected[f]):,} {MEANINGS[f][0]} ({examples(selected[f])})" for f in found]
    text, weight = f"Among the selected genes: {'; '.join(counted)}.", float(table["share"].sum())
    notable = [family for family in found if len(selected[family]) >= NOTABLE_SHARE * len(top)]
    if not notable:
        return Answer(table, Finding(text, False, weight=weight))
    causes = " or by ".join(MEANINGS[family][1] for family in notable)
    text += f" These can group cells by {causes}, and not by type."
    listed = ", ".join(f"glp.Family.{family.name}" for family in notable)
    advice = f"Unless you study that, pass exclude=[{listed}]."
    return Answer(table, Finding(text, True, advice, weight))
