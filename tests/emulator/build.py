"""Build CUDA source, and the runtime that executes it, as shared libraries for the CPU."""

import functools
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from .cache import cached_file, header_texts
from .nvrtc import CompileError

_CPP = Path(__file__).parent / "cpp"
_GXX = ("g++", "-std=c++17", "-fPIC", "-fno-plt", "-fno-semantic-interposition")
_KERNEL_FLAGS = (
    "-Og",  # compiles quickly, and keeps the memory accesses the source spells out
    "-g1",  # line numbers for fault reports
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    "-fno-exceptions",
    "-fno-threadsafe-statics",
    "-fno-extern-tls-init",  # `extern __shared__` arrays have no initialiser to call
    "-fno-gnu-unique",  # else modules would share the `__shared__` arrays of a template
    "-ftrivial-auto-var-init=pattern",  # an uninitialised local is never zero by luck
    # Only the instrumentation is wanted. cpp/memory.cpp supplies the hooks it calls.
    "-fsanitize=thread,alignment,bounds,signed-integer-overflow",
    "-fsanitize=shift-exponent,integer-divide-by-zero,float-cast-overflow",
    "--param=tsan-instrument-func-entry-exit=0",
)
_MARGIN = 4096  # kDynamicSharedMargin in cpp/interface.h
_ENTRY_POINTS = """
extern "C" const emu::Parameter* emu_parameters_{index}() {{ return emu::parameters(&{name}); }}
extern "C" void emu_run_{index}(void** arguments) {{ emu::call(&{name}, arguments); }}
"""


@functools.cache
def runtime_library() -> Path:
    """The scheduler and the memory checker, which all modules share."""
    sources = (_CPP / "scheduler.cpp", _CPP / "memory.cpp")

    def write(path: Path) -> None:
        # A fortified longjmp refuses to switch stacks.
        _run(*_GXX, "-O2", "-U_FORTIFY_SOURCE", "-shared", *sources, "-o", path)

    return cached_file(_toolchain(), ".so", write)


def module_library(code: str, options: Sequence[str], kernel_names: Sequence[str]) -> Path:
    """Build `code`, with `emu_run_<i>` and `emu_parameters_<i>` for the i-th kernel."""
    source = '#line 1 "kernel.cu"\n' + code
    for index, name in enumerate(kernel_names):
        source += _ENTRY_POINTS.format(index=index, name=name)
    flags = [*_KERNEL_FLAGS, "-include", _CPP / "prelude.h"]
    flags += [option for option in options if option.startswith(("-I", "-D"))]

    def write(path: Path) -> None:
        compiled = path.with_suffix(".o")
        _run(*_GXX, *flags, "-xc++", "-c", "-", "-o", compiled, stdin=source)
        # Every `extern __shared__` array is an undefined thread-local; all name the same buffer.
        arrays = re.findall(r"TLS .* UND (\S+)", _run("readelf", "-sW", compiled))
        aliases = [f"-Wl,--defsym={array}=emu_dynamic_shared+{_MARGIN}" for array in arrays]
        link = ("g++", "-shared", "-Wl,-Bsymbolic,-z,defs")
        _run(*link, compiled, runtime_library(), *aliases, "-o", path)

    key = (str(runtime_library()), source, tuple(options), header_texts(options))
    return cached_file(key, ".so", write)


def source_lines(library: Path, offset: int) -> list[str]:
    """The `file:line` of an instruction, then those of the calls it was inlined into."""
    lines = _run("addr2line", "-s", "-i", "-e", library, hex(offset)).splitlines()
    return [line.split()[0] for line in lines]


def _toolchain() -> list[str]:
    files = [Path(__file__), *sorted(_CPP.iterdir())]
    return [_run("g++", "--version"), *(path.read_text() for path in files)]


def _run(*command: str | Path, stdin: str | None = None) -> str:
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    if result.returncode:
        raise CompileError(f"{command[0]} failed:\n{result.stderr}")
    return result.stdout
