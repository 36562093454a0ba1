from functools import partial

import anndata
import numpy as np
import pandas as pd
import pytest

import glp_gpu as glp


def test_it_resembles_droplet_data():
    adata = glp.simulate(1500)
    matrix = adata.X
    assert 1600 < matrix.nnz / adata.n_obs < 2000
    assert matrix.has_canonical_format
    assert (matrix.data == 1).mean() > 0.6
    means, depths = matrix.mean(axis=0).A1, matrix.sum(axis=1).A1
    assert means.mean() > 5 * np.median(means)
    assert depths.std() > 0.3 * depths.mean()

    markers, own = adata.var["marker_of"] == "type0", adata.obs["cell_type"] == "type0"
    assert adata[own, markers].X.mean() > 10 * adata[~own, markers].X.mean()
    by_donor = pd.DataFrame(adata[:, adata.var["donor_gene"]].X.toarray()).groupby(
        adata.obs["donor"].cat.codes.to_numpy()
    )
    assert (by_donor.mean().max() > 2 * by_donor.mean().median()).all()


@pytest.mark.parametrize("options", [{}, {"rare_types": [20, 5], "n_programs": 2}])
def test_the_seed_alone_decides(tmp_path, options):
    simulate = partial(glp.simulate, 900, 800, **options)
    expected = simulate(seed=5)
    assert (simulate(seed=5, device="gpu").X.get() != expected.X).nnz == 0
    assert (simulate(seed=6).X != expected.X).nnz > 0
    glp.write_simulation(tmp_path / "a.h5ad", 900, 800, seed=5, compression="gzip", **options)
    written = anndata.read_h5ad(tmp_path / "a.h5ad")
    assert (written.X != expected.X).nnz == 0
    for table in ("obs", "var"):
        assert getattr(written, table).to_csv() == getattr(expected, table).to_csv()


def test_a_seed_gives_the_counts_that_it_gave_in_the_first_release():
    counts = glp.simulate(900, 800, seed=5).X
    assert (counts.sum(), counts.nnz) == (349_042, 113_793)


def test_rare_types_have_their_sizes_and_strong_markers():
    adata = glp.simulate(2000, 8000, rare_types=[30, 100])
    assert adata.obs["cell_type"].value_counts()[["rare0", "rare1"]].tolist() == [30, 100]
    for name in ("rare0", "rare1"):
        markers = adata[:, adata.var["marker_of"] == name]
        own = (adata.obs["cell_type"] == name).to_numpy()
        assert markers.n_vars == 20 and markers.var["marker"].all()
        assert markers.X[own].mean(axis=0).min() > 2
        assert markers.X[~own].mean(axis=0).max() < 0.02


def test_a_programs_genes_rise_together_in_every_type():
    adata = glp.simulate(2000, 8000, n_programs=3)
    assert adata.var["program"].value_counts().tolist() == [40, 40, 40]
    assert not adata.var[["marker", "donor_gene"]][adata.var["program"].notna()].any(axis=None)
    shares = adata[:, adata.var["program"] == "program1"].X.sum(axis=1).A1 / adata.X.sum(axis=1).A1
    activity = adata.obs["program_activity"] * (adata.obs["program"] == "program1")
    for name in ("type0", "type1"):
        cells = (adata.obs["cell_type"] == name).to_numpy()
        assert np.corrcoef(shares[cells], activity[cells])[0, 1] > 0.9


def test_added_structure_leaves_the_other_cells_as_they_are():
    plain, added = glp.simulate(900, 800), glp.simulate(900, 800, rare_types=[50], n_programs=2)
    others = (added.obs["program"].isna() & (added.obs["cell_type"] != "rare0")).to_numpy()
    assert others.sum() > 300
    assert (plain.X[others] != added.X[others]).nnz == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rare_types": 10}, "`rare_types` must be a list"),
        ({"rare_types": [0.1]}, "`rare_types` must be a list"),
        ({"rare_types": [150, 51]}, "at most 200 cells"),
        ({"rare_types": [1] * 101}, "rare types"),
        ({"rare_types": [1] * 50}, "raise `n_genes`"),
        ({"n_programs": -1}, "`n_programs` must be"),
        ({"n_programs": 50}, "raise `n_genes`"),
    ],
)
def test_impossible_structure_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        glp.simulate(200, 800, **options)


@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (50, 10)])
def test_tiny_shapes(shape):
    assert glp.simulate(*shape).X.sum(axis=1).min() > 0


def test_sizes_must_be_positive():
    with pytest.raises(ValueError, match="n_cells"):
        glp.simulate(0)
