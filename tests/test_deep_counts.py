"""Counts so deep that detection says little: GLP must say so, and only then."""

import warnings

import numpy as np
import pytest

import glp_gpu as glp
from benchmarks.deep_counts import N_MARKERS, N_TOP_GENES, planted
from tests.support import SHARED

SATURATED = "over 99% of the cells"


def select(counts, flavor="glp", **options):
    """The selection, and the warnings that it gave."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        selection = glp.select(counts, flavor=flavor, n_top_genes=N_TOP_GENES, **options)
    return selection, [str(each.message) for each in caught]


def test_lost_markers_bring_one_warning_whose_way_out_finds_them():
    counts, markers = planted(depth=60)
    selection, (message,) = select(counts)
    assert SATURATED in message and 'flavor="seurat_v3"' in message
    assert np.isin(markers, selection.top).sum() < 0.8 * N_MARKERS
    selection, messages = select(counts, "seurat_v3")
    assert not messages and np.isin(markers, selection.top).all()


def test_batches_and_draws_do_not_repeat_the_warning():
    counts, _ = planted(depth=60, n_cells=400, n_genes=1000)
    _, (message,) = select(counts, batch_key=np.arange(400) % 2, stability=glp.Stability(4))
    assert SATURATED in message


def test_moderate_depth_keeps_its_markers_in_silence():
    counts, markers = planted(depth=2)
    selection, messages = select(counts)
    assert not messages and np.isin(markers, selection.top).sum() > 0.85 * N_MARKERS


@pytest.mark.parametrize("name", sorted(path.stem for path in SHARED.glob("data/*.h5ad")))
def test_real_data_is_not_called_too_deep(real_data, name):
    assert not [message for message in select(real_data(name))[1] if SATURATED in message]
