"""The folders and archives that pipelines and GEO leave, with one sample or several."""

import gzip
import json
import shutil
import tarfile
import tempfile
from itertools import islice

import h5py
import numpy as np
import pytest
from scipy import io, sparse

import glp_gpu as glp
from glp_gpu.sources import open_dataset
from glp_gpu.sources.files.paths import input_files, parts_in
from glp_gpu.sources.inputs import open_data
from tests.reassembly import assert_reads, reassemble, small_atlas

ATLAS = small_atlas(40, 30)
COUNTS, GENES, CELLS = ATLAS.X.astype(int), list(ATLAS.var_names), list(ATLAS.obs_names)
SYMBOLS = list(ATLAS.var["symbol"])
FEATURES = [
    f"{gene}\t{symbol}\tGene Expression" for gene, symbol in zip(GENES, SYMBOLS, strict=True)
]
PARSE_GENES = ["gene_id,gene_name,genome"]
PARSE_GENES += [f"{gene},{symbol},hg38" for gene, symbol in zip(GENES, SYMBOLS, strict=True)]
PARSE_CELLS = ["bc_wells,sample", *(f"{cell},s{i % 2}" for i, cell in enumerate(CELLS))]


def write(folder, files):
    """Each file is a matrix or a list of lines."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with (gzip.open if name.endswith(".gz") else open)(path, "wb") as file:
            if isinstance(content, list):
                file.write("".join(f"{line}\n" for line in content).encode())
            else:
                io.mmwrite(file, content)
    return folder


def tenx(prefix="", counts=COUNTS, packed=".gz", features=FEATURES):
    files = {"matrix.mtx": counts.T, "features.tsv": features, "barcodes.tsv": CELLS}
    return {f"{prefix}{name}{packed}": content for name, content in files.items()}


def kallisto(prefix, counts=COUNTS):
    files = {"mtx": counts, "genes.txt": GENES, "genes.names.txt": SYMBOLS, "barcodes.txt": CELLS}
    return {f"{prefix}.{name}": content for name, content in files.items()}


def parse(folder, counts=COUNTS, matrix="count_matrix.mtx"):
    files = {matrix: counts, "all_genes.csv": PARSE_GENES, "cell_metadata.csv": PARSE_CELLS}
    return {f"{folder}/{name}": content for name, content in files.items()}


def alevin_fry(counts, genes):
    files = {".mtx": counts, "_cols.txt": genes, "_rows.txt": CELLS}
    return {f"af_quant/alevin/quants_mat{name}": content for name, content in files.items()}


OTHER = 2 * COUNTS
ONE_SAMPLE = {
    "Cell Ranger": tenx("outs/filtered_feature_bc_matrix/")
    | tenx("outs/raw_feature_bc_matrix/", OTHER)
    | {"outs/molecule_info.h5": ["x"], "outs/metrics_summary.csv": ["x"], "_log": ["x"]},
    "Cell Ranger 2": tenx("filtered_gene_bc_matrices/hg19/")
    | tenx("raw_gene_bc_matrices/hg19/", OTHER),
    "Cell Ranger, raw alone": tenx("outs/raw_feature_bc_matrix/"),
    "Cell Ranger multi": tenx("outs/per_sample_outs/a/count/sample_filtered_feature_bc_matrix/")
    | tenx("outs/multi/count/raw_feature_bc_matrix/", OTHER),
    "with a result beside it": tenx() | {"subset.h5ad": ["x"], "out.csv": ["x"]},
    "copied on macOS": tenx() | {"._matrix.mtx.gz": ["x"], "._features.tsv.gz": ["x"]},
    "unpacked beside the original": tenx() | tenx(packed=""),
    "STARsolo": tenx("aSolo.out/Gene/filtered/", packed="")
    | tenx("aSolo.out/Gene/raw/", OTHER, "")
    | tenx("aSolo.out/SJ/raw/", OTHER, "")
    | {"aSolo.out/Gene/raw/UniqueAndMult-EM.mtx": OTHER.T},
    "kallisto": kallisto("counts_filtered/cells_x_genes")
    | kallisto("counts_unfiltered/cells_x_genes", OTHER)
    | {"counts_filtered/adata.h5ad": ["x"]},
    "kallisto with introns": kallisto("cells_x_genes", OTHER)
    | {"cells_x_genes.total.mtx": COUNTS, "cells_x_genes.nascent.mtx": OTHER},
    "alevin-fry": alevin_fry(COUNTS, GENES) | {"af_quant/quant.json": [json.dumps({})]},
    "Parse": parse("all-sample/DGE_filtered")
    | parse("all-sample/DGE_unfiltered", OTHER)
    | parse("s0/DGE_filtered", OTHER),
    "early Parse": parse("all-well/DGE_filtered", matrix="DGE.mtx"),
    "GEO, the sample's name last": {
        "GSM1_matrix_liver.mtx.gz": COUNTS.T,
        "GSM1_genes_liver.tsv.gz": FEATURES,
        "GSM1_barcodes_liver.tsv.gz": CELLS,
    },
    "GEO, written by R": {
        "GSE1_counts.mtx": COUNTS.T,
        "GSE1_genes.csv": ['"","x"', *(f'"{i + 1}","{gene}"' for i, gene in enumerate(GENES))],
        "GSE1_barcodes.tsv": ['"x"', *(f'"{cell}"' for cell in CELLS)],
    },
    "cells in rows": tenx(counts=COUNTS.T),
    "a dense array": tenx(counts=COUNTS.toarray()),
}


@pytest.mark.parametrize("files", ONE_SAMPLE.values(), ids=ONE_SAMPLE)
def test_folders_of_one_sample(tmp_path, files):
    assert parts_in(write(tmp_path, files)) is None
    assert_reads(tmp_path, COUNTS)
    with open_dataset(tmp_path) as dataset:
        assert (list(dataset.names("obs")), list(dataset.names("var"))) == (CELLS, GENES)
        assert dataset.matrix("X").first_values().sum() == COUNTS.sum()
        if "gene_symbols" in dataset.columns("var"):
            assert list(dataset.column("var", "gene_symbols")) == SYMBOLS


@pytest.mark.parametrize(
    "files", [tenx(), kallisto("genes"), parse(".")], ids=["10x", "kb", "Parse"]
)
def test_a_square_matrix_lies_as_its_pipeline_has_it(tmp_path, files):
    for name, content in files.items():
        files[name] = content[:30, :30] if sparse.issparse(content) else content
        if "barcodes" in name or "metadata" in name:
            files[name] = content[:-10]
    assert_reads(write(tmp_path, files), COUNTS[:30])
    assert list(open_dataset(tmp_path).column("var", "gene_symbols")) == SYMBOLS


def test_parse_brings_its_samples(tmp_path):
    dataset = open_dataset(write(tmp_path, parse("DGE_filtered")))
    assert list(dataset.column("obs", "sample")) == ["s0", "s1"] * 20


@pytest.mark.parametrize("suffixes", [[""], ["", "-U", "-A"]], ids=["early", "current"])
def test_the_usa_mode_of_alevin_fry(tmp_path, suffixes):
    states = {"spliced": COUNTS, "unspliced": COUNTS[::-1], "ambiguous": COUNTS[:, ::-1]}
    genes = [gene + suffix for suffix in suffixes for gene in GENES]
    write(tmp_path, alevin_fry(sparse.hstack(list(states.values())), genes))
    assert list(open_dataset(tmp_path).names("var")) == GENES
    assert_reads(tmp_path, sum(states.values()))
    for state, counts in states.items():
        assert_reads(tmp_path, counts, f"layers/{state}")


def test_two_ways_of_counting_are_not_two_samples(tmp_path):
    write(tmp_path, tenx("Solo.out/Gene/filtered/") | tenx("Solo.out/GeneFull/filtered/", OTHER))
    for function in (parts_in, open_dataset):
        with pytest.raises(ValueError, match=r"one sample \(Gene.filtered.*GeneFull.filtered"):
            function(tmp_path)
    assert_reads(tmp_path / "Solo.out" / "GeneFull", OTHER)


def test_two_genomes_are_not_two_samples(tmp_path):
    write(
        tmp_path, tenx("filtered_gene_bc_matrices/hg19/") | tenx("filtered_gene_bc_matrices/mm10/")
    )
    with pytest.raises(ValueError, match=r"one sample \(.*hg19.*mm10"):
        parts_in(tmp_path)


def without_features(files):
    return {name: content for name, content in files.items() if "features" not in name}


TWO_SAMPLES = {
    "prefixes": tenx("a_") | tenx("b.", OTHER) | {"GSE1_RAW.tar": ["x"], "filelist.txt": ["x"]},
    "shared features": without_features(tenx("a_") | tenx("b_", OTHER))
    | {"GSE1_features.tsv.gz": FEATURES},
    "raw beside filtered": tenx("a_filtered_") | tenx("a_raw_", OTHER) | tenx("b_raw_", OTHER),
    "folders": tenx("a/outs/filtered_feature_bc_matrix/")
    | kallisto("b/counts_unfiltered/cells_x_genes", OTHER)
    | {"plots/clusters.csv": ["x"]},
    "a folder for each stage": tenx("filtered/a/") | tenx("raw/a/", OTHER) | tenx("raw/b/", OTHER),
    "Cell Ranger multi": tenx("outs/per_sample_outs/a/count/sample_filtered_feature_bc_matrix/")
    | tenx("outs/per_sample_outs/b/count/sample_filtered_feature_bc_matrix/", OTHER)
    | tenx("outs/multi/count/raw_feature_bc_matrix/"),
}


@pytest.mark.parametrize("files", TWO_SAMPLES.values(), ids=TWO_SAMPLES)
def test_folders_of_several_samples(tmp_path, files):
    parts = parts_in(write(tmp_path, files))
    assert list(parts) == ["a", "b"]
    assert_reads(parts["a"], COUNTS)
    assert_reads(parts["b"], OTHER)


def test_the_names_of_sample_files(tmp_path):
    expected = {
        "GSM1": "GSM1_filtered_feature_bc_matrix.h5",
        "b.1": "b.1.h5ad",
        "c": "c.loom",
        "cellbender": "cellbender_filtered.h5",
        "raw": "raw.h5ad",
    }
    others = ["GSM1_raw_feature_bc_matrix.h5", "GSM1_molecule_info.h5", "._c.loom", "genes.csv"]
    others += ["cellbender.h5", "cellbender_posterior.h5", "b.1.loom"]
    write(tmp_path, {name: ["x"] for name in [*expected.values(), *others]})
    assert {name: path.name for name, path in parts_in(tmp_path).items()} == expected


def test_text_tables_are_samples_where_nothing_else_is(tmp_path):
    write(tmp_path, {"a.csv.gz": ["x"], "b.tsv": ["x"], "metadata.csv": ["x"]})
    assert list(parts_in(tmp_path)) == ["a", "b"]


def test_another_samples_genes_are_not_borrowed(tmp_path):
    write(tmp_path, tenx("a_") | without_features(tenx("b_")))
    with pytest.raises(ValueError, match=r"list of its genes beside it, such as b_features\.tsv"):
        open_dataset(parts_in(tmp_path)["b"])


def test_input_files_are_those_that_are_read(tmp_path):
    used = TWO_SAMPLES["shared features"]
    write(tmp_path, used | {"out.csv": ["x"]})
    assert {path.name for path in input_files(tmp_path)} == set(used)
    assert len(input_files(tmp_path / "a_matrix.mtx.gz")) == 3
    store = write(tmp_path / "c.zarr", {"zarr.json": ["{}"]})
    assert input_files(store) == [store]
    assert store in input_files(tmp_path)


@pytest.mark.parametrize("missing", ["NA", ""])
def test_genes_without_ids_go_by_their_symbols(tmp_path, missing):
    write(tmp_path, tenx(features=[f"{missing}\t{symbol}" for symbol in SYMBOLS]))
    assert list(open_dataset(tmp_path).names("var")) == SYMBOLS


def test_a_matrix_is_loaded_by_the_first_pass_and_freed_on_closing(tmp_path, monkeypatch):
    loads, read = [], io.mmread
    monkeypatch.setattr(io, "mmread", lambda *a, **k: loads.append(1) or read(*a, **k))
    with open_dataset(write(tmp_path, tenx())) as dataset:
        source = dataset.matrix("X")
        assert (source.shape, source.first_values().size, len(loads)) == ((40, 30), COUNTS.nnz, 0)
        for _ in range(2):
            list(source.blocks(None))
        assert len(loads) == 1
    list(source.blocks(None))
    assert len(loads) == 2


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    return tmp_path / "temporary"


@pytest.mark.parametrize("kind", ["gztar", "tar", "zip"])
def test_archives(tmp_path, temporary, kind):
    folder = write(tmp_path / "run", ONE_SAMPLE["Cell Ranger"])
    assert_reads(shutil.make_archive(tmp_path / "sample", kind, folder), COUNTS)
    assert not list(temporary.iterdir())


def test_archives_that_are_refused(tmp_path, temporary):
    folder = write(tmp_path / "series", TWO_SAMPLES["prefixes"])
    archive = tmp_path / shutil.make_archive(tmp_path / "series", "gztar", folder)
    with pytest.raises(ValueError, match=r"series\.tar\.gz.*several matrices.*Unpack it"):
        reassemble(archive)
    archive.write_bytes(archive.read_bytes()[:-500])
    with pytest.raises(ValueError, match=r"series\.tar\.gz.*truncated"):
        reassemble(archive)
    assert not list(temporary.iterdir())


def test_an_archive_made_from_a_neighbouring_folder_stays_in_its_own(tmp_path, temporary):
    with tarfile.open(tmp_path / "sample.tar", "w") as archive:
        for path in write(tmp_path / "run", tenx()).iterdir():
            archive.add(path, f"../../run/{path.name}")
    assert_reads(tmp_path / "sample.tar", COUNTS)
    assert not list(temporary.iterdir())


def test_a_series_selects_as_its_concatenation(tmp_path):
    atlas = small_atlas()
    files = {"GSE1_genes.tsv": list(atlas.var_names)}
    for name, half in {"a": atlas[:150], "b": atlas[150:]}.items():
        files |= {f"{name}_matrix.mtx": half.X.T, f"{name}_barcodes.tsv": list(half.obs_names)}
    expected = glp.select(atlas, n_top_genes=30).top
    np.testing.assert_array_equal(glp.select(write(tmp_path, files), n_top_genes=30).top, expected)


@pytest.mark.parametrize("n_taken", [1, 2])
def test_a_pass_that_stops_early_closes_the_part_that_was_read_ahead(tmp_path, n_taken):
    paths = [tmp_path / f"{name}.h5ad" for name in "abc"]
    for path in paths:
        ATLAS.write_h5ad(path)
    blocks = open_data(tmp_path).matrix("X").blocks(None)
    assert [block.first_cell for block in islice(blocks, n_taken)] == [0, 40][:n_taken]
    blocks.close()
    for path in paths:
        h5py.File(path, "r+").close()  # HDF5 refuses this while it has the file open
