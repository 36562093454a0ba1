"""What the kernels need of Numba's internals, and that its cache is never essential."""

import errno
import importlib.util
import shutil
from pathlib import Path

import numba
import numpy as np
import pytest

from glp_gpu.backends.cpu import numba_internals
from glp_gpu.backends.cpu.jit import helper, kernel
from glp_gpu.backends.cpu.numba_internals import leading_zeros, trailing_zeros

SOURCE = """
from glp_gpu.backends.cpu.jit import kernel

@kernel
def add(x):
    return x + {}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Import a kernel that adds some amount, as a new process would."""
    monkeypatch.setattr("sys.dont_write_bytecode", True)

    def imported(amount=1):
        path = tmp_path / "adding.py"
        if not path.exists() or path.read_text() != SOURCE.format(amount):
            path.write_text(SOURCE.format(amount))
        spec = importlib.util.spec_from_file_location("adding", path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(importlib.sys.modules, "adding", module)
        spec.loader.exec_module(module)
        return module.add

    return imported


def comes_from_disk(add):
    assert add(1) == 2
    return bool(add.stats.cache_hits)


def fill_the_disk(monkeypatch, ending):
    def open_unless_full(path, mode):
        if "w" in mode and ending in path:
            raise OSError(errno.ENOSPC, "No space left on device")
        return Path(path).open(mode)

    monkeypatch.setattr("numba.core.caching.open", open_unless_full, raising=False)


def test_function_cache_keeps_code_for_one_release(load, monkeypatch):
    assert [comes_from_disk(load()) for _ in range(2)] == [False, True]
    monkeypatch.setattr(numba_internals, "__version__", "99")
    assert not comes_from_disk(load())


@pytest.mark.parametrize("kept_share", [0, 0.5])
@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
def test_an_emptied_cache_is_rebuilt(load, folder, files, kept_share):
    load()(1)
    (path,) = folder.rglob(files)
    path.write_bytes(path.read_bytes()[: int(kept_share * path.stat().st_size)])
    assert [comes_from_disk(load()) for _ in range(2)] == [False, True]


def test_a_cache_that_vanishes_during_a_run(load, folder):
    add = load()
    shutil.rmtree(folder)
    folder.write_text("a file in its place")
    assert add(1) == 2


@pytest.mark.parametrize("ending", [".nbi", ".nbc"])
def test_a_full_disk_stops_nothing_and_revives_no_old_code(load, monkeypatch, ending):
    assert load(1)(1) == 2
    fill_the_disk(monkeypatch, ending)
    assert [load(20)(1) for _ in range(2)] == [21, 21]


def test_nrt_is_off():
    with pytest.raises(Exception, match="NRT"):
        kernel(lambda size: np.zeros(size).sum())(3)


def test_no_cpython_wrapper_and_the_bit_counts_of_cpython_unsafe():
    both = helper(lambda word: (leading_zeros(word), trailing_zeros(word)))
    assert kernel(lambda word: both(word))(np.uint64(0b11000)) == (59, 3)
