"""Legacy operators that read and write at indexes given as arrays."""

from __future__ import annotations

import math
from typing import Any, Literal

from autodiff import primitives as P
from autodiff.core.axes import normalize_axis
from autodiff.core.dtypes import FLOAT32, Shape, is_float
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import DataType, Ints, Number
from autodiff.engine.operator import operator
from autodiff.operators.index_dtypes import as_indexes
from autodiff.operators.input_checks import with_an_axis
from autodiff.primitives import Value

__all__ = [
    "batch_take", "choose_element_0index", "fill_element_0index", "gather_nd", "one_hot", "onehot_encode", "pick",
    "ravel_multi_index", "scatter_nd", "take", "unravel_index", "where",
]  # fmt: skip

_MOST_POSITIONS = 2**53  # float64 counts exactly up to here


@operator("pick", LEGACY, aliases=("choose_element_0index",))
def pick(
    data: Value, index: Value, axis: int = -1, keepdims: bool = False, mode: Literal["clip", "wrap", "raise"] = "clip"
) -> Value:
    """One element from each line along `axis`. `mode` says what becomes of an index out of range."""
    size = data.shape[normalize_axis(axis, data.ndim)]
    return with_an_axis(P.pick(data, P.as_index(index, size, mode, negative=False), axis, keepdims))


choose_element_0index = pick


@operator("batch_take", LEGACY)
def batch_take(a: Value, indices: Value) -> Value:
    """`pick` along the last axis."""
    picked: Value = pick.body(a, indices)
    return picked


@operator("fill_element_0index", LEGACY)
def fill_element_0index(lhs: Value, mhs: Value, rhs: Value) -> Value:
    """The matrix `lhs` with one element of each row, in the column that `rhs` gives, replaced by that of `mhs`."""
    if lhs.ndim != 2 or not mhs.shape == rhs.shape == lhs.shape[:1]:
        raise ShapeError(
            f"got shapes {lhs.shape}, {mhs.shape} and {rhs.shape}. Give a matrix, then a value and an index a row."
        )
    return P.scatter(lhs, P.expand_dims(P.as_index(rhs, lhs.shape[1]), 1), P.expand_dims(mhs, 1), 1)


@operator("take", LEGACY)
def take(a: Value, indices: Value, axis: int = 0, mode: Literal["clip", "wrap", "raise"] = "clip") -> Value:
    """The slices of `a` at `indices` along `axis`. `mode` says what becomes of an index out of range."""
    size = a.shape[normalize_axis(axis, a.ndim)]
    return P.take(a, P.as_index(indices, size, mode, negative=False), axis)


@operator("where", LEGACY, precision="widest")
def where(condition: Value, x: Value, y: Value) -> Value:
    """`x` where `condition` is not zero, else `y`. A vector of conditions chooses along the first axis."""
    if x.shape != y.shape or condition.shape not in (x.shape, x.shape[:1]):
        raise ShapeError(
            f"got shapes {condition.shape}, {x.shape} and {y.shape}. "
            "Make all three equal, or give one condition for each index of the first axis."
        )
    return P.where(P.expand_dims(condition, range(condition.ndim, x.ndim)), x, y)


def coordinates(indices: Value, shape: Shape) -> list[Value]:
    """A checked index array for each leading axis of `shape`, from the rows of `indices`."""
    if not indices.ndim or not 0 < indices.shape[0] <= len(shape):
        raise ShapeError(
            f"indices of shape {indices.shape} do not fit shape {shape}. "
            f"Their first axis holds one row for each axis indexed, so its size is from 1 to {len(shape)}."
        )
    rows = P.split(indices, indices.shape[0], 0)
    return [P.as_index(P.squeeze(row, 0), size) for row, size in zip(rows, shape, strict=False)]


@operator("gather_nd", LEGACY, aliases=("_npi_advanced_indexing_multiple",))
def gather_nd(data: Value, indices: Value) -> Value:
    """`data[indices[0], indices[1], ...]`."""
    return P.gather_nd(data, coordinates(indices, data.shape))


@operator("scatter_nd", LEGACY)
def scatter_nd(data: Value, indices: Value, shape: Ints) -> Value:
    """Zeros of `shape` with `data` written where `gather_nd` would read. The last write to a place wins."""
    zeros, places = P.full(shape, 0, data.dtype), coordinates(indices, shape)
    needed = indices.shape[1:] + shape[len(places) :]
    if data.shape != needed:
        raise ShapeError(
            f"data has shape {data.shape}, but indices of shape {indices.shape} into {shape} need {needed}."
        )
    return P.scatter_nd(zeros, places, data)


@operator("one_hot", LEGACY)
def one_hot(
    indices: Value, depth: int, on_value: Number = 1.0, off_value: Number = 0.0, dtype: DataType = FLOAT32
) -> Value:
    """A new last axis of size `depth`, with `on_value` at each index. An index out of range marks nothing."""
    if depth < 0:
        raise ArgumentError(f"depth must be 0 or more, got {depth}.")
    return P.where(P.one_hot(indices, depth), P.cast(on_value, dtype), P.cast(off_value, dtype))


def onehot_encode(indices: Any, out: Any) -> Any:
    """Write `one_hot` of `indices` into `out`, whose last axis gives the depth."""
    return one_hot(indices, out.shape[-1], dtype=out.dtype, out=out)


def _grid(shape: Shape) -> Shape:
    """`shape`, in which a first size of -1 is as large as indexes allow."""
    if not shape or min(shape[1:], default=1) < 1 or (shape[0] < 1 and shape[0] != -1):
        raise ShapeError(f"got shape {shape}. Give sizes of 1 or more; the first may be -1 for any size.")
    if abs(math.prod(shape)) > _MOST_POSITIONS:
        raise ShapeError(f"shape {shape} is past the limit of 2**53 positions.")
    return (_MOST_POSITIONS // math.prod(shape[1:]), *shape[1:]) if shape[0] == -1 else shape


@operator("_ravel_multi_index", LEGACY, aliases=("ravel_multi_index",))
def ravel_multi_index(data: Value, shape: Ints) -> Value:
    """The positions in a flattened array of `shape` that the coordinates in the rows of `data` stand for."""
    if data.shape[:1] != (len(shape),):
        raise ShapeError(f"data of shape {data.shape} does not fit shape {shape}. Give one row for each axis.")
    grid = _grid(shape)
    flat = P.flat_index(coordinates(data, grid), grid)
    return as_indexes(flat, max(math.prod(shape), 0), data.dtype)


@operator("_unravel_index", LEGACY, aliases=("unravel_index",))
def unravel_index(data: Value, shape: Ints) -> Value:
    """The inverse of `ravel_multi_index`."""
    grid = _grid(shape)
    flat = P.as_index(data, math.prod(grid), negative=False)
    found = P.stack([flat // math.prod(grid[axis + 1 :]) % size for axis, size in enumerate(grid)])
    # A coordinate is at most its position, but unlike that it may have more digits than a float holds.
    return as_indexes(found, max(shape) if is_float(data.dtype) else 0, data.dtype)
