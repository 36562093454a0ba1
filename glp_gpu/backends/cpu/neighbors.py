"""The primitives of the neighbour flavors."""

from glp_gpu.backends.cpu.agreement import agreement
from glp_gpu.backends.cpu.nearest import nearest
from glp_gpu.backends.cpu.products import linear_map, neighbor_means
from glp_gpu.backends.cpu.sketch import gather_cells, keep_largest

__all__ = ["agreement", "gather_cells", "keep_largest", "linear_map", "nearest", "neighbor_means"]
