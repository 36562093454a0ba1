"""Other people's files: 10x outputs and old AnnData layouts work, or are refused with the cause."""

import gzip

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import zarr
from scipy.io import mmwrite

import glp_gpu as glp
from glp_gpu.sources import open_dataset
from tests.reassembly import assert_reads, reassemble, small_atlas
from tests.support import SHARED

FORMATS = SHARED / "data" / "formats"
needs_formats = pytest.mark.skipif(not FORMATS.is_dir(), reason="../shared is absent")
pytestmark = pytest.mark.filterwarnings(
    "ignore::anndata.OldFormatWarning",
    "ignore:Variable names are not unique",
    "ignore:Moving element",
)

ATLAS = small_atlas()
FEATURE_TYPES = np.where(np.arange(300) % 3, "Gene Expression", "Antibody Capture")


def write_10x_folder(folder, prefix=""):
    folder.mkdir(exist_ok=True)
    with gzip.open(folder / f"{prefix}matrix.mtx.gz", "wb") as file:
        mmwrite(file, ATLAS.X.T.astype(int))
    text = {"sep": "\t", "header": False}
    ATLAS.var.assign(kind=FEATURE_TYPES).to_csv(folder / f"{prefix}features.tsv.gz", **text)
    ATLAS.obs[[]].to_csv(folder / f"{prefix}barcodes.tsv.gz", **text)
    return folder


def write_10x_h5(path):
    arrays = {
        "data": ATLAS.X.data.astype("i4"),
        "indices": ATLAS.X.indices.astype("i8"),
        "indptr": ATLAS.X.indptr.astype("i8"),
        "shape": ATLAS.shape[::-1],
        "barcodes": np.array(ATLAS.obs_names, "S"),
        "features/id": np.array(ATLAS.var_names, "S"),
        "features/name": np.array(ATLAS.var["symbol"], "S"),
        "features/feature_type": FEATURE_TYPES.astype("S"),
    }
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file.create_dataset(f"matrix/{name}", data=values, compression="gzip", shuffle=True)
    return path


@pytest.mark.parametrize("write", [write_10x_folder, write_10x_h5])
def test_10x_outputs(tmp_path, write):
    path = write(tmp_path / "filtered_feature_bc_matrix")
    assert_reads(path, ATLAS.X)
    with open_dataset(path) as dataset:
        assert list(dataset.names("var")) == list(ATLAS.var_names)
        assert list(dataset.column("var", "gene_symbols")) == list(ATLAS.var["symbol"])
    expected = glp.select(ATLAS, n_top_genes=30, mask_var=FEATURE_TYPES == "Gene Expression")
    np.testing.assert_array_equal(glp.select(path, n_top_genes=30).top, expected.top)


def test_10x_files_with_a_prefix(tmp_path):
    assert_reads(write_10x_folder(tmp_path, "GSM1_"), ATLAS.X)
    with pytest.raises(ValueError, match=r"several matrices \(GSM1_matrix.mtx.gz, GSM2_"):
        open_dataset(write_10x_folder(tmp_path, "GSM2_"))
    assert_reads(tmp_path / "GSM2_matrix.mtx.gz", ATLAS.X)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("matrix.mtx.gz", lambda text: text[:-900], "(?i)truncated"),
        ("barcodes.tsv.gz", lambda text: text + b"extra\n", "400 cells .* names for 401 cells"),
        ("features.tsv.gz", None, "list of its genes beside it, such as features.tsv.gz"),
    ],
)
def test_damaged_10x_folders(tmp_path, name, change, cause):
    file = write_10x_folder(tmp_path) / name
    if change is None:
        file.unlink()
    else:
        text = change(gzip.decompress(file.read_bytes()))
        file.write_bytes(gzip.compress(text[: text.rindex(b"\n") + 1]))
    with pytest.raises(ValueError, match=cause):
        reassemble(tmp_path)


def test_a_truncated_gzip_matrix(tmp_path):
    file = write_10x_folder(tmp_path) / "matrix.mtx.gz"
    file.write_bytes(file.read_bytes()[:-2000])
    with pytest.raises(ValueError, match="truncated"):
        reassemble(tmp_path)


