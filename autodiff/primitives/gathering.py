"""Reading and writing at indexes that come from data. Every index passes `as_index` first."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from autodiff.core.axes import broadcast_shapes, normalize_axis
from autodiff.core.dtypes import FLOAT64, INT64, Data, Shape, is_float, is_half
from autodiff.core.errors import OutOfRangeError, ShapeError
from autodiff.ir.sources import iota
from autodiff.ir.value import Kind, Primitive, Spec, Value
from autodiff.primitives.arithmetic import clip, equal, isnan, minimum, remainder, trunc
from autodiff.primitives.checks import require
from autodiff.primitives.promotion import cast, where, widened
from autodiff.primitives.views import broadcast_to, expand_dims, full, positions, reshape, squeeze, with_size

IndexMode: TypeAlias = Literal["raise", "clip", "wrap"]

BAD_INDEX = "index {:.0f} is out of range"  # how the message of its check starts


def as_index(index: Value, size: int, mode: IndexMode = "raise", negative: bool = True) -> Value:
    """`index` as int64 in `[0, size)`. Floats are truncated.

    Outside that range "raise" raises, after counting `negative` indexes from the end.
    """
    real = is_float(index.dtype)
    index = trunc(cast(index, FLOAT64)) if real else index
    if index.dtype.kind == "u" and mode != "wrap":
        index = minimum(cast(index, np.dtype("uint64")), 2**63 - 1)
    index = index if real else cast(index, INT64)
    if mode == "raise" or size == 0:
        low = -size if negative else 0
        remedy = f"Use one from {low} to {size - 1}." if size else "An empty axis has no valid index."
        message = f"{BAD_INDEX} for an axis of size {size}. {remedy}"
        index = cast(require(index, (index >= low) & (index < size), message, OutOfRangeError), INT64)
        return where(index < 0, index + size, index) if negative else index
    index = clip(index, 0, size - 1) if mode == "clip" else remainder(index, size)
    if real:
        index = require(index, ~isnan(index), "an index is {}. Indexes must be finite.", OutOfRangeError)
    return cast(index, INT64)


def _key(shape: Shape, index: Data, axis: int) -> tuple[Any, ...]:
    """The NumPy key that reads `index` along `axis` of an array of `shape`."""
    if index.size == index.shape[axis]:
        return (*[slice(None)] * axis, index.reshape(-1))
    grids = list(np.indices(with_size(shape, axis, 1), sparse=True))
    return (*grids[:axis], index, *grids[axis + 1 :])


def _gather_spec(x: Value, index: Value, axis: int) -> Spec:
    return Spec(with_size(x.shape, axis, index.shape[axis]), x.dtype)


def _scatter(base: Data, index: Data, updates: Data, axis: int, accumulate: bool) -> Data:
    result = np.array(base, order="C")
    if accumulate:
        np.add.at(result, _key(base.shape, index, axis), updates)
    else:
        result[_key(base.shape, index, axis)] = updates
    return result


def _scatter_vjp(
    grad: Value, out: Value, base: Value, index: Value, updates: Value, axis: int, accumulate: bool
) -> list[Value | None]:
    taken = gather(grad, index, axis)
    if accumulate:
        return [grad, None, taken]
    order = broadcast_to(positions(index.shape, axis), updates.shape)
    last_writer = gather(scatter(full(base.shape, 0, INT64), index, order, axis), index, axis)
    return [scatter(grad, index, cast(0, grad.dtype), axis), None, where(equal(last_writer, order), taken, 0)]


_GATHER = Primitive(
    "gather",
    Kind.GATHER,
    evaluate=lambda x, index, axis: x[_key(x.shape, index, axis)],
    infer=_gather_spec,
    vjp=lambda grad, out, x, index, axis: [scatter(full(x.shape, 0, grad.dtype), index, grad, axis, True), None],
)
_SCATTER = Primitive("scatter", Kind.SCATTER, _scatter, lambda base, *_, **__: base.spec, _scatter_vjp)


def _require_fit(x: Value, index: Value, axis: int) -> None:
    others = zip(with_size(index.shape, axis, 1), x.shape, strict=False)
    if index.ndim != x.ndim or any(size not in (1, extent) for size, extent in others):
        raise ShapeError(
            f"indexes of shape {index.shape} do not fit {x.shape} along axis {axis}. "
            "On every other axis their size must be the array's, or 1."
        )


def gather(x: Value, index: Value, axis: int) -> Value:
    """NumPy's `take_along_axis`, for an `index` from `as_index` that broadcasts on the other axes."""
    axis = normalize_axis(axis, x.ndim)
    _require_fit(x, index, axis)
    return _GATHER(x, index, axis=axis)


