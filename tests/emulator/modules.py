"""Assemble the stand-ins into modules, and swap them for CuPy's in `sys.modules`."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from . import array, device, functions, linalg, raw, real_cupy, sparse, streams

# The pytest plugin of fast_array_utils imports these before any conftest.py runs, which ties them
# to the real CuPy's classes. Taken out of `sys.modules`, they are imported afresh.
_BINDS_CUPY_ON_IMPORT = ("anndata", "fast_array_utils")

# Keeps the real modules alive once they are out of `sys.modules`.
_displaced: dict[str, ModuleType] = {}


def are_replaced() -> bool:
    return bool(_displaced)


def replace() -> None:
    for name in list(sys.modules):
        if name.partition(".")[0] in ("cupy", "cupyx", *_BINDS_CUPY_ON_IMPORT):
            _displaced[name] = sys.modules.pop(name)

    real = real_cupy.cupy
    _register(
        "cupy",
        __version__=real.__version__,
        _environment=real._environment,  # CuPy 14.0 logs through it as it loads NVRTC
        __getattr__=functions.lookup,
        ndarray=array.ndarray,
        RawModule=raw.RawModule,
        **_pick(functions, "array asarray asnumpy get_array_module"),
    )
    array.ndarray.set = streams.copy_from_host
    _register(
        "cupy.cuda",
        **_pick(device, "Device is_available"),
        **_pick(streams, "Event Stream get_current_stream"),
    )
    _register("cupy.cuda.nvrtc", **_pick(real_cupy.nvrtc, "getSupportedArchs getVersion"))
    _register("cupy.cuda.memory", OutOfMemoryError=real.cuda.memory.OutOfMemoryError)
    _register(
        "cupy.cuda.runtime",
        CUDARuntimeError=real.cuda.runtime.CUDARuntimeError,
        **_pick(
            device, "deviceSynchronize getDevice getDeviceCount getDeviceProperties memGetInfo"
        ),
    )
    _register("cupy.linalg", **linalg.FUNCTIONS)
    _register("cupyx", empty_pinned=streams.empty_pinned)
    _register("cupyx.scipy")
    _register(
        "cupyx.scipy.sparse",
        **_pick(sparse, "_spbase sparray spmatrix coo_matrix"),
        **_pick(sparse, "csc_array csc_matrix csr_array csr_matrix"),
        **_pick(sparse, "hstack vstack issparse isspmatrix isspmatrix_csc isspmatrix_csr"),
    )
    # distributed's serialisers for CuPy need a driver. Without them it falls back on pickle.
    sys.modules["distributed.protocol.cupy"] = ModuleType("distributed.protocol.cupy")


def _pick(source: ModuleType, names: str) -> dict[str, object]:
    return {name: getattr(source, name) for name in names.split()}


def _register(name: str, **attributes: object) -> None:
    module = ModuleType(name)
    module.__spec__ = ModuleSpec(name, loader=None, is_package=True)
    module.__path__ = []  # so that no real submodule can be imported
    vars(module).update(attributes)
    sys.modules[name] = module
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)
