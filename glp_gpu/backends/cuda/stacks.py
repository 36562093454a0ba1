"""How a stack of samples is spread over the GPU's threads."""

from collections.abc import Callable

from glp_gpu.backends.contracts.fits import Stacks
from glp_gpu.backends.cuda.modules import ceil_div
from glp_gpu.common.arrays import Array

GENE_THREADS = 128


def gene_grid(stack: Array) -> tuple[int, int]:
    """For kernels with a thread a gene."""
    return ceil_div(stack.shape[1], GENE_THREADS), stack.shape[0]


def row_threads(stack: Array) -> int:
    """For kernels with a block a sample: whole warps, with a few genes for each thread."""
    return min(32 * ceil_div(stack.shape[1], 256), 1024)


def map_samples(function: Callable[..., Stacks], *stacks: Array) -> Stacks:
    return function(*stacks)
