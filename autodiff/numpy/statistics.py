"""NumPy-mode statistics: spread, weighted means and quantiles."""

from __future__ import annotations

import math
from typing import Any, Literal, TypeAlias

from autodiff import primitives as P
from autodiff.core.axes import normalize_axes
from autodiff.core.dtypes import FLOAT64, DType, floating
from autodiff.core.errors import ShapeError
from autodiff.engine.attributes import DataType, Ints, Number, is_number
from autodiff.numpy.creation import as_float64
from autodiff.numpy.declaration import flat, np_operator
from autodiff.primitives import Value, sorting

__all__ = ["average", "median", "percentile", "quantile", "std", "var"]

Interpolation: TypeAlias = Literal["linear", "lower", "higher", "midpoint", "nearest"]


def _variance(a: Value, axis: Ints | None, dtype: DType | None, ddof: Number, keepdims: bool) -> Value:
    x = P.cast(a, FLOAT64) if dtype == FLOAT64 else P.precise(a)
    axes = normalize_axes(axis, a.ndim)
    variance = P.mean_and_variance(x, axes)[1]
    if ddof:
        count = math.prod(a.shape[each] for each in axes)
        variance = variance / max(count - ddof, 0) * count
    return variance if keepdims else P.squeeze(variance, axes)


@np_operator("a axis dtype out ddof keepdims", precision="full")
def var(
    a: Value, axis: Ints | None = None, dtype: DataType | None = None, ddof: Number = 0, keepdims: bool = False
) -> Value:
    """The variance over `axis`, with `ddof` (also called `correction`) taken off the count."""
    return P.cast(_variance(a, axis, dtype, ddof, keepdims), dtype or floating(a.dtype))


@np_operator("a axis dtype out ddof keepdims", precision="full")
def std(
    a: Value, axis: Ints | None = None, dtype: DataType | None = None, ddof: Number = 0, keepdims: bool = False
) -> Value:
    """The standard deviation over `axis`, with `ddof` (also called `correction`) taken off the count."""
    return P.cast(P.root_of_squares(_variance(a, axis, dtype, ddof, keepdims)), dtype or floating(a.dtype))


def _laid_out(weights: Value, a: Value, axis: Ints | None) -> Value:
    """Weights for all of `a`, or for its axes `axis`, in the shape of `a`."""
    if weights.shape == a.shape:
        return weights
    axes = normalize_axes(axis, a.ndim)
    if axis is None or weights.shape != tuple(a.shape[each] for each in axes):
        raise ShapeError(
            f"weights of shape {weights.shape} do not fit {a.shape} with axis {axis}. "
            "Give them the array's shape, or the sizes of the axes averaged."
        )
    ordered = P.transpose(weights, sorted(range(len(axes)), key=axes.__getitem__))
    return P.broadcast_to(P.expand_dims(ordered, [each for each in range(a.ndim) if each not in axes]), a.shape)


@np_operator(
    outputs=lambda returned, **_: 1 + returned,
    optional_inputs=lambda weighted, **_: ["weights"] * weighted,
    precision="full",
)
def _average(
    a: Value, weights: Value | None = None, axis: Ints | None = None, returned: bool = False, weighted: bool = True
) -> Value | list[Value]:
    """A weighted mean, and perhaps the sum of the weights."""
    dtype = floating(a.dtype if weights is None else P.common_dtype(a, weights))
    laid = P.precise(P.full(a.shape, 1, dtype) if weights is None else _laid_out(weights, a, axis))
    total = P.reduce_sum(laid, axis)
    if weights is not None:
        total = P.require(total, P.not_equal(total, 0), "the weights sum to {}, so they cannot be normalised.")
    result = P.cast(P.reduce_sum(P.precise(a) * laid, axis) / total, dtype)
    return [result, P.cast(total, dtype)] if returned else result


def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, out: Any = None) -> Any:
    """The mean over `axis` under `weights`; with `returned`, the sum of the weights too."""
    result = _average(a, weights, axis, returned, weights is not None, out=out)
    return tuple(result) if returned else result


def percentile_of(
    a: Value, q: Value, axis: Ints | None, interpolation: Interpolation = "linear", keepdims: bool = False
) -> Value:
    """The percentiles `q` over `axis`, in the dtype of `a` if that is a float. The axes of `q` come first."""
    axes, dtype = normalize_axes(axis, a.ndim), floating(a.dtype)
    others = [each for each in range(a.ndim) if each not in axes]
    count = math.prod(a.shape[each] for each in axes)
    sizes = [1 if each in axes else size for each, size in enumerate(a.shape)]
    shape = q.shape + tuple(sizes if keepdims else [sizes[each] for each in others])
    if not count:
        return P.full(shape, math.nan, dtype)
    lines = P.reshape(P.transpose(a, [*axes, *others]), (count, a.size // count))
    ordered = P.precise(sorting.sort(lines, 0))
    q = P.require(q, (q >= 0) & (q <= 100), "percentile {} is out of range. Use 0 to 100, or quantiles of 0 to 1.")
    place = P.cast(flat(q), FLOAT64) / 100 * (count - 1)
    # Rounding must not carry a place that is meant to be whole, or a half, over to the next element.
    meant = P.rint(2 * place) / 2
    place = P.where(P.absolute(place - meant) <= 1e-14 * count, meant, place)

    def at(whole: Value) -> Value:
        return P.take(ordered, P.as_index(whole, count, "clip"), 0)

    low, high = at(P.floor(place)), at(P.ceil(place))
    if interpolation in ("linear", "midpoint"):
        part = P.cast(P.expand_dims(place - P.floor(place), 1), ordered.dtype)
        share = part if interpolation == "linear" else 0.5
        between = P.where(P.absolute(high - low) < math.inf, low + (high - low) * share, low * 0.5 + high * 0.5)
        result = P.where(part > 0, between, low)
    else:
        result = {"lower": low, "higher": high, "nearest": at(P.rint(place))}[interpolation]
    return P.reshape(P.cast(P.where(P.isnan(P.slice_axis(ordered, 0, -1, None)), math.nan, result), dtype), shape)


@np_operator(optional_inputs=lambda q_scalar, **_: ["q"] * (q_scalar is None))
def _percentile(
    a: Value,
    q: Value | None = None,
    axis: Ints | None = None,
    interpolation: Interpolation = "linear",
    keepdims: bool = False,
    q_scalar: float | None = None,
) -> Value:
    """Percentiles, given as an array or as one number."""
    return percentile_of(a, P.constant(q_scalar, FLOAT64) if q is None else q, axis, interpolation, keepdims)


def percentile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool | None = None,
    interpolation: str = "linear",
    keepdims: bool = False,
) -> Any:
    """The values below which `q` percent of the elements lie, over `axis`. The input is never overwritten.

    Between two elements, `interpolation` is "linear", "lower", "higher", "midpoint" or "nearest".
    """
    given = {"q_scalar" if is_number(q) else "q": as_float64(q, a)}
    return _percentile(a, axis=axis, interpolation=interpolation, keepdims=keepdims, out=out, **given)


def quantile(
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool | None = None,
    interpolation: str = "linear",
    keepdims: bool = False,
) -> Any:
    """As `percentile`, with `q` from 0 to 1."""
    return percentile(a, as_float64(q, a) * 100, axis, out, overwrite_input, interpolation, keepdims)


def median(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool | None = None, keepdims: bool = False
) -> Any:
    """The middle element over `axis`, or the mean of the middle two."""
    return percentile(a, 50, axis, out, overwrite_input, "midpoint", keepdims)
