"""Data in parts, and genes that some cells do not measure."""

import subprocess
import sys

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import glp_gpu as glp
from glp_gpu.flavors import FLAVORS
from glp_gpu.sources.inputs import open_data
from tests import naive
from tests.support import assert_same, on_gpu

pytestmark = pytest.mark.filterwarnings("ignore:Only .* draws are distinct")
CUTS = [0, 130, 250, 400]


def split(adata, genes=(slice(None),) * 3):
    return [adata[a:b, own].copy() for a, b, own in zip(CUTS, CUTS[1:], genes, strict=False)]


def select(data, flavor="glp", **options):
    return glp.select(data, flavor, n_top_genes=40, **options)


@pytest.mark.parametrize("flavor", FLAVORS)
def test_parts_in_any_gene_order_are_their_concatenation(adata, rng, tmp_path, device, flavor):
    parts = split(adata, [slice(None), rng.permutation(700), rng.permutation(700)])
    parts[1].write_h5ad(tmp_path / "b.h5ad")
    parts[1], parts[2].X = tmp_path / "b.h5ad", parts[2].X.tocsc()
    options = {"batch_key": "donor", "stability": glp.Stability(2)}
    assert_same(select(parts, flavor, device=device, **options), select(adata, flavor, **options))


LAYOUTS = {
    "csr": lambda x: x,
    "csc": lambda x: x.tocsc(),
    "dense": lambda x: x.toarray().astype("i2"),
    "fortran": lambda x: x.toarray(order="F"),
    "dask": lambda x: da.from_array(x.toarray(), (50, 300)),
    "gpu": on_gpu,
}


@settings(max_examples=10)
@given(seed=st.integers(0, 99), layouts=st.tuples(*[st.sampled_from(list(LAYOUTS))] * 3))
@pytest.mark.filterwarnings("ignore:.*ineligible")
def test_any_mix_of_layouts_and_genes_is_the_join_with_measured(_simulation, seed, layouts):
    rng = np.random.default_rng(seed)
    parts = split(_simulation, [rng.permutation(700)[: rng.integers(550, 701)] for _ in layouts])
    names = pd.Index(pd.unique(np.concatenate([part.var_names for part in parts])))
    joined = anndata.concat(parts, join="outer", label="part")[:, names].copy()
    measured = pd.DataFrame({k: names.isin(part.var_names) for k, part in enumerate(parts)}, names)
    for part, layout in zip(parts, layouts, strict=True):
        part.X = LAYOUTS[layout](part.X)
    options = {"batch_key": "part", "stability": glp.Stability(2)}
    selection = select(parts, "seurat", **options)
    assert selection.genes.index.equals(names)
    assert_same(selection, select(joined, "seurat", measured=measured[::-1], **options))
    taken = glp.extract(parts, selection)
    assert (taken.X != joined[:, taken.var_names].X).nnz == 0
    np.testing.assert_array_equal(taken.varm["measured"], measured.loc[taken.var_names])


def test_a_vote_counts_among_the_voters_that_measure_a_gene(adata, rng, device):
    has = rng.random((4, 700)) < 0.7
    has[0] |= ~has.any(axis=0)
    donors = adata.obs["donor"]
    apart = [select(adata[donors == d], mask_var=has[k]) for k, d in enumerate(donors.unique())]
    order, _ = naive.merged_order(np.array([s.genes["hvg_score"] for s in apart]), 40, has)
    adata.varm["presence"] = pd.DataFrame(has.T, adata.var_names, list(donors.unique()))
    genes = (
        selection := select(adata, batch_key="donor", measured="presence", device=device)
    ).genes
    assert selection.top.tolist() == order[:40]
    where_measured = np.where(has[donors.cat.codes], adata.X.toarray(), np.nan)
    np.testing.assert_allclose(genes["means"], np.nanmean(where_measured, axis=0, dtype=float))


def test_measured_may_follow_one_of_the_batch_columns(adata):
    adata.obs["study"] = np.repeat(["s", "t"], 200)
    measured = pd.DataFrame({"s": True, "t": np.arange(700) >= 100}, adata.var_names)
    selection = select(adata, batch_key=["study", "donor"], measured=measured)
    assert selection.batch_ranks.notna()[:100].any().tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m: {"measured": m, "batch_key": None}, "needs `batch_key`"),
        (lambda m: {"measured": m.to_numpy()}, "must be a DataFrame"),
        (lambda m: {"measured": m.iloc[:, 1:]}, "no column for the batches 'donor0'"),
        (lambda m: {"measured": m[1:]}, "no row for the genes 'gene0'"),
        (lambda m: {"measured": m * 0.5}, "only True and False"),
    ],
)
def test_bad_measured(adata, change, cause):
    measured = pd.DataFrame(True, adata.var_names, list(adata.obs["donor"].unique()))
    with pytest.raises(ValueError, match=cause):
        select(adata, **{"batch_key": "donor"} | change(measured))


