"""`obs` and `var` as anndata stores them, read one column at a time.

`anndata.io.read_elem` does this too, but importing anndata takes longer than a whole selection on
a small file. It is left with the encodings that are not listed here.
"""

from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import HostArray


def read_array(array: Any) -> HostArray:
    """A whole HDF5 or zarr array, with text as `str`."""
    if hasattr(array, "asstr") and array.dtype.kind in "OS":
        array = array.asstr("utf-8")
    return _decoded(array[...])


def _decoded(values: HostArray) -> HostArray:
    if values.dtype.kind == "S":
        values = np.strings.decode(values, "utf-8")
    return values.astype(object) if values.dtype.kind in "UT" else values


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


class StoredTable:
    """A group with a member for each column."""

    def __init__(self, group: Any) -> None:
        self.group = group
        self.index = _text(group.attrs["_index"])
        self.columns = [_text(name) for name in np.atleast_1d(group.attrs["column-order"])]

    def __len__(self) -> int:
        node = self.group[self.index]
        if not hasattr(node, "shape"):
            node = node["codes" if "codes" in node else "values"]
        return int(node.shape[0])

    def read(self, name: str) -> Any:
        node = self.group[name]
        if "categories" in node.attrs:  # anndata 0.7
            categories = self.group[f"__categories/{name}"]
            return pd.Categorical.from_codes(node[...], read_array(categories))
        return _read_element(node)


def _read_element(node: Any) -> Any:
    if hasattr(node, "dtype"):
        return read_array(node)
    encoding = _text(node.attrs.get("encoding-type", ""))
    if encoding == "categorical":
        categories, ordered = _read_element(node["categories"]), bool(node.attrs["ordered"])
        return pd.Categorical.from_codes(node["codes"][...], categories, ordered=ordered)
    if encoding.startswith("nullable-") and not node["mask"][...].any():
        return read_array(node["values"])
    from anndata.io import read_elem

    return read_elem(node)


class RecordTable:
    """One array of records, with the categories in `uns`, as before anndata 0.7."""

    def __init__(self, records: Any, root: Any) -> None:
        self.records, self.root = records, root
        self.index, *self.columns = records.dtype.names

    def __len__(self) -> int:
        return int(self.records.shape[0])

    def read(self, name: str) -> Any:
        values = _decoded(self.records[name])
        categories = self.root.get(f"uns/{name}_categories")
        if categories is None or values.dtype.kind != "i":
            return values
        return pd.Categorical.from_codes(values, np.atleast_1d(read_array(categories)))
