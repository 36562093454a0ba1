"""A selection for each label, against a loop over masks."""

import numpy as np
import pandas as pd
import pytest

import glp_gpu as glp
from glp_gpu.common import limits
from glp_gpu.flavors import FLAVORS
from glp_gpu.sources.memory import MemorySource
from tests.support import assert_same, on_gpu

pytestmark = pytest.mark.filterwarnings("ignore:.*draws are distinct")


@pytest.fixture
def adata(adata, rng):
    adata.obs["lineage"] = pd.Categorical(rng.choice([7, 3, 5], 400), [9, 7, 5, 3])
    return adata


def assert_is_the_loop(adata, flavor="glp", device="auto", **options):
    each = glp.select_by(adata, "lineage", flavor, n_top_genes=30, device=device, **options)
    assert list(each) == [7, 5, 3]
    within = options.pop("mask_obs", True)
    for label, selection in each.items():
        mask = (adata.obs["lineage"] == label).to_numpy() & within
        alone = glp.select(adata, flavor, n_top_genes=30, mask_obs=mask, **options)
        assert_same(selection, alone)
        np.testing.assert_array_equal(selection.options["mask_obs"], mask)
        for name in ("n_cells", "batches", "replication", "n_scored_draws", "mask_obs"):
            assert selection.params.get(name) == alone.params.get(name)


@pytest.mark.parametrize("flavor", FLAVORS)
def test_every_flavor(adata, flavor):
    assert_is_the_loop(adata, flavor, batch_key="donor", stability=glp.Stability(2))


@pytest.mark.parametrize(
    "budget", [{}, {"ROUND_BYTES": 1}, {"STACK_SAMPLES": 3}, {"TABLE_BYTES": 1}]
)
@pytest.mark.filterwarnings("ignore:.*draws cannot be scored")
def test_every_kind_of_draw_in_any_budget(adata, rng, monkeypatch, budget):
    for name, value in budget.items():
        monkeypatch.setattr(limits, name, value)
    given = rng.random((6, 400)) < 0.7
    given[2:4, adata.obs["lineage"] == 5] = False
    for stability in (
        None,
        glp.Stability(5),
        glp.Stability(4, by="donor"),
        glp.Stability(draws=given),
    ):
        assert_is_the_loop(adata, stability=stability, mask_obs=np.arange(400) % 9 > 0)


def test_on_the_device_from_one_pass(adata, monkeypatch):
    adata.X = on_gpu(adata.X)
    assert_is_the_loop(adata, stability=glp.Stability(2))
    passes, reduce = [], MemorySource.reduce
    monkeypatch.setattr(MemorySource, "reduce", lambda s, r: passes.append(r) or reduce(s, r))
    glp.select_by(adata, "lineage", n_top_genes=30)
    assert len(passes) == 1


def test_what_is_left_out_is_named(adata):
    labels = np.array(["tiny"] * 2 + [None] * 3 + ["rest"] * 395, object)
    with pytest.warns(UserWarning) as warned:
        assert list(glp.select_by(adata, labels, n_top_genes=30)) == ["rest"]
    assert "'tiny': The flavor 'glp' cannot score" in str(warned[0].message)
    assert "3 cells have no label" in str(warned[1].message)
    with pytest.warns(UserWarning, match="True: `by` needs at least two donors"):
        glp.select_by(
            adata, np.arange(400) < 90, n_top_genes=30, stability=glp.Stability(2, by="donor")
        )
    with pytest.raises(ValueError, match="No group can be scored"):
        glp.select_by(adata, np.arange(400) // 2)
    with pytest.raises(ValueError, match="1,001 `groupby` labels, but the limit is 1,000"):
        glp.select_by(np.ones((1001, 3)), np.arange(1001))
