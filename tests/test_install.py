"""Installed outside the checkout, the package runs and finds its kernels."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

CHECK = """
import pathlib, sys
from tests import emulator
emulator.install()
import glp_gpu as glp
from glp_gpu.backends.cuda.modules import kernel_folder
assert kernel_folder() == pathlib.Path(sys.argv[1], "glp_gpu", "kernels"), kernel_folder()
adata = glp.simulate(200, 400, device="gpu")
selection = glp.select(adata, n_top_genes=20)
print(len(selection.top), selection.params["device"])
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A git repository of the working tree's sources."""
    copy = tmp_path_factory.mktemp("project")
    for folder in ("glp_gpu", "kernels"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, copy)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Sources"]):
        run("git", *command, cwd=copy)
    return copy


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_installing(project, tmp_path, way):
    requirement, site = f"git+{project.as_uri()}", tmp_path / "site"
    if way == "wheel":  # by way of the source distribution
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, project)
        (requirement,) = tmp_path.glob("*.whl")
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    run(sys.executable, "-m", "pip", "install", *offline, "--target", site, requirement)

    installed = {path.name for path in site.iterdir() if path.suffix != ".dist-info"}
    assert installed == {"bin", "glp_gpu"}
    assert list((site / "glp_gpu" / "report").rglob("*.html*"))
    # The dependencies may be found through PYTHONPATH alone.
    paths = filter(None, [str(site), str(ROOT), os.environ.get("PYTHONPATH")])
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": os.pathsep.join(paths)}}
    assert run(sys.executable, "-c", CHECK, site, **options).split() == ["20", "gpu"]
    assert "select" in run(site / "bin" / "glp-gpu", "--help", **options)
