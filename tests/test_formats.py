"""Other people's files: each format works, or is refused with the cause."""

import gzip
import subprocess

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import zarr
from scipy.io import mmread, mmwrite

import glp_gpu as glp
from glp_gpu.sources import open_dataset
from glp_gpu.sources.files import streamed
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


@pytest.mark.parametrize(
    ("name", "advice"), [("a.h5ad.gz", "gunzip"), ("a.RDS", "R object"), ("a.xlsx", "CSV UTF-8")]
)
def test_near_misses_say_what_to_do(tmp_path, name, advice):
    (tmp_path / name).write_bytes(gzip.compress(b"content"))
    with pytest.raises(ValueError, match=advice):
        open_dataset(tmp_path / name)


def change_10x_h5(path, changes):
    with h5py.File(write_10x_h5(path), "r+") as file:
        for name, values in changes.items():
            file.pop(name, None)
            if values is not None:
                file[name] = np.array(values, "S")
    return path


@pytest.mark.parametrize("ids", [None, ["NA"] * 300, [f"NA_{i}" for i in range(300)]])
def test_cellbender_output_without_gene_ids(tmp_path, ids):
    changes = {"matrix/features/id": ids, "droplet_latents/cell_probability": ["1"]}
    path = change_10x_h5(tmp_path / "cellbender_filtered.h5", changes)
    assert_reads(path, ATLAS.X)
    with open_dataset(path) as dataset:
        assert list(dataset.names("var")) == list(ATLAS.var["symbol"])


@pytest.mark.parametrize(
    "changes",
    [
        {"matrix/features/gene_id": ATLAS.var_names},
        {"matrix/features/id": [f"ENSG1|TSPAN6|{i:07x}" for i in range(300)]},
    ],
)
def test_probes_are_not_taken_for_genes(tmp_path, changes):
    with pytest.raises(ValueError, match=r"counts probes.*feature_bc_matrix"):
        glp.select(change_10x_h5(tmp_path / "probes.h5", changes))


def test_the_key_of_10x_names_follows_the_names(tmp_path):
    changes = [{}, {}, {"matrix/features/id": ATLAS.var_names[::-1]}]
    keys = []
    for number, change in enumerate(changes):
        with open_dataset(change_10x_h5(tmp_path / f"{number}.h5", change)) as dataset:
            keys.append(dataset.names_key("var"))
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize(
    "storage", [{}, {"chunks": (64, 64), "maxshape": (300, None), "compression": "gzip"}]
)
def test_loom(tmp_path, monkeypatch, storage):
    monkeypatch.setattr(streamed, "BLOCK_VALUES", 20_000)
    path = tmp_path / "atlas.loom"
    with h5py.File(path, "w") as file:
        file.create_dataset("matrix", data=ATLAS.X.T.toarray(), **storage)
        file.create_dataset("layers/spliced", data=2 * ATLAS.X.T.toarray(), **storage)
        file["row_attrs/Accession"] = np.array(ATLAS.var_names, "S")
        file["row_attrs/Gene"] = np.array(ATLAS.var["symbol"], "S")
        file["col_attrs/CellID"] = np.array(ATLAS.obs_names, "S")
        donors = np.array(
            [name.encode("ascii", "xmlcharrefreplace") for name in ATLAS.obs["donor"]]
        )
        file["col_attrs/donor"], file["col_attrs/pca"] = donors, np.ones((400, 2))
    assert_reads(path, ATLAS.X)
    assert_reads(path, 2 * ATLAS.X, "layers/spliced")
    with open_dataset(path) as dataset:
        assert len(dataset.matrix("X").tiles) > 1
        assert list(dataset.table("obs")["donor"].items()) == list(ATLAS.obs["donor"].items())
        assert list(dataset.table("var")["gene_symbols"].items()) == list(
            ATLAS.var["symbol"].items()
        )
    for flavor in ("glp", "pearson_residuals"):
        found, expected = (glp.select(data, flavor, n_top_genes=30).top for data in (path, ATLAS))
        np.testing.assert_array_equal(found, expected)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
@pytest.mark.parametrize("kind", ["object", "h5mu", "zarr"])
def test_mudata(tmp_path, kind):
    mudata = pytest.importorskip("mudata")
    rna = ATLAS[np.random.default_rng(0).permutation(400)[:350]].copy()
    sites = pd.Series(np.arange(400) % 3, ATLAS.obs_names)
    mdata = mudata.MuData({"adt": ad.AnnData(np.ones((400, 2)), ATLAS.obs[[]]), "rna": rna})
    mdata.obs["site"] = sites
    data = mdata if kind == "object" else tmp_path / f"atlas.{kind}"
    if kind != "object":
        getattr(mdata, f"write_{kind}")(data)
    assert_reads(data, rna.X)
    with open_dataset(data) as dataset:
        assert list(dataset.column("obs", "site")) == list(sites[rna.obs_names])
        assert list(dataset.column("obs", "donor")) == list(rna.obs["donor"])
    expected = glp.select(rna, n_top_genes=30, batch_key=sites[rna.obs_names])
    found = glp.select(data, n_top_genes=30, batch_key="site")
    np.testing.assert_array_equal(found.top, expected.top)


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


@needs_formats
def test_real_pipeline_outputs(tmp_path):
    subprocess.run(["tar", "xf", FORMATS / "10x_v3.tar.gz"], cwd=tmp_path, check=True)
    unpacked = read_with_scverse(tmp_path / "filtered_feature_bc_matrix")
    assert_reads(FORMATS / "10x_v3.tar.gz", unpacked.X)
    parent = FORMATS / "10x_v2_parent_folder"
    assert_reads(parent, read_with_scverse(parent / "GRCh38").X)
    for path in (FORMATS / "kallisto", FORMATS / "kallisto" / "genes.loom"):
        assert_reads(path, mmread(FORMATS / "kallisto" / "genes.mtx", spmatrix=False))
        with open_dataset(path) as dataset:
            assert dataset.names("var")[0].startswith("ENSMUSG00000026034")
    states = mmread(FORMATS / "alevin_fry" / "quants_mat.mtx", spmatrix=False).toarray()
    assert_reads(FORMATS / "alevin_fry", states.reshape(3, 3, 2).sum(axis=1))
    with pytest.raises(ValueError, match=r"modalities \(mod1, mod2\) do not say"):
        open_dataset(FORMATS / "mudata_v0.1.h5mu")


@needs_formats
def test_real_text_tables():
    seurat, spots = FORMATS / "seurat_pbmc_raw.txt", FORMATS / "spatial_spots_in_rows.tsv"
    for path, table in {
        seurat: pd.read_table(seurat).T,
        spots: pd.read_table(spots, index_col=0),
    }.items():
        assert_reads(path, table.to_numpy())
        with open_dataset(path) as dataset:
            assert list(dataset.names("var")) == list(table.columns)
            assert list(dataset.names("obs")) == list(table.index)
