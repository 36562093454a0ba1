"""The CPU's sums against a dense computation, at the edges of their shortcuts."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from glp_gpu.backends.contracts.passes import Fault, Summands, Term
from glp_gpu.backends.cpu import lines
from glp_gpu.backends.cpu.sums import add_sums
from glp_gpu.backends.cpu.terms import TermInputs
from glp_gpu.backends.cpu.words import PACKED_CELLS
from glp_gpu.common.blocks import Block

TERMS = [(Term.COUNTS,), (Term.COUNTS, Term.SQUARES), (Term.SQUARES,)]


def sums_of(matrix, summands, n_rows=1):
    table = np.zeros((n_rows, matrix.shape[1], len(summands.terms), 2))
    faults = np.zeros(1, np.uint32)
    add_sums(Block.of(matrix), summands, table, faults)
    return table, Fault(int(faults[0]))


def dense_sums(counts, terms, min_count):
    counts = counts.astype(float)
    pairs = {Term.COUNTS: (counts > 0, counts), Term.SQUARES: (counts >= min_count, counts**2)}
    return np.moveaxis(np.array([pairs[term] for term in terms]).sum(axis=2), 2, 0)


@pytest.mark.parametrize("terms", TERMS[:2], ids=["counts", "squares"])
@pytest.mark.parametrize("value", [1, 255, 256, 4095, 4096, 2**21 - 1, 2**21])
def test_words_do_not_overflow(terms, value):
    counts = np.full((2 * PACKED_CELLS + 2, 37), value, "f4")
    table, faults = sums_of(sp.csr_matrix(counts), Summands(terms, min_count=254.5))
    np.testing.assert_array_equal(table[0], dense_sums(counts, terms, 254.5))
    assert not faults


@given(
    seed=st.integers(0, 2**32),
    terms=st.sampled_from(TERMS),
    layout=st.sampled_from([sp.csr_matrix, np.asarray]),
    n_rows=st.integers(1, 9),
    task_size=st.sampled_from([1, 700, 1 << 20]),
)
def test_any_mixture_of_values_rows_and_tasks(seed, terms, layout, n_rows, task_size):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 120, 2)
    counts = rng.integers(1, 5, shape) * (rng.random(shape) < rng.random((shape[0], 1)))
    counts = (counts * rng.choice([1, 100, 5000, 0.25], shape, p=[0.97, *[0.01] * 3])).astype("f4")
    labels = rng.integers(-1, n_rows, shape[0]).astype(np.int16)
    summands = Summands(terms, labels, whole_numbers=False, min_count=2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "SMALLEST_TASK", task_size)
        table, faults = sums_of(layout(counts), summands, n_rows)
    expected = [dense_sums(counts[labels == row], terms, 2) for row in range(n_rows)]
    np.testing.assert_array_equal(table, expected)
    assert not faults


@pytest.mark.parametrize("terms", TERMS, ids=["counts", "squares", "pieces"])
@pytest.mark.parametrize("length", [15, 16, 17, 32, 41])
def test_a_fault_is_found_at_every_position(terms, length):
    for at in range(length):
        faulty = [
            ("data", np.nan, Fault.NOT_FINITE),
            ("data", -2, Fault.NEGATIVE),
            ("data", 1.5, Fault.FRACTIONAL),
            ("data", 2.0**33, Fault.TOO_LARGE),
            ("indices", -1, Fault.BAD_INDEX),
            ("indices", length, Fault.BAD_INDEX),
            ("indices", abs(at - 1), Fault.DUPLICATES),
        ]
        for array, value, fault in faulty:
            matrix = sp.csr_matrix(np.ones((3, length), "f4"))
            getattr(matrix, array)[length + at] = value
            assert sums_of(matrix, Summands(terms))[1] == fault, (at, array, value)


@pytest.mark.parametrize("terms", [(Term.LOG1P,), (Term.COUNTS, Term.NORMALIZED, Term.LOG1P)])
def test_logarithms_are_right_to_rounding_error(rng, terms):
    values = np.exp(rng.uniform(-3, 22, (1, 5000))).astype("f4")
    summands = Summands(terms, whole_numbers=False, cell_scales=np.array([0.7]))
    table, _ = sums_of(sp.csr_matrix(values), summands)
    np.testing.assert_allclose(table[0, :, -1, 0], np.log1p(0.7 * values[0].astype(float)), 5e-15)


@pytest.mark.parametrize("term", [Term.NORMALIZED, Term.LOG1P])
@pytest.mark.parametrize("n_rows", [1, 150])
def test_scaled_values_beside_the_counts(rng, term, n_rows):
    counts = (rng.geometric(0.3, (300, 90)) * (rng.random((300, 90)) < 0.4)).astype("f4")
    scales, labels = rng.uniform(0.1, 9, 300), rng.integers(0, n_rows, 300).astype(np.int16)
    summands = Summands((Term.COUNTS, term), labels, cell_scales=scales)
    table, _ = sums_of(sp.csr_matrix(counts), summands, n_rows)
    scaled = counts * scales[:, None]
    scaled = np.log1p(scaled) if term == Term.LOG1P else scaled
    members = np.arange(n_rows)[:, None] == labels
    np.testing.assert_allclose(table[:, :, 1], np.dstack([members @ scaled, members @ scaled**2]))


@pytest.mark.parametrize("overdispersion", [0, 0.01])
def test_a_panels_deviance_is_the_same_when_looked_up(rng, overdispersion):
    counts = rng.poisson(1, (5000, 20)).astype("f4")
    counts[:2, 3], counts[2] = (1023, 1024), 0
    totals, shares = counts.sum(axis=1, dtype=float), np.arange(20.0)[None] / 190
    totals[:2], totals[3], totals[4] = 30, 7.5, 5000
    summands = Summands(
        (Term.DEVIANCE,), cell_totals=totals, shares=shares, overdispersion=overdispersion
    )
    matrix = sp.csr_matrix(counts)
    assert TermInputs.of(summands, Block.of(matrix), 1).logs_by_total.size
    np.testing.assert_allclose(
        sums_of(matrix, summands)[0], sums_of(matrix.tocsc(), summands)[0], rtol=1e-12
    )
