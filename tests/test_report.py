import base64
import hashlib
import re
import subprocess
import sys
from html.parser import HTMLParser

import anndata
import numpy as np
import pytest

import glp_gpu as glp
from glp_gpu.flavors import FLAVORS
from glp_gpu.report.decisions import decisions
from glp_gpu.report.methods import methods_paragraph
from tests.support import ROOT, assert_same
from tests.test_diagnostics import annotated
from tests.test_findings import typed_counts

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

MARKUP = '<script>alert("&amp;")</script>$\\no{$ {{ 7*7 }} \''


class Page(HTMLParser):
    """The tags with their attributes, and each section's pieces of text."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.sections, self.section = [], {}, None
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "h2":
            self.section = dict(attributes)["id"]

    def handle_data(self, text):
        if text.strip():
            self.sections.setdefault(self.section, []).append(text)

    def values(self, attribute):
        return [found[attribute] for _, found in self.tags if attribute in found]

    def rerun(self, **variables):
        """Run the page's script, as a colleague would."""
        exec(self.sections["reproduce"][1], variables)
        return variables["selection"]


def report(data, selection, folder):
    diagnosis = glp.write_report(data, selection, folder / "report.html")
    return Page(folder / "report.html"), diagnosis


def test_the_page_is_complete_and_self_contained(rng, tmp_path):
    adata = annotated(typed_counts(rng)[:240])
    selection = glp.select(adata, n_top_genes=50, stability=glp.Stability(4, seed=17))
    page, diagnosis = report(adata, selection, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]

    images = [source.removeprefix("data:image/png;base64,") for source in page.values("src")]
    assert [base64.b64decode(image)[1:4] for image in images] == [b"PNG"] * 7
    assert {link.removeprefix("#") for link in page.values("href")} <= set(page.values("id"))
    assert diagnosis.verdict.text in page.sections[None]
    findings = {name: found for name, found in diagnosis.findings.items() if name != "batches"}
    texts = [finding.text for finding in findings.values()]
    assert [text for text in page.sections["findings"] if text in texts] == texts
    for question, finding in findings.items():
        assert {finding.text, finding.advice} - {""} <= set(page.sections[question])
    assert page.sections["findings"].count("needs attention") == len(diagnosis.needs_attention)
    assert [text for text in page.sections["genes"] if text in selection.names] == list(
        selection.names
    )
    listed = page.sections["decisions"][1:]
    assert dict(zip(listed[::2], listed[1::2], strict=True)) == decisions(selection.params)

    text = " ".join(piece for pieces in page.sections.values() for piece in pieces)
    assert re.findall(r"\w+ \w+ probab\w+", text) == ["not a probability"]
    assert_same(page.rerun(data=adata), selection, tolerance=0)


def test_every_gene_is_listed_with_its_rank_and_reason(adata, tmp_path):
    selection = glp.select(adata, n_top_genes=50, exclude=["gene1?"], batch_key="donor")
    page, _ = report(adata, selection, tmp_path)
    texts = page.sections["genes"]
    for gene, row in selection.explain().query("~selected").iterrows():
        rank = "–" if np.isnan(row["rank"]) else f"{row['rank']:,.0f}"
        assert texts[texts.index(gene) + 1 :][:2] == [rank, row["reason"]]


def test_the_policy_admits_the_search_script_alone(adata, tmp_path):
    page, _ = report(adata, glp.select(adata, n_top_genes=50), tmp_path)
    digest = hashlib.sha256(page.sections["methods"][-1].encode()).digest()
    assert page.values("content")[1] == (
        "default-src 'none'; img-src data:; style-src 'unsafe-inline'; "
        f"script-src 'sha256-{base64.b64encode(digest).decode()}'"
    )


@pytest.mark.parametrize("flavor", ["glp_neighbors", "panel"])
def test_a_flavor_without_trend_or_vote(adata, tmp_path, flavor):
    selection = glp.select(adata, flavor, n_top_genes=20, batch_key="donor")
    page, diagnosis = report(adata, selection, tmp_path)
    assert diagnosis.trend.empty
    assert diagnosis.with_draws.params["n_scored_draws"] == 4
    assert "4 by donor; scored together, without a vote" in page.sections["decisions"]
    assert "Votes" not in page.sections["genes"]
    assert_same(page.rerun(data=adata), selection, tolerance=0)


def test_parts_pools_and_exclusions_are_among_the_decisions(adata, tmp_path):
    adata.var["feature_types"] = np.where(np.arange(700) < 5, "Antibody Capture", "Gene Expression")
    adata.obs["plate"] = np.arange(400) // 50
    parts = {"left": adata[:200].copy(), "right": adata[200:].copy()}
    options = {"batch_key": ["part", "plate"], "exclude": ["gene1?"], "n_top_genes": 50}
    selection = glp.select(parts, **options)
    page, _ = report(parts, selection, tmp_path)
    listed, methods = decisions(selection.params), page.sections["methods"][1]
    assert listed["Parts"] == "left, right"
    assert listed["Batches"].startswith("8 by part × plate; 8 were joined into 4 pools")
    assert listed["Left out"] == "features that are not genes (5); genes that match gene1? (10)"
    for phrase in ("in 2 parts", listed["Left out"], "4 pools", "equal vote"):
        assert phrase in methods


def test_no_part_is_overwritten(adata, tmp_path):
    paths = [tmp_path / "a.h5ad", tmp_path / "b.h5ad"]
    for path in paths:
        adata.write_h5ad(path)
    (tmp_path / "report.html").symlink_to(paths[1])
    with pytest.raises(ValueError, match="would overwrite the input"):
        report(paths, glp.select(adata, n_top_genes=50), tmp_path)


