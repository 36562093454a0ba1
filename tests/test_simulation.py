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


def test_the_seed_alone_decides(tmp_path):
    expected = glp.simulate(900, 800, seed=5)
    assert (glp.simulate(900, 800, seed=5, device="gpu").X.get() != expected.X).nnz == 0
    assert (glp.simulate(900, 800, seed=6).X != expected.X).nnz > 0
    glp.write_simulation(tmp_path / "a.h5ad", 900, 800, seed=5, compression="gzip")
    written = anndata.read_h5ad(tmp_path / "a.h5ad")
    assert (written.X != expected.X).nnz == 0
    assert written.obs["cell_type"].tolist() == expected.obs["cell_type"].tolist()


@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (50, 10)])
def test_tiny_shapes(shape):
    assert glp.simulate(*shape).X.sum(axis=1).min() > 0


def test_sizes_must_be_positive():
    with pytest.raises(ValueError, match="n_cells"):
        glp.simulate(0)
