"""The package's shape: its layers, its types, and the private interfaces that it leans on."""

import ast
import shutil
import subprocess
import sys
from graphlib import TopologicalSorter

import numpy as np
import pytest

from glp_gpu.sources.anndata_internals import keep_genes, view_of
from tests.support import ROOT

PACKAGE = ROOT / "glp_gpu"
MISTAKES = {
    "backends/cuda/sampling.py": (
        "def deal_cells(deal: Deal, n_cells: int)",
        "def deal_cells(deal: Deal, n_cells: int, more: int)",
    ),
    "sampling/pools.py": ("sizes.sum()", "sizes.summ()"),
    "workflow/assembly.py": ("found.detected", "found.detcted"),
}


def test_the_folders_import_each_other_in_one_direction():
    imports = {}
    for file in PACKAGE.rglob("*.py"):
        if file.parent != PACKAGE or not file.stem.startswith("_"):
            modules = (
                n.module
                for n in ast.walk(ast.parse(file.read_text("utf-8")))
                if isinstance(n, ast.ImportFrom)
            )
            own = file.relative_to(PACKAGE).with_suffix("").parts[0]
            used = {name.split(".")[1] for name in modules if name.startswith("glp_gpu.")}
            imports.setdefault(own, set()).update(used - {own})
    order = list(TopologicalSorter(imports).static_order())
    flow = [
        "common",
        "sources",
        "statistics",
        "flavors",
        "results",
        "workflow",
        "api",
        "diagnostics",
    ]
    assert [name for name in order if name in flow] == flow


def test_strict_mypy_finds_planted_mistakes(tmp_path):
    pytest.importorskip("mypy")
    shutil.copytree(PACKAGE, tmp_path / "glp_gpu", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    for name, (right, wrong) in MISTAKES.items():
        file = tmp_path / "glp_gpu" / name
        code = file.read_text("utf-8")
        assert right in code
        file.write_text(code.replace(right, wrong), "utf-8")
    command = [sys.executable, "-m", "mypy", "glp_gpu/workflow/assembly.py"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    for complaint in ('expected "SamplingPrimitives"', 'attribute "summ"', 'attribute "detcted"'):
        assert complaint in printed


def test_anndatas_adata_ref_oidx_vidx_and_inplace_subset_var(adata):
    whole, cells, genes = view_of(adata[10:20][:, [5, 3]])
    assert whole is adata
    assert (np.arange(400)[cells].tolist(), np.asarray(genes).tolist()) == (
        list(range(10, 20)),
        [5, 3],
    )
    keep_genes(adata, np.arange(700) < 4)
    assert (adata.shape, adata.is_view) == ((400, 4), False)
