"""The data of sparse arrays: bundles of NumPy arrays, in the host's memory whatever the array's device.

Indexes are int64, sorted and distinct. They are never written, so bundles share them; `values` belong to one bundle.
"""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from autodiff.core.device_arrays import HOST, backend_of, moved_to
from autodiff.core.dtypes import FLOAT32, INT64, Data, DType, Shape, is_half
from autodiff.core.errors import ArgumentError, OutOfMemoryError, ShapeError
from autodiff.core.modes import quiet

DENSE = "default"
_MOST_ELEMENTS = 2**59  # so that a position in the dense array, and its offset in bytes, fit in int64


class SparseData:
    """The stored `values` of an array of `shape`, and where they belong. Every other element is zero.

    It has the few methods of NumPy's arrays that the engine uses on any data.
    """

    __slots__ = ("__weakref__", "indices", "shape", "values")
    stype: ClassVar[str]
    base = None

    def __init__(self, shape: Shape, values: Data, indices: Data) -> None:
        self.shape = shape
        self.values = values
        self.indices = indices

    @classmethod
    def check_shape(cls, shape: Shape) -> None:
        """Refuse a shape that this storage cannot have."""
        if not shape or min(shape) < 0 or math.prod(filter(None, shape)) >= _MOST_ELEMENTS:
            raise ShapeError(
                f"a {cls.stype} array cannot have the shape {shape}. "
                "Give at least one axis, no negative size, and fewer than 2**59 elements."
            )

    @classmethod
    def zeros(cls, shape: Shape, dtype: DType) -> Self:
        """An array that stores nothing."""
        raise NotImplementedError

    @classmethod
    def of(cls, data: Any) -> Self:
        """Dense or sparse `data` in this storage; itself if it has that already."""
        raise NotImplementedError

    @classmethod
    def at_places(cls, shape: Shape, places: Data, values: Data) -> Self:
        """The array with `values` at `places`, which are sorted and distinct."""
        raise NotImplementedError

    def places(self) -> Data:
        """One number for each item of `values`, which says where it belongs. They ascend."""
        raise NotImplementedError

    def with_values(self, values: Data) -> Self:
        """An array that stores other values in the same places."""
        raise NotImplementedError

    def _fill(self, zeros: Data) -> None:
        raise NotImplementedError

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self.values.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements, stored or not."""
        return math.prod(self.shape)

    @property
    def flags(self) -> Any:
        """Those of the values."""
        return self.values.flags

    @property
    def index_arrays(self) -> list[Data]:
        """The arrays that say where the values belong, in the order of MXNet's files."""
        return [self.indices]

    @property
    def nbytes(self) -> int:
        """The bytes that it stores."""
        return sum(part.nbytes for part in (self.values, *self.index_arrays))

    def tobytes(self) -> bytes:
        """All that it stores."""
        return b"".join(part.tobytes() for part in (self.values, *self.index_arrays))

    def copy(self) -> Self:
        """The same elements in new memory."""
        return self.with_values(self.values.copy())

    def astype(self, dtype: DType) -> Self:
        """A copy in another dtype."""
        return self.with_values(quiet().run(self.values.astype, dtype))

    def dense(self) -> Data:
        """A new NumPy array with all the elements."""
        try:
            zeros = np.zeros(self.shape, self.dtype)
        except MemoryError:
            raise OutOfMemoryError(
                f"a {self.stype} array of shape {self.shape} does not fit in memory as a dense one. "
                "Use an operator that has a sparse form, such as sparse.dot."
            ) from None
        self._fill(zeros)
        return zeros

    def values_at(self, places: Data) -> Data:
        """A new array with the item at each of `places`, or zeros where none is stored."""
        own = self.places()
        if not len(own):
            return np.zeros((len(places), *self.values.shape[1:]), self.dtype)
        nearest = np.minimum(np.searchsorted(own, places), len(own) - 1)
        found = self.values.take(nearest, 0)
        found[own[nearest] != places] = 0
        return found

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Data:
        return np.asarray(self.dense(), dtype)

    def __setitem__(self, everything: Any, value: Any) -> None:
        assert everything is ..., "only a whole array is written"
        if isinstance(value, SparseData):
            self._become(self.of(value).astype(self.dtype))
            return
        value = quiet().run(np.asarray, moved_to(HOST, value), self.dtype)
        if value.size == 1 and not value.any():
            self._become(self.zeros(self.shape, self.dtype))
        else:
            self._become(self.of(np.broadcast_to(value, self.shape)))

    def _become(self, other: Self) -> None:
        self.values, self.indices = other.values, other.indices


