"""Legacy operators that make arrays."""

from __future__ import annotations

import math
from typing import Any

from autodiff import primitives as P
from autodiff.core.devices import usable
from autodiff.core.dtypes import FLOAT32, FLOAT64, INT64, as_dtype, is_float, is_half, promote
from autodiff.core.errors import ArgumentError, MXNetError, UnsupportedError
from autodiff.core.sparse_checks import checked_scipy
from autodiff.core.sparse_data import DENSE, is_scipy_sparse, storage_type
from autodiff.engine.array import LEGACY, Array, from_data
from autodiff.engine.attributes import DataType, Ints, Number
from autodiff.engine.nested_arrays import needs_stacking, stacked
from autodiff.engine.operator import operator
from autodiff.engine.storage_types import StorageType, sparse_array, sparse_zeros, storage_operator
from autodiff.ndarray.slicing import stack
from autodiff.primitives import Value

__all__ = [
    "Cast", "amp_cast", "amp_multicast", "arange", "array", "cast", "cast_storage", "empty", "eye", "full", "identity",
    "linspace", "ones", "ones_like", "shape_array", "size_array", "zeros", "zeros_like",
]  # fmt: skip


def array(source_array: Any, ctx: Any = None, dtype: Any = None) -> Any:
    """A new array with a copy of `source_array`. It is float32 unless that is one of our arrays, or sparse.

    Gradients flow to one of our arrays, and to those in a list.
    """
    try:
        if is_scipy_sparse(source_array):
            return sparse_array(checked_scipy(source_array, as_dtype(dtype or source_array.dtype)), ctx)
        if isinstance(source_array, Array) and source_array.stype != DENSE:
            sparse: Any = source_array
            return sparse.astype(dtype or sparse.dtype).to_device(usable(ctx))
        if isinstance(source_array, Array):
            return _converted(source_array, source_array.dtype if dtype is None else dtype, ctx)
        dtype = FLOAT32 if dtype is None else dtype
        if needs_stacking(source_array):
            return stacked(source_array, lambda part: _converted(part, dtype, ctx), lambda parts: stack(*parts))
        return from_data(source_array, dtype, LEGACY, ctx)
    except MXNetError as error:
        raise error.within("nd.array") from None


LEGACY.array = array


def _converted(source: Any, dtype: Any, ctx: Any) -> Any:
    if isinstance(source, Array):
        return Cast(source.as_nd_ndarray(), dtype, ctx=usable(ctx))
    return from_data(source, dtype, LEGACY, ctx)


@operator("_zeros", LEGACY, title="nd.zeros", aliases=("_zeros_without_dtype",))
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


def zeros(shape: Any, ctx: Any = None, dtype: Any = None, stype: str | None = None, **kwargs: Any) -> Any:
    """An array of zeros, float32 by default."""
    if (stype := storage_type(stype, "nd.zeros")) == DENSE:
        return _zeros(shape, dtype, ctx=ctx, **kwargs)
    return sparse_zeros(stype, shape, dtype, ctx, **kwargs)


def empty(shape: Any, ctx: Any = None, dtype: Any = None, stype: str | None = None) -> Any:
    """An array to be filled in later, float32 by default. It starts as zeros."""
    return zeros(shape, ctx, dtype, stype)


def ones(shape: Any, ctx: Any = None, dtype: Any = None, **kwargs: Any) -> Any:
    """An array of ones, float32 by default."""
    return _ones(shape, dtype, ctx=ctx, **kwargs)


def full(shape: Any, val: Any, ctx: Any = None, dtype: Any = None, out: Any = None, **kwargs: Any) -> Any:
    """An array filled with `val`, float32 by default."""
    return _full(shape, val, getattr(out, "dtype", None) if dtype is None else dtype, ctx=ctx, out=out, **kwargs)


@operator("_arange", LEGACY, title="nd.arange")
def _arange(
    start: Number,
    stop: Number | None = None,
    step: Number = 1.0,
    repeat: int = 1,
    infer_range: bool = False,
    dtype: DataType = FLOAT32,
) -> Value:
    """Evenly spaced numbers, by their step."""
    if infer_range and stop is None:
        raise UnsupportedError("infer_range is not supported. Give stop, or use contrib.arange_like.")
    start, stop = (0, start) if stop is None else (start, stop)
    if not step or repeat < 1 or not all(abs(x) < math.inf for x in (start, stop, step, (stop - start) / step)):
        raise ArgumentError(
            f"cannot count from {start} to {stop} by {step}, {repeat} time(s) each. "
            "Give finite bounds, a step that is not 0, and a repeat of 1 or more."
        )
    count = stop - start if step == 1 else (stop - start) / step
    steps = P.iota(max(math.ceil(count), 0) * repeat) // repeat
    if not is_float(dtype) and start % 1 == 0 and step % 1 == 0:
        return P.cast(steps * math.trunc(step) + math.trunc(start), dtype)
    return P.cast(P.cast(steps, FLOAT64) * step + start, dtype)


