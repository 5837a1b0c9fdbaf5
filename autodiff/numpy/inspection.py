"""Questions about arrays and dtypes, and how arrays are printed."""

from __future__ import annotations

from typing import Any

import numpy as onp

from autodiff.core import dtypes
from autodiff.core.axes import normalize_axis
from autodiff.core.device_arrays import DeviceArray, backend_of
from autodiff.core.dtypes import DType, Shape, float_info
from autodiff.engine.array import Array

__all__ = [
    "boolean_dtypes", "can_cast", "finfo", "floating_dtypes", "iinfo", "integer_dtypes", "may_share_memory", "ndim",
    "numeric_dtypes", "result_type", "set_printoptions", "shape", "shares_memory", "size",
]  # fmt: skip

boolean_dtypes, integer_dtypes, floating_dtypes, numeric_dtypes = (
    [dtype for dtype in dtypes.NUMPY_DTYPES if dtype.kind in kinds] for kinds in ("b", "iu", "f", "iuf")
)


def shape(a: Any) -> Shape:
    """The size of each axis of an array or of nested lists."""
    return a.shape if isinstance(a, Array) else onp.shape(a)


def ndim(a: Any) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: Any, axis: int | None = None) -> int:
    """The number of elements, or the size of one axis."""
    return int(onp.prod(shape(a))) if axis is None else shape(a)[normalize_axis(axis, ndim(a))]


def _values(a: Any) -> Any:
    return a._buffer("asks where an array's memory is") if isinstance(a, Array) else a


def shares_memory(a: Any, b: Any, max_work: int | None = None) -> bool:
    """Whether two arrays have an element in common. Arrays are contiguous, so the exact answer takes no work."""
    first, second = _values(a), _values(b)
    if isinstance(first, DeviceArray) or isinstance(second, DeviceArray):
        return backend_of(first) is backend_of(second) and first.overlaps(second)
    return bool(onp.shares_memory(first, second))


may_share_memory = shares_memory


def _dtype_of(thing: Any) -> DType:
    return dtypes.as_dtype(thing.dtype if isinstance(thing, Array | onp.ndarray | onp.generic) else thing)


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that arithmetic on these arrays, dtypes and Python numbers gives."""
    numbers = [x for x in arrays_and_dtypes if type(x) in (bool, int, float)]
    dtype = dtypes.promote(dtypes.BOOL, *[_dtype_of(x) for x in arrays_and_dtypes if type(x) not in (bool, int, float)])
    for number in numbers:
        dtype = dtypes.promote_with_scalar(dtype, number)
    return dtype


def can_cast(from_: Any, to: Any) -> bool:
    """Whether the dtype `to` holds every value of an array or dtype, by NumPy's safe rule."""
    return bool(onp.can_cast(_dtype_of(from_), _dtype_of(to)))


def finfo(dtype: Any) -> Any:
    """The limits of a float dtype, or of an array's: `bits`, `eps`, `min`, `max`, `smallest_normal` and more."""
    return float_info(_dtype_of(dtype))


def iinfo(dtype: Any) -> Any:
    """The limits of an integer dtype, or of an array's: `bits`, `min` and `max`."""
    return onp.iinfo(_dtype_of(dtype))


def set_printoptions(precision: int | None = None, threshold: int | None = None, **kwargs: Any) -> None:
    """Choose how arrays are printed. The options are NumPy's, and apply to its arrays too."""
    onp.set_printoptions(precision, threshold, **kwargs)
