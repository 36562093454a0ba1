"""The GPU benchmark runs from start to end, so that no time on a GPU goes to mending it."""

import runpy
import sys

import pytest

from tests.support import ROOT

#: A rapids-singlecell whose packages need cuML, and whose functions do not.
PEER = {
    "__init__.py": "import cuml",
    "preprocessing/__init__.py": "import cuml",
    "preprocessing/_hvg.py": "def highly_variable_genes(adata, flavor, **_): print('peer', flavor)",
    "preprocessing/_normalize.py": "normalize_total = log1p = lambda adata, **_: None",
}


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    monkeypatch.setattr(
        "harness.best_time",
        lambda function, setup=None, **_: (function(*[setup()] if setup else []), 1.0)[1],
    )
    for name in [name for name in sys.modules if name.startswith("rapids_singlecell")]:
        monkeypatch.delitem(sys.modules, name)
    yield runpy.run_path(str(ROOT / "benchmarks" / "gpu.py"))
    for name in [name for name in sys.modules if name.startswith("rapids_singlecell.")]:
        del sys.modules[name]
    sys.modules.pop("rapids_singlecell", None)


def test_a_missing_peer_is_no_error(script):
    sys.modules["rapids_singlecell"] = None
    assert script["load_rapids"]() is None


@pytest.mark.filterwarnings("ignore")
def test_it_reports_every_case_beside_a_peer_without_cuml(script, tmp_path, monkeypatch, capsys):
    for name, text in PEER.items():
        path = tmp_path / "rapids_singlecell" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "cuml", None)
    sizes = ["--cells", "600", "--genes", "60", "--wide-genes", "100"]
    monkeypatch.setattr(sys, "argv", ["gpu.py", *sizes])
    script["main"]()
    output = capsys.readouterr().out
    assert "CPU and GPU agree" in output
    assert "The statistics kernel reads" in output
    assert "peer pearson_residuals" in output
    assert "not measured" not in output
    rows = [line for line in output.splitlines() if line.endswith(("met |", "MISSED |"))]
    assert len(rows) == 12
