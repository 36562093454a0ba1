"""The primitives that read the matrix."""

from glp_gpu.backends.cpu.scans import add_cell_totals, marked_positions, values_above
from glp_gpu.backends.cpu.sums import add_sums

__all__ = ["add_cell_totals", "add_sums", "marked_positions", "values_above"]
