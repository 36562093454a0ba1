from itertools import combinations

import anndata
import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text

import glp_gpu as glp
from glp_gpu.flavors import FLAVORS
from tests.test_diagnostics import annotated
from tests.test_findings import typed_counts

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

PLOTS = ["trend", "bic", "stability", "positive_ratios", "replication"]
#: Matplotlib would fail to parse this as a formula.
MARKUP = r"$\no{$ <b>&"


def drawn(plot, subject, size=(6, 4), **options):
    figure = Figure(size, dpi=60)
    ax = getattr(glp.pl, plot)(subject, ax=figure.add_subplot(), **options)
    FigureCanvasAgg(figure).draw()
    return ax


def points(ax, label):
    (found,) = (item for item in ax.collections if item.get_label().startswith(label))
    return np.asarray(found.get_offsets())


@pytest.fixture
def selection(adata):
    return glp.select(adata, n_top_genes=50, stability=glp.Stability(4))


def test_trend_shows_the_selected_genes_the_outliers_and_the_curve(selection):
    ax, genes = drawn("trend", selection, n_names=4), selection.genes
    for label, column in (("selected", "highly_variable"), ("outliers", "hvg_outlier")):
        ratios, counts = points(ax, label).T
        np.testing.assert_allclose(ratios, genes["positive_ratio"][genes[column]])
        np.testing.assert_allclose(ratios * counts, genes["means"][genes[column]])
    ratios, curve = ax.lines[0].get_data()
    expected = genes[genes["hvg_eligible"]].groupby("positive_ratio")["hvg_trend"].first()
    np.testing.assert_allclose(ratios * curve, expected)
    assert [text.get_text() for text in ax.texts] == selection.names[:4].tolist()


@pytest.mark.parametrize("flavor", FLAVORS)
def test_trend_shows_scores_with_batches(adata, flavor):
    selection = glp.select(adata, flavor, n_top_genes=50, batch_key="donor")
    ax, genes = drawn("trend", selection), selection.genes
    scores = points(ax, "selected")[:, 1]
    np.testing.assert_allclose(scores, genes["hvg_score"][genes["highly_variable"]])
    assert ax.get_ylim()[0] < genes["hvg_score"].min() < scores.max() < ax.get_ylim()[1]
    assert (
        ax.get_ylabel()
        == f"{'Mean score' if FLAVORS[flavor].votes else 'Score'} ({selection.params['flavor']})"
    )


@pytest.mark.parametrize("plot", ["trend", "stability", "positive_ratios", "confirmation"])
def test_genes_are_marked_by_name_or_symbol(plot, rng):
    adata = annotated(typed_counts(rng)[:240])
    adata.var["feature_name"] = MARKUP + adata.var_names.str[4:]
    selection = glp.select(adata, n_top_genes=50, stability=glp.Stability(4))
    genes = selection.genes
    inside, outside = selection.names[30], genes.query("hvg_eligible and ~highly_variable").index[0]
    symbols = adata.var["feature_name"]
    subject = glp.diagnose(adata, selection) if plot == "confirmation" else selection
    ax = drawn(plot, subject, genes=[inside, symbols[outside]])
    marked = genes.index[genes.index.isin([inside, outside])]
    assert [text.get_text() for text in ax.texts[:2]] == symbols[marked].tolist()
    x = points(ax, "marked")[:, 0]
    if plot in ("trend", "positive_ratios"):
        np.testing.assert_allclose(x, genes["positive_ratio"][marked])
    else:
        assert dict(zip(marked, x, strict=True)) == {inside: 30, outside: 52.5}


def test_a_marked_gene_without_a_place_is_named(selection):
    rare = selection.genes.query("~hvg_eligible").index[0]
    with pytest.warns(UserWarning, match=f"Not eligible.*'{rare}'"):
        ax = drawn("trend", selection, genes=rare, n_names=2)
    assert [text.get_text() for text in ax.texts] == selection.names[:2].tolist()


def test_replication_is_that_of_shorter_lists(adata, selection):
    ax = drawn("replication", selection)
    shorter = glp.select(adata, n_top_genes=20, stability=glp.Stability(4))
    assert ax.lines[0].get_xydata()[0].tolist() == [20, shorter.params["replication"]]
    assert points(ax, "this list").tolist() == [[50, selection.params["replication"]]]


