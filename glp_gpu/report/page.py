"""Filling the page, and writing it."""

import base64
import hashlib
import math
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from glp_gpu.common.outputs import PathLike, atomic_output
from glp_gpu.diagnostics import Diagnosis, diagnose
from glp_gpu.diagnostics.answer import percent
from glp_gpu.diagnostics.neighbors import SKETCH_CELLS
from glp_gpu.diagnostics.trend import AXES
from glp_gpu.flavors import Flavor
from glp_gpu.pl._trend import shows_curve
from glp_gpu.report.decisions import call_of, decisions
from glp_gpu.report.figures import figures
from glp_gpu.report.methods import batch_count, draws_phrase, methods_paragraph
from glp_gpu.report.tables import tables
from glp_gpu.sources.inputs import files_of


def write_report(
    data: Any, selection: Any, path: PathLike, *, gene_symbols: str | None = None
) -> Diagnosis:
    """Diagnose a selection, write the result as one HTML file, and return the diagnosis.

    Parameters
    ----------
    data, selection, gene_symbols
        As for `diagnose`. With `selection=None`, `data` is an annotated AnnData.
    path
        The page to write. It appears whole or not at all, and needs no other file or network.
    """
    with atomic_output(path, files_of(data)) as temporary:
        # Lazy and open data do not tell which file they come from.
        target = Path(path).expanduser()
        if target.exists() and target.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"The report would overwrite {path}, which is not an .html file.")
        diagnosis = diagnose(data, selection, gene_symbols=gene_symbols)
        temporary.write_text(_page(diagnosis), "utf-8", errors="replace")
    return diagnosis


def _page(diagnosis: Diagnosis) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"number": "{:,}".format, "percent": percent}
    template, script = (
        files("glp_gpu.report").joinpath(name).read_text("utf-8")
        for name in ("page.html.jinja", "search.js")
    )
    params, drawn = diagnosis.selection.params, diagnosis.with_draws
    n_cells = diagnosis.sensitivity["n_cells"].dropna()
    return environment.from_string(template).render(
        params=params,
        n_batches=batch_count(params),
        verdict=diagnosis.verdict,
        findings=diagnosis.findings,
        draws=None if drawn is None else draws_phrase(drawn.params),
        figures=figures(diagnosis),
        shows_curve=shows_curve(diagnosis.selection),
        axis=AXES[Flavor.named(params["flavor"]).axis][0],
        tables=tables(diagnosis),
        cut=_cut_sentence(diagnosis),
        sketch_cells=SKETCH_CELLS,
        sampled=list(n_cells.index[n_cells < params["n_cells"]]),
        decisions=decisions(params),
        call=call_of(params),
        methods=methods_paragraph(params),
        script=script,
        # The page's policy lets the browser run this script and no other.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _cut_sentence(diagnosis: Diagnosis) -> str:
    """What it took to make the list."""
    row = diagnosis.selection.explain(diagnosis.selection.names[:1]).iloc[0]
    if math.isnan(row["cut_score"]):
        return ""
    votes = f" and {row['cut_votes']:,.0f} of the votes" if "cut_votes" in row else ""
    return f"The last gene to make the list has a score of {row['cut_score']:z,.3f}{votes}."