def test_the_call_reproduces_a_selection_with_every_option(adata, tmp_path):
    variables = {"trend": lambda mean: mean + mean**2, "mask_obs": np.arange(adata.n_obs) % 7 > 0}
    adata.layers["umis"] = adata.X
    selection = glp.select(
        adata,
        glp.ExcessVariance(variables["trend"], "log1p"),
        n_top_genes=60,
        min_score=-0.5,
        layer="umis",
        batch_key="donor",
        mask_obs=variables["mask_obs"],
        include=["gene3", "gene5"],
        eligibility=glp.Eligibility(0.03, 1, 4),
        stability=glp.Stability(4, 0.7, min_frequency=0.5, seed=3),
    )
    page, _ = report(adata, selection, tmp_path)
    assert_same(page.rerun(data=adata, **variables), selection, tolerance=0)
    assert page.sections["genes"].count("forced") == 2

    listed = decisions(selection.params)
    assert listed["Matrix"] == "layers/umis"
    assert listed["Scale"].startswith("log1p")
    assert listed["Filter"].startswith("with a count of 1 or more in at least 3% of the cells, and")
    assert "sha256" in listed["Trend"]
    assert "sha256" in listed["Cells"]
    assert listed["Batches"].startswith("4 by donor; 2 were joined into one pool")
    assert listed["Threshold"] == "score at least -0.5; selection frequency at least 0.5"
    assert listed["Forced genes"] == "gene3, gene5"
    assert listed["Draws"].startswith("4 random draws of 70% of the cells")
    assert listed["Seed"] == "3"
    assert glp.__version__ in listed["Versions"]


@pytest.mark.parametrize("flavor", FLAVORS)
def test_every_flavor_has_a_methods_paragraph_and_a_call(adata, flavor):
    selection = glp.select(adata, flavor, n_top_genes=50)
    paragraph = methods_paragraph(selection.params)
    assert f"(flavor {selection.params['flavor']}) from 400 cells and 700 genes" in paragraph
    assert "The top 50 genes" in paragraph
    assert not re.search(r"[{}]|, \)|None", paragraph)
    assert ("chosen by BIC" in paragraph) == (flavor == "glp")
    assert_same(eval(selection.params["call"], {"glp": glp, "data": adata}), selection, tolerance=0)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", ["no names", "repeated names", "all forced", "one batch"])
def test_odd_selections_are_reported(adata, tmp_path, case):
    if case == "repeated names":
        adata.var_names = adata.var_names.str[:5]
    data, options = {
        "no names": (adata.X, {"n_top_genes": 1}),
        "repeated names": (adata, {"n_top_genes": 30, "batch_key": "donor"}),
        "all forced": (adata, {"n_top_genes": 2, "include": ["gene3", "gene5"]}),
        "one batch": (adata, {"n_top_genes": 30, "batch_key": np.zeros(adata.n_obs)}),
    }[case]
    selection = glp.select(data, **options)
    page, diagnosis = report(data, selection, tmp_path)
    assert diagnosis.filter.index.tolist() == selection.names.tolist()
    assert set(map(str, selection.genes.index)) <= set(page.sections["genes"])


def test_markup_stays_text(adata, tmp_path):
    adata.var_names, adata.obs_names = MARKUP + adata.var_names, MARKUP + adata.obs_names
    adata.obs[MARKUP] = MARKUP + adata.obs["donor"].astype(str)
    selection = glp.select(adata, n_top_genes=50, batch_key=MARKUP, include=adata.var_names[:1])
    page, diagnosis = report(adata, selection, tmp_path)
    assert [tag for tag, _ in page.tags].count("script") == 1
    assert "alert" not in page.sections["methods"][-1]
    assert set(adata.var_names) <= set(page.sections["genes"])
    assert diagnosis.influence["first_cell"].iloc[0] in page.sections["influence"]
    assert f"4 by {MARKUP}" in page.sections["decisions"]
    assert_same(page.rerun(data=adata), selection, tolerance=0)


def test_a_stored_anndata_gives_the_same_page(adata, tmp_path):
    adata.var["feature_name"] = adata.var_names.str.upper()
    options = {"flavor": "seurat_v3", "n_top_genes": 50, "batch_key": "donor", "include": ["gene3"]}
    expected, _ = report(adata, glp.select(adata, **options), tmp_path)
    glp.highly_variable_genes(adata, **options)
    adata.write_h5ad(path := tmp_path / "annotated.h5ad")
    page, _ = report(anndata.read_h5ad(path), None, tmp_path)
    assert (page.sections, page.tags) == (expected.sections, expected.tags)
    assert {"GENE3", "gene3"} <= set(page.sections["genes"])


def test_no_input_is_overwritten(adata, tmp_path):
    adata.write_h5ad(path := tmp_path / "counts.h5ad")
    selection, before = glp.select(adata, n_top_genes=50), path.read_bytes()
    backed = anndata.read_h5ad(path, backed="r")
    with glp.sources.open_dataset(path) as dataset:
        for data in (path, backed, dataset):
            with pytest.raises(ValueError, match="would overwrite"):
                glp.write_report(data, selection, path)
    backed.file.close()
    assert path.read_bytes() == before


def test_a_failure_leaves_the_earlier_report(adata, tmp_path):
    (path := tmp_path / "report.html").write_text("earlier")
    with pytest.raises(ValueError, match="not the data"):
        glp.write_report(adata[:300], glp.select(adata, n_top_genes=50), path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "earlier"


def test_pyplot_is_not_loaded():
    code = "import sys, glp_gpu.report; assert 'matplotlib.pyplot' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
