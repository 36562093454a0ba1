"""A disk cache of compiler output, keyed by content and shared between processes."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

_DEFAULT = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "glp-gpu-emulator"
DIRECTORY = Path(os.environ.get("GLP_GPU_EMULATOR_CACHE", _DEFAULT)).absolute()


def cached_file(key: object, suffix: str, write: Callable[[Path], object]) -> Path:
    """Return the file for `key`, which `write(path)` makes the first time."""
    path = DIRECTORY / (hashlib.sha256(repr(key).encode()).hexdigest()[:32] + suffix)
    if not path.exists():
        DIRECTORY.mkdir(parents=True, exist_ok=True)
        # The rename is atomic: two processes may both build, but neither sees half a file.
        with tempfile.TemporaryDirectory(dir=DIRECTORY) as scratch:
            draft = Path(scratch) / path.name
            write(draft)
            draft.replace(path)
    return path


def header_texts(options: Sequence[str]) -> list[str]:
    """The headers that `-I` options bring within reach, which belong in a key."""
    directories = [Path(option[2:]) for option in options if option.startswith("-I")]
    return [
        path.read_text()
        for directory in directories
        for path in sorted(directory.rglob("*"))
        if path.suffix in (".cu", ".cuh", ".h", ".hpp")
    ]
