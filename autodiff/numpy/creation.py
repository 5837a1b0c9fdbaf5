"""NumPy-mode operators that make arrays from data, from one value, or as copies."""

from __future__ import annotations

import array as typed_lists
from typing import Any, Literal

import numpy as onp

from autodiff import primitives as P
from autodiff.core.devices import usable
from autodiff.core.dtypes import FLOAT32, FLOAT64, INT64, UINT64, DType, as_dtype
from autodiff.core.errors import ArgumentError, ArgumentTypeError, MXNetError
from autodiff.engine.array import NUMPY, Array, from_data
from autodiff.engine.attributes import DataType, Ints, Number, is_number
from autodiff.engine.nested_arrays import needs_stacking, stacked
from autodiff.numpy.declaration import np_operator, require_default
from autodiff.numpy.joining import stack
from autodiff.numpy.manipulation import broadcast_to
from autodiff.operators import sharing
from autodiff.primitives import Value

__all__ = [
    "array", "asarray", "copy", "empty", "empty_like", "from_dlpack", "full", "full_like", "genfromtxt", "ones",
    "ones_like", "positive", "zeros", "zeros_like",
]  # fmt: skip


def array(object: Any, dtype: Any = None, ctx: Any = None, *, device: Any = None) -> Any:
    """A new array with a copy of `object`. Arrays keep their dtype, and typed containers their integers.

    Anything else becomes float32. Gradients flow to one of our arrays, and to those in a list.
    """
    try:
        if isinstance(object, Array):
            return astype(object, object.dtype if dtype is None else dtype, ctx=usable(ctx or device))
        dtype = _own_dtype(object) if dtype is None else dtype
        if needs_stacking(object):
            return stacked(object, lambda part: asarray(part, dtype, usable(ctx or device)), stack)
        return from_data(object, dtype, NUMPY, ctx or device)
    except MXNetError as error:
        raise error.within("np.array") from None


NUMPY.array = array


def _own_dtype(source: Any) -> DType:
    if isinstance(source, onp.ndarray | onp.generic):
        return source.dtype
    is_typed = hasattr(source, "__array__") or isinstance(source, typed_lists.array | memoryview)
    if is_typed and (dtype := onp.asarray(source).dtype).kind in "iu":
        return dtype
    return FLOAT32


def asarray(obj: Any, dtype: Any = None, device: Any = None, copy: bool | None = None, *, ctx: Any = None) -> Any:
    """`obj` itself if it is an array of that dtype on that device and `copy` is not set, else a new array."""
    device = device or ctx
    if isinstance(obj, Array):
        dtype, device = as_dtype(obj.dtype if dtype is None else dtype), usable(device or obj.device)
        if not copy and dtype == obj.dtype and device is obj.device:
            return obj.as_np_ndarray()
    if copy is False:
        raise ArgumentError(f"np.asarray: this {type(obj).__name__} must be copied. Leave copy=False out.")
    if isinstance(obj, Array):
        return astype(obj, dtype, ctx=device)
    if dtype is None and isinstance(obj, int):
        dtype = P.common_dtype(obj)
    return array(obj, dtype, device)


def from_dlpack(x: Any) -> Any:
    """An array from any object with `__dlpack__`. It shares the memory if that is contiguous and writable."""
    return sharing.from_dlpack(x).as_np_ndarray()


def genfromtxt(fname: Any, dtype: Any = FLOAT32, *args: Any, ctx: Any = None, device: Any = None, **kwargs: Any) -> Any:
    """The numbers in a text file, read by `numpy.genfromtxt` with these arguments."""
    return array(onp.genfromtxt(fname, dtype, *args, **kwargs), ctx=ctx or device)


@np_operator("shape dtype order ctx")
def zeros(shape: Ints, dtype: DataType | None = None) -> Value:
    """An array of zeros, float32 by default."""
    return P.full(shape, 0, dtype or FLOAT32)


