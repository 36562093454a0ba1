"""Fast selection of informative genes from single-cell counts, with a measure of trust."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from glp_gpu._version import __version__
from glp_gpu.api import highly_variable_genes, select, select_by
from glp_gpu.common.families import Family
from glp_gpu.comparison import Comparison, compare
from glp_gpu.extraction import extract
from glp_gpu.flavors import (
    GLP,
    CellRanger,
    ExcessVariance,
    GLPNeighbors,
    M3Drop,
    NBDeviance,
    NBDrop,
    Panel,
    PearsonResiduals,
    PoissonGeneSelection,
    RegularizedDispersion,
    Seurat,
    SeuratV3,
    SeuratV3Paper,
)
from glp_gpu.options import Eligibility, Stability
from glp_gpu.parity import Parity, check_parity
from glp_gpu.results.selection import Selection
from glp_gpu.simulation import simulate, write_simulation
from glp_gpu.workflow.scales import recover_counts

if TYPE_CHECKING:
    from glp_gpu import pl
    from glp_gpu.diagnostics import Diagnosis, diagnose
    from glp_gpu.report import write_report

__all__ = [
    "GLP",
    "CellRanger",
    "Comparison",
    "Diagnosis",
    "Eligibility",
    "ExcessVariance",
    "Family",
    "GLPNeighbors",
    "M3Drop",
    "NBDeviance",
    "NBDrop",
    "Panel",
    "Parity",
    "PearsonResiduals",
    "PoissonGeneSelection",
    "RegularizedDispersion",
    "Selection",
    "Seurat",
    "SeuratV3",
    "SeuratV3Paper",
    "Stability",
    "__version__",
    "check_parity",
    "compare",
    "diagnose",
    "extract",
    "highly_variable_genes",
    "pl",
    "recover_counts",
    "select",
    "select_by",
    "simulate",
    "write_report",
    "write_simulation",
]

_LOADED_ON_USE = {"Diagnosis": "diagnostics", "diagnose": "diagnostics", "write_report": "report"}


def __getattr__(name: str) -> Any:
    """Plots and reports need matplotlib, which takes longer to import than a selection takes."""
    if name == "pl":
        return import_module("glp_gpu.pl")
    if name in _LOADED_ON_USE:
        return getattr(import_module(f"glp_gpu.{_LOADED_ON_USE[name]}"), name)
    raise AttributeError(f"module 'glp_gpu' has no attribute {name!r}")
