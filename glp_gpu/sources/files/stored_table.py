"""`obs` and `var` as anndata stores them, read one column at a time.

`anndata.io.read_elem` does this too, but importing anndata takes longer than a whole selection on
a small file. It is left with the encodings that are not listed here.
"""

from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from glp_gpu.common.arrays import HostArray


def read_array(array: Any) -> HostArray:
    """A whole HDF5 or zarr array, with text as `str`."""
    if hasattr(array, "asstr"):
        from glp_gpu.sources.files.hdf5_file import load_filters

        load_filters(array)
    return _decoded(array[...])


def _decoded(values: HostArray) -> HostArray:
    if values.dtype.kind in "SO":
        texts = values.ravel().tolist()
        if texts and isinstance(texts[0], bytes):
            texts = list(map(bytes.decode, texts))
        return np.array(texts, object).reshape(values.shape)
    if values.dtype.kind in "UT":
        return values.astype(object)
    return values.astype(values.dtype.newbyteorder("="), copy=False)  # pandas needs this order


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def holds(group: Any, path: str) -> bool:
    """`path in group`, which takes h5py twenty times as long."""
    if not hasattr(group, "id"):
        return path in group
    steps = accumulate(path.encode().split(b"/"), lambda above, name: above + b"/" + name)
    return all(map(group.id.links.exists, steps))


def text_attribute(node: Any, name: str) -> str | None:
    """R writes a single string as an array of one."""
    value = node.attrs.get(name)
    return None if value is None else _text(np.ravel(value)[0])


def read_with_anndata(node: Any) -> Any:
    import hdf5plugin  # noqa: F401 (any of the node's arrays may need one of its filters)
    from anndata.io import read_elem

    return read_elem(node)


def open_table(node: Any, root: Any) -> "StoredTable | RecordTable":
    return RecordTable(node, root) if hasattr(node, "dtype") else StoredTable(node)


class StoredTable:
    """A group with a member for each column. Writers other than anndata omit its attributes."""

    def __init__(self, group: Any) -> None:
        self.group = group

    @cached_property
    def index(self) -> str:
        return text_attribute(self.group, "_index") or "_index"

    @cached_property
    def columns(self) -> list[str]:
        order = self.group.attrs.get("column-order")
        if order is None:
            return sorted(set(self.group) - {self.index, "__categories"})
        return [_text(name) for name in np.ravel(order)] if getattr(order, "size", 1) else []

    def index_array(self) -> Any:
        """The stored names, if they are a plain array or can be read as one."""
        node = self.group[self.index]
        if hasattr(node, "dtype"):
            return node
        return node["values"] if "mask" in node and not read_array(node["mask"]).any() else None

    def read(self, name: str) -> Any:
        node = self.group[name]
        if "categories" in node.attrs:  # anndata 0.7
            categories = self.group[f"__categories/{name}"]
            return pd.Categorical.from_codes(read_array(node), read_array(categories))
        return _read_element(node)


def _read_element(node: Any) -> Any:
    if hasattr(node, "dtype"):
        return read_array(node)
    encoding = text_attribute(node, "encoding-type") or ""
    if encoding == "categorical":
        categories, ordered = _read_element(node["categories"]), bool(node.attrs.get("ordered"))
        return pd.Categorical.from_codes(read_array(node["codes"]), categories, ordered=ordered)
    if encoding.startswith("nullable-") and not read_array(node["mask"]).any():
        return read_array(node["values"])
    return read_with_anndata(node)


class RecordTable:
    """One array of records, with the categories in `uns`, as before anndata 0.7."""

    def __init__(self, array: Any, root: Any) -> None:
        self.array, self.root = array, root
        self.index, *self.columns = array.dtype.names

    @cached_property
    def records(self) -> HostArray:
        return read_array(self.array)

    def index_array(self) -> Any:
        return None

    def read(self, name: str) -> Any:
        values = _decoded(self.records[name])
        stored = self.root.get(f"uns/{name}_categories")
        if stored is None or values.dtype.kind != "i":
            return values
        categories = np.atleast_1d(read_array(stored))
        # The categories may be those of a column with the same name in the other table.
        if (values >= len(categories)).any():
            return values
        return pd.Categorical.from_codes(values, categories)
