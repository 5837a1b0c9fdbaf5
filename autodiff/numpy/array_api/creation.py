"""The standard's ways to make arrays. Python's numbers give bool, int64, float32 and complex64."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as onp

from autodiff.core.dtypes import BOOL, FLOAT32, INT64, DType
from autodiff.core.errors import ArgumentError
from autodiff.engine.array import Array
from autodiff.numpy import creation, diagonals, ranges
from autodiff.numpy.array_api.dtypes import result_type
from autodiff.numpy.complex_array import COMPLEX64, ComplexArray, as_complex, part_dtype
from autodiff.numpy.declaration import is_complex
from autodiff.numpy.joining import stack
from autodiff.numpy.standard import astype

__all__ = [
    "arange", "asarray", "empty", "empty_like", "eye", "from_dlpack", "full", "full_like", "linspace", "meshgrid",
    "ones", "ones_like", "zeros", "zeros_like",
]  # fmt: skip

_OF_NUMBERS = {bool: BOOL, int: INT64, float: FLOAT32, complex: COMPLEX64}


def _dtypes_in(obj: Any) -> set[DType]:
    if isinstance(obj, list | tuple | range):
        return set().union(*map(_dtypes_in, obj))
    if type(obj) in _OF_NUMBERS:
        return {_OF_NUMBERS[type(obj)]}
    return {obj.dtype if isinstance(obj, Array | ComplexArray) else onp.asarray(obj).dtype}


def _holds_arrays(obj: Any) -> bool:
    return any(map(_holds_arrays, obj)) if isinstance(obj, list | tuple) else isinstance(obj, Array | ComplexArray)


def asarray(obj: Any, /, *, dtype: Any = None, device: Any = None, copy: bool | None = None) -> Any:
    """An array of `obj`, or `obj` itself if it is one of that dtype on that device and `copy` is not set."""
    if dtype is None:
        dtype = result_type(*_dtypes_in(obj) or [FLOAT32])
    parts = part_dtype(dtype)
    if parts is None and not isinstance(obj, ComplexArray):
        return creation.asarray(obj, dtype, device, copy)
    if isinstance(obj, Array | ComplexArray):
        result = astype(obj, dtype, copy=bool(copy), device=device)
    elif _holds_arrays(obj):
        result = stack([asarray(item, dtype=dtype, device=device) for item in obj])
    else:
        result = as_complex(obj, parts or FLOAT32, device)
    if copy is False and result is not obj:
        raise ArgumentError(f"asarray: this {type(obj).__name__} must be copied. Leave copy=False out.")
    return result


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Any:
    """An array from any object with `__dlpack__`. It shares the memory if it can, unless `copy` is set."""
    result = creation.from_dlpack(x)
    if copy is False and not result._aliased:
        raise BufferError("from_dlpack: only contiguous, writable memory can be shared. Leave copy=False out.")
    return creation.asarray(result, device=device, copy=copy)


def _in_dtype(make: Callable[[Any], Any], dtype: Any) -> Any:
    """What `make` gives for a real dtype, or for the parts of a complex one."""
    parts = part_dtype(dtype)
    return make(dtype) if parts is None else as_complex(make(parts), parts)


def full(shape: Any, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Any:
    """An array of one number."""
    if not is_complex(fill_value):
        return _in_dtype(lambda real: creation.full(shape, fill_value, real, device=device), dtype)
    number = asarray(fill_value, dtype=dtype, device=device)
    return number.broadcast_to(shape)


def zeros(shape: Any, *, dtype: Any = None, device: Any = None) -> Any:
    """An array of zeros."""
    return _in_dtype(lambda real: creation.zeros(shape, real, device=device), dtype)


def ones(shape: Any, *, dtype: Any = None, device: Any = None) -> Any:
    """An array of ones."""
    return _in_dtype(lambda real: creation.ones(shape, real, device=device), dtype)


def full_like(x: Any, /, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Any:
    """One number in the shape of `x`, and by default in its dtype and on its device."""
    return full(x.shape, fill_value, dtype=x.dtype if dtype is None else dtype, device=device or x.device)


def zeros_like(x: Any, /, *, dtype: Any = None, device: Any = None) -> Any:
    """`full_like` with 0."""
    return full_like(x, 0, dtype=dtype, device=device)


def ones_like(x: Any, /, *, dtype: Any = None, device: Any = None) -> Any:
    """`full_like` with 1."""
    return full_like(x, 1, dtype=dtype, device=device)


empty, empty_like = zeros, zeros_like


def eye(n_rows: int, n_cols: int | None = None, /, *, k: int = 0, dtype: Any = None, device: Any = None) -> Any:
    """A matrix with ones on the diagonal that lies `k` above the main one."""
    return _in_dtype(lambda real: diagonals.eye(n_rows, n_cols, k, real, device), dtype)


def arange(start: Any, /, stop: Any = None, step: Any = 1, *, dtype: Any = None, device: Any = None) -> Any:
    """Evenly spaced values in `[start, stop)`, or in `[0, start)`: int64 if all three are integers."""
    if dtype is None and all(isinstance(number, Integral | None) for number in (start, stop, step)):
        dtype = INT64
    return _in_dtype(lambda real: ranges.arange(start, stop, step, real, device), dtype)


def linspace(
    start: Any, stop: Any, /, num: int, *, dtype: Any = None, device: Any = None, endpoint: bool = True
) -> Any:
    """`num` evenly spaced values from `start` to `stop`, or without `endpoint` towards it."""

    def spaced(first: Any, last: Any, real: Any) -> Any:
        return ranges.linspace(first, last, num, endpoint, dtype=real, device=device)

    if not (is_complex(start) or is_complex(stop)):
        return _in_dtype(lambda real: spaced(start, stop, real), dtype)
    parts = part_dtype(dtype) or FLOAT32
    result = ComplexArray(spaced(start.real, stop.real, parts), spaced(start.imag, stop.imag, parts))
    return result if dtype is None else result.astype(dtype, copy=False)


meshgrid = ranges.meshgrid
