"""Sorting each sample's genes by x, and by score."""

from typing import Any

import numpy as np

from glp_gpu.backends.contracts.fits import SortedStack
from glp_gpu.backends.cuda.modules import launch
from glp_gpu.backends.cuda.stacks import GENE_THREADS, gene_grid
from glp_gpu.common.arrays import Array, HostArray, namespace_of_device

cupy = namespace_of_device("gpu")


def sort_genes(x: Array, y: Array, taking_part: Array, largest: int) -> SortedStack:
    key_bits = (2 * largest + 1).bit_length()
    packed = _sorted("pack_x", x, key_bits, x=x, taking_part=taking_part, largest=largest)
    places, n = cupy.empty(x.shape, np.int64), cupy.empty(len(x), np.int64)
    found = SortedStack(places, cupy.empty(x.shape), cupy.empty(x.shape), n)
    launch(
        "ordering.cu",
        "unpack_x",
        gene_grid(x),
        GENE_THREADS,
        x=x,
        y=y,
        **packed,
        places=places,
        sorted_x=found.x,
        sorted_y=found.y,
        sizes=n,
    )
    return found


def unsort_trend(trend: Array, kept: Array, n_cells: Array, places: Array) -> tuple[Array, Array]:
    means, outliers = cupy.empty(trend.shape), cupy.empty(trend.shape, bool)
    launch(
        "ordering.cu",
        "unsort_trend",
        gene_grid(trend),
        GENE_THREADS,
        trend=trend,
        kept=kept,
        n_cells=n_cells,
        places=places,
        n_genes=trend.shape[1],
        means=means,
        outliers=outliers,
    )
    return means, outliers


def best_genes(scores: Array, depths: HostArray) -> Array:
    packed, depth = _sorted("pack_scores", scores, 32, scores=scores), int(depths.max())
    order = cupy.empty((len(scores), depth), np.int32)
    grid = gene_grid(order)
    launch("ordering.cu", "unpack_scores", grid, GENE_THREADS, **packed, depth=depth, order=order)
    return order


def _sorted(pack: str, stack: Array, key_bits: int, /, **arguments: Any) -> dict[str, Any]:
    """The sorted items and their layout, as the unpacking kernels take them.

    A flat sort is a radix sort, over twice as quick on a tall stack as the merge sort along an
    axis. A single row is too short to gain by it, and would take more launches.
    """
    n_samples, n_genes = stack.shape
    items, position_bits = cupy.empty(stack.shape, np.uint64), (n_genes - 1).bit_length()
    is_flat = n_samples > 1 and (n_samples - 1).bit_length() + key_bits + position_bits <= 64
    packed: dict[str, Any] = {
        "items": items,
        "n_genes": n_genes,
        "key_bits": key_bits,
        "position_bits": position_bits,
    }
    grid = gene_grid(stack)
    launch("ordering.cu", pack, grid, GENE_THREADS, **arguments, **packed, is_flat=is_flat)
    (items.reshape(-1) if is_flat else items).sort()
    return packed
