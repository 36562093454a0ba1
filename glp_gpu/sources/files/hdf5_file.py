"""Opening HDF5 files wherever they lie and however they are compressed."""

from pathlib import Path
from typing import Any

import h5py


def is_hdf5(path: Path, signature: bytes) -> bool:
    """`signature` is the file's first 8 bytes. MuData puts a block of its own before HDF5's."""
    if signature == b"\x89HDF\r\n\x1a\n" or signature.startswith(b"MuData"):
        return True
    return bool(h5py.is_hdf5(path))


def open_hdf5(path: Path) -> Any:
    try:
        return h5py.File(path, "r")
    except BlockingIOError:
        raise ValueError("another program has it open for writing") from None
    except OSError as error:
        if "lock" not in str(error):
            raise
    # Many cluster file systems have no locks, and each refuses them with another error number.
    return h5py.File(path, "r", locking=False)


def filters_of(dataset: Any) -> list[int]:
    """The codes of what was done to each chunk, in order."""
    properties = dataset.id.get_create_plist()
    return [properties.get_filter(step)[0] for step in range(properties.get_nfilters())]


def load_filters(dataset: Any) -> None:
    """Give h5py zstd, blosc and the like, if this dataset needs one."""
    if not all(map(h5py.h5z.filter_avail, filters_of(dataset))):
        import hdf5plugin  # noqa: F401 (importing it registers them)
