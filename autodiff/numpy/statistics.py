"""NumPy-mode statistics: spread, weighted means, quantiles and histograms."""

from __future__ import annotations

import math
from typing import Any, Literal, TypeAlias

import numpy as onp

from autodiff import primitives as P
from autodiff.core.axes import normalize_axes
from autodiff.core.dtypes import FLOAT64, INT64, DType, floating
from autodiff.core.errors import ArgumentError, ArgumentTypeError, ShapeError, UnsupportedError
from autodiff.engine.attributes import DataType, Floats, Ints, is_number
from autodiff.numpy.creation import as_float64
from autodiff.numpy.declaration import flat, np_operator
from autodiff.numpy.fallback import in_numpy
from autodiff.numpy.ranges import evenly_spaced
from autodiff.primitives import Value, sorting

__all__ = ["average", "bincount", "histogram", "median", "percentile", "quantile", "std", "var"]

Interpolation: TypeAlias = Literal["linear", "lower", "higher", "midpoint", "nearest"]


def _precise(x: Value) -> Value:
    return P.widened(x) if x.dtype.kind == "f" else P.cast(x, FLOAT64)


def _variance(a: Value, axis: Ints | None, dtype: DType | None, ddof: int, keepdims: bool) -> Value:
    x = P.cast(a, FLOAT64) if dtype == FLOAT64 else _precise(a)
    count, deviations = (
        math.prod(a.shape[each] for each in normalize_axes(axis, a.ndim)),
        x - P.reduce_mean(x, axis, True),
    )
    return P.reduce_sum(deviations * deviations, axis, keepdims) / max(count - ddof, 0)


@np_operator("a axis dtype out ddof keepdims")
def var(
    a: Value, axis: Ints | None = None, dtype: DataType | None = None, ddof: int = 0, keepdims: bool = False
) -> Value:
    """The variance over `axis`, with `ddof` (also called `correction`) taken off the count."""
    return P.cast(_variance(a, axis, dtype, ddof, keepdims), dtype or floating(a.dtype))


@np_operator("a axis dtype out ddof keepdims")
def std(
    a: Value, axis: Ints | None = None, dtype: DataType | None = None, ddof: int = 0, keepdims: bool = False
) -> Value:
    """The standard deviation over `axis`, with `ddof` (also called `correction`) taken off the count."""
    return P.cast(P.sqrt(_variance(a, axis, dtype, ddof, keepdims)), dtype or floating(a.dtype))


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


