"""The primitives of the neighbour flavors."""

from glp_gpu.backends.cpu.agreement import agreement, neighbor_means
from glp_gpu.backends.cpu.nearest import linear_map, nearest
from glp_gpu.backends.cpu.sketch import gather_cells, keep_largest

__all__ = ["agreement", "gather_cells", "keep_largest", "linear_map", "nearest", "neighbor_means"]
