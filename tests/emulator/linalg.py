"""The part of `cupy.linalg` that is emulated. cuSOLVER's signs may differ from LAPACK's."""

import numpy as np

from .array import call_numpy


def _emulated(function):
    def on_device(*args, **kwargs):
        return call_numpy(lambda *a, **k: _plain(function(*a, **k)), args, kwargs)

    return on_device


def _plain(result):
    """CuPy gives plain tuples, not named ones."""
    return tuple(result) if isinstance(result, tuple) else result


FUNCTIONS = {name: _emulated(getattr(np.linalg, name)) for name in ("eigh", "qr")}
