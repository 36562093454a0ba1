"""Streaming from h5ad and zarr, and from AnnData objects that stay on disk."""

import errno
import shutil
import subprocess
import sys
import tracemalloc
from collections import deque
from functools import partial

import anndata as ad
import h5py
import hdf5plugin
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import sparse

import glp_gpu as glp
from glp_gpu.sources import open_dataset
from glp_gpu.sources.files import hdf5, stored_array, streamed
from glp_gpu.sources.files.hdf5_names import fingerprint
from glp_gpu.sources.files.zarr_folder import FolderArray
from tests.reassembly import Reassembly, assert_reads, reassemble, small_atlas

LAYOUTS = {"csr": sparse.csr_matrix, "csc": sparse.csc_matrix, "dense": lambda x: x.toarray()}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(streamed, "BLOCK_VALUES", 3000)
    monkeypatch.setattr(hdf5, "TASK_BYTES", 3000)
    monkeypatch.setattr(stored_array, "TASK_BYTES", 3000)


@pytest.fixture
def atlas():
    return small_atlas()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "atlas.h5ad"


def rewrite(path, name, values=None, **options):
    """Store an array of an h5ad file anew, with other values or storage options."""
    with h5py.File(path, "r+") as file:
        values, attributes = file[name][...] if values is None else values, dict(file[name].attrs)
        del file[name]
        file.create_dataset(name, data=values, **options).attrs.update(attributes)


def write_zarr(adata, path, version=3, chunk=1500):
    options = {"chunks": (chunk,)} if sparse.issparse(adata.X) else {"chunks": (64, 50)}
    root = zarr.open_group(path, mode="w", zarr_format=version)
    unsharded = {"auto_shard_zarr_v3": False} if hasattr(ad.settings, "auto_shard_zarr_v3") else {}
    with ad.settings.override(zarr_write_format=version, **unsharded):
        ad.io.write_elem(root, "X", adata.X, dataset_kwargs=options)
        ad.io.write_elem(root, "obs", adata.obs)
        ad.io.write_elem(root, "var", adata.var)
    return path


@pytest.mark.parametrize("compression", [None, "gzip", "lzf"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_h5ad_as_anndata_writes_it(atlas, path, layout, compression):
    atlas.X = LAYOUTS[layout](atlas.X)
    atlas.write_h5ad(path, compression=compression)
    assert_reads(path, atlas.X)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"chunks": (7,)},
        {"chunks": (10_000,), "compression": "gzip"},
        {"chunks": (999,), "compression": "gzip", "shuffle": True},
        {"chunks": (999,), "compression": "lzf", "shuffle": True},
        {"chunks": (4,), "compression": "lzf"},  # Too short to shrink: the filter is skipped.
        {"chunks": (999,), "compression": "gzip", "fletcher32": True},
        {"chunks": (999,), "dtype": ">i4"},
        {"dtype": "uint16"},
    ],
    ids=str,
)
def test_sparse_storage_options(atlas, path, options):
    atlas.write_h5ad(path)
    rewrite(path, "X/data", **options)
    rewrite(path, "X/indices", **options)
    assert_reads(path, atlas.X)


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("chunks", [(3, 300), (7, 41), (400, 1), (150, 130)])
def test_dense_chunk_shapes(atlas, path, chunks, compression):
    atlas.X = atlas.X.toarray()
    atlas.write_h5ad(path)
    rewrite(path, "X", chunks=chunks, compression=compression)
    assert_reads(path, atlas.X)
    with open_dataset(path) as dataset:
        source = dataset.matrix("X")
        assert source.whole_cells == all(genes == slice(0, 300) for _, genes in source.tiles)


def test_dense_chunks_that_were_never_written_are_zeros(path):
    with h5py.File(path, "w") as file:
        array = file.create_dataset("X", (50, 40), "f4", chunks=(10, 10), compression="gzip")
        array[12, 31] = 5
        assert_reads(array, array[...])


