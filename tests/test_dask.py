"""Dask arrays on threads and on a real cluster of processes, and files read by its workers."""

import io
import os
import pickle
import threading
from collections import Counter
from types import SimpleNamespace

import anndata as ad
import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_task_stream, wait
from scipy import sparse

import glp_gpu as glp
from glp_gpu.cli import main
from glp_gpu.common.arrays import is_on_gpu
from glp_gpu.sources import open_dataset
from glp_gpu.sources.dask import devices
from glp_gpu.sources.dask.cluster import ClusterFile
from glp_gpu.sources.dask.graph import chunks_of, graph_of
from glp_gpu.sources.files import streamed
from tests import emulator
from tests.reassembly import Reassembly, assert_reads, reassemble, small_atlas
from tests.support import on_gpu, use_threads

ATLAS = small_atlas()
COUNTS = ATLAS.X.toarray()
OPTIONS = {"n_top_genes": 40, "batch_key": "plate", "stability": glp.Stability(n_draws=6)}
CHUNKINGS = {
    "cells": (37, -1),
    "genes": (-1, 70),
    "tiles": (150, 110),
    "one": (-1, -1),
    "ragged": ((0, 1, 250, 0, 149), (300,)),
}


def lazy(chunks, convert=sparse.csr_matrix):
    return da.from_array(COUNTS, chunks=chunks).map_blocks(convert, meta=convert(COUNTS[:0, :0]))


def assert_selects_as_memory_does(data, **options):
    if isinstance(data, da.Array):
        data = ad.AnnData(data, obs=ATLAS.obs, var=ATLAS.var)
    selection = glp.select(data, **OPTIONS, **options)
    expected = glp.select(ATLAS, **OPTIONS, **options)
    np.testing.assert_array_equal(selection.top, expected.top)
    pd.testing.assert_frame_equal(selection.genes, expected.genes, rtol=1e-9)


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    # An idle worker that steals a task takes its chunks along, which one test rules out.
    no_stealing = dask.config.set({"distributed.scheduler.work-stealing": False})
    with no_stealing, LocalCluster(n_workers=2, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=60)
        yield client


@pytest.mark.parametrize("convert", [sparse.csr_matrix, sparse.csc_matrix, np.asarray])
@pytest.mark.parametrize("chunking", CHUNKINGS)
def test_any_chunking(chunking, convert):
    assert_reads(lazy(CHUNKINGS[chunking], convert), COUNTS)


@pytest.mark.parametrize("flavor", ["glp", "seurat_v3", "pearson_residuals"])
@pytest.mark.parametrize("chunking", ["cells", "tiles", "ragged"])
def test_threads_select_as_memory_does(chunking, flavor):
    assert_selects_as_memory_does(lazy(CHUNKINGS[chunking]), flavor=flavor)


def test_graphs_whose_chunks_share_their_inputs():
    array = da.from_array(COUNTS, chunks=(60, 100))
    assert_reads(array, COUNTS)
    assert_reads(array.persist(), COUNTS)
    assert_reads((array + 1).rechunk((130, -1)), COUNTS + 1)
    assert_reads(da.concatenate([array + 1, array + 1]), np.vstack([COUNTS, COUNTS]) + 1)
    assert_reads(array - array.min(axis=0) + array.max(), COUNTS + COUNTS.max())


def test_each_chunk_is_computed_once():
    calls = Counter()

    def load(block_id=None):
        calls[block_id] += 1
        return ATLAS.X[20 * block_id[0] : 20 * block_id[0] + 20]

    array = da.map_blocks(load, chunks=((20,) * 20, (300,)), meta=ATLAS.X[:0, :0])
    assert_selects_as_memory_does(array)
    assert list(calls.values()) == [1] * 20


def test_one_task_folds_many_chunks(monkeypatch):
    use_threads(monkeypatch, 2)
    for array in (lazy((4, -1)), lazy((4, -1)).persist()):
        assert reassemble(array, result_bytes=1 << 20)["folds"] == 2


@pytest.mark.parametrize("wanted", [[], [100]])
def test_chunks_without_wanted_cells_are_left_out(wanted):
    result = reassemble(lazy((40, -1)), cells=np.isin(np.arange(400), wanted))
    assert result["visits"][:, 0].sum() == 40 * len(wanted)


