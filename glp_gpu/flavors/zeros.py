"""What the flavors that look for excess zeros share."""

from glp_gpu.common.arrays import Array
from glp_gpu.flavors.scores import Status, first_failure


def status_of_zeros(detected: Array, eligible: Array, n_cells: Array) -> Array:
    """A sample can be scored if some eligible gene has a zero."""
    has_zeros = (eligible & (detected < n_cells)).any(axis=1)
    return first_failure((n_cells[:, 0] < 2, Status.NO_VARIANCE), (~has_zeros, Status.NO_WEIGHT))