@pytest.mark.parametrize("packing", ["folder", "zip", "zipped folder"])
@pytest.mark.parametrize(("layout", "version"), [("csr", 2), ("csr", 3), ("csc", 3), ("dense", 2)])
def test_zarr(atlas, tmp_path, layout, version, packing):
    atlas.X = LAYOUTS[layout](atlas.X)
    store = write_zarr(atlas, tmp_path / "atlas.zarr", version)
    if packing != "folder":
        folders = (store,) if packing == "zip" else (tmp_path, store.name)
        store = shutil.make_archive(tmp_path / "packed", "zip", *folders)
    assert_reads(store, atlas.X)


ZARR_STORAGE = {
    "zstd": ({}, True),
    "plain": ({"compressors": None}, True),
    "blosc": ({"compressors": zarr.codecs.BloscCodec(shuffle="bitshuffle")}, True),
    "gzip": ({"compressors": zarr.codecs.GzipCodec()}, True),
    "shards": ({"shards": (150, 120)}, True),
    "fill value": ({"shards": (150, 120), "fill_value": 1}, True),
    "version 2": ({"zarr_format": 2}, True),
    "version 2, big-endian": ({"zarr_format": 2, "dtype": ">i2"}, True),
    "version 2, Fortran order": ({"zarr_format": 2, "order": "F"}, False),
    "big-endian": ({"serializer": zarr.codecs.BytesCodec(endian="big")}, False),
    "big-endian in memory": ({"dtype": ">i2"}, False),
    "transposed": ({"filters": zarr.codecs.TransposeCodec(order=(1, 0))}, False),
    "checksum": ({"compressors": zarr.codecs.Crc32cCodec()}, False),
    "index first": ({"shards": {"shape": (150, 120), "index_location": "start"}}, False),
}


@pytest.mark.parametrize(("options", "is_direct"), ZARR_STORAGE.values(), ids=ZARR_STORAGE)
def test_zarr_storage_options(atlas, tmp_path, options, is_direct):
    options = {"shape": atlas.shape, "chunks": (50, 60), "dtype": "f4", **options}
    array = zarr.create_array(tmp_path / "counts.zarr", **options)
    array[:200] = atlas.X[:200].toarray()
    assert_reads(array, array[...])
    assert isinstance(open_dataset(array).matrix("X").array, FolderArray) == is_direct


def test_a_truncated_shard(atlas, tmp_path):
    array = zarr.create_array(
        tmp_path, shape=atlas.shape, dtype="f4", chunks=(50, 60), shards=(200, 300)
    )
    array[...] = atlas.X.toarray()
    shard = tmp_path / "c" / "1" / "0"
    shard.write_bytes(shard.read_bytes()[:-1000])
    with pytest.raises(ValueError, match="corrupt or truncated"):
        reassemble(array)


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_matrices_and_tables_match_anndata(atlas, tmp_path, kind):
    atlas.raw = atlas
    atlas = atlas[:, 20:120].copy()
    atlas.layers["counts"] = 2 * atlas.X
    file = tmp_path / f"atlas.{kind}"
    getattr(atlas, f"write_{kind}")(file)
    assert_reads(file, atlas.layers["counts"], "layers/counts")
    assert_reads(file, atlas.raw.X, "raw/X")
    with open_dataset(file) as dataset:
        assert dataset.matrix_names == ["X", "layers/counts", "raw/X"]
        assert list(dataset.names("raw/var")) == list(atlas.raw.var_names)
        for table, frame in {"obs": atlas.obs, "var": atlas.var}.items():
            assert list(dataset.names(table)) == list(frame.index)
            assert dataset.columns(table) == list(frame)
            for name in frame:
                assert dataset.column(table, name).tolist() == frame[name].tolist()
        with pytest.raises(KeyError, match="'donor', 'plate'"):
            dataset.column("obs", "batch")


def test_blocks_without_wanted_cells_are_not_read(atlas, path):
    atlas.write_h5ad(path)
    cells = np.isin(np.arange(400), [3, 250])
    result = reassemble(path, cells=cells)
    assert 2 <= result["visits"][:, 0].sum() < 150
    np.testing.assert_array_equal(result["values"][cells], atlas.X[cells].toarray())