def test_unknown_and_wrong_chunk_sizes_are_refused():
    array = da.from_array(COUNTS, chunks=(100, -1))
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        open_dataset(array[array[:, 0] > 0])
    with pytest.raises(ValueError, match="not what the array's `chunks` say"):
        reassemble(array.map_blocks(lambda chunk: chunk[1:], meta=COUNTS[:0, :0]))


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_read_lazy(tmp_path, kind):
    atlas, path = ATLAS.copy(), tmp_path / f"atlas.{kind}"
    atlas.layers["counts"], atlas.raw = atlas.X, atlas
    getattr(atlas, f"write_{kind}")(path)
    adata = ad.experimental.read_lazy(path)
    assert_reads(adata[10:200, ::2], COUNTS[10:200, ::2])
    assert open_dataset(adata).column("obs", "donor").tolist() == ATLAS.obs["donor"].tolist()
    assert_selects_as_memory_does(adata, mask_obs="keep")
    assert_reads(adata, COUNTS, "layers/counts")
    assert_reads(adata[10:200, ::2], COUNTS[10:200], "raw/X")
    expected = glp.select(ATLAS, n_top_genes=40).top
    np.testing.assert_array_equal(glp.select(adata, n_top_genes=40, use_raw=True).top, expected)


@pytest.mark.parametrize("chunking", ["cells", "tiles"])
def test_a_cluster_selects_as_memory_does(client, chunking):
    assert_selects_as_memory_does(lazy(CHUNKINGS[chunking]))


@pytest.mark.parametrize("scheduler", ["threads", "cluster"])
@pytest.mark.parametrize(
    ("convert", "device"),
    [(sparse.csr_matrix, "auto"), (np.asarray, "auto"), (sparse.csr_matrix, "gpu")],
    ids=["cupyx chunks", "CuPy chunks", "host chunks"],
)
def test_on_the_gpu(request, scheduler, convert, device):
    if scheduler == "cluster":
        request.getfixturevalue("client").run(emulator.install)
    array = lazy((150, -1), convert)
    if device == "auto":
        array = array.map_blocks(on_gpu, meta=on_gpu(array._meta))
    selection = glp.select(array, n_top_genes=40, device=device)
    assert selection.params["device"] == "gpu"
    np.testing.assert_array_equal(selection.top, glp.select(ATLAS, n_top_genes=40).top)


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize("chunks", [(37, -1), (-1, 70), (150, 110)])
def test_chunks_cut_from_a_sparse_matrix(layout, chunks):
    assert_reads(da.from_array(ATLAS.X.asformat(layout), chunks, asarray=False), COUNTS)


def test_dasks_task_spec_getter_and_dask_optimize_let_us_read_slices_in_place():
    graph = graph_of(array := da.from_array(ATLAS.X, (150, -1), asarray=False))
    chunk = chunks_of(array, graph)[1]
    block = chunk.block(dict.fromkeys(chunk.needs, ATLAS.X))
    assert np.shares_memory(block.values, ATLAS.X.data)
    assert block.cells == slice(150, 300)


@pytest.mark.parametrize("flavor", ["seurat_v3", "pearson_residuals", "glp_neighbors"])
def test_no_task_graph_holds_a_gpu_array(flavor):
    class HostOnly(pickle.Pickler):
        def persistent_id(self, value):
            assert not is_on_gpu(value)

    def scheduler(graph, keys, **options):
        graph = dict(graph.__dask_graph__() if hasattr(graph, "__dask_graph__") else graph)
        ours = [node for key, node in graph.items() if str(key).startswith("glp_pass")]
        HostOnly(io.BytesIO()).dump(ours)
        seen.extend(ours)
        return dask.get(graph, keys)

    seen = []
    with dask.config.set(scheduler=scheduler):
        glp.select(
            lazy((150, -1)), flavor, n_top_genes=40, device="gpu", stability=glp.Stability(2)
        )
    assert len(seen) > 2