@np_operator(outputs=lambda returned, **_: 1 + returned, optional_inputs=lambda weighted, **_: ["weights"] * weighted)
def _average(
    a: Value, weights: Value | None = None, axis: Ints | None = None, returned: bool = False, weighted: bool = True
) -> Value | list[Value]:
    """A weighted mean, and perhaps the sum of the weights."""
    dtype = floating(a.dtype if weights is None else P.common_dtype(a, weights))
    laid = _precise(P.full(a.shape, 1, dtype) if weights is None else _laid_out(weights, a, axis))
    total = P.reduce_sum(laid, axis)
    if weights is not None:
        total = P.require(total, P.not_equal(total, 0), "the weights sum to {}, so they cannot be normalised.")
    result = P.cast(P.reduce_sum(_precise(a) * laid, axis) / total, dtype)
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
    shape = q.shape + tuple(a.shape[at] if at in others else 1 for at in range(a.ndim) if keepdims or at in others)
    if not count:
        return P.full(shape, math.nan, dtype)
    lines = P.reshape(P.transpose(a, [*axes, *others]), (count, a.size // count))
    ordered = _precise(sorting.sort(lines, 0))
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
    given = {"q_scalar" if is_number(q) else "q": as_float64(q)}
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
    return percentile(a, as_float64(q) * 100, axis, out, overwrite_input, interpolation, keepdims)


def median(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool | None = None, keepdims: bool = False
) -> Any:
    """The middle element over `axis`, or the mean of the middle two."""
    return percentile(a, 50, axis, out, overwrite_input, "midpoint", keepdims)


def _equal_bins(data: Value, count: int, span: Floats | None) -> Value:
    if count < 1 or (span and not (len(span) == 2 and -math.inf < span[0] <= span[1] < math.inf)):
        raise ArgumentError(f"cannot make {count} bins over {span}. Ask for 1 or more, over a finite (low, high).")
    if span or not data.size:
        low, high = (P.constant(end, FLOAT64) for end in span or (0, 1))
    else:
        data = P.require(data, P.absolute(data) < math.inf, "the data include {}. Give a finite range.")
        low, high = (P.cast(extreme(P.stop_gradient(data)), FLOAT64) for extreme in (P.reduce_min, P.reduce_max))
    margin = P.where(P.equal(low, high), 0.5, 0.0)
    return P.cast(evenly_spaced(low - margin, high + margin, count + 1), floating(data.dtype))


@np_operator(outputs=2, optional_inputs=lambda bin_cnt, **_: ["bins"] * (bin_cnt is None))
def _histogram(
    data: Value, bins: Value | None = None, bin_cnt: int | None = None, range: Floats | None = None
) -> list[Value]:
    """Counts and edges, for bins between given edges or for equal ones."""
    edges = _equal_bins(data, bin_cnt or 0, range) if bins is None else bins
    if edges.ndim != 1 or not edges.size:
        raise ShapeError(f"bins of shape {edges.shape} are no edges. Give a count or a vector.")
    last, earlier = P.slice_axis(edges, 0, -1, None), P.concatenate([P.slice_axis(edges, 0, 0, 1), edges], 0)
    edges = P.require(edges, edges >= P.slice_axis(earlier, 0, 0, -1), "the edge {} is out of order. Sort the bins.")
    # Slot 0 is below the first edge and the last slot above the last, which itself belongs to the last bin.
    slots = P.where(P.equal(flat(data), last), edges.size - 1, sorting.search_sorted(edges, flat(data), right=True))
    counts = P.scatter(P.full([edges.size + 1], 0, INT64), slots, P.constant(1, INT64), 0, accumulate=True)
    return [P.slice_axis(counts, 0, 1, -1), edges]


def histogram(
    a: Any, bins: Any = 10, range: Any = None, normed: None = None, weights: Any = None, density: bool | None = None
) -> tuple[Any, ...]:
    """How many elements fall in each bin, and the bins' edges. `bins` is a count, the edges, or a NumPy rule's name.

    A rule, `weights` and `density` are left to NumPy, without gradients.
    """
    if normed is not None:
        raise UnsupportedError("np.histogram: normed is not supported. Use density.")
    if isinstance(bins, str) or weights is not None or density:
        return tuple(in_numpy("np.histogram", onp.histogram, (a, bins, range, density, weights), {}))
    return tuple(_histogram(a, bin_cnt=bins, range=range) if is_number(bins) else _histogram(a, bins))


@np_operator(dynamic=True, optional_inputs=lambda has_weights, **_: ["weights"] * has_weights)
def _bincount(data: Value, weights: Value | None = None, minlength: int = 0, has_weights: bool = False) -> Any:
    """The count, or the total weight, of each integer."""
    labels = onp.asarray(data)
    if labels.dtype.kind == "f" and labels.size:
        raise ArgumentTypeError(f"needs integers, got {labels.dtype}. Cast with astype('int64') first.")
    if labels.ndim != 1 or (weights is not None and weights.shape != labels.shape):
        shapes = " and ".join(str(x.shape) for x in (data, weights) if x is not None)
        raise ShapeError(f"cannot count over {shapes}. Give a vector, with one weight for each element or none.")
    labels = labels.astype(INT64)
    if (lowest := min(labels.min(initial=0), minlength)) < 0:
        raise ArgumentError(f"{lowest} is negative. The elements and minlength must be 0 or more.")
    if weights is None:
        return onp.bincount(labels, None, minlength).astype(INT64)
    return onp.bincount(labels, onp.asarray(weights, FLOAT64), minlength).astype(floating(weights.dtype))


def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    """How often each integer from 0 up occurs in `x`, or its total weight. It has no gradient."""
    return _bincount(x, weights, minlength, weights is not None)