class RowSparse(SparseData):
    """Stores whole rows: `values[i]` is the row `indices[i]`."""

    __slots__ = ()
    stype = "row_sparse"

    @classmethod
    def zeros(cls, shape: Shape, dtype: DType) -> Self:
        """An array that stores nothing."""
        cls.check_shape(shape)
        return cls(shape, np.zeros((0, *shape[1:]), dtype), np.zeros(0, INT64))

    @classmethod
    def of(cls, data: Any) -> Self:
        """Dense or sparse `data` without its rows of zeros; itself if it is row-sparse already."""
        if isinstance(data, cls):
            return data
        cls.check_shape(data.shape)
        if isinstance(data, CSR):
            rows = np.flatnonzero(np.diff(data.indptr))
            return cls(data.shape, data.take_rows(rows).dense(), rows)
        rows = np.flatnonzero(data.any(axis=tuple(range(1, data.ndim))))
        return cls(data.shape, data.take(rows, 0), rows)

    @classmethod
    def at_places(cls, shape: Shape, places: Data, values: Data) -> Self:
        """The array with `values` in the rows `places`, which are sorted and distinct."""
        return cls(shape, values, places)

    @classmethod
    def summed(cls, shape: Shape, rows: Data, values: Data) -> Self:
        """The array to which each of `values` is added, in turn, in its row. `rows` may repeat, in any order."""
        from scipy.sparse import csr_array

        if not len(rows):
            return cls.zeros(shape, values.dtype)
        order = np.argsort(rows, kind="stable")
        ordered = rows[order]
        starts = np.flatnonzero(np.diff(ordered, prepend=-1))
        terms = for_scipy(values).reshape(len(rows), math.prod(shape[1:]))
        layout = (np.ones(len(rows), terms.dtype), order, np.append(starts, len(rows)))
        sums = csr_array(layout, shape=(len(starts), len(rows))) @ terms
        sums = quiet().run(sums.astype, values.dtype, copy=False)
        return cls(shape, sums.reshape(len(starts), *shape[1:]), ordered[starts])

    def places(self) -> Data:
        """The rows that are stored."""
        return self.indices

    def with_values(self, values: Data) -> Self:
        """An array that stores other values, perhaps of another width, in the same rows."""
        return type(self)((self.shape[0], *values.shape[1:]), values, self.indices)

    def _fill(self, zeros: Data) -> None:
        zeros[self.indices] = self.values

    @property
    def is_full(self) -> bool:
        """Whether every row is stored, so that `values` is the dense array."""
        return len(self.indices) == self.shape[0]

    def values_at(self, places: Data) -> Data:
        """A new array with each of these rows."""
        return self.values.take(places, 0) if self.is_full else super().values_at(places)

    def store_every_row(self) -> Data:
        """Store the rows of zeros too, and give the values, which are then the dense array."""
        if not self.is_full:
            self.values, self.indices = self.dense(), np.arange(self.shape[0], dtype=INT64)
        return self.values


class CSR(SparseData):
    """A matrix whose row `i` has `values[indptr[i]:indptr[i + 1]]` in the columns that `indices` has there."""

    __slots__ = ("indptr",)
    stype = "csr"

    def __init__(self, shape: Shape, values: Data, indices: Data, indptr: Data) -> None:
        super().__init__(shape, values, indices)
        self.indptr = indptr

    @classmethod
    def check_shape(cls, shape: Shape) -> None:
        """Refuse a shape that is no matrix's."""
        if len(shape) != 2:
            raise ShapeError(f"a csr array has two axes, got the shape {shape}. Reshape it, or use row_sparse.")
        super().check_shape(shape)

    @classmethod
    def zeros(cls, shape: Shape, dtype: DType) -> Self:
        """A matrix that stores nothing."""
        cls.check_shape(shape)
        return cls(shape, np.zeros(0, dtype), np.zeros(0, INT64), np.zeros(shape[0] + 1, INT64))

    @classmethod
    def of(cls, data: Any) -> Self:
        """Dense or sparse `data` without its zeros; itself if it is CSR already."""
        if isinstance(data, cls):
            return data
        cls.check_shape(data.shape)
        stored = data.values if isinstance(data, RowSparse) else data
        rows, columns = np.nonzero(stored)
        values = stored[rows, columns]
        return cls._from_rows(data.shape, data.indices[rows] if isinstance(data, RowSparse) else rows, columns, values)

    @classmethod
    def at_places(cls, shape: Shape, places: Data, values: Data) -> Self:
        """The matrix with `values` at `places` of its flattened form, which are sorted and distinct."""
        rows, columns = np.divmod(places, max(shape[1], 1))
        return cls._from_rows(shape, rows, columns, values)

    @classmethod
    def _from_rows(cls, shape: Shape, rows: Data, columns: Data, values: Data) -> Self:
        return cls(shape, values, np.ascontiguousarray(columns), _offsets(np.bincount(rows, minlength=shape[0])))

    @classmethod
    def from_scipy(cls, matrix: Any, dtype: DType) -> Self:
        """A sound matrix of SciPy's that nothing else holds, over the same memory where that fits."""
        matrix = matrix.tocsr()
        matrix.sum_duplicates()
        values = quiet().run(matrix.data.astype, dtype, copy=False)
        return cls(matrix.shape, values, np.asarray(matrix.indices, INT64), np.asarray(matrix.indptr, INT64))

    def to_scipy(self) -> Any:
        """SciPy's array over the same memory, to compute with and never to change."""
        from scipy.sparse import csr_array

        return csr_array((for_scipy(self.values), self.indices, self.indptr), shape=self.shape)

    @property
    def index_arrays(self) -> list[Data]:
        """The arrays that say where the values belong, in the order of MXNet's files."""
        return [self.indptr, self.indices]

    def rows(self) -> Data:
        """The row of each value."""
        return np.repeat(np.arange(self.shape[0], dtype=INT64), np.diff(self.indptr))

    def places(self) -> Data:
        """The position of each value in the flattened matrix."""
        places = self.rows()
        places *= self.shape[1]
        places += self.indices
        return places

    def with_values(self, values: Data) -> Self:
        """A matrix that stores other values in the same places."""
        return type(self)(self.shape, values, self.indices, self.indptr)

    def _fill(self, zeros: Data) -> None:
        zeros.reshape(-1)[self.places()] = self.values

    def _become(self, other: Self) -> None:
        self.values, self.indices, self.indptr = other.values, other.indices, other.indptr

    def take_rows(self, rows: Data) -> Self:
        """A new matrix of these rows, which are in range."""
        starts = self.indptr[rows]
        counts = self.indptr[rows + 1] - starts
        indptr = _offsets(counts)
        picks = np.repeat(starts - indptr[:-1], counts) + np.arange(indptr[-1])
        return type(self)((len(rows), self.shape[1]), self.values[picks], self.indices[picks], indptr)

    def keeping(self, kept: Data) -> Self:
        """A new matrix with only those stored values for which `kept` is true."""
        return type(self)(self.shape, self.values[kept], self.indices[kept], _offsets(kept)[self.indptr])


