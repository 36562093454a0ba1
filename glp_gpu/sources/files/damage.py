"""One kind of error for files that cannot be read, whichever library found out."""

from collections.abc import Iterator
from contextlib import contextmanager


class UnreadableFileError(ValueError):
    """A file is damaged or of an unknown kind. The message names the file and the cause."""


@contextmanager
def blaming(what: object) -> Iterator[None]:
    """Name `what` in any error. HDF5, zip and the codecs each raise their own exception types."""
    try:
        yield
    except (UnreadableFileError, MemoryError, PermissionError):
        raise
    except Exception as error:
        cause = str(error.args[0]) if isinstance(error, KeyError) and error.args else str(error)
        if "truncated file" in cause or isinstance(error, EOFError):
            cause = f"it is truncated, as after an interrupted copy or download. {cause}"
        elif not isinstance(error, ValueError):
            cause = f"it is damaged ({type(error).__name__}: {cause})"
        raise UnreadableFileError(f"Cannot read {what}: {cause.rstrip('.')}.") from error
