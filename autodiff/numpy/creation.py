"""NumPy-mode operators that make arrays."""

from __future__ import annotations

from typing import Any, Literal

import numpy as onp

from autodiff import primitives as P
from autodiff.core.devices import usable
from autodiff.core.dtypes import FLOAT32, FLOAT64
from autodiff.core.errors import ArgumentError, MXNetError
from autodiff.engine.array import NUMPY, Array, from_data
from autodiff.engine.attributes import DataType, Ints, Number
from autodiff.engine.operator import operator
from autodiff.primitives import Value

__all__ = ["arange", "array", "copy", "full", "ones", "ones_like", "zeros", "zeros_like"]


def array(object: Any, dtype: Any = None, ctx: Any = None, *, device: Any = None) -> Any:
    """A new array with a copy of `object`. Arrays keep their dtype; Python numbers become float32."""
    try:
        if isinstance(object, Array):
            return astype(object, dtype or object.dtype, ctx=usable(ctx or device)).detach()
        own = object.dtype if isinstance(object, onp.ndarray | onp.generic) else FLOAT32
        return from_data(object, own if dtype is None else dtype, NUMPY, ctx or device)
    except MXNetError as error:
        raise error.within("np.array") from None


@operator("_npi_zeros", NUMPY)
def zeros(shape: Ints, dtype: DataType = FLOAT32, order: Literal["C"] = "C") -> Value:
    """An array of zeros."""
    return P.full(shape, 0, dtype)


@operator("_npi_ones", NUMPY)
def ones(shape: Ints, dtype: DataType = FLOAT32, order: Literal["C"] = "C") -> Value:
    """An array of ones."""
    return P.full(shape, 1, dtype)


@operator("_npi_full", NUMPY)
def full(shape: Ints, fill_value: Number, dtype: DataType | None = None, order: Literal["C"] = "C") -> Value:
    """An array of one number. A float gives float32, an integer int64."""
    return P.full(
        shape, fill_value, dtype or (FLOAT32 if isinstance(fill_value, float) else P.common_dtype(fill_value))
    )


@operator("_np_zeros_like", NUMPY)
def zeros_like(a: Value, dtype: DataType | None = None, order: Literal["C"] = "C") -> Value:
    """Zeros in the shape of `a`."""
    return P.full(a.shape, 0, dtype or a.dtype)


@operator("_np_ones_like", NUMPY)
def ones_like(a: Value, dtype: DataType | None = None, order: Literal["C"] = "C") -> Value:
    """Ones in the shape of `a`."""
    return P.full(a.shape, 1, dtype or a.dtype)


@operator("_npi_arange", NUMPY)
def arange(start: Number, stop: Number | None = None, step: Number = 1, dtype: DataType = FLOAT32) -> Value:
    """Evenly spaced values in `[start, stop)`, or in `[0, start)`."""
    start, stop = (0, start) if stop is None else (start, stop)
    if step == 0 or not onp.isfinite(float(start) + float(stop) + float(step)):
        raise ArgumentError(
            f"cannot count from {start} to {stop} in steps of {step}. Use finite bounds and a non-zero step."
        )
    whole = all(isinstance(number, int) for number in (start, stop, step))
    count = P.iota(max(-((start - stop) // step) if whole else int(onp.ceil((stop - start) / step)), 0))  # type: ignore[arg-type]
    return P.cast((count if whole else P.cast(count, FLOAT64)) * step + start, dtype)


@operator("_npi_copy", NUMPY, aliases=("_np_copy",))
def copy(a: Value) -> Value:
    """A copy of `a`."""
    return a


@operator("_npx_cast", NUMPY, title="np.ndarray.astype")
def astype(data: Value, dtype: DataType) -> Value:
    """A copy in another dtype."""
    return P.cast(data, dtype)