def test_other_formats_are_told_to_come_as_an_anndata(tmp_path):
    (tmp_path / "counts.json").write_text("[[1]]")
    (tmp_path / "folder").mkdir()
    zarr.open_group(tmp_path / "images.zarr", mode="w")
    with h5py.File(tmp_path / "counts.loom", "w") as file:
        file["matrix"] = np.ones((2, 2))
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=f"{path.name}.*Load it as an AnnData"):
            open_dataset(path)


def test_missing_and_empty_files(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"atlas\.h5ad"):
        open_dataset(tmp_path / "atlas.h5ad")
    (tmp_path / "atlas.h5ad").touch()
    with pytest.raises(ValueError, match="empty"):
        open_dataset(tmp_path / "atlas.h5ad")


def read_with_scverse(path):
    if path.suffix == ".h5ad":
        return ad.read_h5ad(path)
    if path.suffix == ".zip":
        # Without `uns`, whose records the older zarr cannot read.
        root = zarr.open_group(
            zarr.storage.ZipStore(path, mode="r"), mode="r", use_consolidated=False
        )
        parts = [name for name in ("X", "obs", "var", "layers", "raw") if name in root]
        return ad.AnnData(**{name: ad.io.read_elem(root[name]) for name in parts})
    if path.suffix == ".h5":
        adata = sc.read_10x_h5(path, gex_only=False)
        adata.var = adata.var.reset_index(names="gene_symbols").set_index("gene_ids")
        return adata
    adata = ad.io.read_mtx(next(path.glob("matrix.*"))).T
    genes = next(path.glob("[fg]*.tsv*"))
    adata.var = pd.read_table(genes, header=None, index_col=0).rename_axis(None)
    adata.var.columns = ["gene_symbols", "feature_types"][: adata.var.shape[1]]
    adata.obs_names = pd.read_table(next(path.glob("barcodes.*")), header=None)[0].to_numpy()
    return adata


#: Each file, and why no genes can be selected from it, if so.
OUTCOMES = {
    "10x_v2_chr21.h5": "eligible",
    "10x_v2_mtx": "eligible",
    "10x_v2_multiple_genomes.h5": r"several genomes \(another_genome, hg19_chr21\)",
    "10x_v3_chr21.h5": None,
    "10x_v3_mtx": None,
    "10x_v3_mtx_multitype": "eligible",
    "10x_v3_mtx_uncompressed": None,
    "10x_v3_pbmc1k_antibody.h5": None,
    "anndata_v0.11.4.h5ad": "There is no X",
    "pbmc68k_reduced.zarr.zip": None,
    "pbmc68k_reduced_scaled.h5ad": "counts",
    "pbmc_5k_protein_v3.h5ad": None,
}


@needs_formats
@pytest.mark.parametrize("name", [name for name in OUTCOMES if "multiple_genomes" not in name])
def test_real_files_read_as_in_scverse(name):
    adata = read_with_scverse(FORMATS / name)
    matrices = {"X": adata.X, "raw/X": adata.raw and adata.raw.X}
    matrices |= {f"layers/{key}": layer for key, layer in adata.layers.items() if key}
    with open_dataset(FORMATS / name) as dataset:
        assert set(dataset.matrix_names) == {k for k, v in matrices.items() if v is not None}
        for table, frame in {"obs": adata.obs, "var": adata.var}.items():
            assert list(dataset.names(table)) == list(frame.index)
            for column in dataset.columns(table):
                expected = np.asarray(frame[column])
                np.testing.assert_array_equal(np.asarray(dataset.column(table, column)), expected)
        for key in dataset.matrix_names:
            assert_reads(FORMATS / name, matrices[key], key)


@needs_formats
@pytest.mark.parametrize(("name", "refusal"), OUTCOMES.items())
def test_real_files_select_or_say_why_not(name, refusal):
    if refusal is not None:
        with pytest.raises(ValueError, match=refusal):
            glp.select(FORMATS / name, n_top_genes=20)
        return
    expected = glp.select(read_with_scverse(FORMATS / name), n_top_genes=20)
    np.testing.assert_array_equal(glp.select(FORMATS / name, n_top_genes=20).top, expected.top)
