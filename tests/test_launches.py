"""How much a run on the GPU asks of the host: launches, copies and waits."""

import numpy as np
import pytest
import scipy.sparse as sp

import glp_gpu as glp
from tests.support import on_gpu


@pytest.fixture
def cost(emulated_device, monkeypatch):
    """Of some work: the launches and copies that it queues, and its waits for the device."""
    stats = emulated_device.stats
    monkeypatch.setattr(emulated_device.settings, "check_races", False)

    def measure(work):
        queued, syncs = stats.queued, stats.syncs
        work()
        return stats.queued - queued, stats.syncs - syncs

    return measure


def test_a_plain_run_takes_under_80_launches_and_2_reads(adata, cost):
    # A sort's launches grow with its length, so the matrix is as wide as a transcriptome.
    matrix = on_gpu(sp.hstack([10 * adata.X, sp.csr_matrix((adata.n_obs, 29_300))], "csr", "f4"))
    n_launches, n_reads = cost(lambda: glp.select(matrix, n_top_genes=100))
    assert 50 < n_launches < 80
    assert n_reads <= 2


def test_more_draws_or_batches_take_no_more_launches_or_reads(adata, cost):
    matrix = on_gpu(adata.X[:, :120])

    def select(**options):
        return cost(lambda: glp.select(matrix, n_top_genes=20, **options))

    # So few genes keep each sort within one tile.
    assert select(stability=glp.Stability(2)) == select(stability=glp.Stability(6))
    assert select(batch_key=np.arange(400) % 2) == select(batch_key=np.arange(400) % 4)


@pytest.mark.parametrize(
    ("operation", "expected"),
    [
        (lambda xp, a: (a[1:, None].T, a.reshape(-1).view(np.uint8), xp.empty(9)), 0),
        (lambda xp, a: (xp.asarray(a), xp.ascontiguousarray(a), a.astype(float, copy=False)), 0),
        (lambda xp, a: (a.T.reshape(-1), xp.ascontiguousarray(a[:, 0]), a.copy()), 3),
        (lambda xp, a: xp.where(a > 1, a * 2, 0.0), 3),
        (lambda xp, a: (xp.zeros(3), xp.asarray([1, 2]), a.get(), a.fill(1)), 4),
        (lambda xp, a: a[np.array([0, 1])], 2),
        (lambda xp, a: a.__iadd__(1), 1),
        (lambda xp, a: xp.concatenate([a, a, a]), 3),
    ],
)
def test_the_emulator_counts_work_but_not_views(cost, operation, expected):
    import cupy

    array = cupy.ones((2, 3))
    assert cost(lambda: operation(cupy, array))[0] == expected
