"""Whatever users pass as `data`: one data set, or the parts of one."""

import glob
import os
from collections.abc import Iterator, Mapping, Set, ValuesView
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.sources import open_dataset
from glp_gpu.sources.base import Dataset
from glp_gpu.sources.matrices import is_instance
from glp_gpu.sources.parts import Parts


def open_data(data: Any, genes_in: str | None = None) -> Dataset:
    if (parts := named_parts(data)) is None:
        return open_dataset(data, genes_in)
    openers = {name: partial(open_dataset, part, genes_in) for name, part in parts.items()}
    return Parts(openers, data.obs if _is_collection(data) else None)


def files_of(data: Any) -> list[Path]:
    """The files that reading this data uses, as far as it tells."""
    from glp_gpu.sources.files.paths import input_files

    if isinstance(data, Iterator):
        raise ValueError("The parts are needed twice here: pass them as a list.")
    parts = named_parts(data)
    given = [data] if parts is None else parts.values()
    paths = (each.filename if getattr(each, "isbacked", None) is True else each for each in given)
    return [
        file for each in paths if _is_path(each) for file in input_files(Path(each).expanduser())
    ]


def named_parts(data: Any) -> dict[str, Any] | None:
    """Each part by its name, or None if the data is all of a piece."""
    if _is_path(data):
        return _parts_at(Path(data).expanduser())
    if isinstance(data, Mapping):
        parts = {str(name): part for name, part in data.items()}
        if len(parts) < len(data):
            raise ValueError("The names of the parts must differ as text.")
    elif _is_collection(data):
        parts = _listed(list(data.adatas))
    elif isinstance(data, list | tuple | ValuesView) or _is_column_of_parts(data):
        parts = _listed(list(data))
    elif isinstance(data, Iterator | Set):  # `Path.glob` finds files in no fixed order.
        items = list(data)
        parts = _listed(sorted(items, key=os.fspath) if all(map(_is_path, items)) else items)
    else:
        return None
    if not parts:
        raise ValueError("There are no parts: the list or dict is empty.")
    return _without_repeats(parts)


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_column_of_parts(value: Any) -> bool:
    is_column = isinstance(value, np.ndarray | pd.Series | pd.Index) and value.ndim == 1
    return is_column and value.dtype.kind in "OUT"


def _is_collection(value: Any) -> bool:
    return is_instance(value, "anndata.experimental", "AnnCollection")


def _parts_at(path: Path) -> dict[str, Any] | None:
    from glp_gpu.sources.files.paths import parts_in

    if path.exists() or not set(str(path)) & set("*?["):
        return parts_in(path) if path.is_dir() else None
    if not (matches := sorted(glob.glob(str(path), recursive=True))):  # noqa: PTH207 (it may be absolute)
        raise FileNotFoundError(f"No file or folder matches {path}.")
    return _without_repeats(_listed(matches))


def _listed(items: list[Any]) -> dict[str, Any]:
    """Paths are named by what tells them apart, and other parts by their position."""
    flat: list[Any] = []
    for item in items:
        inner = _parts_at(Path(item).expanduser()) if _is_path(item) else None
        flat += [item] if inner is None else inner.values()
    _without_repeats({f"number {place}": item for place, item in enumerate(flat, 1)})
    paths = {
        at: Path(item).expanduser().absolute() for at, item in enumerate(flat) if _is_path(item)
    }
    names = dict(zip(paths, _short_names(list(paths.values())), strict=True))
    parts = {names.get(at, str(at)): item for at, item in enumerate(flat)}
    return parts if len(parts) == len(flat) else {str(at): item for at, item in enumerate(flat)}


def _short_names(paths: list[Path]) -> list[str]:
    from glp_gpu.sources.files.layouts import without_suffix

    stems = [without_suffix(path.name) for path in paths]
    if len(set(stems)) == len(paths):
        return stems
    # Such as SAMPLE/outs/filtered_feature_bc_matrix.h5: leave out what all have in common.
    common = set.intersection(*(set(path.parts) for path in paths))
    return ["_".join(step for step in path.parts if step not in common) for path in paths]


def _without_repeats(parts: dict[str, Any]) -> dict[str, Any]:
    seen: dict[Path, str] = {}
    for name, part in parts.items():
        if (
            _is_path(part)
            and seen.setdefault(path := Path(part).expanduser().resolve(), name) != name
        ):
            raise ValueError(f"{path} is given twice, as the parts {seen[path]} and {name}.")
    return parts
