"""Reductions. The primitives keep reduced axes with size 1; the functions drop them unless asked."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from autodiff.core.axes import normalize_axes, normalize_axis
from autodiff.core.dtypes import (
    BOOL,
    FLOAT64,
    INT64,
    Data,
    DType,
    Scalar,
    Shape,
    floating,
    is_float,
    is_half,
    limits,
)
from autodiff.core.errors import ShapeError
from autodiff.ir.value import Kind, Primitive, Spec, Value
from autodiff.primitives.arithmetic import add, equal, isnan, maximum, minimum, multiply, truth
from autodiff.primitives.promotion import cast, common_dtype, precise, where, widened
from autodiff.primitives.views import broadcast_to, pad, positions, reshape, slice_axis, squeeze

Axes: TypeAlias = int | Iterable[int] | None


class Fold(NamedTuple):
    """The kernel form of a reduction."""

    combine: Primitive
    identity: Callable[[DType], Scalar]
    rounds: bool  # whether long runs need a wider total

    def __repr__(self) -> str:
        return self.combine.name


def _kept(x: Value, axes: Shape) -> Spec:
    return Spec(tuple(1 if axis in axes else size for axis, size in enumerate(x.shape)), x.dtype)


def _sum(x: Data, axes: Shape) -> Data:
    # NumPy sums pairwise only along the fastest axis; elsewhere a float32 total stalls at 2**24.
    if (x.size > 256 or x.itemsize == 2) and is_float(x.dtype):
        return np.asarray(np.add.reduce(x, axes, FLOAT64, keepdims=True), x.dtype)
    return np.asarray(np.add.reduce(x, axes, x.dtype, keepdims=True))


def _extreme_vjp(grad: Value, out: Value, x: Value, axes: Shape) -> list[Value]:
    """Equal extremes share the gradient."""
    reached = equal(x, out) | isnan(x)
    return [where(reached, grad / _SUM(widened(cast(reached, grad.dtype)), axes=axes), 0)]


def _other_factors(x: Value, axis: int) -> Value:
    """For each element, the product of the others on `axis`, by doubling, so that zeros need no division."""
    size = x.shape[axis]

    def shifted(value: Value, by: int) -> Value:
        return pad(value, [(by, -by) if each == axis else (0, 0) for each in range(x.ndim)], 1)

    before, after, reach = shifted(x, 1), shifted(x, -1), 1
    while reach < size - 1:
        before, after, reach = before * shifted(before, reach), after * shifted(after, -reach), 2 * reach
    return slice_axis(before * after, axis, 0, size)


def _product_vjp(grad: Value, out: Value, x: Value, axes: Shape) -> list[Value]:
    for axis in axes:
        grad, x = grad * _other_factors(x, axis), _PRODUCT(x, axes=(axis,))
    return [grad]


def _reduction(name: str, evaluate: Callable[..., Any], vjp: Callable[..., list[Value]], fold: Fold) -> Primitive:
    return Primitive(name, Kind.REDUCTION, evaluate, _kept, vjp, fold)


_SUM = _reduction("sum", _sum, lambda grad, out, x, axes: [broadcast_to(grad, x.shape)], Fold(add, lambda _: 0, True))
_PRODUCT = _reduction(
    "product",
    lambda x, axes: np.multiply.reduce(x, axes, x.dtype, keepdims=True),
    _product_vjp,
    Fold(multiply, lambda _: 1, False),
)
_MAX = _reduction(
    "max",
    lambda x, axes: np.maximum.reduce(x, axes, None, keepdims=True),
    _extreme_vjp,
    Fold(maximum, lambda dtype: limits(dtype)[0], False),
)
_MIN = _reduction(
    "min",
    lambda x, axes: np.minimum.reduce(x, axes, None, keepdims=True),
    _extreme_vjp,
    Fold(minimum, lambda dtype: limits(dtype)[1], False),
)


def _reduce(primitive: Primitive, x: Value, axes: Axes, keepdims: bool) -> Value:
    chosen = normalize_axes(axes, x.ndim)
    long = tuple(sorted(axis for axis in chosen if x.shape[axis] != 1))
    result = primitive(x, axes=long) if long else x
    return result if keepdims else squeeze(result, chosen)


def _nonempty(x: Value, axes: Axes) -> Shape:
    chosen = normalize_axes(axes, x.ndim)
    if any(x.shape[axis] == 0 for axis in chosen):
        raise ShapeError(f"axes {chosen} of shape {x.shape} are empty, so they have no extreme. Reduce other axes.")
    return chosen


def _countable(x: Value) -> Value:
    return cast(x, INT64) if x.dtype == BOOL else x


def reduce_sum(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    """The sum, in the dtype of `x`; bool is counted in int64."""
    return _reduce(_SUM, _countable(x), axes, keepdims)


def reduce_product(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    """The product, in the dtype of `x`."""
    if is_half(x.dtype):
        return cast(_reduce(_PRODUCT, widened(x), axes, keepdims), x.dtype)
    return _reduce(_PRODUCT, _countable(x), axes, keepdims)


def reduce_max(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    """The largest element; NaN wins."""
    return _reduce(_MAX, x, _nonempty(x, axes), keepdims)


def reduce_min(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    """The smallest element; NaN wins."""
    return _reduce(_MIN, x, _nonempty(x, axes), keepdims)


def reduce_any(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    """Whether any element is not zero."""
    chosen = normalize_axes(axes, x.ndim)
    return _reduce(_MAX, truth(x), chosen, keepdims) if x.size else reduce_sum(truth(x), chosen, keepdims) > 0


def reduce_all(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    """Whether no element is zero."""
    return ~reduce_any(~truth(x), axes, keepdims)


def reduce_mean(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    """The mean; of integers it is float32."""
    chosen = normalize_axes(axes, x.ndim)
    total = reduce_sum(precise(x), chosen, keepdims)
    return cast(total / math.prod(x.shape[axis] for axis in chosen), floating(x.dtype))


def add_all(terms: Sequence[Value]) -> Value:
    """The elementwise sum of one or more arrays; 16-bit floats are summed in float32."""
    if is_half(dtype := common_dtype(*terms)):
        return cast(functools.reduce(add, map(widened, terms)), dtype)
    return functools.reduce(add, terms)


def sum_to(x: Value, shape: Shape) -> Value:
    """Undo the broadcasting of an array of `shape` by summing."""
    extra = x.ndim - len(shape)
    axes = [axis for axis in range(x.ndim) if axis < extra or shape[axis - extra] == 1]
    return reshape(reduce_sum(x, axes, keepdims=True), shape)


def _position_primitive(name: str, locate: Callable[..., Any], extreme: Callable[..., Value]) -> Primitive:
    def expand(x: Value, axis: int) -> Value:
        reached = equal(x, extreme(x, axis, keepdims=True)) | isnan(x)
        return reduce_min(where(reached, positions(x.shape, axis), x.shape[axis]), axis, keepdims=True)

    return Primitive(
        name,
        Kind.COMPOSITE,
        evaluate=lambda x, axis: locate(x, axis, keepdims=True).astype(INT64, copy=False),
        infer=lambda x, axis: Spec(_kept(x, _nonempty(x, axis)).shape, INT64),
        kernel=expand,
    )


_ARGMAX = _position_primitive("argmax", np.argmax, reduce_max)
_ARGMIN = _position_primitive("argmin", np.argmin, reduce_min)


def _locate(primitive: Primitive, x: Value, axis: int | None, keepdims: bool) -> Value:
    if axis is None:
        return reshape(primitive(reshape(x, [x.size]), axis=0), [1] * x.ndim if keepdims else [])
    found = primitive(x, axis=normalize_axis(axis, x.ndim))
    return found if keepdims else squeeze(found, axis)


def argmax(x: Value, axis: int | None = None, keepdims: bool = False) -> Value:
    """The int64 position of the first largest element, in the flattened array if `axis` is None."""
    return _locate(_ARGMAX, x, axis, keepdims)


def argmin(x: Value, axis: int | None = None, keepdims: bool = False) -> Value:
    """The int64 position of the first smallest element, in the flattened array if `axis` is None."""
    return _locate(_ARGMIN, x, axis, keepdims)
