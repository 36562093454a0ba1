"""Tar and zip archives of a sample's files, unpacked into a temporary folder."""

import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import IO

from glp_gpu.sources.base import Dataset
from glp_gpu.sources.files.layouts import MATRIX_MARKET, TEXT_TABLES
from glp_gpu.sources.forwarding import Forwarding

#: What is worth unpacking. A pipeline's archive may hold its reads and images too.
WANTED = (".h5ad", ".h5mu", ".h5", ".loom", *MATRIX_MARKET, *TEXT_TABLES)


def unpack(archive: Path, folder: Path) -> None:
    """Only plain files are written, and only inside `folder`, whatever the archive calls them."""
    for name, content in _members(archive):
        steps = [step for step in PurePosixPath(name.replace("\\", "/")).parts if step.strip("./")]
        target = folder.joinpath(*(step.replace(":", "_") for step in steps))
        target.parent.mkdir(parents=True, exist_ok=True)
        with content, target.open("wb") as file:
            shutil.copyfileobj(content, file)


def _members(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as zipped:
            for name in zipped.namelist():
                if name.lower().endswith(WANTED):
                    yield name, zipped.open(name)
        return
    with tarfile.open(path) as archive:
        for member in archive:
            is_wanted = member.isfile() and member.name.lower().endswith(WANTED)
            if is_wanted and (content := archive.extractfile(member)):
                yield member.name, content


class Unpacked(Forwarding):
    """The data set in an archive. Closing it removes the unpacked files."""

    def __init__(self, inner: Dataset, opened: ExitStack) -> None:
        super().__init__(inner)
        self.opened = opened

    def close(self) -> None:
        self.opened.close()
