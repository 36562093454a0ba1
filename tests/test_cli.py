"""The `glp-gpu` command, its gene lists and its outputs."""

import inspect
import json
import os
import shutil
import stat
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import mmwrite

import glp_gpu as glp
from glp_gpu.cli import build_parser, main
from glp_gpu.cli.gene_lists import match_gene_list
from glp_gpu.common.outputs import atomic_output
from glp_gpu.flavors import FLAVORS
from tests.reassembly import small_atlas
from tests.support import corrected

SELECT = "select atlas.h5ad -o genes.csv --n-top-genes 40"


@pytest.fixture
def atlas(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    adata = small_atlas()
    adata.var["wanted"] = np.arange(300) % 7 > 0
    adata.layers["doubled"], adata.layers["corrected"] = 2 * adata.X, corrected(adata.X)
    adata.raw = adata[:, ::-1].copy()
    adata.write_h5ad("atlas.h5ad")
    return adata


@pytest.fixture
def run(capsys):
    """Run a command line. Returns its exit status, its output and its lines of errors."""

    def run(line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        output = capsys.readouterr()
        return status, output.out, output.err.splitlines()

    return run


def read_table(name="genes.csv", **options):
    return pd.read_csv(name, index_col=0, **options)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--span 0.5 --degree 2", {"flavor": glp.GLP(span=0.5, degree=2)}),
        ("--flavor seurat --n-bins 5", {"flavor": glp.Seurat(n_bins=5)}),
        ("--flavor nb_deviance --theta 9", {"flavor": glp.NBDeviance(theta=9)}),
        ("--layer doubled --min-score 0.1", {"layer": "doubled", "min_score": 0.1}),
        ("--layer corrected --no-check-values", {"layer": "corrected", "check_values": False}),
        ("--use-raw --batch-key plate", {"use_raw": True, "batch_key": "plate"}),
        ("--mask-obs keep --mask-var wanted", {"mask_obs": "keep", "mask_var": "wanted"}),
        (
            "--min-cells 0.01 --min-count 2 --min-total 30",
            {"eligibility": glp.Eligibility(0.01, 2, 30)},
        ),
        ("--n-draws 6", {"stability": glp.Stability(6)}),
        (
            "--n-draws 3 --fraction 0.7 --by donor --min-frequency 0.5 --seed 2",
            {"stability": glp.Stability(3, 0.7, "donor", 0.5, 2)},
        ),
    ],
)
def test_the_table_is_that_of_python(atlas, run, flags, options):
    status, output, _ = run(f"{SELECT} {flags}")
    expected = glp.select(atlas, n_top_genes=40, **options)
    assert status == 0
    table = read_table()
    assert (table.index.name, *table.index) == ("gene", *atlas.var_names)
    assert list(table) == list(expected.genes)
    np.testing.assert_allclose(table.astype(float), expected.genes.astype(float), rtol=1e-9)
    assert ", ".join(expected.names[:10]) in output
    assert len(output.splitlines()) < 12


def test_given_draws(atlas, run):
    draws = np.random.default_rng(0).random((4, 400)) < 0.6
    np.save("draws.npy", draws)
    assert run(f"{SELECT} --draws draws.npy")[0] == 0
    expected = glp.select(atlas, n_top_genes=40, stability=glp.Stability(draws=draws)).genes
    column = "hvg_selection_frequency"
    np.testing.assert_array_equal(read_table()[column], expected[column])


def test_every_python_option_has_a_flag():
    records = [glp.Eligibility, glp.Stability, *FLAVORS.values()]
    options = {field.name for record in records for field in fields(record)}
    options |= set(inspect.signature(glp.select).parameters)
    flags = set(vars(build_parser().parse_args(["select", "atlas.h5ad"])))
    assert options - flags == {"data", "eligibility", "stability", "trend"}


