"""The `glp-gpu` command, its gene lists and its outputs."""

import inspect
import os
import stat
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import glp_gpu as glp
from glp_gpu.cli import build_parser, main
from glp_gpu.cli.gene_lists import match_gene_list
from glp_gpu.common.outputs import atomic_output
from glp_gpu.flavors import FLAVORS
from tests.reassembly import small_atlas

SELECT = "select atlas.h5ad -o genes.csv --n-top-genes 40"


@pytest.fixture
def atlas(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    adata = small_atlas()
    adata.var["wanted"] = np.arange(300) % 7 > 0
    adata.layers["doubled"], adata.layers["halved"] = 2 * adata.X, adata.X / 2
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
        ("--layer halved --no-check-values", {"layer": "halved", "check_values": False}),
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
        (f"{SELECT} --layer halved", "check"),
        (f"{SELECT} --batch-key batch", "'donor', 'plate'"),
        (f"{SELECT} --gene-symbols name", "'symbol', 'wanted'"),
        (f"{SELECT} --include absent.txt", "absent.txt: No such file"),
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


def test_the_tables_of_a_10x_matrix_are_inputs_too(atlas, run):
    Path("matrix.mtx").touch()
    Path("genes.tsv").touch()
    assert "overwrite the input" in run("select matrix.mtx -o genes.tsv")[2][0]


def test_report(atlas, run):
    assert run("select atlas.h5ad --report report.html --n-top-genes 40")[0] == 0
    assert glp.select(atlas, n_top_genes=40).names[0] in Path("report.html").read_text("utf-8")


def test_demo_finds_the_markers(run):
    status, output, _ = run("demo --n-cells 1500 --n-genes 3000 --n-top-genes 200 --n-draws 4")
    (line,) = (line for line in output.splitlines() if line.startswith("markers"))
    found, planted, by_chance = (int(word) for word in line.split() if word.isdigit())
    assert status == 0
    assert planted >= found > 2 * by_chance


def test_check_on_the_gpu(atlas, run):
    status, output, _ = run("check atlas.h5ad --n-top-genes 40")
    assert status == 0
    assert output == f"{glp.check_parity(atlas, n_top_genes=40)}\n"


@pytest.mark.parametrize("ok", [True, False])
def test_check_exits_with_the_verdict(atlas, run, monkeypatch, ok):
    class Verdict:
        def __init__(self, data, **options):
            self.ok, self.text = ok, f"{data} {options['batch_key']}"

        def __str__(self):
            return self.text

    monkeypatch.setattr(glp, "check_parity", Verdict)
    assert run("check atlas.h5ad --batch-key plate") == (int(not ok), "atlas.h5ad plate\n", [])