def test_without_batches_only_shared_genes_are_eligible(adata):
    parts = split(adata, [slice(None), slice(50, None), slice(0, 680)])
    with pytest.warns(UserWarning, match='70 of the 700 genes .* `batch_key="part"`') as warned:
        selection = select(parts)
    assert len(warned) == 1
    shared = (np.arange(700) >= 50) & (np.arange(700) < 680)
    np.testing.assert_array_equal(selection.top, select(adata, mask_var=shared).top)
    assert (
        selection.genes["means"].iloc[0]
        == np.r_[adata.X[:130, 0].data, adata.X[250:, 0].data].sum(dtype=float) / 280
    )
    assert "not measured" in selection.explain(["gene0"])["reason"].iloc[0]


def test_ways_to_give_parts_and_their_names(adata, tmp_path):
    parts, expected = split(adata), select(adata, batch_key=np.repeat([0, 1, 2], np.diff(CUTS)))
    for name, part in zip("abc", parts, strict=True):
        (tmp_path / name / "outs").mkdir(parents=True)
        part.write_h5ad(tmp_path / name / "outs" / "counts.h5ad")
        part.write_h5ad(tmp_path / f"{name}.h5ad")
    for data, names in (
        (parts, "012"),
        (dict(zip("xyz", parts, strict=True)), "xyz"),
        (anndata.experimental.AnnCollection(parts), "012"),
        (str(tmp_path / "*.h5ad"), "abc"),
        (tmp_path / "*" / "outs" / "counts.h5ad", "abc"),
        ([tmp_path / "a.h5ad", adata[130:250], str(tmp_path / "c*.h5ad")], "a1c"),
    ):
        selection = select(data, batch_key="part")
        assert_same(selection, expected)
        assert selection.params["parts"] == selection.params["batches"] == list(names)


def test_each_part_finds_its_own_counts(adata):
    first, second, third = parts = split(adata)
    second.layers["counts"], second.X = second.X, second.X.log1p()
    third.raw, third.X = third.copy(), third.X.log1p()
    selection = select(parts, "seurat")
    assert_same(selection, select(adata, "seurat"))
    assert selection.params["matrix"] == "X, layers/counts, raw/X"
    assert_same(eval(selection.params["call"], {"glp": glp, "data": parts}), selection)
    first.X = first.X.log1p()
    with pytest.raises(ValueError, match=r"part '0'.*fractional.*log-transformed.*recover_counts"):
        select(parts)


def test_a_wider_raw_counts_toward_its_cells_totals(adata):
    adata.raw = adata.copy()
    narrow = adata[:, 100:].copy()
    assert_same(
        select(split(narrow), "seurat", use_raw=True), select(narrow, "seurat", use_raw=True)
    )
    narrow.var_names = ["renamed", *narrow.var_names[1:]]
    with pytest.raises(ValueError, match="not in `raw`, such as 'renamed'"):
        select(split(narrow), use_raw=True)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_parts_that_cannot_be_aligned(adata, rng, tmp_path):
    parts = split(adata)
    parts[1].var_names = [f"ENSG{number:011}" for number in range(700)]
    with pytest.raises(ValueError, match=r"'1' shares only 0 .*'ENSG00000000000'.*'gene0'.*ids"):
        select(parts)
    parts[0].var_names = [*parts[1].var_names[:250], *adata.var_names[250:]]
    with pytest.raises(ValueError, match="shares only 250 of its 700"):
        select(parts)
    adata.var_names = ["twice", "twice", *adata.var_names[2:]]
    assert_same(select(split(adata)), select(adata))
    for genes in (slice(1, None), rng.permutation(700)):
        with pytest.raises(ValueError, match="named 'twice', and those of the part '2' cannot"):
            select(split(adata, [slice(None), slice(None), genes]))
    adata.write_h5ad(path := tmp_path / "a.h5ad")
    for data, cause in (
        ([path, path], "given twice"),
        ([], "no parts"),
        ([adata.X, adata.X[:, 1:]], "no gene names"),
    ):
        with pytest.raises(ValueError, match=cause):
            select(data)
    with pytest.raises(FileNotFoundError, match="No file or folder matches"):
        select(tmp_path / "*.zarr")


def test_a_damaged_part_is_named(adata, tmp_path):
    for name, part in zip("abc", split(adata), strict=True):
        part.X = sp.csr_matrix(part.X, copy=True)
        part.X.indices[-1] += 700 * (name == "b")
        part.write_h5ad(tmp_path / f"{name}.h5ad")
    with pytest.raises(ValueError, match=r"In the part 'b'.*out of range"):
        select(tmp_path / "*.h5ad")
    (tmp_path / "c.h5ad").write_bytes((tmp_path / "c.h5ad").read_bytes()[:-999])
    with pytest.raises(ValueError, match=r"In the part 'c'.*truncated"):
        select(tmp_path / "*.h5ad")