@np_operator("shape dtype order ctx")
def ones(shape: Ints, dtype: DataType | None = None) -> Value:
    """An array of ones, float32 by default."""
    return P.full(shape, 1, dtype or FLOAT32)


empty = zeros


@np_operator()
def _full(
    shape: Ints,
    dtype: DataType | None = None,
    value_type: Literal[0, 1, 2] | None = None,
    int_value: int | None = None,
    uint_value: int | None = None,
    double_value: float | None = None,
    value: float | None = None,
) -> Value:
    """An array of one number. MXNet 1.x stores it as `value`, and 2.0 in the field that `value_type` picks."""
    fill = value if value_type is None else (int_value, uint_value, double_value)[value_type]
    if fill is None:
        raise ArgumentTypeError("the value to fill with is missing.")
    return P.full(shape, fill, dtype or FLOAT32)


def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "C",
    ctx: Any = None,
    out: Any = None,
    *,
    device: Any = None,
) -> Any:
    """An array of one number, or of an array broadcast. A float gives float32, an integer int64."""
    require_default("np.full", "order", order)
    if not is_number(fill_value):
        fill = fill_value if dtype is None else astype(fill_value, dtype)
        return broadcast_to(fill, shape, ctx=ctx or device, out=out)
    number = fill_value.item() if isinstance(fill_value, onp.generic) else fill_value
    kind = 2 if isinstance(number, float) else int(number >= 2**63)
    fields = [number if at == kind else 0 for at in range(3)]
    own = bool if isinstance(number, bool) else (INT64, UINT64, FLOAT32)[kind]
    return _full(shape, own if dtype is None else dtype, kind, *fields, ctx=ctx or device, out=out)


@np_operator()
def _full_like(a: Value, fill_value: Number, dtype: DataType | None = None) -> Value:
    """One number in the shape of `a`."""
    return P.full(a.shape, fill_value, dtype or a.dtype)


def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "C",
    ctx: Any = None,
    out: Any = None,
    *,
    device: Any = None,
) -> Any:
    """One number in the shape of `a`, and by default in its dtype."""
    require_default("np.full_like", "order", order)
    return _full_like(
        a, int(fill_value) if isinstance(fill_value, bool) else fill_value, dtype, ctx=ctx or device, out=out
    )


def zeros_like(
    a: Any, dtype: Any = None, order: str = "C", ctx: Any = None, out: Any = None, *, device: Any = None
) -> Any:
    """Zeros in the shape of `a`, and by default in its dtype."""
    return full_like(a, 0, dtype, order, ctx or device, out)


def ones_like(
    a: Any, dtype: Any = None, order: str = "C", ctx: Any = None, out: Any = None, *, device: Any = None
) -> Any:
    """Ones in the shape of `a`, and by default in its dtype."""
    return full_like(a, 1, dtype, order, ctx or device, out)


def empty_like(
    prototype: Any, dtype: Any = None, order: str = "C", subok: bool = False, shape: Any = None, *, device: Any = None
) -> Any:
    """An array to be filled later, with the dtype and shape of `prototype` unless others are given."""
    like = zeros_like(prototype, dtype, order, device)
    return like if shape is None else zeros(shape, like.dtype, ctx=like.device)


@np_operator("a out order", aliases=("_np_copy",))
def copy(a: Value) -> Value:
    """A copy of `a`."""
    return a


@np_operator(name="_npi_cast", title="ndarray.astype")
def astype(data: Value, dtype: DataType) -> Value:
    """A copy in another dtype."""
    return P.cast(data, dtype)


def as_float64(x: Any, *others: Any) -> Any:
    """A number as it is, and anything else as a float64 array; a list does not pass through float32.

    Plain data goes to the device of the first array among `others`.
    """
    if is_number(x):
        return x
    if not isinstance(x, list | tuple | onp.ndarray):
        return astype(x, FLOAT64)
    return array(x, FLOAT64, next((other.device for other in others if isinstance(other, Array)), None))


positive = copy
