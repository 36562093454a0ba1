"""A flavor that is one class gets all that the package's own flavors get."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import glp_gpu as glp
from glp_gpu.flavors.base import RAW_COUNTS, Flavor, Method
from glp_gpu.flavors.scores import Scores
from tests.test_plots import drawn, points
from tests.test_report import report


@dataclass(frozen=True)
class Burstiness(Flavor):
    name = "burstiness"
    method = Method(RAW_COUNTS, None, "its total over {prior:g} more than its detecting cells")
    prior: float = 5

    def score(self, stack):
        return Scores(stack.xp.zeros(len(stack), int), stack.totals / (stack.detected + self.prior))

    def alternatives(self, params):
        return [replace(self, prior=2 * self.prior)]


def test_it_selects(adata):
    scores = np.ravel(adata.X.sum(axis=0)) / (adata.X.getnnz(axis=0) + 5)
    selection = glp.select(adata, Burstiness(), n_top_genes=30)
    np.testing.assert_allclose(scores[selection.top], np.sort(scores)[::-1][:30])


@pytest.mark.parametrize(
    "options", [{}, {"batch_key": "donor", "stability": glp.Stability(4)}], ids=["plain", "batches"]
)
def test_it_is_diagnosed_plotted_and_reported(adata, tmp_path, options):
    glp.highly_variable_genes(adata, Burstiness(), n_top_genes=30, **options)
    if options:
        assert adata.var["highly_variable_nbatches"].max() == 4
        assert adata.var["hvg_selection_frequency"].max() == 1
    assert len(points(drawn("trend", adata), "selected")) == 30

    page, diagnosis = report(adata, None, tmp_path)
    assert diagnosis.verdict.replication > 0.9
    assert diagnosis.trend.empty
    assert diagnosis.sensitivity.loc["burstiness(prior=10)", "share"] > 0.9
    assert "its total over 5 more than its detecting cells" in page.sections["methods"][1]
