"""Products with a CSR matrix. SciPy does the arithmetic, in time and memory that follow the stored values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autodiff.core.dtypes import INT64, Data
from autodiff.core.sparse_data import CSR, RowSparse, as_dense, distinct, for_scipy


def without_empty_columns(matrix: CSR) -> tuple[CSR, Data]:
    """The matrix of only those columns that store a value, and which they are."""
    if len(matrix.indices) * 16 < matrix.shape[1]:
        used = distinct(matrix.indices)
        columns = np.searchsorted(used, matrix.indices)
    else:
        is_used = np.zeros(matrix.shape[1], bool)
        is_used[matrix.indices] = True
        used = np.flatnonzero(is_used)
        columns = (np.cumsum(is_used, dtype=INT64) - 1)[matrix.indices]
    return CSR((matrix.shape[0], len(used)), matrix.values, columns, matrix.indptr), used


def _applied(matrix: Any, other: Data) -> Data:
    """A matrix of SciPy's times the first axis of `other`."""
    flat = for_scipy(other).reshape(len(other), math.prod(other.shape[1:]))
    return np.asarray(matrix @ flat).reshape(matrix.shape[0], *other.shape[1:])


def times(matrix: CSR, other: Data | RowSparse) -> Data:
    """`matrix @ other`."""
    if isinstance(other, np.ndarray) and other.flags.c_contiguous and for_scipy(other[:0]).dtype == other.dtype:
        return _applied(matrix.to_scipy(), other)
    if isinstance(other, RowSparse) and other.is_full:
        return times(matrix, other.values)
    narrow, used = without_empty_columns(matrix)  # so that only the rows that count are copied
    return _applied(narrow.to_scipy(), other.values_at(used) if isinstance(other, RowSparse) else other[used])


def transposed_times(matrix: CSR, other: Data | RowSparse) -> RowSparse:
    """`matrix.T @ other`, with a row for each column of `matrix` that stores a value."""
    narrow, used = without_empty_columns(matrix)
    values = _applied(narrow.to_scipy().T, as_dense(other))
    return RowSparse((matrix.shape[1], *other.shape[1:]), values, used)


def product(left: Any, right: Any, transpose_left: bool, transpose_right: bool) -> Any:
    """The product of dense or sparse data, at least one of which is CSR; None if the other has too many axes."""
    if isinstance(left, CSR) and isinstance(right, CSR):
        first, second = left.to_scipy(), right.to_scipy()
        result = (first.T if transpose_left else first) @ (second.T if transpose_right else second)
        return CSR.from_scipy(result, result.dtype)
    if isinstance(left, CSR):
        other = np.moveaxis(as_dense(right), -1, 0) if transpose_right else right
        return transposed_times(left, other) if transpose_left else times(left, other)
    if left.ndim > 2:
        return None
    other = as_dense(left) if transpose_left else as_dense(left).T
    return np.ascontiguousarray((times(right, other) if transpose_right else transposed_times(right, other).dense()).T)
