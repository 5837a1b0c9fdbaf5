"""NumPy-mode operators on the diagonals and triangles of matrices."""

from __future__ import annotations

from typing import Any

import numpy as onp

from autodiff import primitives as P
from autodiff.core.dtypes import FLOAT32, INT64, Data, Shape
from autodiff.core.errors import ArgumentError, ShapeError, UnsupportedError
from autodiff.engine.array import Array, Operand
from autodiff.engine.attributes import DataType, Ints
from autodiff.numpy.declaration import Numbers, flat, np_operator
from autodiff.primitives import Value

__all__ = [
    "diag", "diag_indices_from", "diagflat", "diagonal", "eye", "fill_diagonal", "identity", "trace", "tri", "tril",
    "tril_indices", "triu", "triu_indices", "triu_indices_from",
]  # fmt: skip


def _offsets(rows: int, columns: int | None) -> Value:
    """For each element of a matrix, the diagonal that it lies on. The upper ones are positive."""
    shape = (rows, rows if columns is None else columns)
    if min(shape) < 0:
        raise ShapeError(f"a matrix cannot have the shape {shape}. Use sizes of 0 or more.")
    return P.positions(shape, 1) - P.positions(shape, 0)


@np_operator("N M k dtype ctx order")
def eye(N: int, M: int | None = None, k: int = 0, dtype: DataType | None = None) -> Value:
    """An `N` by `M` matrix with ones on diagonal `k` and zeros elsewhere."""
    return P.cast(P.equal(_offsets(N, M), k), dtype or FLOAT32)


@np_operator()
def _identity(shape: Ints, dtype: DataType | None = None) -> Value:
    """The identity matrix of a square shape."""
    if len(shape) != 2:
        raise ShapeError(f"{shape} is not the shape of a matrix. Give two sizes.")
    return P.cast(P.equal(_offsets(*shape), 0), dtype or FLOAT32)


def identity(n: int, dtype: Any = None, ctx: Any = None, *, device: Any = None) -> Any:
    """The `n` by `n` identity matrix."""
    return _identity((n, n), dtype, ctx=ctx or device)


@np_operator("N M k dtype ctx")
def tri(N: int, M: int | None = None, k: int = 0, dtype: DataType | None = None) -> Value:
    """An `N` by `M` matrix with ones on and below diagonal `k`, and zeros above."""
    return P.cast(_offsets(N, M) <= k, dtype or FLOAT32)


def _offsets_in(m: Value) -> Value:
    if not m.ndim:
        raise ShapeError("a 0-d array has no triangles. Give a vector, a matrix or a stack of matrices.")
    return _offsets(m.shape[max(m.ndim - 2, 0)], m.shape[-1])


@np_operator()
def tril(m: Value, k: int = 0) -> Value:
    """Each matrix with zeros above diagonal `k`."""
    return P.where(_offsets_in(m) <= k, m, False)


@np_operator()
def triu(m: Value, k: int = 0) -> Value:
    """Each matrix with zeros below diagonal `k`."""
    return P.where(_offsets_in(m) >= k, m, False)


def _constants(positions: tuple[Data, ...]) -> list[Value]:
    return [P.constant(each, INT64) for each in positions]


@np_operator(outputs=2)
def _tril_indices(n: int, k: int, m: int) -> list[Value]:
    """The rows and the columns of a lower triangle."""
    return _constants(onp.tril_indices(n, k, m))


@np_operator(outputs=2)
def _triu_indices(n: int, k: int, m: int) -> list[Value]:
    """The rows and the columns of an upper triangle."""
    return _constants(onp.triu_indices(n, k, m))


def tril_indices(n: int, k: int = 0, m: int | None = None, ctx: Any = None, *, device: Any = None) -> tuple[Any, ...]:
    """The rows and the columns of the elements on and below diagonal `k` of an `n` by `m` matrix."""
    return tuple(_tril_indices(n, k, n if m is None else m, ctx=ctx or device))


