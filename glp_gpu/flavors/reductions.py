"""Sums and means over each sample's genes, as samples × 1."""

from glp_gpu.common.arrays import Array, namespace


def over_genes(values: Array) -> Array:
    total: Array = values.sum(axis=1, keepdims=True)
    return total


def weighted_mean(values: Array, weights: Array) -> Array:
    """0 for a sample without weight."""
    total = over_genes(weights)
    mean: Array = over_genes(values * weights) / namespace(values).where(total > 0, total, 1.0)
    return mean
