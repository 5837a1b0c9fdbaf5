"""Legacy reductions. Reducing every axis gives shape `(1,)`, even under NumPy shapes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal

from autodiff import primitives as P
from autodiff.core.axes import normalize_axes
from autodiff.core.dtypes import BOOL, FLOAT32, FLOAT64, floating
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import DataType, Ints
from autodiff.engine.operator import Operator, operator
from autodiff.ndarray.elementwise import broadcast_mul
from autodiff.operators.index_dtypes import as_indexes
from autodiff.operators.input_checks import flat_unless, require_count, with_an_axis
from autodiff.primitives import Value, cumulative

__all__ = [
    "all_finite", "argmax", "argmax_channel", "argmin", "cumsum", "max", "max_axis", "mean", "min", "min_axis",
    "multi_all_finite", "multi_sum_sq", "nanprod", "nansum", "norm", "prod", "sum", "sum_axis",
]  # fmt: skip


def _reduction(
    name: str, reduce: Callable[..., Value], what: str, aliases: tuple[str, ...] = (), precision: str | None = "full"
) -> Operator:
    def body(data: Value, axis: Ints | None = None, keepdims: bool = False, exclude: bool = False) -> Value:
        axes = normalize_axes(axis or None, data.ndim)
        result = reduce(data, set(range(data.ndim)) - set(axes) if exclude and axis else axes, keepdims)
        return result if keepdims else with_an_axis(result)

    body.__doc__ = f"The {what} over `axis`, over all the other axes with `exclude`, or over everything."
    return operator(name, LEGACY, f"nd.{name}", aliases=aliases, precision=precision)(body)


sum = _reduction("sum", P.reduce_sum, "sum", ("sum_axis",))
prod = _reduction("prod", P.reduce_product, "product")
mean = _reduction("mean", P.reduce_mean, "mean")
max = _reduction("max", P.reduce_max, "largest element", ("max_axis",), precision=None)
min = _reduction("min", P.reduce_min, "smallest element", ("min_axis",), precision=None)
nansum = _reduction("nansum", lambda x, *how: P.reduce_sum(P.where(P.isnan(x), 0, x), *how), "sum without NaNs")
nanprod = _reduction(
    "nanprod", lambda x, *how: P.reduce_product(P.where(P.isnan(x), 1, x), *how), "product without NaNs"
)
sum_axis, max_axis, min_axis = sum, max, min


def _sum_of_squares(data: Value, axes: Ints | None = None, keepdims: bool = False) -> Value:
    """In float64, where the square of a float32 neither overflows nor vanishes."""
    wide = P.cast(data, FLOAT64)
    return P.reduce_sum(wide * wide, axes, keepdims)


@operator("norm", LEGACY, heavy=True, precision="full")
def norm(
    data: Value,
    ord: Literal[1, 2] = 2,
    axis: Ints | None = None,
    out_dtype: DataType | None = None,
    keepdims: bool = False,
) -> Value:
    """The Euclidean length, or with `ord=1` the sum of absolute values, over `axis` or over everything."""
    dtype = out_dtype or floating(data.dtype)
    if ord == 1:
        length = P.reduce_sum(P.absolute(P.cast(data, FLOAT64)), axis or None, keepdims)
    else:
        length = P.root_of_squares(_sum_of_squares(data, axis or None, keepdims))
    return P.cast(with_an_axis(length), dtype)


@operator("cumsum", LEGACY, precision="full")
def cumsum(a: Value, axis: int | None = None, dtype: DataType | None = None) -> Value:
    """The running sum along `axis`, or of the flattened array."""
    total = cumulative.cumsum(*flat_unless(P.cast(a, dtype or a.dtype), axis))
    return P.cast(total, dtype or total.dtype)


@operator("multi_sum_sq", LEGACY, heavy=True)
def multi_sum_sq(*data: Value, num_arrays: int, scale: float = 1.0) -> Value:
    """A float32 vector with the sum of squares of each array, whose elements are first multiplied by `scale`."""
    require_count(data, num_arrays, "num_arrays")
    return P.cast(P.stack([_sum_of_squares(x) for x in data]) * scale**2, FLOAT32)


@operator("multi_all_finite", LEGACY, "nd.multi_all_finite")
def _multi_all_finite(*data: Value, num_arrays: int = 1) -> Value:
    """Whether no array holds an infinity or a NaN."""
    require_count(data, num_arrays, "num_arrays")
    verdicts = P.stack([P.reduce_all(P.absolute(P.as_float(x)) < math.inf) for x in data])
    return P.cast(P.reduce_all(verdicts, keepdims=True), FLOAT32)


def multi_all_finite(*data: Any, num_arrays: int = 1, init_output: bool = True, out: Any = None, **kwargs: Any) -> Any:
    """`[1]` if no array holds an infinity or a NaN, else `[0]`. Without `init_output`, a 0 already in `out` stays."""
    if init_output or out is None:
        return _multi_all_finite(*data, num_arrays=num_arrays, out=out, **kwargs)
    return broadcast_mul(out, _multi_all_finite(*data, num_arrays=num_arrays), out=out, **kwargs)


def all_finite(data: Any, init_output: bool = True, **kwargs: Any) -> Any:
    """`multi_all_finite` for one array."""
    return multi_all_finite(data, init_output=init_output, **kwargs)


def _positions(found: Value, data: Value, axis: int | None) -> Value:
    dtype = FLOAT32 if data.dtype == BOOL else data.dtype
    return as_indexes(with_an_axis(found), data.size if axis is None else data.shape[axis], dtype)


@operator("argmax", LEGACY)
def argmax(data: Value, axis: int | None = None, keepdims: bool = False) -> Value:
    """The position, in the dtype of `data`, of the first largest element along `axis` or of them all."""
    return _positions(P.argmax(data, axis, keepdims), data, axis)


@operator("argmin", LEGACY)
def argmin(data: Value, axis: int | None = None, keepdims: bool = False) -> Value:
    """The position, in the dtype of `data`, of the first smallest element along `axis` or of them all."""
    return _positions(P.argmin(data, axis, keepdims), data, axis)


@operator("argmax_channel", LEGACY)
def argmax_channel(data: Value) -> Value:
    """`argmax` along axis 1."""
    return _positions(P.argmax(data, 1), data, 1)
