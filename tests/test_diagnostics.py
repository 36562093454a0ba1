import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import glp_gpu as glp
from glp_gpu.diagnostics import redundancy, sensitivity
from glp_gpu.diagnostics.case import open_case
from glp_gpu.flavors import FLAVORS, USUAL_FLAVORS
from glp_gpu.sources.memory import MemorySource
from glp_gpu.statistics.passes import GroupedSums
from glp_gpu.workflow.assembly import make_selection
from tests.support import on_gpu, read_only

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

TABLES = [
    *("confirmation", "influence", "batches", "families"),
    *("filter", "trend", "sensitivity", "redundancy"),
]
N_CELLS, N_GENES, N_MARKERS = 300, 400, 10
MARKERS = np.arange(0, N_GENES, N_GENES // N_MARKERS)
ONE_CELL, TWO_CELLS, COPY = 101, 151, 201
#: Room for the markers and the three planted genes.
N_TOP = N_MARKERS + 3


def clean_counts():
    """Poisson noise, and markers that are each high in their own 8 to 30% of the cells."""
    rng = np.random.default_rng(0)
    means = np.tile(np.geomspace(0.05, 6, N_GENES), (N_CELLS, 1))
    for gene, share in zip(MARKERS, np.geomspace(0.08, 0.3, N_MARKERS), strict=True):
        means[:, gene] = np.where(rng.random(N_CELLS) < share, 6, 0.02)
    return rng.poisson(means).astype(np.float32)


def planted_counts():
    counts = clean_counts()
    counts[7, ONE_CELL] = 400
    counts[[11, 13], TWO_CELLS] = 400, 350
    counts[:, COPY] = counts[:, MARKERS[5]]
    return counts


def annotated(counts):
    obs = pd.DataFrame(index=[f"cell{k}" for k in range(len(counts))])
    obs["batch"], obs["kept"] = np.arange(len(obs)) % 2, np.arange(len(obs)) % 10 != 9
    var = pd.DataFrame(index=[f"gene{k}" for k in range(counts.shape[1])])
    return anndata.AnnData(read_only(sp.csr_matrix(counts)), obs, var)


def diagnosed(data, flavor="glp", n_top_genes=N_TOP, **options):
    return glp.diagnose(data, glp.select(data, flavor, n_top_genes=n_top_genes, **options))


def assert_same_diagnosis(first, second):
    assert first.findings == second.findings
    assert first.verdict.text == second.verdict.text
    for question in [*TABLES, "replication"]:
        pd.testing.assert_frame_equal(
            getattr(first, question), getattr(second, question), check_index_type=False, atol=1e-4
        )


def assert_finds_the_planted_genes(diagnosis):
    found = diagnosis.influence.fillna({"second_cell": ""})
    cells = found[["carried_by", "first_cell", "second_cell"]].T.to_dict("list")
    assert cells == {"gene101": [1, "cell7", ""], "gene151": [2, "cell11", "cell13"]}
    [(gene, other)] = diagnosis.redundancy["duplicate_of"].items()
    assert {gene, other} == {f"gene{COPY}", f"gene{MARKERS[5]}"}


@pytest.fixture
def planted():
    return annotated(planted_counts())


@pytest.fixture(scope="module")
def expected():
    return diagnosed(annotated(planted_counts()))


@pytest.mark.parametrize("flavor", ["glp", "seurat_v3", "regularized_dispersion"])
def test_clean_genes_are_not_faulted(flavor):
    diagnosis = diagnosed(annotated(clean_counts()), flavor, N_MARKERS)
    assert set(diagnosis.findings) == {"structure", *TABLES}
    assert diagnosis.needs_attention == ["structure"]  # no two of its markers go together
    assert diagnosis.influence.empty
    assert diagnosis.redundancy.empty


@pytest.mark.parametrize("flavor", ["glp", "seurat_v3", "excess_variance", "nb_deviance"])
def test_finds_carried_and_duplicated_genes(planted, flavor):
    diagnosis = diagnosed(planted, flavor)
    assert_finds_the_planted_genes(diagnosis)
    assert {"influence", "redundancy"} <= set(diagnosis.needs_attention)
    assert diagnosis.influence.loc["gene101", "first_count"] == 400


def test_ranks_without_are_those_of_the_edited_matrix():
    counts = clean_counts()
    counts[7, ONE_CELL] = 400
    diagnosis = diagnosed(counts, n_top_genes=N_MARKERS + 1)
    counts[7, ONE_CELL] = 0
    ranks = glp.select(counts, n_top_genes=N_GENES - 5).genes["highly_variable_rank"]
    assert diagnosis.influence["rank_without"].tolist() == [ranks.iloc[ONE_CELL]]


def test_normalised_flavors_blame_a_small_count_in_a_tiny_cell():
    counts = clean_counts()
    counts[5] = 0
    counts[5, 301] = 1
    found = diagnosed(annotated(counts), "regularized_dispersion").influence
    assert found.loc["gene301", ["first_cell", "first_count"]].tolist() == ["cell5", 1]


def test_genes_at_the_cut_or_at_the_filter_are_not_blamed_on_cells():
    counts = clean_counts()
    fewest = int(np.count_nonzero(counts[:, MARKERS], axis=0).min())
    assert diagnosed(counts, n_top_genes=100).influence.empty
    at_filter = diagnosed(counts, n_top_genes=100, eligibility=glp.Eligibility(fewest))
    assert at_filter.filter["n_cells"].min() == fewest
    assert at_filter.influence.empty


def test_a_marker_keeps_its_place_without_a_value_that_stands_out():
    counts = clean_counts()
    counts[7, MARKERS[5]] = 400
    assert diagnosed(counts, n_top_genes=N_MARKERS).influence.empty


def test_forced_genes_owe_their_place_to_no_cell(planted):
    assert diagnosed(planted, include=["gene101"]).influence.index.tolist() == ["gene151"]


@pytest.mark.parametrize("n_copies", [1, 60], ids=["all cells", "sampled cells"])
def test_near_duplicates_are_those_of_a_dense_computation(monkeypatch, rng, n_copies):
    counts = np.tile(clean_counts(), (n_copies, 1))
    for gene, kept in enumerate(np.linspace(0.1, 0.7, 18), 1):
        counts[:, gene] = rng.binomial(counts[:, MARKERS[gene % N_MARKERS]].astype(int), kept)
    monkeypatch.setattr(redundancy, "MOST_VALUES", 500 * n_copies)
    monkeypatch.setattr(redundancy, "SLAB_VALUES", 1000)
    case = open_case(glp.sources.open_dataset(counts), glp.select(counts, n_top_genes=200), None)
    table = redundancy.examine_redundancy(case).table

    logged = np.log1p(1e4 * counts.astype(float) / counts.sum(axis=1, keepdims=True))
    with_better = np.tril(np.corrcoef(logged[:, case.selection.top].T), -1)
    ranks = np.flatnonzero(with_better.max(axis=1) >= 0.9)
    assert 3 < len(ranks) < 18
    np.testing.assert_array_equal(table["rank"], ranks)
    np.testing.assert_array_equal(table["its_rank"], with_better[ranks].argmax(1))
    np.testing.assert_allclose(table["correlation"], with_better[ranks].max(axis=1))


@pytest.mark.parametrize("options", [{}, {"batch_key": "batch"}], ids=["plain", "batches"])
def test_finds_a_bent_trend(options):
    bent = glp.ExcessVariance(lambda mean: mean * np.where(mean > 1, 0.2, 1), "counts")
    adata = annotated(clean_counts())
    diagnosis = diagnosed(adata, bent, 100, **options)
    assert diagnosis.findings["trend"].attention
    assert "too low" in diagnosis.findings["trend"].text
    assert diagnosis.trend.query("highest < 1")["fits"].all()
    assert not diagnosis.trend.query("lowest > 1")["fits"].any()
    straight = glp.ExcessVariance(lambda mean: mean, "counts")
    assert diagnosed(adata, straight, 100, **options).trend["fits"].all()


def test_finds_a_span_too_wide_for_glp_to_follow_the_genes(adata):
    assert diagnosed(adata, glp.GLP(span=1.0), 100).findings["trend"].attention
    assert not diagnosed(adata, "glp", 100).findings["trend"].attention


def test_finds_a_list_that_hangs_on_a_setting():
    diagnosis = diagnosed(clean_counts(), glp.ExcessVariance(lambda mean: mean**3, "counts"), 50)
    assert diagnosis.findings["sensitivity"].attention
    assert diagnosis.sensitivity.loc["excess_variance(scale=counts)", "share"] < 0.7


def test_sensitivity_counts_what_separate_selections_share(planted, expected):
    table, own = expected.sensitivity, set(expected.selection.top)
    assert table.index[table["change"] == "flavor"].tolist() == list(USUAL_FLAVORS[1:])
    for label, flavor in {"glp(degree=2)": glp.GLP(degree=2), "seurat": "seurat"}.items():
        other = glp.select(planted, flavor, n_top_genes=N_TOP)
        assert table.loc[label, "n_shared"] == len(own & set(other.top))


def test_costly_flavors_are_compared_on_a_sample_of_many_cells(planted, expected, monkeypatch):
    monkeypatch.setattr(sensitivity, "MOST_CELLS", 200)
    table = diagnosed(planted).sensitivity
    sampled = table["n_cells"] < N_CELLS
    assert table["n_cells"][sampled].to_dict() == {"pearson_residuals": 200, "nb_deviance": 200}
    pd.testing.assert_frame_equal(table[~sampled], expected.sensitivity[~sampled])


def test_reruns_read_the_matrix_no_more_than_they_must(planted, expected, monkeypatch):
    passes, reduce = [], MemorySource.reduce

    def counted(source, reduction):
        if isinstance(reduction, GroupedSums) and source.block.values.size == planted.X.nnz:
            passes.append(reduction.summands.terms)
        return reduce(source, reduction)

    monkeypatch.setattr(MemorySource, "reduce", counted)
    glp.diagnose(planted, expected.selection)
    # One for all reruns, one for the draws, and one for each residual flavor.
    assert len(passes) == 4


@pytest.mark.parametrize("options", [{}, {"batch_key": "batch", "mask_obs": "kept"}])
def test_remembered_sums_change_nothing(planted, options, monkeypatch):
    options = {"flavor": "seurat", "eligibility": glp.Eligibility(min_count=2), **options}
    remembering = diagnosed(planted, **options)
    monkeypatch.setattr("glp_gpu.diagnostics.case.MOST_BYTES", 0)
    assert_same_diagnosis(diagnosed(planted, **options), remembering)


@pytest.mark.parametrize("victim", [glp.GLP, glp.Seurat, glp.NBDeviance])
def test_a_bug_is_not_called_unscorable_data(planted, expected, monkeypatch, victim):
    monkeypatch.setattr(victim, "score", lambda self, stack: np.ones(2) + np.ones(3))
    with pytest.raises(ValueError, match=r"^operands could not be broadcast"):
        glp.diagnose(planted, expected.selection)


@pytest.mark.parametrize("victim", ["draws", "neighbors"])
def test_a_bug_in_a_rerun_is_not_hidden(planted, expected, monkeypatch, victim):
    def faulty(problem, output, flavor, outcome):
        if outcome.draws is not None if victim == "draws" else flavor.uses_neighbors:
            np.ones(2) + np.ones(3)
        return make_selection(problem, output, flavor, outcome)

    monkeypatch.setattr("glp_gpu.diagnostics.case.make_selection", faulty)
    with pytest.raises(ValueError, match=r"^operands could not be broadcast"):
        glp.diagnose(planted, expected.selection)


def test_parts_and_one_label_of_many_can_be_diagnosed(planted, expected):
    assert_same_diagnosis(diagnosed([planted[:100].copy(), planted[100:].copy()]), expected)
    second = glp.select_by(planted, "batch", n_top_genes=N_TOP)[1]
    alone = diagnosed(planted[planted.obs["batch"] == 1].copy())
    assert_same_diagnosis(glp.diagnose(planted, second), alone)


def test_a_setting_that_cannot_be_scored_leaves_the_others(planted):
    diagnosis = diagnosed(planted, glp.SeuratV3(span=0.08))
    table = diagnosis.sensitivity
    assert table.index[table["share"].isna()].tolist() == ["seurat_v3(span=0.04)"]
    assert "cannot be scored by seurat_v3(span=0.04)" in diagnosis.findings["sensitivity"].text


def test_finds_genes_that_only_just_pass_the_filter():
    counts = clean_counts()
    counts[:, [1, 2]] = 0
    counts[:3, 1] = counts[3:6, 2] = 80
    diagnosis = diagnosed(annotated(counts), n_top_genes=N_MARKERS + 2)
    assert diagnosis.findings["filter"].attention
    assert set(diagnosis.filter.query("eligible_frequency < 0.9").index) == {"gene1", "gene2"}


def test_a_selection_with_draws_is_judged_by_them(planted):
    diagnosis = diagnosed(planted, stability=glp.Stability(6, min_frequency=0.9))
    selection = diagnosis.selection
    assert diagnosis.with_draws is selection
    assert "gene101" not in diagnosis.filter.index
    frequencies = selection.genes["hvg_selection_frequency"].iloc[selection.top]
    np.testing.assert_array_equal(diagnosis.filter["selection_frequency"], frequencies)


def test_halves_that_cannot_be_scored_are_a_finding():
    options = {"n_top_genes": 5, "eligibility": glp.Eligibility(min_cells=N_CELLS // 2 + 1)}
    diagnosis = diagnosed(clean_counts(), "seurat", **options)
    assert diagnosis.with_draws is None
    assert diagnosis.findings["filter"].attention


@pytest.mark.parametrize("flavor", FLAVORS)
def test_masked_cells_take_no_part(planted, flavor):
    options = {"batch_key": "batch", "mask_var": np.arange(N_GENES) != MARKERS[2]}
    assert_same_diagnosis(
        diagnosed(planted, flavor, mask_obs="kept", **options),
        diagnosed(planted[planted.obs["kept"]].copy(), flavor, **options),
    )


def test_batches(planted):
    diagnosis = diagnosed(planted, batch_key="batch", n_top_genes=N_TOP + 10)
    assert diagnosis.influence.loc["gene101", "first_cell"] == "cell7"
    assert "largest batch" in diagnosis.findings["trend"].text


@pytest.mark.parametrize("flavor", ["glp", "seurat_v3"])
def test_a_wider_raw(planted, flavor, rng):
    planted.raw = planted.copy()
    narrow = planted[:, rng.permutation(N_GENES - 10)].copy()
    assert_finds_the_planted_genes(diagnosed(narrow, flavor, use_raw=True))


def _split_entries(matrix):
    """Every entry is stored as two."""
    halves = np.column_stack([matrix.data // 2, matrix.data - matrix.data // 2]).ravel()
    return sp.csr_matrix((halves, matrix.indices.repeat(2), 2 * matrix.indptr), matrix.shape)


@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(lambda X: X.tocsc(), id="csc"),
        pytest.param(lambda X: X.toarray(), id="dense"),
        pytest.param(_split_entries, id="duplicate entries"),
        pytest.param(lambda X: da.from_array(X.toarray(), (110, 250)), id="dask"),
        pytest.param(on_gpu, id="gpu"),
    ],
)
def test_every_matrix_gives_the_same_diagnosis(planted, expected, convert):
    converted = anndata.AnnData(convert(planted.X), planted.obs, planted.var)
    assert_same_diagnosis(diagnosed(converted), expected)


def test_files_give_the_same_diagnosis(planted, expected, tmp_path):
    planted.write_h5ad(path := tmp_path / "counts.h5ad")
    assert_same_diagnosis(diagnosed(path), expected)
    with glp.sources.open_dataset(path) as dataset:
        assert_same_diagnosis(glp.diagnose(dataset, expected.selection), expected)
        assert len(glp.select(dataset, n_top_genes=5).top) == 5


def test_the_gpu_takes_values_away_as_the_cpu_does(planted):
    planted.raw = planted.copy()
    narrow = planted[:200, 350:0:-1].copy()
    options = {"use_raw": True, "mask_obs": "kept", "stability": glp.Stability(2)}
    cpu, gpu = (diagnosed(narrow, "seurat_v3", 40, device=d, **options) for d in ("cpu", "gpu"))
    assert "gene151" in gpu.influence.index
    assert_same_diagnosis(gpu, cpu)


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_an_annotated_anndata_after_writing_and_reading(planted, tmp_path, suffix):
    options = {
        "flavor": glp.GLP(degree=2),
        "n_top_genes": N_TOP,
        "batch_key": "batch",
        "mask_obs": "kept",
        "include": ["gene3"],
        "exclude": ["gene2?", glp.Family.RIBOSOMAL],
        "eligibility": glp.Eligibility(min_cells=0.02, min_count=1),
        "stability": glp.Stability(draws=np.eye(3, dtype=bool).repeat(100, axis=1)),
    }
    planted.var_names = [*planted.var_names[:-1], "RPL3"]
    glp.highly_variable_genes(planted, **options)
    getattr(planted, f"write_{suffix}")(path := tmp_path / f"annotated.{suffix}")
    stored = getattr(anndata, f"read_{suffix}")(path)
    assert_same_diagnosis(glp.diagnose(stored), diagnosed(planted, **options))


def test_counts_that_moved_to_a_layer_are_found(planted, expected):
    glp.highly_variable_genes(planted, n_top_genes=N_TOP)
    planted.layers["counts"], planted.X = planted.X, planted.X.log1p()
    assert_same_diagnosis(glp.diagnose(planted), expected)
    del planted.layers["counts"]
    with pytest.raises(ValueError, match=r"cannot be repeated on this data.*fractional"):
        glp.diagnose(planted)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mask_obs", {"mask_obs": np.arange(N_CELLS) > 9}),
        ("trend", {"flavor": glp.ExcessVariance(lambda mean: mean)}),
    ],
)
def test_an_option_stored_as_a_hash_is_named(planted, name, options):
    glp.highly_variable_genes(planted, n_top_genes=N_TOP, **options)
    with pytest.raises(ValueError, match=f"only a hash of `{name}`"):
        glp.diagnose(planted)


def test_other_data_is_refused(planted, expected):
    for other, reason in [
        (planted[:200], "300 cells, not 200"),
        (planted[:, :390], "400 genes, not 390"),
        (clean_counts(), "mean count differs for 3 of"),
    ]:
        with pytest.raises(ValueError, match=f"not the data that the selection.*{reason}"):
            glp.diagnose(other, expected.selection)
    by_batch = glp.select(planted, n_top_genes=N_TOP, batch_key="batch")
    planted.obs["batch"] = np.arange(N_CELLS) // 150
    with pytest.raises(ValueError, match="score differs"):
        glp.diagnose(planted, by_batch)


def test_what_holds_no_usable_selection_is_refused(planted):
    with pytest.raises(ValueError, match="holds no selection"):
        glp.diagnose(planted)
    with pytest.raises(ValueError, match="Expected a `Selection`"):
        glp.diagnose(planted.X)
    with pytest.raises(ValueError, match="empty"):
        diagnosed(planted, min_score=1e9)
    glp.highly_variable_genes(planted, n_top_genes=N_TOP)
    with pytest.raises(ValueError, match="before subsetting"):
        glp.diagnose(planted[:, planted.var["highly_variable"]])
    planted.var.loc["gene101", "highly_variable"] = False
    with pytest.raises(ValueError, match="`highly_variable` has been changed for 1 "):
        glp.diagnose(planted)


def test_genes_are_called_by_their_symbols(planted):
    planted.var["feature_name"] = pd.Categorical([f"S{k}" for k in range(150)] + [None] * 250)
    assert set(diagnosed(planted).influence.index) == {"S101", "gene151"}


def test_the_summary_fits_one_screen(expected):
    lines = repr(expected).splitlines()
    assert len(lines) <= 20
    assert max(map(len, lines)) <= 88
    assert [line.split()[1] for line in lines if line[0] == "!"] == expected.needs_attention


def test_pbmc3k(real_data):
    diagnosis = diagnosed(real_data("pbmc3k"), n_top_genes=1000)
    assert diagnosis.needs_attention == ["confirmation", "influence", "filter"]
    assert diagnosis.verdict.has_structure
    assert diagnosis.verdict.replication == pytest.approx(0.31, abs=0.02)
    assert diagnosis.influence.loc["MCM10", "first_count"] == 28
    assert not diagnosis.influence.index.isin(["PPBP", "GNLY", "LYZ", "NKG7"]).any()
