"""The supported dtypes and the one promotion table."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from autodiff.core.errors import ArgumentTypeError, UnsupportedError

DType: TypeAlias = np.dtype[Any]
Data: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Scalar: TypeAlias = bool | int | float

BOOL, INT8, UINT8, INT32, INT64, UINT64, FLOAT16, FLOAT32, FLOAT64 = map(
    np.dtype, ("bool", "int8", "uint8", "int32", "int64", "uint64", "float16", "float32", "float64")
)
SUPPORTED: dict[DType, DType] = {
    dtype: dtype for dtype in map(np.dtype, ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"))
}


def as_dtype(spec: Any) -> DType:
    """The supported dtype that `spec` names."""
    if isinstance(spec, str) and spec == "bfloat16":
        raise UnsupportedError("bfloat16 is not supported. Use float16 or float32.")
    if hasattr(spec, "attach_grad"):  # one of our arrays stands for its dtype, as in MXNet
        spec = spec.dtype
    try:
        return SUPPORTED[np.dtype(spec).newbyteorder("=")]
    except (TypeError, ValueError, KeyError, SyntaxError):  # NumPy parses text such as "2,3f4" as Python
        raise ArgumentTypeError(
            f"dtype {spec!r} is not supported. Use bool, an integer type, float16, float32 or float64."
        ) from None


def is_float(dtype: DType) -> bool:
    """Whether it is a floating-point type, and so has gradients."""
    return dtype.kind == "f"


def promote(first: DType, *others: DType) -> DType:
    """The dtype of mixed arrays: NumPy's, except that integers never widen a float."""
    floats = [dtype for dtype in (first, *others) if is_float(dtype)]
    return np.result_type(*(floats or (first, *others)))


def promote_with_scalar(dtype: DType, scalar: Scalar) -> DType:
    """The dtype of an array mixed with a Python number, which is never truncated."""
    if is_float(dtype) or isinstance(scalar, bool):
        return dtype
    if isinstance(scalar, float):
        return FLOAT64
    return INT64 if dtype == BOOL else dtype


def floating(dtype: DType) -> DType:
    """The dtype in which a real function of `dtype` is computed."""
    return dtype if is_float(dtype) else FLOAT32


def limits(dtype: DType) -> tuple[Scalar, Scalar]:
    """The lowest and the highest value of `dtype`."""
    if is_float(dtype):
        return -np.inf, np.inf
    if dtype == BOOL:
        return False, True
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
