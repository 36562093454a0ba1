"""Tell the format of a file or folder, and open it."""

import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from glp_gpu.sources.base import Dataset
from glp_gpu.sources.files.anndata_file import AnnDataFile
from glp_gpu.sources.files.archive import Unpacked, unpack
from glp_gpu.sources.files.damage import blaming
from glp_gpu.sources.files.hdf5_file import is_hdf5, open_hdf5
from glp_gpu.sources.files.layouts import (
    ARCHIVES,
    GZIPPED_HDF5,
    MATRIX_MARKET,
    TEXT_TABLES,
    ZARR_MARKERS,
    has_suffix,
    is_zarr,
    samples_in,
)
from glp_gpu.sources.files.loom import LoomFile, is_loom
from glp_gpu.sources.files.matrix_market import MatrixFiles, MatrixMarket
from glp_gpu.sources.files.stored_table import holds
from glp_gpu.sources.files.tenx import TenxFile, matrix_groups
from glp_gpu.sources.files.text_table import TextTable
from glp_gpu.sources.multimodal import RnaModality, rna_modality

OTHER_FORMAT = (
    "it holds no counts as h5ad, AnnData zarr, h5mu, loom, 10x .h5, Matrix Market, CSV or TSV. "
    "Load it as an AnnData in Python, and pass that or write it as h5ad"
)
#: Files that are often taken for one of those, and what to do with each.
ADVICE = {
    GZIPPED_HDF5: "it is compressed as a whole. Unpack it with gunzip first",
    (".rds", ".rds.gz", ".rda", ".rdata", ".h5seurat"): (
        "it is an R object. In R, write its counts as h5ad, or with `DropletUtils::write10xCounts`"
    ),
    (".xlsx", ".xls", ".ods"): 'it is a workbook. Save its sheet of counts as "CSV UTF-8"',
}


def open_path(path: Path, genes_in: str | None = None) -> Dataset:
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    with blaming(path), ExitStack() as opened:
        if path.is_dir():
            return _open_folder(path, genes_in)
        dataset = _open_file(path, genes_in, opened)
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
    return open_path(_only_sample(path, "Give the path of one"), genes_in)


def _only_sample(folder: Path, advice: str) -> Path:
    samples = list(samples_in(folder).values())
    if len(samples) > 1:
        names = ", ".join(str(sample.relative_to(folder)) for sample in samples[:5])
        more = ", ..." * (len(samples) > 5)
        raise ValueError(f"it holds several matrices ({names}{more}). {advice}")
    if not samples:
        raise ValueError(OTHER_FORMAT)
    return samples[0]


def _open_file(path: Path, genes_in: str | None, opened: ExitStack) -> Dataset:
    with path.open("rb", buffering=0) as file:
        signature = file.read(8)
    if not signature:
        raise ValueError("the file is empty")
    if is_hdf5(path, signature):
        root = opened.enter_context(open_hdf5(path))
        if (dataset := _open_annotated(root, path, root.close)) is not None:
            return dataset
        if is_loom(root):
            return LoomFile(root, path)
        if groups := matrix_groups(root):
            return TenxFile(root, groups, path)
    for suffixes, advice in ADVICE.items():
        if has_suffix(path, suffixes):
            raise ValueError(advice)
    if signature.startswith(b"PK\x03\x04") and (group := _zarr_group_in(path)) is not None:
        import zarr

        return _open_zarr(opened.enter_context(zarr.storage.ZipStore(path, mode="r")), group, path)
    if has_suffix(path, MATRIX_MARKET):
        return MatrixMarket(path)
    if has_suffix(path, TEXT_TABLES):
        return TextTable(path, genes_in)
    if has_suffix(path, ARCHIVES):
        return _open_archive(path, genes_in, opened)
    raise ValueError(OTHER_FORMAT)


def _open_archive(path: Path, genes_in: str | None, opened: ExitStack) -> Dataset:
    temporary = opened.enter_context(TemporaryDirectory(prefix="glp_gpu_"))
    folder = Path(temporary, path.name)  # so that errors about its files name the archive
    folder.mkdir()
    unpack(path, folder)
    sample = _only_sample(folder, "Unpack it, and give the folder")
    return Unpacked(opened.enter_context(open_path(sample, genes_in)), opened.pop_all())


def _zarr_group_in(path: Path) -> str | None:
    if not zipfile.is_zipfile(path):
        raise ValueError("the zip archive is truncated: its table of contents is missing")
    with zipfile.ZipFile(path) as archive:
        members = map(PurePosixPath, archive.namelist())
        groups = [member.parent.parts for member in members if member.name in ZARR_MARKERS]
    # Zipping a store's folder puts everything one level down.
    return "/".join(min(groups)) if groups else None


def _open_zarr(store: Any, group: str, path: Path) -> Dataset:
    import zarr

    # Consolidated metadata goes stale when an element is written later, and saves little locally.
    root = zarr.open_group(store, mode="r", path=group, use_consolidated=False)
    if (dataset := _open_annotated(root, path, store.close)) is None:
        raise ValueError(OTHER_FORMAT)
    return dataset


def _open_annotated(root: Any, path: Path, close: Callable[[], None]) -> Dataset | None:
    """An AnnData or a MuData, if `root` is one."""
    if not (holds(root, "obs") and holds(root, "var")):
        return None
    whole = AnnDataFile(root, path, close)
    if not holds(root, "mod"):
        return whole
    rna = root["mod"][rna_modality(sorted(root["mod"]))]
    return RnaModality(AnnDataFile(rna, path, close=lambda: None), whole)
