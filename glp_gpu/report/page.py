"""Filling the page, and writing it."""

import os
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from glp_gpu.common.outputs import PathLike, atomic_output
from glp_gpu.diagnostics import Diagnosis, diagnose
from glp_gpu.report.decisions import call_of, decisions
from glp_gpu.report.figures import figures
from glp_gpu.report.methods import draws_phrase, methods_paragraph
from glp_gpu.report.tables import tables
from glp_gpu.sources.files.tenx import files_with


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
    with atomic_output(path, _files_of(data)) as temporary:
        # Lazy and open data do not tell which file they come from.
        target = Path(path).expanduser()
        if target.exists() and target.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"The report would overwrite {path}, which is not an .html file.")
        diagnosis = diagnose(data, selection, gene_symbols=gene_symbols)
        temporary.write_text(_page(diagnosis), "utf-8", errors="replace")
    return diagnosis


def _files_of(data: Any) -> list[Path]:
    if getattr(data, "isbacked", None) is True:
        data = data.filename
    return files_with(Path(data).expanduser()) if isinstance(data, str | os.PathLike) else []


def _page(diagnosis: Diagnosis) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["number"] = "{:,}".format
    template = files("glp_gpu.report").joinpath("page.html.jinja").read_text("utf-8")
    params, drawn = diagnosis.selection.params, diagnosis.with_draws
    return environment.from_string(template).render(
        params=params,
        findings=diagnosis.findings,
        drawn=None if drawn is None else drawn.params,
        draws=None if drawn is None else draws_phrase(drawn.params),
        figures=figures(diagnosis),
        tables=tables(diagnosis),
        decisions=decisions(params),
        call=call_of(params),
        methods=methods_paragraph(params),
    )
