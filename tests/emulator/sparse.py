"""`cupyx.scipy.sparse`: containers of device arrays, with no arithmetic.

Slicing, conversion and stacking, which anndata and Dask need, go through SciPy.
"""

import numpy as np
import scipy.sparse

from .array import host_index, ndarray, upload
from .state import stats

_PUBLIC_MODULE = "cupyx.scipy.sparse"


class _spbase:
    __module__ = _PUBLIC_MODULE


class spmatrix:
    __module__ = _PUBLIC_MODULE


class sparray:
    __module__ = _PUBLIC_MODULE


class _Compressed(_spbase):
    format: str
    ndim = 2

    def __init__(self, arg1, shape=None, dtype=None, copy=False):
        if isinstance(arg1, tuple) and len(arg1) == 3:
            data, indices, indptr = self._checked_parts(*arg1, shape)
        else:
            source = self._as_own_format(arg1, dtype)
            shape = source.shape if shape is None else shape
            data, indices, indptr = source.data, source.indices, source.indptr
            if scipy.sparse.issparse(source):
                data, indices, indptr = upload(data), upload(indices), upload(indptr)

        dtype = np.dtype(data.dtype if dtype is None else dtype)
        if dtype.char not in "?fdFD":
            raise ValueError(f"cupyx.scipy.sparse does not support dtype {dtype}")
        self.shape = tuple(map(int, shape))
        self.data = data.astype(dtype, copy=copy)
        self.indices = indices.astype(indices.dtype, copy=copy)
        self.indptr = indptr.astype(indices.dtype, copy=copy)
        expected = self.shape[0 if self.format == "csr" else 1] + 1
        if len(indptr) != expected:
            raise ValueError(f"index pointer size ({len(indptr)}) should be ({expected})")

    def _checked_parts(self, data, indices, indptr, shape):
        if not all(
            isinstance(part, ndarray) and part.ndim == 1 for part in (data, indices, indptr)
        ):
            raise ValueError("data, indices, and indptr must be 1-D cupy arrays")
        if shape is None:
            raise TypeError("pass shape=: inferring it is not emulated")
        if len(data) != len(indices):
            raise ValueError("indices and data should have the same size")
        first, nnz = indptr.get()[[0, -1]]  # CuPy syncs here too
        if first != 0 or nnz > len(data):
            raise ValueError("index pointer should start with 0 and end within the data")
        # A matrix narrows its indices when they fit; an array keeps the type it was given.
        is_wide = not all(np.can_cast(part.dtype, np.int32) for part in (indices, indptr))
        needs_wide = max(*shape, nnz) >= 2**31 or (is_wide and isinstance(self, sparray))
        index_dtype = np.int64 if needs_wide else np.int32
        return data[:nnz], indices[:nnz].astype(index_dtype, copy=False), indptr

    def _as_own_format(self, source, dtype):
        """A device or SciPy matrix in the format of this class."""
        if issparse(source):
            is_same = source.format == self.format
            return source if is_same else source._to_scipy().asformat(self.format)
        if scipy.sparse.issparse(source):
            return source.asformat(self.format)
        if isinstance(source, ndarray):
            stats.syncs += 1
            return scipy.sparse.coo_matrix(source._host).asformat(self.format)
        if isinstance(source, tuple) and all(isinstance(size, int | np.integer) for size in source):
            return scipy.sparse.coo_matrix(source, dtype=dtype).asformat(self.format)
        raise ValueError("Unsupported initializer format")

    def _class_name(self, format: str) -> str:
        return f"{format}_{'array' if isinstance(self, sparray) else 'matrix'}"

    def _to_scipy(self):
        parts = (self.data._host, self.indices._host, self.indptr._host)
        scipy_class = getattr(scipy.sparse, self._class_name(self.format))
        return scipy_class(parts, shape=self.shape, copy=True)

    def _from_scipy(self, matrix):
        return _CLASSES[self._class_name(matrix.format)](matrix)

    @property
    def dtype(self):
        return self.data.dtype

    @property
    def nnz(self):
        return self.data.size

    @property
    def T(self):
        transposed = object.__new__(_CLASSES[self._class_name(_OTHER_FORMAT[self.format])])
        transposed.data, transposed.indices = self.data, self.indices
        transposed.indptr, transposed.shape = self.indptr, self.shape[::-1]
        return transposed

    @property
    def has_canonical_format(self):
        stats.syncs += 1
        return bool(self._to_scipy().has_canonical_format)

    @property
    def has_sorted_indices(self):
        stats.syncs += 1
        return bool(self._to_scipy().has_sorted_indices)

    def sum_duplicates(self):
        stats.syncs += 1
        matrix = self._to_scipy()
        matrix.sum_duplicates()
        _Compressed.__init__(self, matrix)

    def get(self):
        stats.syncs += 1
        return self._to_scipy()

    def copy(self):
        return self.astype(self.dtype)

    def astype(self, dtype):
        return _CLASSES[self._class_name(self.format)](self, dtype=dtype, copy=True)

    def tocsr(self):
        return self if self.format == "csr" else self._from_scipy(self._to_scipy().tocsr())

    def tocsc(self):
        return self if self.format == "csc" else self._from_scipy(self._to_scipy().tocsc())

    def toarray(self, order="C"):
        return upload(self._to_scipy().toarray(order=order))

    def __getitem__(self, index):
        stats.syncs += 1
        parts = tuple(part for part in host_index(index) if part is not ...)
        result = self._to_scipy()[parts if len(parts) > 1 else parts[0]]
        return self._from_scipy(result) if scipy.sparse.issparse(result) else upload(result)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`")


class csr_matrix(spmatrix, _Compressed):
    __module__ = _PUBLIC_MODULE
    format = "csr"


class csc_matrix(spmatrix, _Compressed):
    __module__ = _PUBLIC_MODULE
    format = "csc"


class csr_array(sparray, _Compressed):
    __module__ = _PUBLIC_MODULE
    format = "csr"


class csc_array(sparray, _Compressed):
    __module__ = _PUBLIC_MODULE
    format = "csc"


class coo_matrix(spmatrix, _spbase):
    """Exists because libraries import the name."""

    __module__ = _PUBLIC_MODULE

    def __init__(self, *args, **kwargs):
        raise NotImplementedError("the COO format is not emulated")


_CLASSES = {cls.__name__: cls for cls in (csr_matrix, csc_matrix, csr_array, csc_array)}
_OTHER_FORMAT = {"csr": "csc", "csc": "csr"}


def issparse(x) -> bool:
    return isinstance(x, _spbase)


def isspmatrix(x) -> bool:
    return isinstance(x, spmatrix)


def isspmatrix_csr(x) -> bool:
    return isinstance(x, csr_matrix)


def isspmatrix_csc(x) -> bool:
    return isinstance(x, csc_matrix)


def vstack(blocks, format=None):
    return _stack(scipy.sparse.vstack, blocks, format)


def hstack(blocks, format=None):
    return _stack(scipy.sparse.hstack, blocks, format)


def _stack(scipy_stack, blocks, format):
    stacked = scipy_stack([block._to_scipy() for block in blocks], format or blocks[0].format)
    return blocks[0]._from_scipy(stacked)