def test_more_parts_than_files_may_be_open(adata, tmp_path):
    del adata.obs, adata.var
    for start in range(0, 400, 8):
        adata[start : start + 8].copy().write_h5ad(tmp_path / f"{start:03}.h5ad")
    code = (
        "import resource, sys, glp_gpu; resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32));"
        "print(*glp_gpu.select(sys.argv[1], n_top_genes=40).top)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "*.h5ad"], text=True)
    assert list(map(int, printed.split())) == select(adata).top.tolist()


def test_missing_genes_neither_lose_markers_nor_promote_housekeeping(real_data, rng):
    adata = real_data("kang_ifnb_13k")
    markers, housekeeping = ["GNLY", "CCL2", "HBB", "NKG7"], ["GAPDH", "RPL13", "EEF1A1", "B2M"]
    parts = [adata[cells].copy() for cells in np.array_split(rng.permutation(adata.n_obs), 8)]
    whole = glp.select(parts, batch_key="part")
    assert set(markers) <= set(whole.names)
    parts[:3] = [part[:, ~part.var_names.isin(markers)] for part in parts[:3]]
    parts[7] = parts[7][:, ~adata.var_names.isin(housekeeping)]
    selection = glp.select(parts, batch_key="part")
    assert set(markers) <= set(selection.names)
    assert not set(housekeeping) & set(selection.names) - set(whole.names)
    for flavor in ("glp", "seurat_v3"):
        with pytest.warns(UserWarning, match="not in every part"):
            assert not set(housekeeping) & set(glp.select(parts, flavor).names)


def tiny(genes, obs=None, **var):
    obs = pd.DataFrame(obs, index=["a", "b"])
    return anndata.AnnData(np.ones((2, len(genes))), obs, pd.DataFrame(var, index=list(genes)))


@pytest.mark.parametrize("step", [1, -1])
def test_a_gene_is_blanked_only_if_it_is_in_every_part_that_has_it(step):
    parts = [
        tiny("ABCD", feature_is_filtered=[True, True, True, True]),
        tiny("ABCD", feature_is_filtered=[True, False, True, True]),
        tiny("ABC", feature_is_filtered=[True, True, True]),
        tiny("BC"),
    ]
    blanked = open_data(parts[::step]).table("var")["feature_is_filtered"]
    assert sorted(blanked.index[blanked]) == ["A", "D"]


def test_parts_must_agree_on_a_flag_and_the_gene_table_keeps_what_they_agree_on():
    own = {"symbol": list("xyz"), "length": [5, 6, 7], "coding": [True, False, True]}
    parts = {
        "one": tiny("ABC", **own, keep=[True, True, False], n_cells=[1, 2, 3]),
        "two": tiny("ABC", **own, keep=[True, False, False], n_cells=[1, 2, 4]),
    }
    data = open_data(parts)
    with pytest.raises(ValueError, match=r"'one' and 'two' disagree.*'keep'.*gene 'B'"):
        data.column("var", "keep")
    assert data.column("var", "coding").tolist() == own["coding"]
    assert data.table("var").to_dict("list") == own
    assert data.table("var").dtypes[1:].tolist() == [np.int64, bool]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([[1, 2], ["1", "x"]], ["1", "2", "1", "x"]),
        ([[1.0, 2.5], pd.Categorical(["1", None])], ["1", "2.5", "1", None]),
        ([pd.Categorical([1, 2]), ["2", "2"]], ["1", "2", "2", "2"]),
        ([[1, 2], None], ["1", "2", None, None]),
        ([None, pd.Categorical([1, 2])], [None, None, "1", "2"]),
        ([["x", "y"], None], ["x", "y", None, None]),
    ],
)
def test_a_label_is_the_same_however_a_part_stores_it(labels, expected):
    parts = [tiny("AB", None if own is None else {"donor": own}) for own in labels]
    column = open_data(parts).column("obs", "donor")
    assert [None if pd.isna(label) else str(label) for label in column] == expected
    assert column.nunique() == len(set(expected) - {None})


@pytest.mark.parametrize(
    "collect", [lambda paths: iter(paths[::-1]), set, np.array, pd.Series, pd.Index]
)
def test_any_collection_of_paths(tmp_path, collect):
    paths = [tmp_path / study / sample / "counts.h5ad" for study, sample in ("a1", "b2")]
    for path in paths:
        path.parent.mkdir(parents=True)
        tiny("AB").write_h5ad(path)
    for given_as in (paths, list(map(str, paths))):
        assert open_data(collect(given_as)).part_names == ["a_1", "b_2"]


def test_a_parts_own_column_named_part_is_kept_beside_ours():
    data = open_data({"one": tiny("AB", {"part": ["head", "tail"]}), "two": tiny("AB")})
    assert data.columns("obs") == list(data.table("obs")) == ["original_part", "part"]
    assert data.column("obs", "original_part").dropna().tolist() == ["head", "tail"]
    assert data.column("obs", "part").tolist() == ["one", "one", "two", "two"]


@pytest.mark.parametrize(
    ("types", "joined"), [("i4 f4", "f4"), ("i4 f4 f8", "f8"), ("i2 i4", "i4"), ("i4 f2", "f4")]
)
def test_the_type_of_joined_counts(types, joined):
    parts = [anndata.AnnData(np.ones((2, 3), dtype)) for dtype in types.split()]
    assert open_data(parts).matrix("X").first_values().dtype == joined
