"""The real CuPy, which imports without a GPU and says which names and keywords exist."""

import inspect
import re
from collections.abc import Callable
from inspect import Parameter, Signature

import cupy
from cupy.cuda import nvrtc

__all__ = ["cupy", "has_gpu", "nvrtc", "signature_of"]


def has_gpu() -> bool:
    try:
        return cupy.cuda.runtime.getDeviceCount() > 0
    except RuntimeError:  # no driver, or one that is too old
        return False


def signature_of(function: Callable) -> Signature:
    try:
        return inspect.signature(function)
    except ValueError:
        return _signature_from_docstring(function.__doc__)


def _signature_from_docstring(docstring: str) -> Signature:
    """Cython records a signature only as the first line of the docstring."""
    declarations = re.match(r"[\w.]+\((.*)\)", docstring)[1].split(", ")
    parameters = []
    kind = Parameter.POSITIONAL_OR_KEYWORD
    for declaration in filter(None, declarations):
        typed_name, has_default, _ = declaration.partition("=")
        name = typed_name.partition(":")[0].split()[-1]
        if name.startswith("*"):
            if name != "*":
                parameters.append(Parameter(name[1:], Parameter.VAR_POSITIONAL))
            kind = Parameter.KEYWORD_ONLY
        else:
            default = None if has_default else Parameter.empty
            parameters.append(Parameter(name, kind, default=default))
    return Signature(parameters)
