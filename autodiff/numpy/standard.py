"""Functions that NumPy took from the array API standard."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as onp

from autodiff.core.axes import normalize_axis
from autodiff.core.dtypes import INT64, UINT64, DType
from autodiff.core.errors import ArgumentError, ArgumentTypeError, MXNetError, UnsupportedError
from autodiff.engine.array import Array, Operand
from autodiff.engine.nested_arrays import needs_stacking
from autodiff.numpy import creation, reductions
from autodiff.numpy.complex_array import ComplexArray, as_complex, part_dtype, promoted
from autodiff.numpy.fallback import in_numpy
from autodiff.numpy.joining import concatenate
from autodiff.numpy.linalg import matrix_transpose, vecdot

__all__ = ["astype", "cumulative_prod", "cumulative_sum", "isdtype", "matrix_transpose", "unstack", "vecdot"]


def as_operand(x: Any) -> Any:
    """`x` as a real or a complex array, whose shape and dtype can be read."""
    if isinstance(x, ComplexArray):
        return x
    if isinstance(x, Operand) and not isinstance(x, Array):
        raise UnsupportedError("this function reads a shape and a dtype, which a Symbol lacks. Call it on an array.")
    is_plain = isinstance(x, onp.ndarray | list | tuple) and not needs_stacking(x)
    return promoted(x)[0] if is_plain and onp.iscomplexobj(x) else creation.asarray(x)


def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Any:
    """`x` in another dtype, which may be complex, on `device`; without `copy`, `x` itself if nothing changes."""
    x, parts = as_operand(x), part_dtype(dtype)
    if parts is not None and not isinstance(x, ComplexArray):
        x = as_complex(x.astype(parts), parts)
    else:
        x = x.astype(dtype, copy=copy)
    return x if device is None or device is x.device else x.to_device(device)


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether `dtype` is `kind`: a dtype, a name such as "integral" or "real floating", or a tuple of those."""
    try:
        return onp.isdtype(dtype, kind)
    except (TypeError, ValueError) as cause:
        raise (ArgumentTypeError if isinstance(cause, TypeError) else ArgumentError)(f"np.isdtype: {cause}") from None


def as_terms(x: Any, dtype: Any) -> Any:
    """`x` in the dtype of its sum or product: `dtype`, or by default its own, with integers widened to 64 bits."""
    x = as_operand(x)
    widened: dict[str, DType] = {"b": INT64, "i": INT64, "u": UINT64}
    return astype(x, widened.get(x.dtype.kind, x.dtype) if dtype is None else dtype, copy=False)


def _running(title: str, function: Callable[..., Any], x: Any, axis: int | None, initial: int | None) -> Any:
    if axis is None and x.ndim > 1:
        raise ArgumentError(f"np.{title}: an array of shape {x.shape} has several axes. Name one.")
    x = x if x.ndim else x.reshape(1)
    try:
        axis = normalize_axis(axis or 0, x.ndim)
    except MXNetError as error:
        raise error.within(f"np.{title}") from None
    totals = astype(function(x, axis), x.dtype, copy=False)
    if initial is None:
        return totals
    first = creation.full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), initial, device=x.device)
    return concatenate([astype(first, x.dtype), totals], axis)


def cumulative_sum(x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False) -> Any:
    """The running sum along `axis`, which a vector need not name; with `include_initial` it starts at 0."""
    return _running("cumulative_sum", reductions.cumsum, as_terms(x, dtype), axis, 0 if include_initial else None)


def _cumprod(x: Any, axis: int) -> Any:
    if isinstance(x, ComplexArray):
        return in_numpy("np.cumulative_prod", onp.cumprod, (x, axis), {})
    return reductions.cumprod(x, axis)


def cumulative_prod(x: Any, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False) -> Any:
    """The running product along `axis`, which a vector need not name; with `include_initial` it starts at 1."""
    return _running("cumulative_prod", _cumprod, as_terms(x, dtype), axis, 1 if include_initial else None)


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Any, ...]:
    """The slices along `axis`, each without it."""
    x = as_operand(x)
    try:
        leading = (slice(None),) * normalize_axis(axis, x.ndim)
    except MXNetError as error:
        raise error.within("np.unstack") from None
    return tuple(x[(*leading, index)] for index in range(x.shape[axis]))
