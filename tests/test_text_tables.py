"""Count tables as R, pandas and spreadsheets save them."""

import csv
import re

import numpy as np
import pandas as pd
import pytest

import glp_gpu as glp
from glp_gpu.sources import open_dataset
from glp_gpu.sources.files import text_table
from tests.reassembly import Reassembly, small_atlas

RNG = np.random.default_rng(0)
GENES = ["GAPDH", "ACTB", "RPL13", "NA", "HLA-DRA", "AL627309.1", *(f"gene{i}" for i in range(34))]
CELLS = ["".join(RNG.choice(list("ACGT"), 16)) + "-1" for _ in range(6)]
#: Genes × cells.
TABLE = pd.DataFrame(RNG.choice([0, 0, 1, 13, 1250], (40, 6)), GENES, CELLS)
CSV = TABLE.to_csv(lineterminator="\n")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(text_table, "BATCH_VALUES", 50)


@pytest.fixture
def save(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "counts.csv").write_bytes(text.encode(encoding))
        return tmp_path / "counts.csv"

    return save


def read(path, genes_in=None):
    """Genes × cells."""
    with open_dataset(path, genes_in) as dataset:
        source = dataset.matrix("X")
        values = source.reduce(Reassembly(source.shape))["values"]
        return pd.DataFrame(values.T, list(dataset.names("var")), list(dataset.names("obs")))


def assert_holds(path, expected=TABLE, genes_in=None):
    pd.testing.assert_frame_equal(read(path, genes_in), expected.astype(float))


def with_total(table):
    return pd.concat([table, table.sum().to_frame("Total").T])


R_QUOTES = {"quoting": csv.QUOTE_NONNUMERIC}
SPELLINGS = {
    "pandas": lambda t: t.to_csv(),
    "floats": lambda t: t.astype(float).to_csv(sep="\t"),
    "three decimals": lambda t: t.astype(float).to_csv(sep="\t", float_format="%.3f"),
    "exponents": lambda t: t.astype(float).to_csv(float_format="%.4e"),
    "write.csv": lambda t: t.to_csv(**R_QUOTES),
    "write.csv2": lambda t: t.astype(float).to_csv(sep=";", decimal=","),
    "write.table": lambda t: t.to_csv(sep=" ", index_label=False, **R_QUOTES),
    "write.table, tabs": lambda t: t.to_csv(sep="\t", index_label=False),
    "row numbers": lambda t: t.reset_index(names="name").to_csv(),
    "names last": lambda t: t.assign(name=t.index).to_csv(index=False),
    "all quoted": lambda t: t.to_csv(quoting=csv.QUOTE_ALL),
    "Excel": lambda t: "\ufeffsep=;\r\n" + t.to_csv(sep=";", lineterminator="\r\n"),
    "old Mac": lambda t: t.to_csv(lineterminator="\r"),
    "a title": lambda t: f"Counts{',' * t.shape[1]}\n\n# by Zoë, 2024\n{t.to_csv()}",
    "empty rows": lambda t: t.to_csv().replace("\n", "\n  \n,,,\n"),
    "spaces": lambda t: t.to_csv().replace(",", " , "),
    "a last empty column": lambda t: t.to_csv(lineterminator=",\n"),
    "one in the rows alone": lambda t: t.to_csv(lineterminator=",\n").replace(",\n", "\n", 1),
    "one after write.table": lambda t: t.to_csv(index_label=False, lineterminator=",\n"),
    "totals": lambda t: with_total(with_total(t).T).T.to_csv(),
    "notes": lambda t: t.assign(note='a "long",\nnote').to_csv(),
}


@pytest.mark.parametrize("turn", [lambda t: t, lambda t: t.T], ids=["rows", "columns"])
@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_spellings(save, spell, turn):
    assert_holds(save(spell(turn(TABLE))))


@pytest.mark.parametrize("name", ["counts.tsv.gz", "COUNTS.CSV", "counts.txt"])
def test_file_names(tmp_path, name):
    TABLE.to_csv(tmp_path / name, sep="\t")
    assert_holds(tmp_path / name)