def test_names_never_overlap_at_any_size(selection):
    ax = drawn("trend", selection, n_names=25)
    for size in ((9, 6), (3, 2.5)):
        ax.figure.set_size_inches(size)
        ax.figure.canvas.draw()
        boxes = [Text.get_window_extent(text) for text in ax.texts if text.get_visible()]
        assert len(boxes) >= 10
        assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
        assert all(ax.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_markup_stays_text(adata, selection):
    adata.var["symbol"] = MARKUP
    glp.highly_variable_genes(adata, n_top_genes=50)
    assert drawn("trend", adata, gene_symbols="symbol").texts[0].get_text() == MARKUP
    ax = drawn("overlap", {MARKUP: selection, "other": adata})
    assert ax.get_xticklabels()[0].get_text() == ax.get_yticklabels()[0].get_text() == MARKUP


def test_bic_is_lowest_at_each_chosen_span(adata):
    for options, n_lines in (({}, 1), ({"batch_key": "donor"}, 4)):
        selection = glp.select(adata, n_top_genes=50, **options)
        ax = drawn("bic", selection)
        lowest = [line.get_xdata()[np.nanargmin(line.get_ydata())] for line in ax.lines]
        assert len(lowest) == n_lines
        assert (
            lowest
            == points(ax, "chosen")[:, 0].tolist()
            == list(np.ravel(selection.params["span"]))
        )


def test_stability_is_by_rank(selection):
    ranks, frequencies = points(drawn("stability", selection), "selected").T
    genes = selection.genes.set_index("highly_variable_rank")
    np.testing.assert_array_equal(frequencies, genes["hvg_selection_frequency"].loc[ranks])


def test_positive_ratios_leave_no_gene_out(selection):
    eligible, selected = (p.get_data() for p in drawn("positive_ratios", selection).patches)
    assert eligible.values.sum() == pytest.approx(1)
    ratios = selection.genes["positive_ratio"].iloc[selection.top]
    np.testing.assert_allclose(selected.values * 50, np.histogram(ratios, selected.edges)[0])
    assert selected.values.sum() == pytest.approx(1)


def test_overlap_takes_a_comparison_or_selections(adata):
    comparison = glp.compare(adata, ["glp", "seurat"], n_top_genes=50)
    expected = [str(count) for count in comparison.overlap.to_numpy().ravel()]
    selections = comparison.selections
    for given in (comparison, selections, list(selections.values())):
        ax = drawn("overlap", given)
        assert [text.get_text() for text in ax.texts] == expected
        assert [label.get_text() for label in ax.get_yticklabels()] == ["glp", "seurat"]
    assert len(drawn("overlap", [selections["glp"]] * 2).texts) == 4


@pytest.mark.parametrize("plot", PLOTS)
def test_a_stored_anndata_gives_the_same_picture(adata, selection, plot, tmp_path):
    glp.highly_variable_genes(adata, **selection.options)
    adata.write_h5ad(path := tmp_path / "annotated.h5ad")
    images = (drawn(plot, source).figure.canvas for source in (selection, anndata.read_h5ad(path)))
    np.testing.assert_array_equal(*(canvas.buffer_rgba() for canvas in images))


@pytest.mark.parametrize("plot", PLOTS[:-1])
def test_an_empty_selection_can_be_plotted(adata, plot):
    empty = glp.select(adata, n_top_genes=50, min_score=1e9, stability=glp.Stability(2))
    assert drawn(plot, empty).get_xlabel()


def test_show_follows_scanpy_and_no_setting_changes(selection, monkeypatch):
    shown = []
    monkeypatch.setattr(pyplot, "show", lambda: shown.append(pyplot.gcf()))
    pyplot.close(pyplot.figure())  # settles the backend
    before = dict(matplotlib.rcParams)
    try:
        ax = glp.pl.bic(selection, show=False)
        assert glp.pl.bic(selection, ax=ax) is ax
        assert not shown
        assert glp.pl.trend(selection) is None
        assert len(shown) == 1
    finally:
        pyplot.close("all")
    assert dict(matplotlib.rcParams) == before


def test_what_cannot_be_plotted_is_refused(adata):
    plain = glp.select(adata, "seurat", n_top_genes=50)
    narrow = glp.select(adata[:, :600], "seurat", n_top_genes=50)
    for plot, subject, options, reason in [
        ("trend", adata, {}, "holds no selection"),
        ("trend", plain, {"gene_symbols": "symbol"}, "gene_symbols"),
        ("trend", plain, {"n_names": -1}, "n_names"),
        ("bic", plain, {}, "chooses no span"),
        ("trend", plain, {"genes": ["gene1", "nothing"]}, "1 names that are no genes.*'nothing'"),
        ("replication", plain, {}, "no draws in halves"),
        ("confirmation", plain, {}, "glp.diagnose"),
        ("stability", plain, {}, "no draws"),
        ("overlap", plain, {}, "several selections"),
        ("overlap", [plain, narrow], {}, "same genes"),
    ]:
        with pytest.raises(ValueError, match=reason):
            drawn(plot, subject, **options)
