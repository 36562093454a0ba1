"""The CUDA passes against plain NumPy, in every tiling, alignment and order of entries."""

from dataclasses import replace

import cupy
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import glp_gpu as glp
from glp_gpu.backends.contracts.passes import Fault, Summands, Term
from glp_gpu.backends.cuda import modules, passes
from glp_gpu.common.blocks import Block
from tests.support import on_gpu

PLAIN = Summands((Term.COUNTS,))
ALL_TERMS = (Term.COUNTS, Term.SQUARES, Term.NORMALIZED, Term.LOG1P)


def sums_of(block, summands=PLAIN, n_rows=1, tile_bytes=passes.TILE_BYTES):
    """The table as terms × rows × genes × 2, and the faults."""
    table = cupy.zeros((n_rows, block.shape[1], len(summands.terms), 2))
    faults = cupy.zeros(1, np.uint32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passes, "TILE_BYTES", tile_bytes)
        passes.add_sums(block, summands, table, faults)
    return np.moveaxis(table.get(), 2, 0), Fault(int(faults[0]))


def naive_sums(counts, members, scales, min_count):
    counts, members = counts.astype(float), members.astype(float)
    scaled = counts * scales[:, None]
    logged = np.log(1 + scaled)
    passing = (counts > 0) & (counts >= min_count)
    pairs = [(counts > 0, counts), (passing, counts**2), (scaled, scaled**2), (logged, logged**2)]
    return np.array([np.stack([members @ a, members @ b], -1) for a, b in pairs])


def random_counts(rng, shape, density=0.5):
    return (rng.geometric(0.02, shape) * (rng.random(shape) < density)).astype("f4")


def with_entries_moved(matrix, move):
    """`move` gives the new order of a cell's entries from their number."""
    bounds = zip(matrix.indptr[:-1], np.diff(matrix.indptr), strict=True)
    order = np.concatenate([start + move(length) for start, length in bounds]).astype(int)
    return sp.csr_array((matrix.data[order], matrix.indices[order], matrix.indptr), matrix.shape)


def shifted(array, offset):
    """The same items, in a view that starts `offset` items into its allocation and ends with it."""
    return cupy.concatenate([cupy.zeros(offset, array.dtype), array.ravel()])[offset:].reshape(
        array.shape
    )