def scatter(base: Value, index: Value, updates: Value, axis: int, accumulate: bool = False) -> Value:
    """`base` with `updates` written, or added, where `gather` would read. The last write to a place wins."""
    axis = normalize_axis(axis, base.ndim)
    _require_fit(base, index, axis)
    updates = broadcast_to(cast(updates, base.dtype), _gather_spec(base, index, axis).shape)
    if accumulate and is_half(base.dtype):  # whose totals stall at 256 or 2048
        return cast(_SCATTER(widened(base), index, widened(updates), axis=axis, accumulate=True), base.dtype)
    return _SCATTER(base, index, updates, axis=axis, accumulate=accumulate)


def take(x: Value, index: Value, axis: int) -> Value:
    """NumPy's `take`, for an `index` from `as_index`."""
    axis = normalize_axis(axis, x.ndim)
    taken = gather(x, reshape(index, with_size((1,) * x.ndim, axis, index.size)), axis)
    return reshape(taken, (*x.shape[:axis], *index.shape, *x.shape[axis + 1 :]))


def pick(x: Value, index: Value, axis: int, keepdims: bool = False) -> Value:
    """One element from each line along `axis`, for an `index` from `as_index`."""
    axis = normalize_axis(axis, x.ndim)
    kept = with_size(x.shape, axis, 1)
    if [size for size in index.shape if size != 1] != [size for size in kept if size != 1]:
        raise ShapeError(
            f"indexes of shape {index.shape} do not fit {x.shape} along axis {axis}. "
            f"Give one for each line: shape {kept[:axis] + kept[axis + 1 :]}."
        )
    picked = gather(x, reshape(index, kept), axis)
    return picked if keepdims else squeeze(picked, axis)


def flat_index(indexes: Sequence[Value], sizes: Shape) -> Value:
    """One index into `sizes` flattened, from a checked index for each of them."""
    try:
        broadcast_shapes(*[index.shape for index in indexes])
    except ShapeError as error:
        raise OutOfRangeError(f"the index arrays' {error}") from None
    flat = indexes[0]
    for index, size in zip(indexes[1:], sizes[1:], strict=True):
        flat = flat * size + index
    return flat


def _leading_merged(x: Value, count: int) -> Value:
    return reshape(x, (math.prod(x.shape[:count]), *x.shape[count:]))


def gather_nd(x: Value, indexes: Sequence[Value]) -> Value:
    """`x[indexes]`, with a checked index array for each leading axis."""
    return take(_leading_merged(x, len(indexes)), flat_index(indexes, x.shape[: len(indexes)]), 0)


def scatter_nd(base: Value, indexes: Sequence[Value], updates: Value, accumulate: bool = False) -> Value:
    """`base` with `updates` written, or added, where `gather_nd` would read."""
    flat, rest = flat_index(indexes, base.shape[: len(indexes)]), base.shape[len(indexes) :]
    rows = reshape(broadcast_to(updates, flat.shape + rest), (flat.size, *rest))
    index = reshape(flat, (flat.size, *[1] * len(rest)))
    return reshape(scatter(_leading_merged(base, len(indexes)), index, rows, 0, accumulate), base.shape)


def one_hot(index: Value, depth: int) -> Value:
    """Bool of shape `index.shape + (depth,)`; an index outside `[0, depth)` marks nothing."""
    whole = trunc(cast(index, FLOAT64)) if is_float(index.dtype) else cast(index, INT64)
    return equal(expand_dims(whole, -1), iota(depth))
