"""Roots, powers, exponentials, trigonometry and the error function."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.core.dtypes import Data, is_float
from autodiff.ir.value import Term, Value
from autodiff.primitives.arithmetic import absolute, equal
from autodiff.primitives.checks import require
from autodiff.primitives.promotion import (
    Elementwise,
    as_float,
    calls,
    cast,
    common_dtype,
    elementwise,
    rounded_once,
    where,
)

_VECTORISED, _LANE_BY_LANE = 20, 150


def special(name: str) -> Callable[..., Data]:
    """A function of `scipy.special` that keeps its input's dtype; SciPy is imported on first use."""

    def evaluate(x: Data, *others: Data) -> Data:
        return np.asarray(getattr(importlib.import_module("scipy.special"), name)(x, *others), x.dtype)

    return evaluate


def _real(
    name: str, evaluate: Callable[..., Any], slope: Callable[[Value, Value], Value], cost: int = _LANE_BY_LANE
) -> Elementwise:
    """A function of C's maths library, whose derivative is `slope(x, out)`."""
    return elementwise(name, evaluate, calls(name), lambda g, out, x: [g * slope(x, out)], domain="real", cost=cost)


sqrt = _real("sqrt", np.sqrt, lambda x, out: 0.5 / out, cost=8)
exp = _real("exp", np.exp, lambda x, out: out, _VECTORISED)
log = _real("log", np.log, lambda x, out: 1 / x, _VECTORISED)
log1p = _real("log1p", np.log1p, lambda x, out: 1 / (1 + x), _VECTORISED)
tanh = _real("tanh", np.tanh, lambda x, out: 1 - out * out, _VECTORISED)
erf = _real("erf", special("erf"), lambda x, out: exp(-(x * x)) * (2 / math.sqrt(math.pi)), _VECTORISED)
cbrt = _real("cbrt", np.cbrt, lambda x, out: 1 / (3 * out * out))
expm1 = _real("expm1", np.expm1, lambda x, out: exp(x))
log2 = _real("log2", np.log2, lambda x, out: 1 / (x * math.log(2)))
log10 = _real("log10", np.log10, lambda x, out: 1 / (x * math.log(10)))
sin = _real("sin", np.sin, lambda x, out: cos(x))
cos: Elementwise = _real("cos", np.cos, lambda x, out: -sin(x))
tan = _real("tan", np.tan, lambda x, out: 1 + out * out)
sinh = _real("sinh", np.sinh, lambda x, out: cosh(x))
cosh: Elementwise = _real("cosh", np.cosh, lambda x, out: sinh(x))
arcsin = _real("asin", np.arcsin, lambda x, out: 1 / sqrt((1 - x) * (1 + x)))
arccos = _real("acos", np.arccos, lambda x, out: -1 / sqrt((1 - x) * (1 + x)))
arctan = _real("atan", np.arctan, lambda x, out: 1 / (1 + x * x))
arcsinh = _real("asinh", np.arcsinh, lambda x, out: 1 / hypot(x, 1))
arccosh = _real("acosh", np.arccosh, lambda x, out: 1 / (sqrt(x - 1) * sqrt(x + 1)))
arctanh = _real("atanh", np.arctanh, lambda x, out: 1 / ((1 - x) * (1 + x)))

sigmoid = elementwise(
    "sigmoid",
    lambda x: 1 / (1 + np.exp(-x)),
    lambda x: 1 / (1 + (-x).call("exp")),
    lambda g, out, x: [g * (out * (1 - out))],
    domain="real",
    cost=_VECTORISED,
)
softplus = elementwise(
    "softplus",
    lambda x: np.logaddexp(x, 0),
    lambda x: (x < 0).select(0, x) + (-abs(x)).call("exp").call("log1p"),
    lambda g, out, x: [g * sigmoid(x)],
    domain="real",
    cost=2 * _VECTORISED,
)


