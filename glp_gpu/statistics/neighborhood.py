"""Which cells of a sketch are alike, and how much they agree on each gene."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from glp_gpu.backends.contracts.neighbors import LONGEST_POINT, Graph, Links
from glp_gpu.common.arrays import Array, HostArray, namespace
from glp_gpu.common.blas import single_threaded_blas
from glp_gpu.common.blocks import Block
from glp_gpu.statistics.sketch import Portion, Sketch

#: The most standard deviations that a value may lie above its gene's mean.
CAP = 10.0
#: The subspace iteration that finds the principal components.
ROUNDS, SPARE_COLUMNS = 5, 10
#: A sum of squares that centring shrinks below this share of itself is rounding error.
CONSTANT = 1e-10


class Standardised(NamedTuple):
    """Stored values of a sketch as capped z-scores, less the z-score of a zero.

    That keeps them sparse, and the difference is gone once they are centred.
    """

    portion: Portion
    values: Array


def standardised(sketch: Sketch, genes: HostArray) -> Iterator[Standardised]:
    """Of the logarithms of the scaled counts. A gene that does not vary is 0 everywhere."""
    xp = sketch.backend.xp
    n_cells = xp.asarray(np.maximum(sketch.n_measuring(genes), 1).astype(np.float64))
    for portion in sketch.portions(genes):
        n, gene_of = n_cells[portion.genes], portion.gene_of
        levels = xp.log1p(sketch.counts.values[portion.places] * sketch.scales[portion.rows])
        mean, mean_square = (sum_by(gene_of, each, len(n)) / n for each in (levels, levels**2))
        variance = mean_square - mean * mean
        deviation = xp.sqrt(xp.where(variance > CONSTANT * mean_square, variance, np.inf))
        highest = CAP + mean / deviation
        yield Standardised(portion, xp.minimum(levels / deviation[gene_of], highest[gene_of]))


def sum_by(labels: Array, values: Array, n_labels: int) -> Array:
    xp = namespace(values)
    sums = xp.zeros(n_labels)
    xp.add.at(sums, labels, values)
    return sums


def _stored(sketch: Sketch, genes: HostArray) -> Block:
    """All that `standardised` gives, as one block."""
    xp, pointers = sketch.backend.xp, sketch.pointers_of(genes)
    values, rows = xp.empty(pointers[-1]), xp.empty(pointers[-1], np.int32)
    for portion, own in standardised(sketch, genes):
        stored = slice(pointers[portion.genes.start], pointers[portion.genes.stop])
        values[stored], rows[stored] = own, portion.rows
    return Block(values, rows, xp.asarray(pointers), (len(sketch), len(genes)), by_cell=False)


def embed(sketch: Sketch, genes: HostArray, n_pcs: int, rng: np.random.Generator) -> Array:
    """Cells × principal components of some genes, unwhitened and in no particular order."""
    xp, by_gene = sketch.backend.xp, sketch.backend.neighbors.linear_map(_stored(sketch, genes))

    def project(axes: Array) -> Array:
        points: Array = by_gene.T @ axes
        points -= points.mean(axis=0)
        return points

    width = min(n_pcs + SPARE_COLUMNS, len(genes))
    axes = xp.asarray(rng.standard_normal((len(genes), width)))
    with single_threaded_blas():
        for _ in range(ROUNDS):
            # Centred points add up to 0, so the genes' means drop out of this product.
            axes = xp.linalg.qr(by_gene @ project(axes))[0]
        points = project(axes)
        _, turn = xp.linalg.eigh(points.T @ points)
        return xp.ascontiguousarray(points @ turn[:, -n_pcs:])


def neighbor_graph(sketch: Sketch, points: Array, k: int) -> Graph | None:
    """None if the points all coincide."""
    xp, n_cells = sketch.backend.xp, len(sketch)
    if not (longest := float((points * points).sum(axis=1).max())):
        return None
    neighbors = sketch.backend.neighbors.nearest(points * (LONGEST_POINT / longest) ** 0.5, k)
    _, numbers, sizes = np.unique(sketch.batches, return_inverse=True, return_counts=True)
    batch_of, n_batches = xp.asarray(numbers.astype(np.int32)), len(sizes)
    tails, heads = xp.arange(n_cells * k) // k, neighbors.reshape(-1)
    ends, far_batches = xp.concatenate([tails, heads]), batch_of[xp.concatenate([heads, tails])]
    return Graph(
        neighbors=neighbors,
        batch_of=batch_of,
        batch_sizes=xp.asarray(sizes.astype(np.float64)),
        cell_links=_links(ends, far_batches, n_cells, n_batches),
        batch_links=_links(batch_of[ends].astype(np.int64), far_batches, n_batches, n_batches),
    )


def _links(rows: Array, batches: Array, n_rows: int, n_batches: int) -> Links:
    xp = namespace(rows)
    pairs, n_edges = xp.unique(rows * n_batches + batches, return_counts=True)
    pointers = xp.searchsorted(pairs, xp.arange(n_rows + 1) * n_batches)
    return Links(pointers, (pairs % n_batches).astype(np.int32), n_edges.astype(np.float64))


def morans_i(sketch: Sketch, graph: Graph, genes: HostArray) -> Array:
    """Of each gene's values less their batch's mean. 0 for a gene that varies in no batch."""
    xp, primitives = sketch.backend.xp, sketch.backend.neighbors
    columns = xp.asarray(sketch.columns[genes].astype(np.int64))
    products, scatter, squares = primitives.agreement(sketch.counts, sketch.scales, graph, columns)
    varies = scatter > CONSTANT * squares
    return xp.where(varies, products / xp.where(varies, scatter, 1.0), 0.0)
