"""Plots of a `Selection`, or of an AnnData that `highly_variable_genes` has annotated.

As in scanpy, each draws into `ax`, or else into a new figure, and returns the axes unless it shows
the figure. `show` is True by default for a new figure, and False for a given `ax`.
"""

from glp_gpu.pl._bic import bic
from glp_gpu.pl._confirmation import confirmation
from glp_gpu.pl._overlap import overlap
from glp_gpu.pl._positive_ratios import positive_ratios
from glp_gpu.pl._replication import replication
from glp_gpu.pl._stability import stability
from glp_gpu.pl._trend import trend

__all__ = ["bic", "confirmation", "overlap", "positive_ratios", "replication", "stability", "trend"]