def _over_length(x: Value, length: Value) -> Value:
    """`x / length`, where `x` is 0 if the length is. The origin then has slope 0, as it has for `absolute`."""
    return x / where(equal(length, 0), 1, length)


def _arctan2_vjp(grad: Value, out: Value, y: Value, x: Value) -> list[Value]:
    length = hypot(x, y)  # whose square may overflow or vanish
    return [grad * _over_length(_over_length(side, length), length) for side in (x, -y)]


hypot: Elementwise = elementwise(
    "hypot",
    np.hypot,
    calls("hypot"),
    lambda g, out, x, y: [g * _over_length(x, out), g * _over_length(y, out)],
    domain="real",
    cost=_LANE_BY_LANE,
)
arctan2 = elementwise(
    "atan2",
    np.arctan2,
    calls("atan2"),
    _arctan2_vjp,
    domain="real",
    cost=_LANE_BY_LANE,
)


def _power_vjp(grad: Value, out: Value, base: Value, exponent: Value) -> list[Value]:
    # At base 0 the textbook formulas give 0 * inf where the slope is really 0.
    flat = equal(base, 0) & equal(exponent, 0)
    return [
        grad * exponent * _POWER(where(flat, 1, base), exponent - 1),
        grad * out * log(where(equal(base, 0), 1, base)),
    ]


def _power_kernel(base: Any, exponent: Any) -> Any:
    if is_float(base.dtype):
        return base.call("pow", exponent)
    result = base * 0 + 1
    for bit in range(8 * base.dtype.itemsize):
        result = ((exponent >> bit) & 1).equals(0).select(result, result * base)
        base = base * base
    return result


_POWER = elementwise("power", np.power, _power_kernel, _power_vjp, domain="number", cost=_LANE_BY_LANE)


@rounded_once
def power(base: Term, exponent: Term) -> Value:
    """`base ** exponent`; the commonest exponents become products and roots."""
    dtype = common_dtype(base, exponent)
    if not isinstance(exponent, Value) and is_float(dtype):
        x = cast(base, dtype)
        if exponent in (2, 3):
            return x * x if exponent == 2 else x * x * x
        if exponent in (0.5, -1):
            return sqrt(x) if exponent == 0.5 else 1 / x
    if dtype.kind == "i":
        given = cast(exponent, dtype)
        message = "an integer cannot be raised to the negative power {}. Cast the base to a float first."
        exponent = require(given, given >= 0, message)
    return _POWER(base, exponent)


def root_of_squares(squares: Value) -> Value:
    """The root of a sum or mean of squares. Where that is 0 the slope is infinite, and the gradient is taken as 0."""
    zero = equal(squares, 0)
    return where(zero, 0, sqrt(where(zero, 1, squares)))


_SATURATED = 1000  # beyond this a gate is exactly 0 or 1, even in float64
_HUGE = 2.0**60  # adding 1 does not change it, and its square fits a float32


def _gated(x: Value, gate: Callable[[Value], Value]) -> Value:
    """`x * gate(x)` for a gate that rises from 0 to 1, with the limits of its value and slope at the infinities."""
    x = as_float(x)
    moderate = where(absolute(x) > _SATURATED, 0, x)
    return where(x > _SATURATED, x, moderate * gate(moderate))


@rounded_once
def gelu(x: Value) -> Value:
    """The Gaussian error linear unit, in its exact form."""
    return _gated(x, lambda x: 0.5 * (1 + erf(x * math.sqrt(0.5))))


@rounded_once
def softsign(x: Value) -> Value:
    """`x / (1 + |x|)`."""
    x = as_float(x)
    finite = where(x > _HUGE, _HUGE, where(x < -_HUGE, -_HUGE, x))
    return finite / (1 + absolute(finite))


def log_sigmoid(x: Value) -> Value:
    """`log(sigmoid(x))`, without overflow."""
    return -softplus(-as_float(x))


@rounded_once
def mish(x: Value) -> Value:
    """`x * tanh(softplus(x))`."""
    return _gated(x, lambda x: tanh(softplus(x)))