def test_memory_does_not_grow_with_the_file(path):
    class Count(Reassembly):
        def fold(self, blocks):
            return {"stored": sum(block.values.size for block in blocks)}

    ad.AnnData(sparse.csr_matrix(np.ones((4000, 500), np.float32))).write_h5ad(path)
    with open_dataset(path) as dataset:
        source = dataset.matrix("X")
        tracemalloc.start()
        result = source.reduce(Count(source.shape))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert result["stored"] == 2_000_000
    assert peak < path.stat().st_size / 10


VIEWS = {
    "all": np.s_[:, :],
    "slice": np.s_[50:300:3, 10:200],
    "mask": np.s_[np.arange(400) % 3 > 0, np.arange(300) % 5 > 0],
    "shuffled genes": np.s_[:, np.random.default_rng(0).permutation(300)[:90]],
    "shuffled cells": np.s_[np.random.default_rng(0).permutation(400)[:150], :],
    "repeats": np.s_[[5, 5, 6, 390, 4], :],
}


@pytest.mark.parametrize("backed", [None, "r"])
@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.filterwarnings("ignore:Observation names are not unique")
def test_views(atlas, path, layout, view, backed):
    counts, (cells, genes) = atlas.X.toarray(), VIEWS[view]
    atlas.X = LAYOUTS[layout](atlas.X)
    atlas.raw, atlas.layers["counts"] = atlas, atlas.X
    atlas.write_h5ad(path)
    adata = ad.read_h5ad(path, backed=backed)[cells, genes]
    assert_reads(adata, counts[cells][:, genes])
    assert_reads(adata, counts[cells][:, genes], "layers/counts")
    assert_reads(adata, counts[cells], "raw/X")


def test_a_backed_view_is_not_loaded(atlas, path, monkeypatch):
    atlas.write_h5ad(path)
    view = ad.read_h5ad(path, backed="r")[::2]
    monkeypatch.setattr(type(view._adata_ref.X), "__getitem__", None)
    assert_reads(view, atlas.X[::2])


def test_a_backed_object_keeps_its_own_tables_and_its_file(atlas, path):
    atlas.write_h5ad(path)
    adata = ad.read_h5ad(path, backed="r+")
    adata.obs["new"] = 1
    adata.X.group["data"][0] = atlas.X.data[0] = 99
    assert_reads(adata, atlas.X)
    assert open_dataset(adata).column("obs", "new").sum() == 400
    assert adata.file.is_open
    adata.file.close()
    assert_reads(adata, atlas.X)


def test_stored_arrays_as_the_matrix(atlas, path, tmp_path):
    atlas.layers["dense"] = atlas.X.toarray()
    atlas.write_h5ad(path)
    atlas.write_zarr(tmp_path / "atlas.zarr")
    with h5py.File(path) as file:
        for root in (zarr.open_group(tmp_path / "atlas.zarr", mode="r"), file):
            matrix = ad.io.sparse_dataset(root["X"])
            assert_reads(matrix, atlas.X)
            assert_reads(root["layers/dense"], atlas.X)
            assert_reads(ad.AnnData(matrix)[5:90], atlas.X[5:90])
    with pytest.raises(ValueError, match="closed"):
        open_dataset(matrix)


@pytest.mark.parametrize("dtype", ["float32", "Int64", pd.SparseDtype("float32", 0)], ids=str)
def test_data_frames(atlas, dtype):
    frame = atlas[:, :20].to_df().astype(dtype)
    assert_reads(frame, atlas.X[:, :20])
    assert list(open_dataset(frame).names("var")) == list(frame.columns)


def test_other_objects_are_refused(atlas):
    with pytest.raises(ValueError, match="but got a dict"):
        open_dataset({})
    with pytest.raises(ValueError, match="the column 'cell'"):
        open_dataset(atlas.to_df().reset_index(names="cell"))


