"""The supported dtypes and the one promotion table."""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from autodiff.core.errors import ArgumentTypeError

DType: TypeAlias = np.dtype[Any]
Data: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Scalar: TypeAlias = bool | int | float

BOOL, INT8, UINT8, INT32, INT64, UINT64, FLOAT16, FLOAT32, FLOAT64 = map(
    np.dtype, ("bool", "int8", "uint8", "int32", "int64", "uint64", "float16", "float32", "float64")
)
NUMPY_DTYPES: dict[DType, DType] = {
    dtype: dtype for dtype in map(np.dtype, ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"))
}
_BFLOAT16_CHAR = "E"  # its `kind` is not "f"
_MXNET_BFLOAT16 = np.dtype([("bfloat16", "u2")])


@functools.cache
def bfloat16() -> DType:
    """The one supported dtype that NumPy lacks. Its library is slow to import, so that waits for the first use."""
    import ml_dtypes

    return np.dtype(ml_dtypes.bfloat16)


def is_bfloat16(dtype: DType) -> bool:
    """Whether it is bfloat16, without importing that."""
    return dtype.char == _BFLOAT16_CHAR


def is_supported(dtype: DType) -> bool:
    """Whether arrays can have it."""
    return dtype in NUMPY_DTYPES or is_bfloat16(dtype)


def as_dtype(spec: Any) -> DType:
    """The supported dtype that `spec` names."""
    if isinstance(spec, str) and spec == "bfloat16":
        return bfloat16()
    if hasattr(spec, "attach_grad"):  # one of our arrays stands for its dtype, as in MXNet
        spec = spec.dtype
    try:
        dtype = np.dtype(spec).newbyteorder("=")
        if dtype not in NUMPY_DTYPES and (is_bfloat16(dtype) or dtype == _MXNET_BFLOAT16):
            return bfloat16()
        return NUMPY_DTYPES[dtype]
    except (TypeError, ValueError, KeyError, SyntaxError):  # NumPy parses text such as "2,3f4" as Python
        raise ArgumentTypeError(
            f"dtype {spec!r} is not supported. Use bool, an integer type, bfloat16, float16, float32 or float64."
        ) from None


def is_float(dtype: DType) -> bool:
    """Whether it is a floating-point type, and so has gradients."""
    return dtype.kind == "f" or dtype.char == _BFLOAT16_CHAR


def is_half(dtype: DType) -> bool:
    """Whether it is float16 or bfloat16, which are stored in 16 bits and computed in float32."""
    return dtype.itemsize == 2 and is_float(dtype)


def kind_of(dtype: DType) -> str:
    """NumPy's letter for its kind, which is "f" for bfloat16 too."""
    return "f" if is_bfloat16(dtype) else dtype.kind


def computed_in(dtype: DType) -> DType:
    """float32 for a 16-bit float, and otherwise the dtype itself."""
    return FLOAT32 if is_half(dtype) else dtype


def float_info(dtype: Any) -> Any:
    """`numpy.finfo`, for bfloat16 too."""
    if not is_bfloat16(np.dtype(dtype)):
        return np.finfo(dtype)
    import ml_dtypes

    return ml_dtypes.finfo(dtype)


def promote(first: DType, *others: DType) -> DType:
    """The dtype of mixed arrays: NumPy's, except that integers never widen a float."""
    floats = [dtype for dtype in (first, *others) if is_float(dtype)]
    if any(map(is_bfloat16, floats)) and FLOAT16 in floats:  # neither holds the other
        floats = [*map(computed_in, floats)]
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
