"""Making sparse arrays. Every index is checked here, so a sparse array that exists is sound."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from autodiff.core.devices import CPU
from autodiff.core.dtypes import FLOAT32, Data, DType, Shape, as_dtype
from autodiff.core.errors import ArgumentError, ArgumentTypeError, MXNetError, ShapeError
from autodiff.core.modes import modes, switched
from autodiff.core.sparse_checks import checked_csr, checked_points, checked_rows, checked_scipy, index_vector
from autodiff.core.sparse_data import CSR, DENSE, STORAGES, RowSparse, as_stored, is_scipy_sparse
from autodiff.engine.array import LEGACY, Array, from_data
from autodiff.engine.storage_types import COMPUTES_SPARSELY, sparse_array
from autodiff.ndarray import creation as dense

__all__ = ["array", "csr_matrix", "empty", "row_sparse_array", "zeros"]


@contextlib.contextmanager
def _making(function: str) -> Iterator[None]:
    if modes.tracer is not None:
        modes.tracer.materialize(COMPUTES_SPARSELY)
    try:
        yield
    except MXNetError as error:
        raise error.within(f"nd.sparse.{function}") from None


def _sizes(shape: Any) -> Shape:
    try:
        return tuple(map(operator.index, shape))
    except TypeError:
        raise ArgumentTypeError(f"a shape must be a tuple of integers, got {shape!r}.") from None


def _is_shape(given: Any) -> bool:
    return isinstance(given, tuple) and all(isinstance(item, int | np.integer) for item in given)


def _dtype(source: Any, dtype: Any) -> DType:
    """The one that is asked for, or that of an array, or float32 for lists."""
    return as_dtype(getattr(source, "dtype", FLOAT32) if dtype is None else dtype)


def _values(source: Any, dtype: Any) -> Data:
    with switched(recording=False):
        values: Data = from_data(source, _dtype(source, dtype), LEGACY, CPU)._data
    return values


def _converted(source: Any, stype: str, shape: Any, dtype: Any) -> Any:
    """A shape's zeros, or a copy of any kind of array, in the storage `stype`."""
    if _is_shape(source):
        data = STORAGES[stype].zeros(_sizes(source), _dtype(None, dtype))
    elif is_scipy_sparse(source):
        data = as_stored(checked_scipy(source, _dtype(source, dtype)), stype)
    elif isinstance(source, Array) and source.stype != DENSE:
        data = as_stored(source._buffer(), stype).astype(_dtype(source, dtype))
    else:
        data = as_stored(_values(source, dtype), stype)
    if shape is not None and _sizes(shape) != data.shape:
        raise ShapeError(f"the source has the shape {data.shape}, and shape is {_sizes(shape)}. Leave shape out.")
    return data


def _past_the_last(indexes: Any, role: str) -> int:
    vector = index_vector(indexes, role)
    if not len(vector):
        raise ShapeError(f"{role} is empty, so the shape is unknown. Give shape.")
    return int(vector.max()) + 1


def csr_matrix(arg1: Any, shape: Any = None, ctx: Any = None, dtype: Any = None) -> Any:
    """A new `CSRNDArray`, in the dtype of its source, or float32 for lists. `arg1` is one of:

    - `(data, indices, indptr)`: row `i` has `data[indptr[i]:indptr[i + 1]]` in the columns that `indices` has there;
    - `(data, (rows, columns))`, in which values for one place add up;
    - a dense or sparse matrix, ours or SciPy's;
    - a shape, for zeros.

    >>> from autodiff import nd
    >>> nd.sparse.csr_matrix(([1, 2], [1, 0], [0, 1, 2])).asnumpy().tolist()
    [[0.0, 1.0], [2.0, 0.0]]
    """
    with _making("csr_matrix"):
        if not isinstance(arg1, tuple) or _is_shape(arg1):
            return sparse_array(_converted(arg1, CSR.stype, shape, dtype), ctx)
        if len(arg1) == 3:
            values, indices, indptr = arg1
            if shape is None:
                shape = (len(index_vector(indptr, "indptr")) - 1, _past_the_last(indices, "indices"))
            return sparse_array(checked_csr(_sizes(shape), _values(values, dtype), indices, indptr), ctx)
        if len(arg1) != 2 or not isinstance(arg1[1], tuple | list | np.ndarray) or len(arg1[1]) != 2:
            raise ArgumentError("a tuple must be (data, indices, indptr), (data, (rows, columns)) or a shape.")
        values, (rows, columns) = arg1
        if shape is None:
            shape = (_past_the_last(rows, "rows"), _past_the_last(columns, "columns"))
        return sparse_array(checked_points(_sizes(shape), _values(values, dtype), rows, columns), ctx)


def row_sparse_array(arg1: Any, shape: Any = None, ctx: Any = None, dtype: Any = None) -> Any:
    """A new `RowSparseNDArray`, in the dtype of its source, or float32 for lists. `arg1` is one of:

    - `(data, indices)`: the row `indices[i]` is `data[i]`;
    - a dense or sparse array;
    - a shape, for zeros.

    >>> from autodiff import nd
    >>> nd.sparse.row_sparse_array(([[1, 2]], [1]), shape=(3, 2)).asnumpy().tolist()
    [[0.0, 0.0], [1.0, 2.0], [0.0, 0.0]]
    """
    with _making("row_sparse_array"):
        if not isinstance(arg1, tuple) or _is_shape(arg1):
            return sparse_array(_converted(arg1, RowSparse.stype, shape, dtype), ctx)
        if len(arg1) != 2:
            raise ArgumentError(f"a tuple must be (data, indices) or a shape, and this one has {len(arg1)} items.")
        values, indices = _values(arg1[0], dtype), arg1[1]
        if shape is None:
            shape = (_past_the_last(indices, "indices"), *values.shape[1:])
        return sparse_array(checked_rows(_sizes(shape), values, indices), ctx)


def array(source_array: Any, ctx: Any = None, dtype: Any = None) -> Any:
    """A copy of a sparse array, ours or SciPy's, by default in its dtype."""
    if not is_scipy_sparse(source_array) and getattr(source_array, "stype", DENSE) == DENSE:
        raise ArgumentError(
            f"nd.sparse.array: expected a sparse array, got a {type(source_array).__name__}. "
            "Use csr_matrix, row_sparse_array or tostype."
        )
    return dense.array(source_array, ctx, dtype)


def zeros(stype: str, shape: Any, ctx: Any = None, dtype: Any = None, **kwargs: Any) -> Any:
    """An array of zeros in the storage `stype`, float32 by default."""
    return dense.zeros(shape, ctx, dtype, stype, **kwargs)


def empty(stype: str, shape: Any, ctx: Any = None, dtype: Any = None) -> Any:
    """An array to be filled in later, float32 by default. It starts as zeros."""
    return zeros(stype, shape, ctx, dtype)