def test_fractions_and_large_counts_are_kept(save):
    table = TABLE.astype(float)
    table.iloc[1, 1], table.iloc[20, 5], table.iloc[35, 0] = 2.05, 0.5, 3e9
    assert_holds(save(table.to_csv()), table)


def test_what_read_counters_add_is_no_cell_and_no_gene(save):
    table = TABLE.rename_axis("Geneid")
    table.loc["__no_feature"] = 999
    for name, value in {"Length": 870, "Strand": "+", "Start": 11869, "Chr": 1}.items():
        table.insert(0, name, value)
    assert_holds(save("# Program:featureCounts\n" + table.to_csv(sep="\t")))


def test_other_columns_describe_their_rows(save):
    ids = [f"ENSG{i:011}" for i in range(40)]
    dataset = open_dataset(save(TABLE.reset_index(names="symbol").set_axis(ids).to_csv()))
    assert list(dataset.names("var")) == ids
    assert list(dataset.column("var", "gene_symbols")) == GENES
    dataset = open_dataset(save(TABLE.T.assign(donor=list("aabbcc"), cluster=1).to_csv()))
    assert list(dataset.names("var")) == GENES
    assert list(dataset.column("obs", "donor")) == list("aabbcc")


@pytest.mark.parametrize("cells", [[f"cell{i}" for i in range(6)], list("012345")])
def test_an_unclear_orientation_is_asked_for(save, cells):
    table = TABLE[6:].set_axis(cells, axis="columns")
    with pytest.raises(ValueError, match=r"rows \('gene0', .*`genes_in='rows'`"):
        read(save(table.to_csv()))
    assert_holds(save(table.to_csv()), table, "rows")
    assert_holds(save(table.T.to_csv()), table, "columns")
    assert_holds(save(table.to_csv(index_label="Gene")), table)
    assert_holds(save(table.T.to_csv(index_label="cell_id")), table)
    with pytest.raises(ValueError, match="'rows' or 'columns', not 'cols'"):
        read(save(CSV), "cols")


def test_cells_need_no_names_but_genes_do(save):
    assert_holds(save(TABLE.T.to_csv(index=False)), TABLE.set_axis(list(range(6)), axis="columns"))
    with pytest.raises(ValueError, match="no column holds their names"):
        read(save(TABLE.to_csv(index=False)))


@pytest.mark.parametrize("line", [2, 38])
@pytest.mark.parametrize("value", ["", "NA", "#DIV/0!", "inf", "about 3", "1,250"])
def test_a_value_that_is_no_count_is_named(save, value, line):
    table = TABLE.astype(object)
    table.iloc[line - 2, 3] = value
    what = f"holds {value!r}" if value else "is empty"
    with pytest.raises(ValueError, match=re.escape(f"line {line}, column {CELLS[3]!r}, {what}")):
        read(save(table.to_csv()))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CSV.replace(",", ";").replace("1250", "1.250"), "'1.250', which may have a thousands"),
        (CSV[:-8], "line 41 .* fields, but the table has 7 columns"),
        (CSV.rstrip() + ",5\n", "line 41 .* has 8 fields"),
        (CSV.replace("ACTB", 'ACTB"'), "quotation mark in line 3"),
        (CSV.replace(CELLS[0], ""), "column 2 has no name"),
        (CSV.partition("\n")[2], "no header"),
        (CSV.partition("\n")[0], "no rows"),
        ("gene,kind\nA,x\nB,y\n", "none of its columns holds counts"),
    ],
    ids=lambda value: value[:20],
)
def test_tables_that_are_refused(save, text, cause):
    with pytest.raises(ValueError, match=rf"counts\.csv.*{cause}"):
        read(save(text))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings_are_named(save, encoding):
    with pytest.raises(ValueError, match="UTF-8"):
        read(save(CSV.replace("ACTB", "Actß"), encoding))


def test_a_table_selects_as_its_matrix(save):
    atlas = small_atlas()
    path = save(atlas.to_df().T.to_csv(index_label="gene"))
    expected = glp.select(atlas, n_top_genes=30)
    pd.testing.assert_frame_equal(glp.select(path, n_top_genes=30).genes, expected.genes)
