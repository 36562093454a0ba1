"""Tell the format of a file or folder from its content, and open it."""

import zipfile
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import Any

import h5py

from glp_gpu.sources.base import Dataset
from glp_gpu.sources.files.anndata_file import AnnDataFile
from glp_gpu.sources.files.damage import blaming
from glp_gpu.sources.files.tenx import MATRIX_FILES, matrix_groups, open_10x_folder, open_10x_h5

ZARR_MARKERS = ("zarr.json", ".zgroup")
OTHER_FORMAT = (
    "it is not an h5ad file, an AnnData zarr store, a 10x .h5 file or a 10x matrix folder. "
    "Load it as an AnnData in Python, and pass that or write it as h5ad"
)


def open_path(path: Path) -> Dataset:
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    with blaming(path), ExitStack() as opened:
        dataset = _open_folder(path) if path.is_dir() else _open_file(path, opened)
        opened.pop_all()
        return dataset


def _open_folder(path: Path) -> Dataset:
    if any((path / marker).exists() for marker in ZARR_MARKERS):
        import zarr

        return _open_zarr(zarr.storage.LocalStore(path, read_only=True), "", path)
    matrices = sorted(file for pattern in MATRIX_FILES for file in path.glob(pattern))
    if len({file.name.removesuffix(".gz") for file in matrices}) > 1:
        names = ", ".join(file.name for file in matrices)
        raise ValueError(f"it holds several matrices ({names}). Give the path of one")
    if not matrices:
        raise ValueError(OTHER_FORMAT)
    return open_10x_folder(matrices[0])


def _open_file(path: Path, opened: ExitStack) -> Dataset:
    with path.open("rb") as file:
        signature = file.read(4)
    if not signature:
        raise ValueError("the file is empty")
    if any(map(path.match, MATRIX_FILES)):
        return open_10x_folder(path)
    if signature == b"PK\x03\x04":
        return _open_zip(path, opened)
    if h5py.is_hdf5(path):
        root = opened.enter_context(h5py.File(path, "r"))
        if _is_anndata(root):
            return AnnDataFile(root, path, root.close)
        if matrix_groups(root):
            return open_10x_h5(root, path)
    if path.name.endswith((".h5ad.gz", ".h5.gz")):
        raise ValueError("it is compressed as a whole. Unpack it with gunzip first")
    raise ValueError(OTHER_FORMAT)


def _open_zip(path: Path, opened: ExitStack) -> Dataset:
    import zarr

    if not zipfile.is_zipfile(path):
        raise ValueError("the zip archive is truncated: its table of contents is missing")
    with zipfile.ZipFile(path) as archive:
        members = map(PurePosixPath, archive.namelist())
        groups = [member.parent.parts for member in members if member.name in ZARR_MARKERS]
    if not groups:
        raise ValueError(OTHER_FORMAT)
    store = opened.enter_context(zarr.storage.ZipStore(path, mode="r"))
    # Zipping a store's folder puts everything one level down.
    return _open_zarr(store, "/".join(min(groups)), path)


def _open_zarr(store: Any, group: str, path: Path) -> Dataset:
    import zarr

    # Consolidated metadata goes stale when an element is written later, and saves little locally.
    root = zarr.open_group(store, mode="r", path=group, use_consolidated=False)
    if not _is_anndata(root):
        raise ValueError(OTHER_FORMAT)
    return AnnDataFile(root, path, store.close)


def _is_anndata(root: Any) -> bool:
    if root.attrs.get("encoding-type") == "MuData":
        raise ValueError("it is a MuData. Load its RNA modality as an AnnData, and pass that")
    return "obs" in root and "var" in root
