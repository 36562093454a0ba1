"""The plots as images inside the page. Without pyplot, so no backend or window is involved."""

import base64
import io
from collections.abc import Callable
from typing import Any

from matplotlib.figure import Figure

from glp_gpu import pl
from glp_gpu.diagnostics import Diagnosis

#: In inches. The page shows an inch as about 100 pixels, and a dense screen takes twice as many.
WIDE, HALF, DPI = (9.6, 4.6), (4.8, 3.6), 180


def figures(diagnosis: Diagnosis) -> dict[str, str]:
    """A `data:` address for each plot that the selection allows."""
    selection = diagnosis.selection
    images = {
        "trend": _image(pl.trend, selection, WIDE, n_names=15, gene_symbols=diagnosis.gene_names),
        "positive_ratios": _image(pl.positive_ratios, selection, HALF),
        "overlap": _image(pl.overlap, diagnosis.comparison, (5.2, 4.0)),
    }
    if len(selection.params.get("bic", ())) > 1:
        images["bic"] = _image(pl.bic, selection, HALF)
    if diagnosis.verdict.confirmed is not None:
        images["confirmation"] = _image(pl.confirmation, diagnosis, HALF)
    if diagnosis.verdict.replication is not None:
        images["replication"] = _image(pl.replication, diagnosis.with_halves, HALF)
    if diagnosis.with_draws is not None:
        images["stability"] = _image(pl.stability, diagnosis.with_draws, HALF)
    return images


def _image(
    plot: Callable[..., object], subject: object, size: tuple[float, float], **options: Any
) -> str:
    figure, buffer = Figure(size, layout="constrained"), io.BytesIO()
    plot(subject, ax=figure.add_subplot(), **options)
    figure.savefig(buffer, format="png", dpi=DPI, facecolor="white", metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
