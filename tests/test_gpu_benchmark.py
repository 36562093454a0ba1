"""The GPU benchmark runs from start to end, so that no time on a GPU goes to mending it."""

import runpy
import sys

import pytest

from tests.support import ROOT


@pytest.mark.filterwarnings("ignore")
def test_it_reports_every_case(monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    monkeypatch.setitem(sys.modules, "rapids_singlecell", None)
    monkeypatch.setattr(sys, "argv", ["gpu.py", "--cells", "600", "--genes", "60"])
    monkeypatch.setattr("harness.best_time", lambda function, **_: (function(), 1.0)[1])
    runpy.run_path(str(ROOT / "benchmarks" / "gpu.py"), run_name="__main__")
    output = capsys.readouterr().out
    assert "CPU and GPU agree" in output
    assert "The statistics kernel reads" in output
    assert output.count("not measured") == 6