def test_threads_work_on_the_chunks_gpu_or_the_callers_after_its_stream(monkeypatch):
    """With a stand-in for a node of four GPUs."""
    import cupy

    events, current = [], threading.local()

    class Device:
        def __init__(self, number=None):
            self.id = getattr(current, "id", 0) if number is None else number

        def __enter__(self):
            self.before, current.id = getattr(current, "id", 0), self.id

        def __exit__(self, *exception):
            current.id = self.before

    class Watched(Reassembly):
        def fold(self, blocks):
            return super().fold(events.append((b.first_cell, Device().id)) or b for b in blocks)

    stream = SimpleNamespace(ptr=7, synchronize=lambda: events.append("waited"))
    host, held = lazy((150, -1)), lazy((150, -1), np.asarray)
    held = held.map_blocks(on_gpu, meta=on_gpu(held._meta))
    monkeypatch.setattr(
        devices,
        "sys",
        SimpleNamespace(
            modules={
                "cupy": SimpleNamespace(
                    cuda=SimpleNamespace(
                        Device=Device,
                        get_current_stream=lambda: stream,
                        is_available=cupy.cuda.is_available,
                    )
                )
            }
        ),
    )
    monkeypatch.setattr(devices, "device_id", lambda values: 1 if len(values) == 150 else 2)
    for array, expected in ((host, [3, 3, 3]), (held, [1, 1, 2])):
        events.clear()
        with Device(3):
            result = open_dataset(array).matrix("X").reduce(Watched(COUNTS.shape))
        np.testing.assert_array_equal(result["values"], COUNTS)
        assert events[0] == "waited"
        assert dict(event for event in events if event != "waited") == dict(
            zip([0, 150, 300], expected, strict=True)
        )


def test_a_head_node_needs_no_gpu(client, monkeypatch):
    client.run(emulator.install)
    monkeypatch.setattr("cupy.cuda.is_available", lambda: False)
    selection = glp.select(lazy((150, -1)), "seurat_v3", n_top_genes=40, device="gpu")
    np.testing.assert_array_equal(selection.top, glp.select(ATLAS, "seurat_v3", n_top_genes=40).top)


def test_a_scheduler_without_the_package_is_named():
    def scheduler(graph, keys, **options):
        raise RuntimeError("Error during deserialization of the task graph. This frequently …")

    with (
        dask.config.set(scheduler=scheduler),
        pytest.raises(RuntimeError, match="on the scheduler"),
    ):
        glp.select(da.from_array(ATLAS.X, (150, -1), asarray=False))


def test_persisted_chunks_are_folded_where_they_lie(client):
    class Local(Reassembly):
        def fold(self, blocks):
            blocks = list(blocks)
            moved = sum(block.values[0, 0] != os.getpid() for block in blocks if block.first_cell)
            return {"moved": np.array([moved]), "seen": np.array([len(blocks)])}

    array = da.map_blocks(
        lambda: np.full((1000, 100), os.getpid()), chunks=((1000,) * 24, (100,)), dtype=int
    ).persist()
    wait(array)
    result = open_dataset(array).matrix("X").reduce(Local(array.shape, result_bytes=1 << 20))
    assert result == {"moved": 0, "seen": 24}


def test_a_peer_to_peer_rechunk(client):
    array = da.from_array(COUNTS, chunks=(-1, 30)).rechunk((50, -1), method="p2p")
    assert_reads(array, COUNTS)


def test_bad_values_on_a_worker_raise_here(client):
    counts = COUNTS.copy()
    counts[-5, 3] = -1
    with pytest.raises(ValueError, match="negative"):
        glp.select(da.from_array(counts, chunks=(100, -1)), n_top_genes=10)


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_workers_read_their_parts_of_a_file(client, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(streamed, "BLOCK_VALUES", 3000)
    path = tmp_path / f"atlas.{kind}"
    getattr(ATLAS.copy(), f"write_{kind}")(path)
    with ClusterFile(path) as dataset:
        result = dataset.matrix("X").reduce(Reassembly(COUNTS.shape, result_bytes=1 << 30))
        assert result["folds"] == 2
        assert_selects_as_memory_does(dataset)


def test_a_worker_lost_midway(client, tmp_path):
    fuse = tmp_path / "fuse"
    fuse.touch()

    def die_once(chunk, block_id=None):
        if block_id[0] == 6 and fuse.exists():
            fuse.unlink()
            os._exit(1)
        return chunk

    array = lazy((40, -1))
    assert_selects_as_memory_does(array.map_blocks(die_once, meta=array._meta))
    assert not fuse.exists()


def test_the_command_line_uses_a_running_cluster(cluster, client, tmp_path):
    atlas, table = tmp_path / "atlas.h5ad", tmp_path / "genes.csv"
    ATLAS.copy().write_h5ad(atlas)
    line = f"select {atlas} -o {table} --n-top-genes 40 --scheduler {cluster.scheduler_address}"
    with get_task_stream(client) as stream:
        assert main(line.split()) == 0
    assert any("glp_fold" in str(task["key"]) for task in stream.data)
    expected = glp.select(ATLAS, n_top_genes=40).genes["highly_variable"]
    assert list(pd.read_csv(table)["highly_variable"]) == list(expected)
