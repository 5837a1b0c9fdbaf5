"""NumPy-mode reductions, running totals and differences."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any

from autodiff import primitives as P
from autodiff.core.axes import normalize_axes, normalize_axis
from autodiff.core.dtypes import BOOL, INT64, UINT64, kind_of
from autodiff.core.errors import ArgumentError
from autodiff.engine.attributes import DataType, Ints, Number, is_number
from autodiff.numpy.declaration import Unused, along_or_flat, flat, lenient_axis, np_operator
from autodiff.primitives import Value, cumulative

__all__ = [
    "all", "alltrue", "amax", "amin", "any", "argmax", "argmin", "cumprod", "cumsum", "diff", "ediff1d", "max",
    "mean", "min", "prod", "product", "sometrue", "sum",
]  # fmt: skip


@np_operator("a axis dtype out keepdims initial where", aliases=("_np_sum",), precision="full")
def sum(
    a: Value,
    axis: Ints | None = None,
    dtype: DataType | None = None,
    keepdims: bool = False,
    initial: Number | None = None,
) -> Value:
    """The sum over `axis`, or over everything. It keeps the dtype, but counts bool in int64."""
    total = P.reduce_sum(P.cast(a, dtype or a.dtype), lenient_axis(a, axis), keepdims)
    return P.cast(total if initial is None else total + P.cast(initial, total.dtype), dtype or total.dtype)


@np_operator("a axis dtype out keepdims initial", aliases=("_np_prod", "_np_product"), precision="full")
def prod(
    a: Value,
    axis: Ints | None = None,
    dtype: DataType | None = None,
    keepdims: bool = False,
    initial: Number | None = None,
) -> Value:
    """The product over `axis`, or over everything."""
    total = P.reduce_product(P.cast(a, dtype or a.dtype), lenient_axis(a, axis), keepdims)
    return P.cast(total if initial is None else total * P.cast(initial, total.dtype), dtype or total.dtype)


@np_operator("a axis dtype out keepdims", precision="full")
def mean(
    a: Value, axis: Ints | None = None, dtype: DataType | None = None, keepdims: bool = False, initial: Unused = None
) -> Value:
    """The mean over `axis`, or over everything; of integers it is float32."""
    result = P.reduce_mean(P.cast(a, P.common_dtype(a, P.cast(0, dtype))) if dtype else a, axis, keepdims)
    return P.cast(result, dtype or result.dtype)


def _extreme(
    reduce: Callable[..., Value], pick: Callable[..., Value], a: Value, axis: Any, keepdims: bool, initial: Any
) -> Value:
    axis = lenient_axis(a, axis)
    if initial is None:
        return reduce(a, axis, keepdims)
    if builtins.any(a.shape[each] == 0 for each in normalize_axes(axis, a.ndim)):
        return P.full(P.reduce_sum(a, axis, keepdims).shape, initial, a.dtype)
    return pick(reduce(a, axis, keepdims), P.cast(initial, a.dtype))


@np_operator("a axis out keepdims initial", aliases=("_np_max", "_np_amax", "_npi_amax"))
def max(a: Value, axis: Ints | None = None, keepdims: bool = False, initial: Number | None = None) -> Value:
    """The largest element over `axis`, or of all; NaN wins."""
    return _extreme(P.reduce_max, P.maximum, a, axis, keepdims, initial)


@np_operator("a axis out keepdims initial", aliases=("_np_min", "_np_amin", "_npi_amin"))
def min(a: Value, axis: Ints | None = None, keepdims: bool = False, initial: Number | None = None) -> Value:
    """The smallest element over `axis`, or of all; NaN wins."""
    return _extreme(P.reduce_min, P.minimum, a, axis, keepdims, initial)


@np_operator("a axis out keepdims", aliases=("_np_all",))
def all(a: Value, axis: Ints | None = None, keepdims: bool = False) -> Value:
    """Whether no element is zero, over `axis` or over everything."""
    return P.reduce_all(a, lenient_axis(a, axis), keepdims)


@np_operator("a axis out keepdims", aliases=("_np_any", "_np_sometrue"))
def any(a: Value, axis: Ints | None = None, keepdims: bool = False) -> Value:
    """Whether some element is not zero, over `axis` or over everything."""
    return P.reduce_any(a, lenient_axis(a, axis), keepdims)


amax, amin, product, alltrue, sometrue = max, min, prod, all, any


@np_operator("a axis out keepdims")
def argmax(a: Value, axis: int | None = None, keepdims: bool = False) -> Value:
    """The position of the first largest element along `axis`, or in the flattened array."""
    return P.argmax(a, lenient_axis(a, axis), keepdims)


@np_operator("a axis out keepdims")
def argmin(a: Value, axis: int | None = None, keepdims: bool = False) -> Value:
    """The position of the first smallest element along `axis`, or in the flattened array."""
    return P.argmin(a, lenient_axis(a, axis), keepdims)


@np_operator("a axis dtype out", aliases=("_np_cumsum",), precision="full")
def cumsum(a: Value, axis: int | None = None, dtype: DataType | None = None) -> Value:
    """The running sum along `axis`, or along the flattened array."""
    totals = cumulative.cumsum(*along_or_flat(P.cast(a, dtype or a.dtype), axis))
    return P.cast(totals, dtype or totals.dtype)


@np_operator("a axis dtype out")
def cumprod(a: Value, axis: int | None = None, dtype: DataType | None = None) -> Value:
    """The running product along `axis`, or along the flattened array. Integers are multiplied in 64 bits."""
    dtype = dtype or {"f": a.dtype, "u": UINT64}.get(kind_of(a.dtype), INT64)
    return cumulative.cumprod(*along_or_flat(P.cast(a, dtype), axis))


def _steps(x: Value, axis: int) -> Value:
    later, earlier = P.slice_axis(x, axis, 1, None), P.slice_axis(x, axis, 0, -1)
    return later ^ earlier if x.dtype == BOOL else later - earlier


@np_operator("a n axis prepend append")
def diff(a: Value, n: int = 1, axis: int = -1) -> Value:
    """The differences of neighbours along `axis`, taken `n` times."""
    if n < 0:
        raise ArgumentError(f"cannot take differences {n} times. Use 0 or more.")
    for _ in range(builtins.min(n, a.shape[normalize_axis(axis, a.ndim)])):
        a = _steps(a, axis)
    return a


def _given_ends(to_begin_arr_given: bool, to_end_arr_given: bool, **_: Any) -> list[str]:
    return ["to_begin"] * to_begin_arr_given + ["to_end"] * to_end_arr_given


@np_operator(optional_inputs=_given_ends)
def _ediff1d(
    ary: Value,
    to_begin: Value | None = None,
    to_end: Value | None = None,
    to_begin_arr_given: bool = False,
    to_end_arr_given: bool = False,
    to_begin_scalar: Number | None = None,
    to_end_scalar: Number | None = None,
) -> Value:
    """The differences of neighbours in the flattened array, between two arrays or numbers."""
    parts = [to_begin, to_begin_scalar, _steps(flat(ary), 0), to_end, to_end_scalar]
    return P.concatenate([flat(P.cast(part, ary.dtype)) for part in parts if part is not None], 0)


def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    """The differences of neighbours in the flattened array, after `to_begin` and before `to_end`."""
    ends: dict[str, Any] = {}
    for name, end in (("to_begin", to_begin), ("to_end", to_end)):
        ends |= {f"{name}_scalar": end} if is_number(end) else {name: end, f"{name}_arr_given": end is not None}
    return _ediff1d(ary, **ends)
