"""Finding, compiling and launching the kernels."""

import pkgutil
import re
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import cupy
import numpy as np

from glp_gpu.backends import contracts

#: The most cells that one thread block may count in packed words.
PACKED_CELLS = 4095


def _constants() -> dict[str, float]:
    """The `KERNEL_CONSTANTS` of all contracts, which every kernel gets as macros."""
    constants: dict[str, float] = {"PACKED_CELLS": PACKED_CELLS}
    for found in pkgutil.iter_modules(contracts.__path__, f"{contracts.__name__}."):
        own = getattr(import_module(found.name), "KERNEL_CONSTANTS", {})
        assert constants.keys().isdisjoint(own), f"{found.name} repeats a constant's name"
        constants |= own
    return constants


#: What comes before a kernel's name.
KERNEL_HEAD = r"__global__\s+void\s+(?:__launch_bounds__\([^)]*\)\s+)?"
_SCALARS: dict[str, type[np.generic]] = {
    "bool": np.bool_,
    "int": np.int32,
    "unsigned": np.uint32,
    "long long": np.int64,
    "unsigned long long": np.uint64,
    "float": np.float32,
    "double": np.float64,
}
# Without fused multiply-adds, the knots and window edges are those of the CPU to the last bit.
OPTIONS = ("--std=c++17", "--fmad=false", *(f"-D{name}={v}" for name, v in _constants().items()))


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
    """The current device's multiprocessors, and the dynamic shared bytes of a thread block."""
    return _limits(cupy.cuda.Device().id)


@cache
def _parameters(file: str, name: str) -> dict[str, type[np.generic] | None]:
    """A kernel's parameters in order, each with its NumPy type, or None for a pointer."""
    found = re.search(rf"{KERNEL_HEAD}{name.partition('<')[0]}\(([^)]*)\)", source(file))
    assert found, f"{file} has no kernel {name}"
    declared = (text.rsplit(maxsplit=1) for text in found[1].split(","))
    return {name: None if "*" in kind else _SCALARS[kind.strip()] for kind, name in declared}


def launch(
    file: str, name: str, grid: tuple[int, ...], threads: int, /, shared: int = 0, **arguments: Any
) -> None:
    """CuPy checks no argument, so they go by name here, and take the kernel's own types."""
    parameters = _parameters(file, name)
    if mismatched := parameters.keys() ^ arguments.keys():
        raise TypeError(f"The arguments of {name} differ from its parameters in {mismatched}.")
    if all(grid):
        values = tuple(
            arguments[each] if scalar is None else scalar(arguments[each])
            for each, scalar in parameters.items()
        )
        _function(file, name, cupy.cuda.Device().id)(grid, (threads,), values, shared_mem=shared)


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)
