"""A pass that puts a matrix together again from its blocks, to see exactly what a source reads."""

from dataclasses import dataclass

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

from glp_gpu.common.arrays import to_host
from glp_gpu.sources import open_dataset


@dataclass
class Reassembly:
    shape: tuple[int, int]
    cells: np.ndarray | None = None
    result_bytes: int = 1

    def fold(self, blocks):
        values, visits = np.zeros(self.shape), np.zeros(self.shape, int)
        for block in blocks:
            values[block.cells, block.genes] += dense(block)
            visits[block.cells, block.genes] += 1
        return {"values": values, "visits": visits, "folds": np.ones(1)}

    def merge(self, first, second):
        return {name: first[name] + second[name] for name in first}


def dense(block):
    values = to_host(block.values).astype(float)
    if block.indices is not None:
        arrays = (values, to_host(block.indices), to_host(block.pointers))
        values = sparse.csr_matrix(arrays, shape=(block.n_lines, block.width)).toarray()
    return values if block.by_cell else values.T


def reassemble(data, name="X", **options):
    with open_dataset(data) as dataset:
        source = dataset.matrix(name)
        return source.reduce(Reassembly(source.shape, **options))


def assert_reads(data, expected, name="X"):
    result = reassemble(data, name)
    np.testing.assert_array_equal(result["visits"], 1)
    expected = expected.toarray() if sparse.issparse(expected) else expected
    np.testing.assert_array_equal(result["values"], expected)


def small_atlas(n_cells=400, n_genes=300):
    """Overdispersed counts, with a few empty cells and a column of each common kind."""
    rng = np.random.default_rng(0)
    means, spread = rng.lognormal(-1.5, 1.3, n_genes), rng.uniform(0.05, 2, n_genes)
    counts = rng.poisson(rng.gamma(1 / spread, means * spread, (n_cells, n_genes)))
    counts[[7, 8, n_cells - 1]] = 0
    obs = pd.DataFrame(
        {
            "donor": pd.Categorical(rng.choice(["Ana", "Björn", "Chen", "Dev"], n_cells)),
            "plate": rng.integers(2, size=n_cells),
            "keep": rng.random(n_cells) < 0.8,
            "age": pd.array([None, *range(n_cells - 1)], dtype="Int64"),
        },
        index=[f"cell{i}" for i in range(n_cells)],
    )
    var = pd.DataFrame(
        {"symbol": [f"Sym{i}" for i in range(n_genes)]}, index=[f"ID{i}" for i in range(n_genes)]
    )
    return ad.AnnData(sparse.csr_matrix(counts, dtype=np.float32), obs=obs, var=var)
