"""Legacy operators that make arrays."""

from __future__ import annotations

from typing import Any

from autodiff import primitives as P
from autodiff.core.devices import usable
from autodiff.core.dtypes import FLOAT32
from autodiff.core.errors import MXNetError
from autodiff.engine.array import LEGACY, Array, from_data
from autodiff.engine.attributes import DataType, Ints, Number
from autodiff.engine.operator import operator
from autodiff.primitives import Value

__all__ = ["Cast", "array", "cast", "full", "identity", "ones", "ones_like", "zeros", "zeros_like"]


def array(source_array: Any, ctx: Any = None, dtype: Any = None) -> Any:
    """A new array with a copy of `source_array`. It is float32 unless that is one of our arrays."""
    try:
        if isinstance(source_array, Array):
            return Cast(source_array.as_nd_ndarray(), dtype or source_array.dtype, ctx=usable(ctx)).detach()
        return from_data(source_array, FLOAT32 if dtype is None else dtype, LEGACY, ctx)
    except MXNetError as error:
        raise error.within("nd.array") from None


@operator("_zeros", LEGACY, title="nd.zeros")
def _zeros(shape: Ints, dtype: DataType = FLOAT32) -> Value:
    """An array of zeros."""
    return P.full(shape, 0, dtype)


@operator("_ones", LEGACY, title="nd.ones")
def _ones(shape: Ints, dtype: DataType = FLOAT32) -> Value:
    """An array of ones."""
    return P.full(shape, 1, dtype)


@operator("_full", LEGACY, title="nd.full")
def _full(shape: Ints, value: Number, dtype: DataType = FLOAT32) -> Value:
    """An array of one number."""
    return P.full(shape, value, dtype)


def zeros(shape: Any, ctx: Any = None, dtype: Any = None, **kwargs: Any) -> Any:
    """An array of zeros, float32 by default."""
    return _zeros(shape, dtype, ctx=ctx, **kwargs)


def ones(shape: Any, ctx: Any = None, dtype: Any = None, **kwargs: Any) -> Any:
    """An array of ones, float32 by default."""
    return _ones(shape, dtype, ctx=ctx, **kwargs)


def full(shape: Any, val: Any, ctx: Any = None, dtype: Any = None, **kwargs: Any) -> Any:
    """An array filled with `val`, float32 by default."""
    return _full(shape, val, dtype, ctx=ctx, **kwargs)


@operator("zeros_like", LEGACY)
def zeros_like(data: Value) -> Value:
    """Zeros of the shape and dtype of `data`."""
    return P.zeros_like(data)


@operator("ones_like", LEGACY)
def ones_like(data: Value) -> Value:
    """Ones of the shape and dtype of `data`."""
    return P.full(data.shape, 1, data.dtype)


@operator("_copy", LEGACY, aliases=("identity",))
def identity(data: Value) -> Value:
    """A copy of `data`."""
    return data


@operator("Cast", LEGACY, aliases=("cast",))
def Cast(data: Value, dtype: DataType) -> Value:
    """A copy in another dtype."""
    return P.cast(data, dtype)


cast = Cast