STORAGES: dict[str, type[RowSparse | CSR]] = {RowSparse.stype: RowSparse, CSR.stype: CSR}
STYPES = (DENSE, *STORAGES)  # by the number that MXNet's files and graphs give them


def storage_type(stype: Any, asker: str | None = None) -> str:
    """The checked name of a storage type; "default" for None."""
    if stype is None:
        return DENSE
    if not isinstance(stype, str) or stype not in STYPES:
        raise ArgumentError(f"stype must be 'default', 'row_sparse' or 'csr', got {stype!r}.").within(asker)
    return stype


def is_scipy_sparse(source: object) -> bool:
    """Whether it is one of SciPy's sparse matrices, which it cannot be before they are imported."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(source)


def _offsets(counts: Data) -> Data:
    offsets = np.zeros(len(counts) + 1, INT64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def for_scipy(values: Data) -> Data:
    """`values` in a dtype that SciPy's sparse arrays have."""
    return values.astype(FLOAT32) if is_half(values.dtype) else values


def as_dense(data: Any) -> Any:
    """`data` itself, or the dense form of sparse data."""
    return data.dense() if isinstance(data, SparseData) else data


def as_stored(data: Any, stype: str) -> Any:
    """`data` in the storage `stype`; itself if it has that already."""
    return as_dense(data) if stype == DENSE else STORAGES[stype].of(moved_to(HOST, data))


def stored_values(data: Any) -> Any:
    """The dense array in which `data` keeps its values."""
    return data.values if isinstance(data, SparseData) else data


def dense_rows(data: Any, rows: Data) -> Data:
    """A new NumPy array with these rows, which are in range, of dense or sparse data."""
    if isinstance(data, CSR):
        return data.take_rows(rows).dense()
    return data.values_at(rows) if isinstance(data, RowSparse) else data.take(rows, 0)


def aligned(bundles: Sequence[SparseData]) -> tuple[Data, list[Data]]:
    """The places that any of some arrays of one storage and shape stores, and the values of each there."""
    each = [bundle.places() for bundle in bundles]
    if all(np.array_equal(each[0], other) for other in each[1:]):
        return each[0], [bundle.values for bundle in bundles]
    places = distinct(np.concatenate(each))
    return places, [bundle.values_at(places) for bundle in bundles]


def distinct(indexes: Data) -> Data:
    """The indexes that occur, in order. Sorting finds them several times faster than `numpy.unique` does."""
    ordered = np.sort(indexes, axis=None)
    return ordered[np.diff(ordered, prepend=-1) != 0]


def sparse_sum(a: Any, b: Any) -> Any:
    """The sum of data of one shape and dtype. It is sparse if both have one sparse storage."""
    if type(a) is type(b) and isinstance(a, SparseData):
        places, values = aligned([a, b])
        return a.at_places(a.shape, places, quiet().run(operator.add, *values))
    total = quiet().run(np.add, as_dense(moved_to(HOST, a)), as_dense(moved_to(HOST, b)))
    return moved_to(backend_of(b if isinstance(a, SparseData) else a), total)