@pytest.mark.parametrize("command", ["", "select", "demo", "check"])
def test_help(run, command):
    status, output, _ = run(f"{command} --help")
    assert status == 0
    assert output.startswith(f"usage: glp-gpu {command}")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "COMMAND"),
        ("select atlas.h5ad", "-o genes.csv"),
        ("select absent.h5ad -o genes.csv", "no file or folder absent.h5ad"),
        ("select atlas.h5ad -o atlas.h5ad", "overwrite the input"),
        ("select atlas.h5ad -o other.h5ad", ".csv or .tsv"),
        ("select atlas.h5ad -o absent/genes.csv", "Cannot write into"),
        (f"{SELECT} --report genes.csv", ".html"),
        (f"{SELECT} --n-top-genes many", "invalid int value"),
        (f"{SELECT} --n-top-genes 0", "above 0"),
        (f"{SELECT} --flavor best", "seurat_v3"),
        (f"{SELECT} --theta 5", "glp has no --theta"),
        (f"{SELECT} --seed 1", "--seed needs --n-draws"),
        (f"{SELECT} --draws atlas.h5ad", "numpy.save"),
        (f"{SELECT} --draws draws.npy --seed 1", "--seed has no effect"),
        (f"{SELECT} --layer counts", "layers/doubled"),
        (f"{SELECT} --layer corrected", "check"),
        (f"{SELECT} --batch-key batch", "'donor', 'plate'"),
        (f"{SELECT} --gene-symbols name", "'symbol', 'wanted'"),
        (f"{SELECT} --include absent.txt", "there is no absent.txt"),
        (f"{SELECT} --include ids.csv --exclude ids.csv", "share 1 genes, such as 'ID4'"),
        (f"{SELECT} --exclude ids.csv --mask-var symbol", "must be boolean"),
        ("select atlas.h5ad -o ids.csv --exclude ids.csv", "overwrite the input"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(atlas, run, line, cause):
    Path("ids.csv").write_text("ID4\n")
    Path("genes.csv").write_text("an earlier result")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, output, (error,) = run(line)
    assert status != 0
    assert output == ""
    assert error.startswith("glp-gpu: error: ")
    assert cause in error
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_as_a_process(atlas):
    line = [sys.executable, "-m", "glp_gpu", *SELECT.split(), "--n-top-genes", "999"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    (warning,) = done.stderr.splitlines()
    assert warning.startswith("glp-gpu: warning: Only")
    assert read_table()["highly_variable"].sum() > 200


@pytest.mark.filterwarnings("always::UserWarning")
def test_include_and_exclude(atlas, run):
    ranked = glp.select(atlas, n_top_genes=200, mask_var="wanted").top
    Path("in.txt").write_text(f"Sym{ranked[-1]}\nNope\n")
    Path("out.txt").write_text(f"ID{ranked[0]}\nSym{ranked[1]}\n")
    flags = "--include in.txt --exclude out.txt --gene-symbols symbol --mask-var wanted"
    status, _, (warning,) = run(f"{SELECT} {flags}")
    assert status == 0
    assert "1 of the 2 names in in.txt" in warning
    assert "'Nope'" in warning
    allowed = atlas.var["wanted"].to_numpy() & ~np.isin(np.arange(300), ranked[:2])
    expected = glp.select(atlas, n_top_genes=40, mask_var=allowed, include=[f"ID{ranked[-1]}"])
    table = read_table()
    assert list(table["highly_variable"]) == list(expected.genes["highly_variable"])
    assert list(table["gene_symbol"]) == list(atlas.var["symbol"])


def test_names_stay_text(atlas, run):
    ordinary = ['a,"b"', "MT-CO1", "007", "NA", "Süß", "5'-UTR", "a\nb"]
    formulas = ["=1+1", "+A", "-A", "@SUM(A1)", "\t=1"]
    names = [*ordinary, *formulas, *atlas.var_names[12:]]
    del atlas.raw
    atlas.var_names, atlas.var["feature_name"] = names, [*names[:-1], None]
    atlas.write_h5ad("atlas.h5ad")
    assert run("select atlas.h5ad -o genes.tsv.gz --n-top-genes 40")[0] == 0
    table = read_table("genes.tsv.gz", sep="\t", dtype=str, keep_default_na=False)
    expected = [*ordinary, *(f"'{name}" for name in formulas), *names[12:]]
    assert list(table.index) == expected
    assert list(table["gene_symbol"]) == [*expected[:-1], ""]


IDS = pd.Index(["E1", "E2", "E3", "E4", "E5"])
SYMBOLS = pd.Index(["CD4", "CD8A", "SEPT2", "CD4", None])


def match(tmp_path, content):
    path = tmp_path / "list.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(IDS[match_gene_list(path, [IDS, SYMBOLS])])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        "CD4\nCD8A\n",
        "\ufeffCD4\r\nCD8A\r\n",
        "CD4\rCD8A",
        "\n# T cells\n  CD4 \n\nCD8A\xa0\nCD4\n",
        '"x"\n"CD4"\n"CD8A"\n',
        '"","x"\n"1","CD4"\n"2","CD8A"\n',
        'Gene Symbol,note\nCD4,"helper, mostly"\nCD8A,\n,\n',
        "score;gene\r\n1,5;CD4\r\n2,5;CD8A\r\n",
        "symbol\tid\nCD4\tE1\nCD8A\tE2\n",
        '"CD4\nCD8A\n',
        "CD4, CD8A",
        "E1\nCD8A\nE4\n",
    ],
)
def test_gene_lists_as_people_save_them(tmp_path, text):
    assert match(tmp_path, text) == ["E1", "E2", "E4"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("CD4\n".encode("utf-16"), "not UTF-8"),
        ("CD4,größer\n".encode("cp1252"), "not UTF-8"),
        ("\n\n", "lists no genes"),
        ("Cd4\nCd8a\n", "Case matters: the data has 'CD4'"),
        ("Actb\n", "names like 'E1' or 'CD4'; --gene-symbols"),
        ("CD4,SEPT2\nCD8A\n", "columns 1 and 2"),
    ],
)
def test_gene_lists_that_are_refused(tmp_path, content, cause):
    with pytest.raises(ValueError, match=cause):
        match(tmp_path, content)


