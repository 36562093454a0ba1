"""Output files that appear whole or not at all, and never in place of an input."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a temporary path, whose file replaces `path` when the block ends without an error.

    Enter it before the long work starts: that is when an unusable `path` is refused.
    """
    # Resolved, so that a symbolic link is written through, as by any other program.
    target = Path(path).expanduser().resolve()
    for source in map(Path, inputs):
        if _lies_in(target, source.expanduser()):
            raise ValueError(f"The output {path} would overwrite the input {source} or part of it.")
    if target.exists() and not target.is_file():
        raise ValueError(f"The output {path} must be a regular file, not a folder or a device.")
    # Replacing a file takes only the folder's permission, and root has every permission.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise ValueError(f"The output {path} exists, and is write-protected.")
    temporary = target.with_name(f".{uuid.uuid4().hex}.{target.name[-100:]}")
    try:
        temporary.touch(exist_ok=False)
        temporary.unlink()  # A run that is killed leaves nothing behind.
    except OSError as error:
        raise ValueError(f"Cannot write into {target.parent}: {error.strerror}.") from error
    try:
        yield temporary
        if target.exists():
            temporary.chmod(target.stat().st_mode)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _lies_in(target: Path, source: Path) -> bool:
    """By identity, not by spelling: there are hard links, and file systems that ignore case."""
    places = [place for place in (target, *target.parents) if place.exists()]
    sources = [source, *_links_in(source)] if source.is_dir() else [source]
    return any(each.exists() and place.samefile(each) for each in sources for place in places)


def _links_in(folder: Path) -> Iterator[Path]:
    """Workflow managers stage a folder as links to files that lie elsewhere."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                yield Path(entry)
            elif entry.is_dir():
                yield from _links_in(Path(entry))
