"""What the benchmarks share: timing, peak memory, the read floor, and the table that they print."""

import gc
import platform
import threading
import time
import warnings
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy as np
import psutil
import scipy.sparse as sp

from glp_gpu.common.threads import n_threads, ordered_map


def best_time(function, repeats=5, budget=10.0, setup=None):
    """The shortest of some runs, stopping early once `budget` seconds are spent.

    `setup` makes each run's argument, outside the timing. Warm the code up beforehand.
    """
    times = []
    with warnings.catch_warnings(action="ignore"):
        while len(times) < repeats and sum(times) < budget:
            arguments = () if setup is None else (setup(),)
            gc.collect()
            start = time.perf_counter()
            function(*arguments)
            times.append(time.perf_counter() - start)
            del arguments
    return min(times)


def extra_memory(function):
    """The most that the resident size rises during a call, in MB, sampled every millisecond."""
    process, done = psutil.Process(), threading.Event()
    gc.collect()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.001):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        with warnings.catch_warnings(action="ignore"):
            function()
    finally:
        done.set()
        watcher.join()
    return (max(sizes) - sizes[0]) / 1e6


def stored_arrays(matrix):
    return [matrix.data, matrix.indices] if sp.issparse(matrix) else [matrix.ravel(order="K")]


def read_floor(matrix):
    """The time to read a matrix's arrays once, on all threads."""
    words = [a.view(np.uint8)[: a.nbytes // 8 * 8].view(np.uint64) for a in stored_arrays(matrix)]
    parts = [part for array in words for part in np.array_split(array, 4 * n_threads())]
    return best_time(lambda: list(ordered_map(np.bitwise_or.reduce, parts)))


def describe_machine(*packages):
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    found = [f"Python {platform.python_version()}"]
    for package in ("numpy", "numba", *packages):
        try:
            found.append(f"{package} {version(package)}")
        except PackageNotFoundError:
            found.append(f"no {package}")
    return f"{names[0] if names else platform.machine()}, {n_threads()} threads; {', '.join(found)}"


def print_header(*columns):
    print()
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def seconds(value):
    return f"{1000 * value:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def verdict(target, met):
    return f"{target}: {'met' if met else 'MISSED'}"