@operator("_linspace", LEGACY, title="nd.linspace")
def _linspace(start: float, stop: float, num: int, endpoint: bool = True, dtype: DataType = FLOAT32) -> Value:
    """Evenly spaced numbers, by their count."""
    return P.cast(P.evenly_spaced(start, stop, num, endpoint), dtype)


@operator("_eye", LEGACY, title="nd.eye")
def _eye(N: int, M: int = 0, k: int = 0, dtype: DataType = FLOAT32) -> Value:
    """A matrix with ones on one diagonal."""
    if min(N, M) < 0:
        raise ArgumentError(f"N and M must be 0 or more, got {N} and {M}.")
    return P.cast(P.one_hot(P.iota(N) + k, M or N), dtype)


def arange(
    start: Any,
    stop: Any = None,
    step: Any = 1.0,
    repeat: int = 1,
    infer_range: bool | None = None,
    ctx: Any = None,
    dtype: Any = None,
    **kwargs: Any,
) -> Any:
    """The numbers from `start` up to but not including `stop`, each `repeat` times; from 0 if one bound is given."""
    return _arange(start, stop, step, repeat, infer_range, dtype, ctx=ctx, **kwargs)


def linspace(
    start: Any, stop: Any, num: int, endpoint: bool = True, ctx: Any = None, dtype: Any = None, **kwargs: Any
) -> Any:
    """`num` evenly spaced numbers from `start` to `stop`, which is left out without `endpoint`."""
    return _linspace(start, stop, num, endpoint, dtype, ctx=ctx, **kwargs)


def eye(N: int, M: int = 0, k: int = 0, ctx: Any = None, dtype: Any = None, **kwargs: Any) -> Any:
    """An `N` by `M` matrix, square if `M` is 0, with ones on the diagonal that lies `k` above the main one."""
    return _eye(N, M, k, dtype, ctx=ctx, **kwargs)


@operator("shape_array", LEGACY)
def shape_array(data: Value) -> Value:
    """The shape of `data`, as an int64 vector."""
    return P.vector(data.shape, INT64)


@operator("size_array", LEGACY)
def size_array(data: Value) -> Value:
    """The number of elements in `data`, as an int64 vector of one."""
    return P.vector([data.size], INT64)


@operator("zeros_like", LEGACY)
def zeros_like(data: Value, *, dtype: DataType | None = None) -> Value:
    """Zeros of the shape of `data`, and by default of its dtype."""
    return P.full(data.shape, 0, data.dtype if dtype is None else dtype)


@operator("ones_like", LEGACY)
def ones_like(data: Value, *, dtype: DataType | None = None) -> Value:
    """Ones of the shape of `data`, and by default of its dtype."""
    return P.full(data.shape, 1, data.dtype if dtype is None else dtype)


@operator("_copy", LEGACY, aliases=("identity", "_copyto", "_CrossDeviceCopy"))
def identity(data: Value) -> Value:
    """A copy of `data`."""
    return data


@operator("Cast", LEGACY, aliases=("cast",))
def Cast(data: Value, dtype: DataType) -> Value:
    """A copy in another dtype."""
    return P.cast(data, dtype)


cast = Cast


@operator("amp_cast", LEGACY)
def amp_cast(data: Value, dtype: DataType) -> Value:
    """A copy in another dtype if `data` holds floats. Integers, such as indexes, stay as they are."""
    return P.cast(data, dtype) if is_float(data.dtype) else data


@operator("amp_multicast", LEGACY, outputs=lambda num_outputs, **_: num_outputs)
def amp_multicast(*data: Value, num_outputs: int, cast_narrow: bool = False) -> Value | list[Value]:
    """Copies in which a mixture of 16-bit floats and float32 is all float32, or with `cast_narrow` all 16-bit."""
    if num_outputs != len(data) or not data:
        raise ArgumentError(f"got {len(data)} arrays and num_outputs={num_outputs}. Make them equal, and at least 1.")
    mixed = [x.dtype for x in data if is_half(x.dtype) or x.dtype == FLOAT32]
    wanted = [dtype for dtype in mixed if is_half(dtype) and cast_narrow] or mixed
    results = [P.cast(x, promote(*wanted)) if x.dtype in mixed else x for x in data]
    return results if num_outputs > 1 else results[0]


@storage_operator("cast_storage", "stype")
def cast_storage(data: Value, stype: StorageType) -> Value:
    """A copy in the storage "default", "row_sparse" or "csr"."""
    return data