@settings(max_examples=40)
@given(
    seed=st.integers(0, 2**32),
    layout=st.sampled_from(["sorted", "shuffled", "rolled", "csc", "dense"]),
    n_groups=st.sampled_from([1, 3]),
    tile_bytes=st.sampled_from([2000, 9000, passes.TILE_BYTES]),
    min_count=st.sampled_from([0, 2.5, 300]),
    fractions=st.booleans(),
)
def test_all_terms_from_one_read(seed, layout, n_groups, tile_bytes, min_count, fractions):
    rng = np.random.default_rng(seed)
    counts = random_counts(rng, (rng.integers(1, 40), rng.integers(1, 700)), rng.random())
    counts *= rng.choice([1, 0.25], counts.shape) if fractions else 1
    matrix = {
        "sorted": lambda: sp.csr_array(counts),
        "shuffled": lambda: with_entries_moved(sp.csr_array(counts), rng.permutation),
        "rolled": lambda: with_entries_moved(sp.csr_array(counts), lambda n: np.roll(range(n), 1)),
        "csc": lambda: sp.csc_array(counts[:, :40]),
        "dense": lambda: counts,
    }[layout]()
    counts = counts[:, : matrix.shape[1]]
    labels = rng.integers(-1, n_groups, len(counts)).astype(np.int16)
    scales = rng.lognormal(rng.normal(0, 5), 2, len(counts))
    summands = Summands(
        ALL_TERMS,
        cupy.asarray(labels),
        whole_numbers=not fractions,
        min_count=min_count,
        cell_scales=cupy.asarray(scales),
    )
    table, faults = sums_of(Block.of(on_gpu(matrix)), summands, n_groups, tile_bytes)
    expected = naive_sums(counts, labels == np.arange(n_groups)[:, None], scales, min_count)
    assert faults in Fault.UNSORTED if layout in ("shuffled", "rolled") else not faults
    np.testing.assert_array_equal(table[:2], expected[:2])
    np.testing.assert_allclose(table[2], expected[2], rtol=4e-13)
    np.testing.assert_allclose(table[3], expected[3], rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("term", [Term.PEARSON, Term.DEVIANCE])
@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_residual_terms_in_tiles_of_an_inner_block(rng, monkeypatch, term, layout):
    monkeypatch.setattr(passes, "TILE_BYTES", 500)
    matrix, tables = sp.coo_array(random_counts(rng, (30, 91))).asformat(layout), []
    arrays = {
        "labels": rng.integers(-1, 3, 35).astype(np.int16),
        "targets": np.array([[0, 0, 1], [2, -1, 3]], np.int16),
        "cell_totals": rng.uniform(100, 5000, 35),
        "shares": rng.random((2, 100)) / 50,
        "share_rows": np.array([1, 0, 0, 1], np.int16),
        "clips": np.array([3, 5, np.inf, 1]),
    }
    for device, held in (("cpu", matrix), ("gpu", on_gpu(matrix))):
        backend = glp.backends.backend_for(device)
        on_device = {name: backend.xp.asarray(array) for name, array in arrays.items()}
        tables.append(backend.xp.zeros((4, 100, 1, 2)))
        summands = Summands((term,), overdispersion=0.01, **on_device)
        faults = backend.xp.zeros(1, np.uint32)
        backend.passes.add_sums(Block.of(held, 5, 9), summands, tables[-1], faults)
    assert tables[0][:, 9:, 0, 0].any(axis=1).all()
    np.testing.assert_allclose(tables[1].get(), tables[0], rtol=1e-10, atol=1e-9)


@pytest.mark.parametrize("depth", [1e-3, 1, 1e4, 1e9])
def test_fixed_point_keeps_its_digits_and_its_carries(rng, depth, monkeypatch):
    """The larger counts make the 64-bit sums wrap around many times."""
    monkeypatch.setattr(passes, "FEWEST_SLICE_CELLS", modules.PACKED_CELLS)
    counts = np.tile(np.array([1, 2, 100, 256, 300, 359, 361, 1e6], "f4"), (1500, 1))
    scales = rng.uniform(0.95, 1.05, len(counts)) / depth
    summands = Summands((Term.COUNTS, Term.NORMALIZED), cell_scales=cupy.asarray(scales))
    table, _ = sums_of(Block.of(on_gpu(sp.csr_array(counts))), summands)
    expected = naive_sums(counts, np.ones((1, len(counts))), scales, 0)[2]
    np.testing.assert_allclose(table[1], expected, rtol=1e-13)


@pytest.mark.parametrize("types", ["f4 i4", "f8 i8", "u1 u2"])
@pytest.mark.parametrize("offsets", [(0, 0), (1, 1), (3, 3), (2, 0), (0, 3)])
def test_views_at_any_alignment_stay_within_their_arrays(rng, types, offsets):
    for shape in [(1, 1), (2, 3), (9, 150)]:
        counts = np.minimum(random_counts(rng, shape, 0.9), 255)
        matrix = sp.csr_array(counts)
        stored = zip((matrix.data, matrix.indices), types.split(), offsets, strict=True)
        arrays = [shifted(cupy.asarray(array.astype(kind)), by) for array, kind, by in stored]
        blocks = [Block(*arrays, cupy.asarray(matrix.indptr), shape, True)]
        if types == "f4 i4":
            blocks.append(Block.of(shifted(cupy.asarray(counts), offsets[0])))
        for block in blocks:
            table, faults = sums_of(block, tile_bytes=256)
            assert not faults
            np.testing.assert_array_equal(table[0, 0], np.c_[(counts > 0).sum(0), counts.sum(0)])
            totals = cupy.zeros(len(counts))
            passes.add_cell_totals(block, None, totals)
            np.testing.assert_array_equal(totals.get(), counts.sum(axis=1))


@pytest.mark.parametrize("tile_bytes", [400, passes.TILE_BYTES])
@pytest.mark.parametrize("n_genes", [40, 400])
def test_a_repeated_entry_is_found_at_any_seam(n_genes, tile_bytes):
    """Between the items of a load, lanes, turns and tiles, for teams of 4 to 32 lanes."""
    block = Block.of(on_gpu(sp.csr_array(np.ones((2, n_genes), "f4"))))
    for position in (1, 3, 4, 16, 32, 39, 64, 100, 128, 200, 256, 399):
        for source in {position - 1, 0} if position < n_genes else ():
            indices = block.indices.copy()
            indices[position] = source
            faults = sums_of(replace(block, indices=indices), tile_bytes=tile_bytes)[1]
            assert faults == Fault.UNSORTED | Fault.DUPLICATES, (position, source)


@given(
    seed=st.integers(0, 2**32),
    array=st.sampled_from(["indices", "pointers"]),
    wrong=st.sampled_from([-(2**63), -(2**32), -1, 10**6, 2**32, 2**63 - 1]),
)
def test_corrupt_structure_is_found_in_any_tile(seed, array, wrong):
    rng = np.random.default_rng(seed)
    matrix = sp.csr_array(random_counts(rng, (5, 200)).astype(float))
    arrays = {"indices": matrix.indices.astype("i8"), "pointers": matrix.indptr.astype("i8")}
    arrays[array][rng.integers(len(arrays[array]))] = wrong
    block = Block(*map(cupy.asarray, (matrix.data, *arrays.values())), matrix.shape, True)
    faults = sums_of(block, tile_bytes=256)[1]
    assert (Fault.BAD_INDEX if array == "indices" else Fault.BAD_POINTER) in faults


def test_entries_past_the_range_of_an_int(rng):
    """Only the last pages of the arrays are ever touched."""
    counts = np.minimum(random_counts(rng, (6, 200)), 255)
    matrix, start = sp.csr_array(counts), 2**31 - 301
    values, indices = (cupy.zeros(start + matrix.nnz, kind) for kind in ("u1", "u2"))
    values[start:], indices[start:] = cupy.asarray(matrix.data), cupy.asarray(matrix.indices)
    block = Block(values, indices, cupy.asarray(matrix.indptr + np.int64(start)), (6, 200), True)
    table, faults = sums_of(block, tile_bytes=256)
    assert not faults
    np.testing.assert_array_equal(table[0, 0], np.c_[(counts > 0).sum(0), counts.sum(0)])


def test_many_short_cells_in_many_groups(rng):
    counts, labels = random_counts(rng, (3000, 60), 0.2), rng.integers(-1, 128, 3000)
    summands = Summands((Term.COUNTS,), cupy.asarray(labels.astype(np.int16)))
    table, _ = sums_of(Block.of(on_gpu(sp.csr_array(counts))), summands, 128)
    members = labels == np.arange(128)[:, None]
    np.testing.assert_array_equal(table[0], naive_sums(counts, members, np.ones(3000), 0)[0])


@pytest.mark.parametrize(
    ("options", "reads"),
    [
        ({}, ["sum_cells"]),
        ({"check_values": False}, ["sum_cells"]),
        ({"mask_obs": np.arange(400) % 2 == 0}, ["sum_cells"]),
        ({"flavor": "seurat"}, ["total_cells", "sum_cells"]),
        ({"flavor": "seurat_v3"}, ["sum_cells", "find_above"]),
    ],
)
def test_how_often_the_matrix_is_read(adata, monkeypatch, options, reads):
    names = []

    def launch(file, name, *configuration, **arguments):
        names.append(name.partition("<")[0])
        assert arguments.get("cells") is None, "one group needs no sorting"
        modules.launch(file, name, *configuration, **arguments)

    monkeypatch.setattr(passes, "launch", launch)
    glp.select(on_gpu(adata.X), n_top_genes=50, **options)
    assert [name for name in names if name != "find_duplicates"] == reads


@pytest.mark.parametrize("flavor", ["glp", "seurat", "seurat_v3"])
def test_real_data_gives_the_genes_of_the_cpu(real_data, monkeypatch, flavor):
    monkeypatch.setattr(passes, "TILE_BYTES", 64 << 10)
    on_host = real_data("pbmc3k")
    on_device = on_host.copy()
    on_device.X = on_gpu(on_host.X.astype(np.float32))
    for adata in (on_host, on_device):
        glp.highly_variable_genes(adata, flavor, n_top_genes=2000)
    assert on_device.uns["hvg"]["device"] == "gpu"
    assert on_device.var["highly_variable"].sum() == 2000
    for column in ("highly_variable", "highly_variable_rank"):
        np.testing.assert_array_equal(on_device.var[column], on_host.var[column])
    np.testing.assert_allclose(on_device.var["hvg_score"], on_host.var["hvg_score"], atol=1e-8)