@pytest.mark.parametrize("flavor", ["glp", "seurat_v3", "pearson_residuals"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_files_select_as_memory_does(atlas, path, tmp_path, layout, flavor):
    options = {"flavor": flavor, "n_top_genes": 40, "batch_key": "plate", "mask_obs": "keep"}
    options["stability"] = glp.Stability(n_draws=6)
    expected = glp.select(atlas, **options)
    atlas.X = LAYOUTS[layout](atlas.X)
    atlas.write_h5ad(path, compression="gzip")
    for data in (path, ad.read_h5ad(path, backed="r"), write_zarr(atlas, tmp_path / "atlas.zarr")):
        selection = glp.select(data, **options)
        np.testing.assert_array_equal(selection.top, expected.top)
        pd.testing.assert_frame_equal(selection.genes, expected.genes, rtol=1e-9)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_file_streams_through_the_gpu(atlas, path, layout):
    atlas = atlas[:120].copy()
    options = {"n_top_genes": 40, "batch_key": "plate"}
    expected = glp.select(atlas, **options)
    atlas.X = LAYOUTS[layout](atlas.X)
    atlas.write_h5ad(path, compression="gzip")
    selection = glp.select(path, device="gpu", **options)
    assert selection.params["device"] == "gpu"
    np.testing.assert_array_equal(selection.top, expected.top)


def test_a_missing_layer_lists_those_that_exist(atlas, path):
    atlas.layers["spliced"] = atlas.X
    atlas.write_h5ad(path)
    with pytest.raises(KeyError, match="spliced"):
        glp.select(path, layer="counts")


@pytest.mark.parametrize("compression", [None, "gzip", "lzf"])
def test_whole_chunks_of_stored_zeros_are_no_damage(atlas, path, compression):
    atlas.X.data[:10_000] = 0
    atlas.write_h5ad(path)
    rewrite(path, "X/data", chunks=(2000,), compression=compression)
    assert_reads(path, atlas.X)


@pytest.mark.parametrize("compression", [None, "gzip", "lzf"])
def test_an_h5ad_chunk_that_was_never_written(atlas, path, compression):
    atlas.write_h5ad(path)
    with h5py.File(path, "r+") as file:
        del file["X/data"]
        options = {"chunks": (2000,), "compression": compression}
        file.create_dataset("X/data", (atlas.X.nnz,), "f4", **options)[2000:] = atlas.X.data[2000:]
    with pytest.raises(ValueError, match="chunk of /X/data is missing"):
        reassemble(path)


@pytest.mark.parametrize(
    "options",
    [
        {"config": {"write_empty_chunks": True}},
        {"config": {"write_empty_chunks": True}, "compressors": zarr.codecs.Crc32cCodec()},
        {"shards": (6000,)},
    ],
    ids=["direct", "through zarr", "in a shard"],
)
def test_zarr_chunks_of_stored_zeros_are_no_damage(atlas, tmp_path, options):
    atlas.X.data[:4000] = 0
    store = write_zarr(atlas, tmp_path / "atlas.zarr")
    options = {"shape": (atlas.X.nnz,), "dtype": "f4", "chunks": (1500,), **options}
    zarr.create_array(store / "X/data", overwrite=True, **options)[...] = atlas.X.data
    assert_reads(store, atlas.X)


def test_a_lost_first_chunk_of_pointers(atlas, tmp_path):
    store = write_zarr(atlas, tmp_path / "atlas.zarr", chunk=200)
    (store / "X/indptr/c/0").unlink()
    with pytest.raises(ValueError, match="chunk of /X/indptr is missing"):
        reassemble(store)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("maxshape", [(400, None), (None, 300), (None, None), (500, 350)])
def test_dense_arrays_that_can_grow(atlas, path, maxshape, libver):
    with h5py.File(path, "w", libver=libver) as file:
        array = file.create_dataset("X", data=atlas.X.toarray(), chunks=(64, 64), maxshape=maxshape)
        assert_reads(array, atlas.X)


def test_plugin_filters_need_no_import_by_the_user(atlas, tmp_path):
    for name, options in {"zstd": hdf5plugin.Zstd(), "blosc": hdf5plugin.Blosc()}.items():
        atlas.write_h5ad(tmp_path / f"{name}.h5ad")
        for array in ("X/data", "X/indices", "X/indptr", "obs/plate"):
            rewrite(tmp_path / f"{name}.h5ad", array, **options)
        assert_reads(tmp_path / f"{name}.h5ad", atlas.X)
    script = (
        "import sys; from glp_gpu.sources import open_dataset; data = open_dataset(sys.argv[1]);"
        "print(data.column('obs', 'plate').sum(), data.matrix('X').first_values().sum())"
    )
    found = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "zstd.h5ad"], text=True
    )
    assert list(map(float, found.split())) == [atlas.obs["plate"].sum(), atlas.X.sum()]


