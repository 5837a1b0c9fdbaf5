"""Operators that make indexes, or select and replace rows by them."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff import primitives as P
from autodiff.core.axes import normalize_axis
from autodiff.core.dtypes import FLOAT64, INT64
from autodiff.core.errors import ArgumentError
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import Ints
from autodiff.engine.data_dependent_shapes import data_dependent
from autodiff.engine.operator import operator
from autodiff.ndarray.manipulation import reshape
from autodiff.ndarray.selection import take
from autodiff.operators.input_checks import require_shape
from autodiff.primitives import Value

__all__ = ["arange_like", "boolean_mask", "dynamic_reshape", "index_array", "index_copy"]


@operator("_contrib_arange_like", LEGACY, precision="full")
def arange_like(data: Value, start: float = 0, step: float = 1, repeat: int = 1, axis: int | None = None) -> Value:
    """Evenly spaced numbers, each `repeat` times, in the shape and dtype of `data`, or as long as its `axis`."""
    if repeat < 1:
        raise ArgumentError(f"repeat must be 1 or more, got {repeat}.")
    shape = data.shape if axis is None else (data.shape[normalize_axis(axis, data.ndim)],)
    counts = P.iota(data.size if axis is None else shape[0])
    counts = counts // repeat if repeat > 1 else counts
    return P.reshape(P.cast(P.cast(counts, FLOAT64) * step + start, data.dtype), shape)


@operator("_contrib_index_array", LEGACY)
def index_array(data: Value, axes: Ints | None = None) -> Value:
    """Each element's int64 indexes on `axes`, by default all, along a new last axis."""
    chosen = range(data.ndim) if axes is None else axes
    grids = [P.broadcast_to(P.positions(data.shape, axis), data.shape) for axis in chosen]
    return P.stack(grids, -1) if grids else P.full((*data.shape, 0), 0, INT64)


@operator("_contrib_index_copy", LEGACY)
def index_copy(old_tensor: Value, index_vector: Value, new_tensor: Value) -> Value:
    """A copy of `old_tensor` whose rows at `index_vector` are those of `new_tensor`."""
    rows = old_tensor.shape[normalize_axis(0, old_tensor.ndim)]
    require_shape("index_vector", index_vector, "rows")
    require_shape("new_tensor", new_tensor, index_vector.size, *old_tensor.shape[1:])
    return P.scatter_nd(old_tensor, [P.as_index(index_vector, rows, negative=False)], new_tensor)


@data_dependent("_contrib_boolean_mask", LEGACY)
def boolean_mask(data: Value, index: Value, axis: int = 0) -> Any:
    """The slices of `data` along `axis` whose entry in `index` is not zero. Their number depends on values."""
    require_shape("index", index, data.shape[normalize_axis(axis, data.ndim)])
    return take(data, np.flatnonzero(np.asarray(index)), axis)


@data_dependent("_contrib_dynamic_reshape", LEGACY)
def dynamic_reshape(data: Value, shape: Value) -> Any:
    """`nd.reshape`, with the sizes and codes in an array."""
    require_shape("shape", shape, "axes")
    sizes = np.asarray(shape)
    if not np.isfinite(sizes).all() or (sizes % 1).any():
        raise ArgumentError(f"shape is {sizes.tolist()}. Give it whole numbers.")
    return reshape(data, list(map(int, sizes)))
