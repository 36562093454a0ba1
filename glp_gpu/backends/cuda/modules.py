"""Finding, compiling and launching the kernels."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import cupy

from glp_gpu.backends import records

#: The most cells that one thread block may count in packed words.
PACKED_CELLS = 4095

_CONSTANTS = {
    "PACKED_CELLS": PACKED_CELLS,
    **{
        name: getattr(records, name)
        for name in ("MAX_VALUE", "MIN_NEIGHBOURS", "N_COEFFICIENTS", "ROUNDING", "SCORE_REACH")
    },
    **{f"TERM_{term.name}": term.value for term in records.Term},
    **{f"FAULT_{fault.name}": fault.value for fault in records.Fault},
}
# Without fused multiply-adds, the knots and window edges are those of the CPU to the last bit.
OPTIONS = ("--std=c++17", "--fmad=false", *(f"-D{name}={v}" for name, v in _CONSTANTS.items()))


def kernel_folder() -> Path:
    """`glp_gpu/kernels` in an installed package, and `kernels` beside it in a checkout."""
    package = Path(__file__).parents[2]
    return package / "kernels" if (package / "kernels").is_dir() else package.parent / "kernels"


@cache
def source(file: str) -> str:
    """A file with its headers inlined, since CuPy's cache ignores what included files contain."""
    text = (kernel_folder() / file).read_text(encoding="utf-8")
    return re.sub(r'#include "(.+)"', lambda match: source(match[1]), text)


@cache
def _function(file: str, name: str, device: int) -> Any:
    templates = [name] if "<" in name else []
    module = cupy.RawModule(code=source(file), options=OPTIONS, name_expressions=templates)
    function = module.get_function(name)
    if templates:
        function.max_dynamic_shared_size_bytes = _limits(device)[1]
    return function


@cache
def _limits(device: int) -> tuple[int, int]:
    attributes = cupy.cuda.Device(device).attributes
    static_bytes = 64
    return (
        attributes["MultiProcessorCount"],
        attributes["MaxSharedMemoryPerBlockOptin"] - static_bytes,
    )


def device_limits() -> tuple[int, int]:
    """The current device's multiprocessors, and the dynamic shared bytes that a block may have."""
    return _limits(cupy.cuda.Device().id)


def launch(
    file: str, name: str, grid: tuple[int, ...], threads: int, *arguments: Any, shared: int = 0
) -> None:
    """CuPy checks no argument: a Python `int` arrives as int64, and a `float` as float64."""
    if all(grid):
        function = _function(file, name, cupy.cuda.Device().id)
        function(grid, (threads,), arguments, shared_mem=shared)


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)
