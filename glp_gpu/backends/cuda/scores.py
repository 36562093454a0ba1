"""Blanking the scores that do not count, and adding up the others."""

import numpy as np

from glp_gpu.backends.cuda.modules import launch
from glp_gpu.backends.cuda.stacks import GENE_THREADS, gene_grid, row_threads
from glp_gpu.common.arrays import Array, HostArray, namespace_of_device

cupy = namespace_of_device("gpu")


def blank_unscored(
    scores: Array, eligible: Array, status: Array, if_no_genes: int
) -> tuple[Array, Array]:
    blanked, new_status = cupy.empty(scores.shape), cupy.empty(len(scores), np.int64)
    launch(
        "scores.cu",
        "blank_unscored",
        (len(scores),),
        row_threads(scores),
        scores=scores,
        eligible=eligible,
        status=status,
        if_no_genes=if_no_genes,
        n_genes=scores.shape[1],
        blanked=blanked,
        new_status=new_status,
    )
    return blanked, new_status


def add_scores(scores: Array, rows: HostArray, sums: Array, counts: Array) -> None:
    launch(
        "scores.cu",
        "add_scores",
        gene_grid(sums),
        GENE_THREADS,
        scores=scores,
        rows=cupy.asarray(rows),
        n_voters=rows.shape[1],
        n_genes=scores.shape[1],
        sums=sums,
        counts=counts,
    )
