"""The code in the README and the manual runs, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import glp_gpu as glp
from glp_gpu.cli import main
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run: .*? -->\n)?```(\w*)\n(.*?)```", re.DOTALL)


def steps(page):
    for skipped, language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if not skipped and language == "python":
            yield language, code
        elif not skipped and language == "bash":
            lines = code.replace("\\\n", "").splitlines()
            yield from ((language, line) for line in lines if line.startswith("glp-gpu"))


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Simulated stand-ins for the files that the pages name."""
    monkeypatch.chdir(tmp_path)
    adata = glp.simulate(600, 4000, n_donors=6)
    adata.write_h5ad("pbmc3k.h5ad")
    named = ["CD3D", "MS4A1", "MT-CO1", "RPL3", "XIST", "HLA-A"]
    samples = adata.copy()
    samples.var_names = [*named, *adata.var_names[len(named) :]]
    samples.obs["lane"] = "1"
    Path("samples").mkdir()
    for number, donor in enumerate(adata.obs["donor"].unique()):
        genes = np.arange(adata.n_vars) % 100 != 50 + number
        samples[adata.obs["donor"] == donor, genes].copy().write_h5ad(f"samples/{donor}.h5ad")
    adata.obs["donor_id"] = adata.obs.pop("donor")
    adata.var["feature_name"] = adata.var_names
    adata.var["feature_is_filtered"] = np.arange(adata.n_vars) >= 3990
    adata.var_names = [f"ENSG{number:011}" for number in range(adata.n_vars)]
    adata.raw = adata.copy()
    adata.X = adata.X.log1p()
    adata.write_h5ad("atlas.h5ad", compression="gzip")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("page", [p for p in PAGES if any(steps(p))], ids=lambda page: page.name)
def test_the_code_runs(page):
    variables = {}
    for language, code in steps(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), variables)
        else:
            assert main(shlex.split(code, comments=True)[1:]) == 0, code


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in anchors, f"{target}#{anchor}"