def test_a_gene_that_became_a_date(tmp_path):
    with pytest.warns(UserWarning, match="'02-Sep' looks like a name that a spreadsheet turned"):
        assert match(tmp_path, "CD8A\n02-Sep\n") == ["E2"]


def test_an_output_appears_whole_or_not_at_all(tmp_path):
    path = tmp_path / "genes.csv"
    with pytest.raises(KeyboardInterrupt), atomic_output(path) as new:
        new.write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []
    with atomic_output(path) as new:
        new.write_text("whole")
        assert not path.exists()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["whole"]


def test_output_permissions_and_links(tmp_path):
    path, link, ordinary = (tmp_path / name for name in ("genes.csv", "link.csv", "ordinary"))
    ordinary.touch()
    with atomic_output(path) as new:
        new.touch()
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    with atomic_output(link) as new:
        new.write_text("new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o640)


@pytest.mark.parametrize("name", ["store/genes.csv", "alias/genes.csv", "symbolic", "hard"])
def test_an_input_is_refused_under_any_name(tmp_path, name):
    store, file = tmp_path / "store", tmp_path / "atlas.h5ad"
    store.mkdir()
    file.touch()
    (tmp_path / "alias").symlink_to(store)
    (tmp_path / "symbolic").symlink_to(file)
    os.link(file, tmp_path / "hard")
    with pytest.raises(ValueError, match="overwrite the input"):
        atomic_output(tmp_path / name, [store, file]).__enter__()


@pytest.mark.parametrize("given", ["links", "links/matrix.mtx", "real"])
def test_no_file_of_a_10x_folder_is_replaced_but_a_new_one_may_join(atlas, run, given):
    Path("real").mkdir(), Path("links").mkdir()
    mmwrite("real/matrix.mtx", atlas.X.T)
    atlas.var[[]].assign(symbol=atlas.var_names).to_csv("real/genes.tsv", sep="\t", header=False)
    atlas.obs[[]].to_csv("real/barcodes.tsv", header=False)
    for file in Path("real").iterdir():
        Path("links", file.name).symlink_to(file.absolute())
    for folder in ("real", "links"):
        assert "overwrite the input" in run(f"select {given} -o {folder}/genes.tsv")[2][0]
    for _ in range(2):
        assert run(f"select {given} -o {given.partition('/')[0]}/out.csv --n-top-genes 40")[0] == 0


def test_a_file_behind_a_store_of_links_is_an_input(tmp_path):
    (tmp_path / "store" / "var").mkdir(parents=True)
    (tmp_path / "real.csv").touch()
    (tmp_path / "store" / "var" / "0").symlink_to(tmp_path / "real.csv")
    with pytest.raises(ValueError, match="overwrite the input"):
        atomic_output(tmp_path / "real.csv", [tmp_path / "store"]).__enter__()


def test_a_write_protected_file_stays(atlas, run):
    Path("genes.csv").write_text("mine")
    Path("genes.csv").chmod(0o444)
    assert "write-protected" in run(SELECT)[2][0]
    assert Path("genes.csv").read_text() == "mine"


def test_line_breaks_in_names_split_no_row(atlas, run):
    top = glp.select(atlas, n_top_genes=40).top
    names = atlas.var_names.to_numpy(object, copy=True)
    names[top[:4]] = ["a\rb", "c\nd", 'e,"f\t', "=1+1"]
    atlas.var_names = names
    atlas.write_h5ad("atlas.h5ad")
    assert run(f"{SELECT} --genes list.txt")[0] == 0
    assert list(read_table().index[top[:4]]) == [*names[top[:3]], "'=1+1"]
    lines = Path("list.txt").read_text().splitlines()
    assert (len(lines), lines[:4]) == (40, ["a\\rb", "c\\nd", 'e,"f\\t', "'=1+1"])


def test_a_compressed_table_has_no_name_or_time_and_r_spells_its_flags(atlas, run):
    run(SELECT.replace(".csv", ".csv.gz"))
    packed = Path("genes.csv.gz").read_bytes()
    assert packed[3:8] == bytes(5)
    assert set(read_table("genes.csv.gz", dtype=str)["highly_variable"]) == {"TRUE", "FALSE"}


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_r_subsets_the_table(atlas, run):
    run(SELECT)
    code = 'x <- read.csv("genes.csv"); cat(x$gene[x$highly_variable])'
    printed = subprocess.check_output(["Rscript", "-e", code], text=True)
    assert set(printed.split()) == set(glp.select(atlas, n_top_genes=40).names)


def test_outputs_for_a_pipeline(atlas, run):
    line = "select atlas.h5ad --n-top-genes 40 --flavor nb_deviance --theta inf"
    status, output, errors = run(f"{line} --genes - --params p.json")
    expected = glp.select(atlas, glp.NBDeviance(np.inf), n_top_genes=40)
    assert (status, output.splitlines()) == (0, list(expected.names))
    assert errors[0].startswith("input")
    params = json.loads(Path("p.json").read_text(), parse_constant=pytest.fail)
    assert params == expected.params | {"flavor_options": {"theta": "inf"}}
    assert "same place" in run(f"{line} --genes - --params -")[2][0]
    assert "named like counts" in run("select --genes other.h5ad atlas.h5ad")[2][0]


def test_cells_by_value_and_batches_by_several_columns(atlas, run):
    atlas.obs["day"] = np.arange(atlas.n_obs) % 3 * 1.0
    atlas.obs["kind"] = pd.Categorical(np.where(np.arange(atlas.n_obs) % 5, "T,helper", "B"))
    atlas.write_h5ad("atlas.h5ad")
    assert (
        run(f"{SELECT} --mask-obs day=0,2 --mask-obs kind=T,helper --batch-key plate,day")[0] == 0
    )
    cells = (atlas.obs["day"] != 1) & (atlas.obs["kind"] != "B")
    expected = glp.select(atlas, n_top_genes=40, mask_obs=cells, batch_key=["plate", "day"])
    np.testing.assert_allclose(read_table()["hvg_score"], expected.genes["hvg_score"])
    assert (
        "'NK', but that column has only 'B', 'T,helper'"
        in run(f"{SELECT} --mask-obs kind=NK")[2][0]
    )


def test_groups(atlas, run):
    assert run(f"{SELECT} --groupby plate --genes list.txt --params p.json")[0] == 0
    each = glp.select_by(atlas, "plate", n_top_genes=40)
    table, listed = read_table(), pd.read_csv("list.txt", sep="\t", header=None, index_col=0)
    for label, selection in each.items():
        np.testing.assert_allclose(table.loc[label, "hvg_score"], selection.genes["hvg_score"])
        assert list(listed.loc[label, 1]) == list(selection.names)
    assert list(json.loads(Path("p.json").read_text())) == list(map(str, each))
    assert "--mask-obs COLUMN=VALUE" in run(f"{SELECT} --groupby plate --extract a.h5ad")[2][0]


def test_families_and_patterns(atlas, run):
    atlas.var["symbol"] = ["MT-CO1", "RPL3", "HBB", "HLA-A", "HLA-B", *atlas.var_names[5:]]
    atlas.write_h5ad("atlas.h5ad")
    Path("list.txt").write_text("HLA-*\n")
    line = f"{SELECT} --gene-symbols symbol --exclude list.txt --exclude-family"
    assert run(f"{line} mitochondrial,Haemoglobin --params p.json")[::2] == (0, [])
    assert not read_table()["hvg_eligible"].iloc[[0, 2, 3, 4]].any()
    assert json.loads(Path("p.json").read_text())["n_excluded"] == 4
    assert "takes mitochondrial, ribosomal" in run(f"{line} mito")[2][0]


def test_an_extract_is_not_taken_for_a_sample_unnoticed(atlas, run):
    assert "would be read as a sample" in run("select . --extract subset.h5ad")[2][0]
    assert run(f"{SELECT} --extract subset.h5ad")[::2] == (0, [])
    errors = run("select atlas.h5ad subset.h5ad -o genes.csv --n-top-genes 9 --flavor seurat")[2]
    assert "'subset' were written by `extract`" in errors[0]


def test_a_damaged_part_leaves_nothing_behind(atlas, run):
    Path("broken.h5ad").write_bytes(Path("atlas.h5ad").read_bytes()[:-500])
    before = set(Path().iterdir())
    status, _, errors = run("select atlas.h5ad broken.h5ad -o genes.csv --extract subset.h5ad")
    assert (status, set(Path().iterdir())) == (1, before)
    assert "In the part 'broken'" in errors[0]


def test_report(atlas, run):
    assert run("select atlas.h5ad --report report.html --n-top-genes 40")[0] == 0
    assert glp.select(atlas, n_top_genes=40).names[0] in Path("report.html").read_text("utf-8")


def test_demo_finds_the_markers(run):
    status, output, _ = run("demo --n-cells 1500 --n-genes 3000 --n-top-genes 200 --n-draws 4")
    lines = [line.split() for line in output.splitlines()]
    tallies = ([int(w) for w in line if w.isdigit()] for line in lines if line[:1] == ["markers"])
    (by_glp, planted, by_chance), (by_neighbors, _, _) = tallies
    assert status == 0
    assert planted >= by_neighbors > by_glp > 2 * by_chance


def test_check_on_the_gpu(atlas, run):
    status, output, _ = run("check atlas.h5ad --n-top-genes 40")
    assert status == 0
    assert output == f"{glp.check_parity(atlas, n_top_genes=40)}\n"


@pytest.mark.parametrize("ok", [True, False])
def test_check_exits_with_the_verdict(atlas, run, monkeypatch, ok):
    class Verdict:
        def __init__(self, data, **options):
            self.ok, self.text = ok, f"{data.path} {options['batch_key']}"

        def __str__(self):
            return self.text

    monkeypatch.setattr(glp, "check_parity", Verdict)
    assert run("check atlas.h5ad --batch-key plate") == (int(not ok), "atlas.h5ad plate\n", [])
