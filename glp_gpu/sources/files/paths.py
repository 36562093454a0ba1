"""Tell the format of a file or folder from its content, and open it."""

import zipfile
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import Any

import h5py

from glp_gpu.sources.base import Dataset
from glp_gpu.sources.files.anndata_file import AnnDataFile
from glp_gpu.sources.files.damage import blaming
from glp_gpu.sources.files.layouts import (
    MATRIX_MARKET,
    ZARR_MARKERS,
    has_suffix,
    is_zarr,
    samples_in,
)
from glp_gpu.sources.files.matrix_market import MatrixFiles, MatrixMarket
from glp_gpu.sources.files.tenx import TenxFile, matrix_groups

OTHER_FORMAT = (
    "it is not an h5ad file, an AnnData zarr store, a 10x .h5 file or a 10x matrix folder. "
    "Load it as an AnnData in Python, and pass that or write it as h5ad"
)


def open_path(path: Path, genes_in: str | None = None) -> Dataset:
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    with blaming(path), ExitStack() as opened:
        dataset = _open_folder(path, genes_in) if path.is_dir() else _open_file(path, opened)
        opened.pop_all()
        return dataset


def parts_in(path: Path) -> dict[str, Path] | None:
    """The name and path of each sample in a folder of several. None for anything else."""
    if not path.is_dir() or is_zarr(path):
        return None
    with blaming(path):
        samples = samples_in(path)
    return samples if len(samples) > 1 else None


def input_files(path: Path) -> list[Path]:
    """The files that reading `path` uses, in all its samples. A zarr store counts as one."""
    try:
        if path.is_dir() and not is_zarr(path):
            return [file for sample in samples_in(path).values() for file in input_files(sample)]
        return MatrixFiles.beside(path).paths if has_suffix(path, MATRIX_MARKET) else [path]
    except (ValueError, OSError):  # Opening it will say what is wrong.
        return [] if path.is_dir() else [path]


def _open_folder(path: Path, genes_in: str | None) -> Dataset:
    if is_zarr(path):
        import zarr

        return _open_zarr(zarr.storage.LocalStore(path, read_only=True), "", path)
    samples = list(samples_in(path).values())
    if len(samples) > 1:
        names = ", ".join(str(sample.relative_to(path)) for sample in samples[:5])
        more = ", ..." * (len(samples) > 5)
        raise ValueError(f"it holds several matrices ({names}{more}). Give the path of one")
    if not samples:
        raise ValueError(OTHER_FORMAT)
    return open_path(samples[0], genes_in)


def _open_file(path: Path, opened: ExitStack) -> Dataset:
    with path.open("rb") as file:
        signature = file.read(4)
    if not signature:
        raise ValueError("the file is empty")
    if has_suffix(path, MATRIX_MARKET):
        return MatrixMarket(path)
    if signature == b"PK\x03\x04":
        return _open_zip(path, opened)
    if h5py.is_hdf5(path):
        root = opened.enter_context(h5py.File(path, "r"))
        if _is_anndata(root):
            return AnnDataFile(root, path, root.close)
        if groups := matrix_groups(root):
            return TenxFile(root, groups, path)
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
