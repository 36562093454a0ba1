"""The ranking methods. Each is one file, written once for NumPy and CuPy."""

from glp_gpu.flavors.base import Flavor
from glp_gpu.flavors.cell_ranger import CellRanger
from glp_gpu.flavors.excess_variance import ExcessVariance
from glp_gpu.flavors.glp import GLP
from glp_gpu.flavors.glp_neighbors import GLPNeighbors
from glp_gpu.flavors.m3drop import M3Drop
from glp_gpu.flavors.nb_deviance import NBDeviance
from glp_gpu.flavors.nbdrop import NBDrop
from glp_gpu.flavors.panel import Panel
from glp_gpu.flavors.pearson_residuals import PearsonResiduals
from glp_gpu.flavors.poisson_gene_selection import PoissonGeneSelection
from glp_gpu.flavors.regularized_dispersion import RegularizedDispersion
from glp_gpu.flavors.seurat import Seurat
from glp_gpu.flavors.seurat_v3 import SeuratV3, SeuratV3Paper

__all__ = [
    "FLAVORS",
    "GLP",
    "USUAL_FLAVORS",
    "CellRanger",
    "ExcessVariance",
    "Flavor",
    "GLPNeighbors",
    "M3Drop",
    "NBDeviance",
    "NBDrop",
    "Panel",
    "PearsonResiduals",
    "PoissonGeneSelection",
    "RegularizedDispersion",
    "Seurat",
    "SeuratV3",
    "SeuratV3Paper",
    "flavor_of",
]

FLAVORS: dict[str, type[Flavor]] = {
    flavor.name: flavor
    for flavor in (
        GLP,
        GLPNeighbors,
        Panel,
        ExcessVariance,
        Seurat,
        SeuratV3,
        PearsonResiduals,
        NBDeviance,
        RegularizedDispersion,
        CellRanger,
        M3Drop,
        NBDrop,
        PoissonGeneSelection,
        SeuratV3Paper,
    )
}
#: What `compare` and the diagnostics set side by side by default. They share one pass.
USUAL_FLAVORS = (
    "glp",
    "excess_variance",
    "seurat",
    "seurat_v3",
    "pearson_residuals",
    "nb_deviance",
    "regularized_dispersion",
)


def flavor_of(flavor: str | Flavor) -> Flavor:
    if isinstance(flavor, Flavor):
        return flavor
    if isinstance(flavor, str) and flavor in FLAVORS:
        return FLAVORS[flavor]()
    raise ValueError(
        f"`flavor` must be one of {', '.join(map(repr, FLAVORS))}, "
        f"or an object such as `glp.GLP(degree=2)`, not {flavor!r}."
    )
