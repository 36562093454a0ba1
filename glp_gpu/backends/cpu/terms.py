"""The pair of numbers that one value adds to its gene's sums."""

import math

from glp_gpu.backends.cpu.jit import helper
from glp_gpu.backends.records import Term

COUNTS, SQUARES, NORMALIZED, LOG1P, PEARSON, DEVIANCE = map(int, Term)


@helper
def term_pair(
    term: int, value: float, factor: float, share: float, clip: float, setting: float
) -> tuple[float, float]:
    """`setting` is `min_count` for the squares, and 1/θ for the residuals."""
    if term == COUNTS:
        return (1.0 if value > 0 else 0.0), value
    if term == SQUARES:
        return (1.0 if value >= setting else 0.0), value * value
    if term in (NORMALIZED, LOG1P):
        scaled = value * factor if term == NORMALIZED else math.log(1.0 + value * factor)
        return scaled, scaled * scaled
    expected = factor * share
    if not (value > 0 and expected > 0):
        return 0.0, 0.0
    if term == PEARSON:
        scale = 1.0 / math.sqrt(expected + expected * expected * setting)
        residual = min(max((value - expected) * scale, -clip), clip)
        of_zero = max(-expected * scale, -clip)
        return residual - of_zero, residual * residual - of_zero * of_zero
    saturated = (value + 1.0 / setting) * math.log1p(value * setting) if setting > 0 else value
    return 2.0 * (value * math.log(value * (1.0 / expected + setting)) - saturated), 0.0
