"""The CPU's hand-written loops, each beside what it replaces: `python benchmarks/shortcuts.py`.

Everything runs on one thread. The plain loops make the same checks of values and indices.
"""

import argparse
import math
import os
from functools import partial

import numba
import numpy as np
from harness import best_time, describe_machine, print_header, print_row, seconds

import glp_gpu as glp
from glp_gpu.backends.contracts.passes import MAX_VALUE, Summands, Term
from glp_gpu.backends.cpu.jit import kernel
from glp_gpu.backends.cpu.lines import open_line
from glp_gpu.backends.cpu.sums import add_sums
from glp_gpu.common.blocks import Block

THETA = 100.0
compiled = numba.njit(error_model="numpy", inline="always")


@compiled
def is_count(value):
    return (value >= 0) & (value <= MAX_VALUE) & (np.floor(value) == value)


def plain_loop(pair):
    """Add `pair(value, cell total, gene share)` for each value of a CSR matrix."""
    pair = compiled(pair)

    @compiled
    def loop(values, genes, pointers, totals, shares):
        table = np.zeros((len(shares), 2))
        for cell in range(len(totals)):
            previous = -1
            for k in range(np.uint64(pointers[cell]), np.uint64(pointers[cell + 1])):
                value, gene = np.float64(values[k]), np.uint64(genes[k])
                if not (is_count(value) & (genes[k] > previous) & (genes[k] < len(shares))):
                    raise ValueError("not counts")
                first, second = pair(value, totals[cell], shares[gene])
                table[gene, 0] += first
                table[gene, 1] += second
                previous = genes[k]
        return table

    return loop


@kernel
def plain_packing(values, width, packed, places):
    n_found = 0
    for start in range(0, len(values), width):
        count = np.uint64(0)
        for place in range(np.uint64(width)):
            value = values[np.uint64(start) + place]
            packed[count], places[count] = value, place
            count += np.uint64(value != 0)
        n_found += count
    return n_found


@kernel
def vector_packing(values, width, packed, places):
    n_found = 0
    for start in range(0, len(values), width):
        n_found += open_line(
            values, None, np.uint64(start), np.uint64(start + width), packed, places
        )[3]
    return n_found


def count(value, total, share):
    return (1.0 if value > 0 else 0.0), value


def logarithm(value, total, share):
    logged = math.log(1 + value * (1e4 / total))
    return logged, logged * logged


def deviance(value, total, share):
    saturated = (value + THETA) * math.log1p(value / THETA)
    return 2 * (value * math.log(value * (1 / (total * share) + 1 / THETA)) - saturated), 0.0


def ours(matrix, summands):
    table = np.zeros((1, matrix.shape[1], len(summands.terms), 2))
    add_sums(Block.of(matrix), summands, table, np.zeros(1, np.uint32))
    return table[0, :, -1]


def row(case, shortcut, name, other):
    np.testing.assert_allclose(shortcut(), other(), rtol=1e-6, atol=1e-6)
    own, theirs = best_time(shortcut), best_time(other, budget=3)
    print_row(case, seconds(own), name, seconds(theirs), f"{theirs / own:.1f}×")


def sparse_row(case, matrix, terms, pair):
    totals, by_gene = (np.asarray(matrix.sum(axis, float)).ravel() for axis in (1, 0))
    shares = by_gene / totals.sum()
    summands = Summands(
        terms,
        cell_totals=totals,
        cell_scales=1e4 / totals,
        shares=shares[None],
        overdispersion=1 / THETA,
    )
    loop = partial(plain_loop(pair), matrix.data, matrix.indices, matrix.indptr, totals, shares)
    row(case, partial(ours, matrix, summands), "a plain Numba loop", loop)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=20_000)
    n_cells = parser.parse_args().cells
    atlas, panel = glp.simulate(n_cells).X, glp.simulate(20 * n_cells, 400).X
    dense, counts = atlas[: n_cells // 10].toarray(), Summands((Term.COUNTS,))
    os.environ["NUMBA_NUM_THREADS"] = "1"

    def with_scipy():
        return np.c_[atlas.getnnz(axis=0), np.asarray(atlas.sum(axis=0)).ravel()]

    print(describe_machine("scipy"))
    print_header("shortcut", "time", "replaces", "its time", "gain")
    sparse_row("counts in packed words", atlas, counts.terms, count)
    row("the same", partial(ours, atlas, counts), "SciPy, unchecked", with_scipy)
    sparse_row("the same, on a panel", panel, counts.terms, count)
    sparse_row("the same, on large counts", atlas * np.float32(5000), counts.terms, count)
    width = dense.shape[1]
    line = (dense.ravel(), width, np.empty(width, dense.dtype), np.empty(width, np.int32))
    packings = (partial(vector_packing, *line), "a plain Numba loop", partial(plain_packing, *line))
    row("finding a dense line's non-zeros", *packings)
    sparse_row("vector logarithms", atlas, (Term.LOG1P,), logarithm)
    sparse_row("logarithms looked up by cell", atlas, (Term.COUNTS, Term.LOG1P), logarithm)
    sparse_row("deviance", atlas, (Term.DEVIANCE,), deviance)
    sparse_row("deviance looked up on a panel", panel, (Term.DEVIANCE,), deviance)


if __name__ == "__main__":
    main()
