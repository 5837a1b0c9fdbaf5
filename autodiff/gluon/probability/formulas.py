"""The terms that densities are made of, written so that values and gradients stay finite at the edges."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy

from autodiff import numpy as np
from autodiff import numpy_extension as npx
from autodiff.core.dtypes import float_info, is_float
from autodiff.core.errors import ArgumentTypeError
from autodiff.engine.array import Array
from autodiff.symbol import Symbol

EULER = float(numpy.euler_gamma)
LOG_TWO_PI = math.log(2 * math.pi)


def as_floats(value: Any, like: Any = None) -> Any:
    """`value` as an `np` array of floats. Numbers and integers take the dtype of `like`, and plain data its device."""
    dtype = like.dtype if like is not None and is_float(like.dtype) else None
    if isinstance(value, Array | Symbol):
        array = value.as_np_ndarray()
    elif isinstance(value, numpy.ndarray):
        array = np.array(value, ctx=getattr(like, "device", None))
    elif isinstance(value, int | float | numpy.number | list | tuple):
        array = np.array(value, dtype=dtype or "float32", ctx=getattr(like, "device", None))
    else:
        raise ArgumentTypeError(
            f"expected an array or a number, got {type(value).__name__}. For a Parameter, pass its data()."
        )
    return array if is_float(array.dtype) else array.astype(dtype or "float32")


def example_among(values: Iterable[Any]) -> Any:
    """The first array of floats, or else the first array, or else None."""
    arrays = [as_floats(x) if isinstance(x, numpy.ndarray) else x for x in values]
    arrays = [x.as_np_ndarray() for x in arrays if isinstance(x, Array | Symbol)]
    return next((x for x in arrays if is_float(x.dtype)), arrays[0] if arrays else None)


def xlogy(x: Any, y: Any) -> Any:
    """`x * log(y)`, which is 0 where both are."""
    return x * np.log(np.where((x == 0) & (y == 0), 1, y))


def xlog1py(x: Any, y: Any) -> Any:
    """`x * log1p(y)`, which is 0 where `x` is 0 and `y` is -1."""
    return x * np.log1p(np.where((x == 0) & (y == -1), 0, y))


def times_log(x: Any, logarithm: Any) -> Any:
    """`x * logarithm`, which is 0 where `x` is 0 and the logarithm is -inf."""
    return x * np.where((x == 0) & (logarithm == -math.inf), 0, logarithm)


def log_sigmoid(x: Any) -> Any:
    """`log(sigmoid(x))`, without underflow."""
    return npx.activation(x, act_type="log_sigmoid")


def log_factorial(x: Any) -> Any:
    """`log(x!)`."""
    return npx.gammaln(x + 1)


def log_beta(a: Any, b: Any) -> Any:
    """The logarithm of the beta function."""
    return npx.gammaln(a) + npx.gammaln(b) - npx.gammaln(a + b)


def log_sum_exp(x: Any) -> Any:
    """`log(sum(exp(x)))` over the last axis, without overflow."""
    top = npx.stop_gradient(x.max(axis=-1, keepdims=True))
    return np.log(np.exp(x - top).sum(axis=-1)) + top[..., 0]


def inside_unit_interval(x: Any) -> Any:
    """Samples moved off 0 and 1, which they reach only by rounding, and where a density may be infinite."""
    limits = float_info(x.dtype)
    return np.clip(x, float(limits.tiny), 1 - float(limits.epsneg))


def above_zero(x: Any) -> Any:
    """Samples moved off 0, which they reach only by underflow."""
    return np.maximum(x, float(float_info(x.dtype).tiny))


def where_defined(condition: Any, parameter: Any, formula: Any, otherwise: Any) -> Any:
    """`formula(parameter)` where `condition` holds. Elsewhere it is not evaluated, so it spoils no gradient."""
    harmless = 10  # past the poles of every moment
    return np.where(condition, formula(np.where(condition, parameter, harmless)), otherwise)
