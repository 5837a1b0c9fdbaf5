"""Sparse data from indexes that a user or a file gives. Nothing else checks them before SciPy's C code reads them."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.core.dtypes import INT64, Data, DType, Shape, kind_of
from autodiff.core.errors import ArgumentError, ArgumentTypeError, ShapeError
from autodiff.core.sparse_data import CSR, RowSparse, for_scipy


def index_vector(given: Any, role: str, size: int | None = None) -> Data:
    """A new int64 vector of whole numbers from 0 up to but not including `size`."""
    try:
        indexes = np.asarray(given)
    except ValueError:
        indexes = np.asarray(None)
    if indexes.dtype.kind not in "iuf":
        raise ArgumentTypeError(f"{role} must hold whole numbers, got {indexes.dtype}.")
    if indexes.ndim != 1:
        raise ShapeError(f"{role} must have one axis, got the shape {indexes.shape}.")
    if indexes.dtype.kind == "f" and len(broken := indexes[~np.isfinite(indexes) | (indexes != np.trunc(indexes))]):
        raise ArgumentError(f"{role} has {broken[0]}. Give whole numbers.")
    limit = 2**63 if size is None else size
    for extreme in (int(indexes.min()), int(indexes.max())) if len(indexes) else ():
        if not 0 <= extreme < limit:
            remedy = f"Use numbers from 0 to {limit - 1}." if limit else "An empty axis has no valid index."
            raise ArgumentError(f"{role} has {extreme}, which is out of range. {remedy}")
    return indexes.astype(INT64)


def _ascends(places: Data) -> bool:
    return bool((places[1:] > places[:-1]).all())


def _first_repeat(ordered: Data) -> int | None:
    repeats = ordered[1:][ordered[1:] == ordered[:-1]]
    return int(repeats[0]) if len(repeats) else None


def checked_rows(shape: Shape, values: Data, indices: Any) -> RowSparse:
    """The array with `values`, which it keeps, in the rows `indices`. They may be in any order."""
    RowSparse.check_shape(shape)
    rows = index_vector(indices, "indices", shape[0])
    needed = (len(rows), *shape[1:])
    if values.shape != needed and (values.size or len(rows)):
        raise ShapeError(
            f"data has the shape {values.shape}, but {len(rows)} rows of an array of shape {shape} have {needed}."
        )
    values = values.reshape(needed)
    if not _ascends(rows):
        order = np.argsort(rows)
        rows, values = rows[order], values[order]
        if (repeat := _first_repeat(rows)) is not None:
            raise ArgumentError(f"indices has the row {repeat} twice. Add up its values first.")
    return RowSparse(shape, values, rows)


def checked_csr(shape: Shape, values: Data, indices: Any, indptr: Any, sums_repeats: bool = False) -> CSR:
    """The matrix with these parts, of which it keeps `values`. The columns of a row may be in any order."""
    CSR.check_shape(shape)
    columns = index_vector(indices, "indices", shape[1])
    if values.shape != columns.shape:
        raise ShapeError(f"data has the shape {values.shape}, and indices {columns.shape}. Give one value for each.")
    offsets = index_vector(indptr, "indptr")
    if len(offsets) != shape[0] + 1:
        raise ShapeError(f"indptr has {len(offsets)} numbers, and a matrix of {shape[0]} rows needs {shape[0] + 1}.")
    if offsets[0] != 0 or offsets[-1] != len(columns):
        raise ArgumentError(
            f"indptr runs from {offsets[0]} to {offsets[-1]}. It must run from 0 to {len(columns)}, "
            "the number of values."
        )
    if len(drops := np.flatnonzero(offsets[1:] < offsets[:-1])):
        raise ArgumentError(f"indptr falls from {offsets[drops[0]]} to {offsets[drops[0] + 1]}. It must never fall.")
    matrix = CSR(shape, values, columns, offsets)
    places = matrix.places()
    if _ascends(places):
        return matrix
    if not sums_repeats:
        places.sort()
        if (repeat := _first_repeat(places)) is not None:
            row, column = divmod(repeat, shape[1])
            raise ArgumentError(f"row {row} has the column {column} twice. Add up its values first.")
    del places
    return CSR.from_scipy(matrix.to_scipy(), values.dtype)


def checked_points(shape: Shape, values: Data, rows: Any, columns: Any) -> CSR:
    """The matrix to which each of `values` is added in its row and column."""
    from scipy.sparse import coo_array

    CSR.check_shape(shape)
    where = (index_vector(rows, "rows", shape[0]), index_vector(columns, "columns", shape[1]))
    if not values.shape == where[0].shape == where[1].shape:
        raise ShapeError(
            f"data, rows and columns have the shapes {values.shape}, {where[0].shape} and {where[1].shape}. "
            "Give one row and one column for each value."
        )
    return CSR.from_scipy(coo_array((for_scipy(values), where), shape=shape), values.dtype)


def checked_scipy(matrix: Any, dtype: DType) -> CSR:
    """A copy of one of SciPy's matrices, whose constructors let indexes that are out of range pass."""
    CSR.check_shape(matrix.shape)
    if kind_of(matrix.dtype) not in "biuf":
        raise ArgumentTypeError(f"a matrix of {matrix.dtype} holds no real numbers.")
    if matrix.format == "csr":
        stored = checked_csr(matrix.shape, matrix.data.copy(), matrix.indices, matrix.indptr, sums_repeats=True)
    elif matrix.format == "csc":
        transposed = checked_scipy(matrix.T, matrix.dtype)
        stored = CSR.from_scipy(transposed.to_scipy().T, matrix.dtype)
    else:
        points = matrix.tocoo()
        stored = checked_points(matrix.shape, points.data, points.row, points.col)
    return stored if stored.dtype == dtype else stored.astype(dtype)
