"""NumPy-mode operators that choose elements: by a condition, by bounds, or by index."""

from __future__ import annotations

import math
from typing import Any, Literal

from autodiff import primitives as P
from autodiff.core.axes import broadcast_shapes
from autodiff.core.dtypes import BOOL, FLOAT32, DType, Scalar, float_info, is_float, limits
from autodiff.core.errors import ArgumentTypeError, ShapeError
from autodiff.core.modes import modes
from autodiff.engine.array import Array
from autodiff.engine.attributes import Number, is_number
from autodiff.numpy.declaration import along_or_flat, is_complex, np_operator
from autodiff.numpy.elementwise import maximum, minimum
from autodiff.numpy.manipulation import ravel
from autodiff.numpy.searching import nonzero
from autodiff.numpy.ufunc_options import where_arrays
from autodiff.primitives import Value

__all__ = ["clip", "nan_to_num", "take", "take_along_axis", "where"]


def _kept_in(dtype: DType, number: Scalar) -> Scalar:
    """`number` as the kind that `dtype` holds, if that loses nothing, so that it promotes no array."""
    low, high = limits(dtype)
    if is_float(dtype) or not low <= number <= high or number != int(number):
        return number
    return bool(number) if dtype == BOOL else int(number)


@np_operator(title="where")
def _where_lscalar(condition: Value, y: Value, scalar: Number = 0) -> Value:
    """A choice between a number and an array."""
    return P.where(condition, _kept_in(y.dtype, scalar), y)


@np_operator(title="where")
def _where_rscalar(condition: Value, x: Value, scalar: Number = 0) -> Value:
    """A choice between an array and a number."""
    return P.where(condition, x, _kept_in(x.dtype, scalar))


@np_operator(title="where")
def _where_scalar2(condition: Value, x: float = 0.0, y: float = 0.0) -> Value:
    """A choice between two numbers, as float32."""
    return P.where(condition, P.cast(x, FLOAT32), y)


def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    """`x` where `condition` holds and `y` elsewhere, or without them `nonzero(condition)`.

    A number takes the dtype of the array beside it, unless that would change its value. Two numbers give float32.
    """
    if x is None and y is None:
        return nonzero(condition)
    if x is None or y is None:
        raise ArgumentTypeError("np.where: only one of x and y is given. Give both, or neither.")
    if is_complex(x) or is_complex(y):
        return where_arrays(condition, x, y)
    x, y = (int(side) if isinstance(side, bool) else side for side in (x, y))
    if is_number(x):
        return _where_scalar2(condition, x, y) if is_number(y) else _where_lscalar(condition, y, x)
    return _where_rscalar(condition, x, y) if is_number(y) else where_arrays(condition, x, y)


@np_operator()
def _clip(data: Value, a_min: Number, a_max: Number) -> Value:
    """`data` held between two numbers."""
    low, high = limits(data.dtype)
    data = data if a_min <= low else P.maximum(data, _kept_in(data.dtype, a_min))
    return data if a_max >= high else P.minimum(data, _kept_in(data.dtype, a_max))


def clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None) -> Any:
    """`a` held between two bounds, each a number, an array or None."""
    if not (a_min is None or is_number(a_min)):
        return clip(maximum(a, a_min), None, a_max, out)
    if not (a_max is None or is_number(a_max)):
        return minimum(clip(a, a_min), a_max, out)
    return _clip(a, -math.inf if a_min is None else a_min, math.inf if a_max is None else a_max, out=out)


@np_operator()
def _nan_to_num(
    data: Value, copy: bool = True, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Value:
    """`data` with NaN and the infinities replaced."""
    if not is_float(data.dtype):
        return data
    largest = float(float_info(data.dtype).max)
    result = P.where(P.equal(data, math.inf), largest if posinf is None else posinf, data)
    result = P.where(P.equal(data, -math.inf), -largest if neginf is None else neginf, result)
    return P.where(P.isnan(data), nan, result)


def nan_to_num(x: Any, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    """`x` with NaN replaced by `nan`, and infinities by the dtype's extremes or the numbers given."""
    return _nan_to_num(x, True, nan, posinf, neginf, out=None if copy else x)


@np_operator()
def _take(a: Value, indices: Value, axis: int | None = 0, mode: Literal["raise", "clip", "wrap"] = "clip") -> Value:
    """The slices at `indices` along `axis`."""
    a, axis = along_or_flat(a, axis)
    return P.take(a, P.as_index(indices, a.shape[axis], mode), axis)


def take(a: Any, indices: Any, axis: int | None = None, mode: str = "raise", out: Any = None) -> Any:
    """The slices at `indices` along `axis`, or elements of the flattened array.

    `mode` says what becomes of an index out of range: "raise", "clip" or "wrap".
    """
    if axis is None and (modes.tracer or not isinstance(a, Array)):  # MXNet's graphs need an axis; eagerly it is a copy
        a, axis = ravel(a), 0
    return _take(a, indices, axis, mode, out=out)


@np_operator()
def take_along_axis(arr: Value, indices: Value, axis: int | None = -1) -> Value:
    """For each line along `axis`, its elements at the matching line of `indices`."""
    arr, axis = along_or_flat(arr, axis)
    if arr.ndim != indices.ndim:
        raise ShapeError(f"indexes of shape {indices.shape} do not fit {arr.shape}. Give both as many axes.")
    others = broadcast_shapes(*[P.with_size(x.shape, axis, 1) for x in (arr, indices)])
    lines = P.broadcast_to(arr, P.with_size(others, axis, arr.shape[axis]))
    return P.gather(lines, P.as_index(indices, arr.shape[axis]), axis)