def triu_indices(n: int, k: int = 0, m: int | None = None, ctx: Any = None, *, device: Any = None) -> tuple[Any, ...]:
    """The rows and the columns of the elements on and above diagonal `k` of an `n` by `m` matrix."""
    return tuple(_triu_indices(n, k, n if m is None else m, ctx=ctx or device))


@np_operator(outputs=2)
def _triu_indices_from(arr: Value, k: int) -> list[Value]:
    """The rows and the columns of the upper triangle of a matrix."""
    if arr.ndim != 2:
        raise ShapeError(f"shape {arr.shape} is not that of a matrix. Give an array with two axes.")
    return _constants(onp.triu_indices(arr.shape[0], k, arr.shape[1]))


def triu_indices_from(arr: Any, k: int = 0) -> tuple[Any, ...]:
    """The rows and the columns of the elements on and above diagonal `k` of the matrix `arr`."""
    return tuple(_triu_indices_from(arr, k))


def _require_cube(shape: Shape) -> None:
    if len(shape) < 2 or len(set(shape)) > 1:
        raise ShapeError(f"shape {shape} has no main diagonal. Give two or more axes, all of one size.")


@np_operator()
def _diag_indices_from(data: Value) -> Value:
    """The indexes of the main diagonal, a row for each axis."""
    _require_cube(data.shape)
    return P.broadcast_to(P.iota(data.shape[0]), (data.ndim, data.shape[0]))


def diag_indices_from(arr: Any) -> Any:
    """The index that selects the main diagonal of `arr`. For a Symbol it is one array, with a row for each axis."""
    stacked = _diag_indices_from(arr)
    return tuple(stacked) if isinstance(stacked, Array) else stacked


@np_operator(aliases=("_np_diagonal",))
def diagonal(a: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    """Diagonal `offset` of two axes, which give way to a new last axis."""
    return P.diagonal(a, offset, axis1, axis2)


@np_operator("a offset axis1 axis2 out", aliases=("_np_trace",))
def trace(a: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    """The sum along diagonal `offset` of two axes."""
    return P.reduce_sum(P.diagonal(a, offset, axis1, axis2), -1)


@np_operator(aliases=("_np_diagflat",))
def diagflat(array: Value, k: int = 0) -> Value:
    """A square matrix with the elements of `array` on diagonal `k`, and zeros elsewhere."""
    by_column = P.pad(flat(array), [(max(k, 0), max(-k, 0))])
    return P.where(P.equal(_offsets(by_column.size, None), k), by_column, False)


@np_operator(aliases=("_np_diag",))
def diag(array: Value, k: int = 0) -> Value:
    """Diagonal `k` of a matrix, or the matrix that has a vector there."""
    if array.ndim not in (1, 2):
        raise ShapeError(f"shape {array.shape} is neither a vector's nor a matrix's. Use diagonal or diagflat.")
    return P.diagonal(array, k, 0, 1) if array.ndim == 2 else diagflat.body(array, k)


@np_operator()
def _fill_diagonal(a: Value, val: Numbers, wrap: bool = False) -> Value:
    """`a` with numbers, repeated as needed, on its main diagonal."""
    if a.ndim != 2:
        _require_cube(a.shape)
    if val == ():
        raise ArgumentError("there are no values to fill with. Give at least one.")
    step = sum(a.shape[-1] ** power for power in range(a.ndim))
    span = P.Span.of(a.size, slice(0, None if wrap else a.shape[-1] ** a.ndim, step))
    fill = P.constant(onp.resize(onp.array(val), span.length), a.dtype)
    return P.reshape(P.place(flat(a), [(fill, P.region([span]))]), a.shape)


def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    """Write `val`, repeated as needed, on the main diagonal of `a`. With `wrap` it starts again in a tall matrix."""
    if isinstance(a, Operand) and not isinstance(a, Array):
        raise UnsupportedError("np.fill_diagonal: a Symbol cannot be changed in place. Use where with eye.")
    _fill_diagonal(a, onp.ravel(onp.asarray(val)), wrap, out=a)
