"""Adding up the groups of each sample, as one matrix product."""

from collections.abc import Sequence

import numpy as np

from glp_gpu.common.arrays import Array, HostArray, namespace_of_device

cupy = namespace_of_device("gpu")


def sum_groups(table: Array, pieces: Sequence[tuple[slice, HostArray]]) -> Array:
    first, end = pieces[0][0].start, pieces[-1][0].stop
    n_samples, row = sum(len(membership) for _, membership in pieces), 0
    weights = np.zeros((n_samples, end - first))
    for groups, membership in pieces:
        weights[row : row + len(membership), groups.start - first : groups.stop - first] = (
            membership
        )
        row += len(membership)
    sums = cupy.asarray(weights) @ table[first:end].reshape(end - first, -1)
    return cupy.ascontiguousarray(sums.reshape(n_samples, *table.shape[1:]).transpose(2, 0, 1))
