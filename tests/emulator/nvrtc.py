"""Compile CUDA source as `cupy.RawModule` would, and report what each kernel needs."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from .cache import cached_file, header_texts
from .real_cupy import nvrtc


class CompileError(RuntimeError):
    """A compiler refused the source; the message is its log."""


@dataclass(frozen=True)
class KernelResources:
    registers: int
    static_shared_bytes: int
    stack_bytes: int
    spill_bytes: int
    max_threads: int  # from __launch_bounds__, else 1024


def compile_for(
    code: str, arch: int | str, options: Sequence[str] = (), name_expressions: Sequence[str] = ()
) -> dict[str, KernelResources]:
    """Compile for an architecture such as 90, without a GPU.

    The keys are the names `get_function` takes: name expressions and `extern "C"` names.
    """
    options = _with_cupy_defaults(options, arch)
    name_expressions = tuple(name_expressions)

    def write(path: Path) -> None:
        kernels = _compile(code, options, name_expressions)
        path.write_text(json.dumps({name: asdict(kernel) for name, kernel in kernels.items()}))

    compiler = (nvrtc.getVersion(), Path(__file__).read_text())
    key = (compiler, code, options, name_expressions, header_texts(options))
    records = json.loads(cached_file(key, ".json", write).read_text())
    return {name: KernelResources(**record) for name, record in records.items()}


def _with_cupy_defaults(options: Sequence[str], arch: int | str) -> tuple[str, ...]:
    names_standard = any(option.lstrip("-").startswith("std=") for option in options)
    return (
        *options,
        *(() if names_standard else ("--std=c++17",)),
        "-ftz=true",
        "--device-as-default-execution-space",
        f"-arch=sm_{arch}",
        "--ptxas-options=-v",  # puts the resources in the log
    )


def _compile(
    code: str, options: Sequence[str], name_expressions: Sequence[str]
) -> dict[str, KernelResources]:
    program = nvrtc.createProgram(code, "kernel.cu", (), ())
    try:
        for expression in name_expressions:
            nvrtc.addNameExpression(program, expression)
        try:
            nvrtc.compileProgram(program, options)
        except nvrtc.NVRTCError:
            raise CompileError(nvrtc.getProgramLog(program)) from None
        log = nvrtc.getProgramLog(program)
        ptx = nvrtc.getPTX(program).decode()
        expressions = {nvrtc.getLoweredName(program, name): name for name in name_expressions}
    finally:
        nvrtc.destroyProgram(program)

    kernels = {}
    for section in log.split("Compiling entry function '")[1:]:
        symbol = section.partition("'")[0]
        kernels[expressions.get(symbol, symbol)] = KernelResources(
            registers=_number(r"Used (\d+) registers", section),
            static_shared_bytes=_number(r"(\d+) bytes smem", section),
            stack_bytes=_number(r"(\d+) bytes stack frame", section),
            spill_bytes=_number(r"(\d+) bytes spill stores", section),
            max_threads=_max_threads(symbol, ptx),
        )
    return kernels


def _number(pattern: str, text: str) -> int:
    match = re.search(pattern, text)
    return int(match[1]) if match else 0


def _max_threads(symbol: str, ptx: str) -> int:
    bounds = re.search(rf"\.entry {symbol}\([^{{]*?\.maxntid ([\d, ]+)", ptx)
    return math.prod(map(int, bounds[1].split(","))) if bounds else 1024
