"""NumPy-mode sorting, searching and unique elements."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as onp

from autodiff import primitives as P
from autodiff.core.axes import dense_strides, normalize_axis
from autodiff.core.dtypes import FLOAT32, FLOAT64, INT64
from autodiff.core.errors import ArgumentError, ShapeError, UnsupportedError
from autodiff.engine.attributes import DataType, Ints, is_number
from autodiff.numpy.creation import as_float64
from autodiff.numpy.declaration import along_or_flat, np_operator, rows_of
from autodiff.numpy.manipulation import ravel
from autodiff.operators.index_dtypes import index_dtype
from autodiff.primitives import Value, sorting

__all__ = [
    "argsort", "flatnonzero", "interp", "nonzero", "sort", "unique", "unique_all", "unique_counts",
    "unique_inverse", "unique_values", "unravel_index",
]  # fmt: skip

_ALGORITHMS = (None, "quicksort", "mergesort", "heapsort", "stable")  # a stable sort answers for each


@np_operator()
def _sort(data: Value, axis: int | None = -1, is_ascend: bool = True) -> Value:
    """The elements in order."""
    return sorting.sort(*along_or_flat(data, axis), descending=not is_ascend)


@np_operator()
def _argsort(data: Value, axis: int | None = -1, is_ascend: bool = True, dtype: DataType = FLOAT32) -> Value:
    """The positions that put the elements in order."""
    lines, axis = along_or_flat(data, axis)
    return sorting.argsort(lines, axis, not is_ascend, index_dtype(lines.shape[axis], dtype))


def _ascends(title: str, descending: Any, kind: Any, order: Any) -> bool:
    if isinstance(descending, str):  # MXNet 1.x has `kind` in this place
        descending, kind = False, descending
    if kind not in _ALGORITHMS or order is not None:
        raise UnsupportedError(f"{title}: kind={kind!r} with order={order!r} is not supported. Leave both out.")
    return not descending


def sort(
    a: Any, axis: int | None = -1, descending: bool = False, stable: bool = True, *, kind: Any = None, order: Any = None
) -> Any:
    """A copy in order along `axis`, or flattened if it is None. NaN counts as largest."""
    return _sort(a, axis, _ascends("np.sort", descending, kind, order))


def argsort(
    a: Any, axis: int | None = -1, descending: bool = False, stable: bool = True, *, kind: Any = None, order: Any = None
) -> Any:
    """The int64 positions that put `a` in order along `axis`. Equal elements always keep their order."""
    return _argsort(a, axis, _ascends("np.argsort", descending, kind, order), INT64)


def nonzero_rows(a: Value) -> Any:
    """The int64 coordinates of the elements that are not zero, one row for each."""
    return onp.argwhere(onp.atleast_1d(onp.asarray(a))).astype(INT64, copy=False)


_nonzero = np_operator(name="_npi_nonzero", title="nonzero", dynamic=True)(nonzero_rows)


def nonzero(a: Any) -> tuple[Any, ...]:
    """The positions of the elements that are not zero, as an index array for each axis."""
    return rows_of("np.nonzero", _nonzero(a).T)


def flatnonzero(a: Any) -> Any:
    """The positions of the elements that are not zero, in the flattened array."""
    return ravel(_nonzero(ravel(a)))


@np_operator()
def _unravel_index(data: Value, shape: Ints) -> Value:
    """Flat positions as indexes, a row for each axis."""
    if min(shape, default=-1) < 0:
        raise ShapeError(f"there are no indexes into the shape {shape}. Give at least one size, and none negative.")
    index = P.as_index(data, math.prod(shape), negative=False)
    rows = [index // stride % size for size, stride in zip(shape, dense_strides(shape), strict=True)]
    return P.cast(P.stack(rows), data.dtype)


def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Any, ...]:
    """Positions in a flattened array of `shape`, as an index array for each axis."""
    if order not in ("C", "F"):
        raise ArgumentError(f"np.unravel_index: order must be 'C' or 'F', got {order!r}.")
    direction = 1 if order == "C" else -1
    sizes = tuple(shape) if isinstance(shape, Iterable) else (shape,)
    rows = _unravel_index(indices, sizes[::direction])
    return tuple(rows[axis] for axis in range(len(sizes)))[::direction]


@np_operator(optional_inputs=lambda x_is_scalar, **_: ["x"] * (not x_is_scalar))
def _interp(
    xp: Value,
    fp: Value,
    x: Value | None = None,
    left: float | None = None,
    right: float | None = None,
    period: float | None = None,
    x_scalar: float = 0.0,
    x_is_scalar: bool = False,
) -> Value:
    """Linear interpolation, at an array or at one number."""
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ShapeError(f"xp has shape {xp.shape} and fp {fp.shape}. Give two vectors of one length, 1 or more.")
    xp, fp, x = (P.cast(term, FLOAT64) for term in (xp, fp, x_scalar if x is None else x))
    if period == 0:
        raise ArgumentError("the period cannot be 0. Leave it out for data that do not repeat.")
    if period is not None:
        period, left, right = abs(period), None, None
        order = sorting.argsort(xp % period, 0)
        around = P.iota(xp.size + 2) - 1  # one more point on each side, from the neighbouring periods
        index = P.take(order, around % xp.size, 0)
        x, xp, fp = x % period, P.take(xp % period, index, 0) + around // xp.size * period, P.take(fp, index, 0)
    passed = sorting.search_sorted(xp, x, right=True)
    (x0, x1), (f0, f1) = (
        [P.take(points, P.as_index(index, xp.size, "clip"), 0) for index in (passed - 1, passed)] for points in (xp, fp)
    )
    inside = (x0 < x) & (x < x1)
    line = f0 + (f1 - f0) / P.where(inside, x1 - x0, 1) * P.where(inside, x - x0, 0)
    result = P.where(P.isnan(x), x, P.where(inside, line, f0))
    result = result if left is None else P.where(x < x0, left, result)
    return result if right is None else P.where(x > x1, right, result)


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    """The float64 values at `x` of the broken line through the points (`xp`, `fp`), with `xp` ascending.

    Outside them it is `left` and `right`, by default the end values, unless it repeats with a `period`.
    """
    at = {"x_scalar": x, "x_is_scalar": True} if is_number(x) else {"x": as_float64(x, xp, fp)}
    return _interp(as_float64(xp, x, fp), as_float64(fp, x, xp), left=left, right=right, period=period, **at)


@np_operator(dynamic=True, outputs=lambda axis, **wanted: 1 + sum(wanted.values()))
def _unique(
    data: Value,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Any:
    """The distinct elements or slices, and what else is asked for."""
    along = None if axis is None else normalize_axis(axis, data.ndim)
    found = onp.unique(onp.asarray(data), return_index, return_inverse, return_counts, along)  # type: ignore[call-overload]
    return [found[0], *[extra.reshape(-1).astype(INT64) for extra in found[1:]]] if isinstance(found, tuple) else found


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Any:
    """The distinct elements in order, or the distinct slices along `axis`. It has no gradient.

    The flags add, in a tuple: where each first occurs, the flat positions that rebuild `ar`, and how often each occurs.
    """
    found = _unique(ar, return_index, return_inverse, return_counts, axis)
    return tuple(found) if return_index or return_inverse or return_counts else found


class UniqueAll(NamedTuple):
    """The result of `unique_all`."""

    values: Any
    indices: Any
    inverse_indices: Any
    counts: Any


class UniqueInverse(NamedTuple):
    """The result of `unique_inverse`."""

    values: Any
    inverse_indices: Any


class UniqueCounts(NamedTuple):
    """The result of `unique_counts`."""

    values: Any
    counts: Any


def unique_counts(x: Any) -> UniqueCounts:
    """`unique` with how often each element occurs."""
    return UniqueCounts(*unique(x, return_counts=True))


def unique_all(x: Any) -> UniqueAll:
    """`unique` with every flag set."""
    return UniqueAll(*unique(x, True, True, True))


def unique_inverse(x: Any) -> UniqueInverse:
    """`unique` with the positions that rebuild `x`."""
    return UniqueInverse(*unique(x, return_inverse=True))


def unique_values(x: Any) -> Any:
    """The distinct elements in order."""
    return unique(x)