@pytest.mark.parametrize("number", [errno.ENOLCK, 524, errno.EAGAIN])
def test_a_file_system_without_locks_is_not_another_writer(atlas, path, monkeypatch, number):
    atlas.write_h5ad(path)
    init = h5py.File.__init__

    def refusing_locks(self, name, *arguments, locking=None, **options):
        if name == path and locking is not False:
            raise OSError(number, f"Unable to open file (unable to lock file, errno = {number})")
        init(self, name, *arguments, locking=locking, **options)

    monkeypatch.setattr(h5py.File, "__init__", refusing_locks)
    if number == errno.EAGAIN:
        with pytest.raises(ValueError, match="another program has it open for writing"):
            open_dataset(path)
    else:
        assert_reads(path, atlas.X)


def test_a_raw_var_as_seuratdisk_writes_it(atlas, path):
    atlas.raw = atlas
    atlas.write_h5ad(path)
    with h5py.File(path, "r+") as file:
        file["raw/var"].attrs.clear()
        file["raw/var"].attrs["_index"] = ["_index"]
    with open_dataset(path) as dataset:
        assert list(dataset.names("raw/var")) == list(atlas.var_names)
    assert_reads(path, atlas.X, "raw/X")


@pytest.mark.parametrize("text", ["S12", "U12"])
def test_zarr_tables_as_record_arrays(atlas, tmp_path, text):
    store = write_zarr(atlas, tmp_path / "atlas.zarr", version=2)
    root, donors = zarr.open_group(store), atlas.obs["donor"].cat
    tables = {
        "obs": np.rec.fromarrays(
            [np.array(atlas.obs_names, text), donors.codes], names="index,donor"
        ),
        "var": np.rec.fromarrays([np.array(atlas.var_names, text)], names="index"),
        "uns/donor_categories": np.array(donors.categories, "U8"),
    }
    for name, records in tables.items():
        root.create_array(name, data=np.asarray(records), overwrite=True)
    assert_reads(store, atlas.X)
    with open_dataset(store) as dataset:
        assert list(dataset.names("var")) == list(atlas.var_names)
        assert list(dataset.table("obs")["donor"].items()) == list(atlas.obs["donor"].items())


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_varm(atlas, tmp_path, kind):
    atlas.varm["presence"] = pd.DataFrame({"a": np.arange(300) % 2 > 0}, atlas.var_names)
    getattr(atlas, f"write_{kind}")(tmp_path / f"atlas.{kind}")
    with open_dataset(tmp_path / f"atlas.{kind}") as dataset:
        assert list(dataset.varm("presence")["a"].items()) == list(
            atlas.varm["presence"]["a"].items()
        )
        with pytest.raises(KeyError, match="'presence'"):
            dataset.varm("measured")


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_names_have_the_same_key_only_if_they_are_the_same(path, compression):
    def key(names, n_cells=3):
        var = pd.DataFrame(index=names)
        adata = ad.AnnData(sparse.csr_matrix((n_cells, len(names))), var=var)
        adata.write_h5ad(path, compression=compression)
        with open_dataset(path) as dataset:
            return dataset.names_key("var")

    names = [f"gène{i}" for i in range(9000)]
    assert key(names) == key(names, n_cells=700) is not None
    others = [names[::-1], names[:-1], [*names[:-1], "gène899x"], ["gène", "0gène1", *names[2:]]]
    assert len({key(each) for each in [names, *others]} - {None}) == 5


@pytest.mark.parametrize(
    "options", [{"shuffle": True, "compression": "gzip"}, {"compression": "lzf"}]
)
@pytest.mark.parametrize("names", [["A", "", "C"], ["A", "B" * 5000, "C"]], ids=["empty", "long"])
def test_unusual_names_have_no_key_or_their_own(path, names, options):
    keys = []
    with h5py.File(path, "w") as file:
        for name, values in {"forward": names, "backward": names[::-1]}.items():
            keys.append(fingerprint(file.create_dataset(name, data=values, **options)))
    assert keys[0] is None or keys[0] != keys[1]


def test_spare_memory_is_used_again_only_when_no_view_is_left(monkeypatch):
    monkeypatch.setattr(stored_array, "_spare", deque(maxlen=6))
    take = partial(stored_array.spare_array, 100_000, np.dtype("f4"))
    view = take()[10:].reshape(-1, 10)
    address = view.ctypes.data - 40
    other = take()
    assert not np.shares_memory(view, other)
    del view
    assert take().ctypes.data == address


def test_a_truncated_h5ad(atlas, path):
    atlas.write_h5ad(path)
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(ValueError, match=r"atlas\.h5ad.*truncated"):
        reassemble(path)


@pytest.mark.parametrize("compression", ["gzip", "lzf"])
def test_a_corrupt_h5ad_chunk(atlas, path, compression):
    atlas.write_h5ad(path)
    rewrite(path, "X/data", chunks=(2000,), compression=compression)
    with h5py.File(path) as file:
        offset = file["X/data"].id.get_chunk_info(5).byte_offset
    with path.open("r+b") as file:
        file.seek(offset + 10)
        file.write(b"\xff" * 50)
    with pytest.raises(ValueError, match=r"atlas\.h5ad.*chunk of /X/data is corrupt"):
        reassemble(path)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("X/indptr", lambda pointers: pointers[::-1], "indptr"),
        ("X/data", lambda values: values[:-9], "indptr"),
        ("X/data", lambda values: values.astype("S4"), "real numbers"),
        ("var/_index", lambda names: names[:-1], "X has 300 genes, but var/_index has 299"),
    ],
)
def test_inconsistent_h5ad(atlas, path, name, change, cause):
    atlas.var_names = atlas.var_names.astype(object)
    atlas.obs_names = atlas.obs_names.astype(object)
    with ad.settings.override(allow_write_nullable_strings=False):
        atlas.write_h5ad(path)
    with h5py.File(path) as file:
        values = change(file[name][...])
    rewrite(path, name, values)
    with pytest.raises(ValueError, match=rf"atlas\.h5ad.*{cause}"):
        glp.select(path)


def test_an_index_out_of_range_in_a_view(atlas, path):
    atlas.X.indices[100] = 300
    atlas.write_h5ad(path)
    with pytest.raises(ValueError, match="out of range"):
        reassemble(ad.read_h5ad(path, backed="r")[:, ::2])


@pytest.mark.parametrize("array", ["data", "indices"])
def test_damaged_zarr_chunks(atlas, tmp_path, array):
    store = write_zarr(atlas, tmp_path / "atlas.zarr")
    chunk = store / "X" / array / "c" / "4"
    chunk.write_bytes(chunk.read_bytes()[:100])
    with pytest.raises(ValueError, match=rf"atlas\.zarr.*chunk of /X/{array} .*corrupt"):
        reassemble(store)
    chunk.unlink()
    with pytest.raises(ValueError, match=rf"atlas\.zarr.*chunk of /X/{array} is missing"):
        reassemble(store)


def test_a_truncated_zip(atlas, tmp_path):
    shutil.make_archive(tmp_path / "atlas", "zip", write_zarr(atlas, tmp_path / "atlas.zarr"))
    archive = tmp_path / "atlas.zip"
    archive.write_bytes(archive.read_bytes()[:-3000])
    with pytest.raises(ValueError, match=r"atlas\.zip.*truncated"):
        open_dataset(archive)


def test_a_refused_file_is_closed_again(path):
    with h5py.File(path, "w") as file:
        file["matrix"] = np.ones((2, 2))
    with pytest.raises(ValueError, match="as an AnnData"):
        open_dataset(path)
    h5py.File(path, "w").close()


def test_an_h5ad_is_read_without_the_slow_imports(atlas, path):
    atlas.write_h5ad(path, compression="gzip")
    script = (
        "import sys, glp_gpu; glp_gpu.select(sys.argv[1], n_top_genes=9, batch_key='plate');"
        "print(*{'anndata', 'dask', 'zarr', 'scanpy', 'cupy', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True).strip() == ""
