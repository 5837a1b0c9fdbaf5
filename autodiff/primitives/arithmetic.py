"""Arithmetic, comparison, rounding and bitwise primitives."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.core.dtypes import BOOL, is_float, is_half
from autodiff.ir.value import Term, Value
from autodiff.primitives.promotion import Elementwise, calls, cast, elementwise, where

add = elementwise("add", np.add, operator.add, lambda g, out, x, y: [g, g])
subtract = elementwise("subtract", np.subtract, operator.sub, lambda g, out, x, y: [g, -g], domain="number")
multiply = elementwise("multiply", np.multiply, operator.mul, lambda g, out, x, y: [g * y, g * x])
divide = elementwise(
    "divide", np.divide, operator.truediv, lambda g, out, x, y: [g / y, -(g / y) * out], domain="real", cost=6
)
negative = elementwise("negative", np.negative, operator.neg, lambda g, out, x: [-g], domain="number", exact=True)
absolute = elementwise("absolute", np.absolute, abs, lambda g, out, x: [g * sign(x)], exact=True)
sign: Elementwise = elementwise(
    "sign",
    np.sign,
    lambda x: x.equals(x).select((x > 0).cast(x.dtype) - (x < 0).cast(x.dtype), x),
    domain="number",
    cost=4,
)
copysign = elementwise(
    "copysign", np.copysign, calls("copysign"), lambda g, out, x, y: [g * sign(x) * sign(out), None], domain="real"
)


def _extreme(choose: np.ufunc, beats: np.ufunc) -> Callable[[Any, Any], Any]:
    """`choose`, which of two zeros gives the second, as kernels do. NumPy's 16-bit loops may give the first."""

    def evaluate(x: Any, y: Any) -> Any:
        if isinstance(x, np.ndarray) and is_half(x.dtype):
            return np.where(beats(x, y) | np.isnan(x), x, y)
        return choose(x, y)

    return evaluate


_larger = _extreme(np.maximum, np.greater)

# A tie gives the whole gradient to the first input, as in MXNet.
maximum = elementwise(
    "maximum",
    _larger,
    lambda x, y: ((x > y) | ~x.equals(x)).select(x, y),
    lambda g, out, x, y: [where(x >= y, g, 0), where(x >= y, 0, g)],
    cost=2,
    exact=True,
)
minimum = elementwise(
    "minimum",
    _extreme(np.minimum, np.less),
    lambda x, y: ((x < y) | ~x.equals(x)).select(x, y),
    lambda g, out, x, y: [where(x <= y, g, 0), where(x <= y, 0, g)],
    cost=2,
    exact=True,
)
relu = elementwise(
    "relu",
    lambda x: np.maximum(x, 0) if x.itemsize > 2 else _larger(x, 0),
    lambda x: (x <= 0).select(0, x),
    lambda g, out, x: [where(out > 0, g, 0)],
    domain="number",
    exact=True,
)


def _wraps(rest: Any, divisor: Any) -> Any:
    """Where truncated division went the other way from floored division."""
    return ~rest.equals(0) & ((rest < 0) ^ (divisor < 0))


def _remainder_kernel(x: Any, y: Any) -> Any:
    rest = x.call("fmod", y)
    rest = _wraps(rest, y).select(rest + y, rest)
    return rest.equals(0).select(rest.call("copysign", y), rest) if is_float(x.dtype) else rest


def _floor_divide_kernel(x: Any, y: Any) -> Any:
    rest = x.call("fmod", y)
    if not is_float(x.dtype):
        return x / y - _wraps(rest, y).cast(x.dtype)
    nearly = (x - rest) / y - _wraps(rest, y).cast(x.dtype)
    below = nearly.call("floor")
    whole = (nearly - below > 0.5).select(below + 1, below)  # NumPy rounds a half down
    return y.equals(0).select(x / y, whole.call("copysign", x / y))


fmod = elementwise(
    "fmod", np.fmod, calls("fmod"), lambda g, out, x, y: [g, -g * rint((x - out) / y)], domain="number", cost=100
)
remainder = elementwise(
    "remainder", np.remainder, _remainder_kernel, lambda g, out, x, y: [g, -g * (x // y)], domain="number", cost=100
)
floor_divide = elementwise("floor_divide", np.floor_divide, _floor_divide_kernel, domain="number", cost=100)

floor = elementwise("floor", np.floor, calls("floor"), domain="real")
ceil = elementwise("ceil", np.ceil, calls("ceil"), domain="real")
trunc = elementwise("trunc", np.trunc, calls("trunc"), domain="real")
rint: Elementwise = elementwise("rint", np.rint, calls("rint"), domain="real")

less = elementwise("less", np.less, operator.lt, predicate=True)
less_equal = elementwise("less_equal", np.less_equal, operator.le, predicate=True)
equal = elementwise("equal", np.equal, lambda x, y: x.equals(y), predicate=True)

bitwise_and = elementwise("bitwise_and", np.bitwise_and, operator.and_, domain="bits")
bitwise_or = elementwise("bitwise_or", np.bitwise_or, operator.or_, domain="bits")
bitwise_xor = elementwise("bitwise_xor", np.bitwise_xor, operator.xor, domain="bits")
invert = elementwise("invert", np.invert, operator.invert, domain="bits")
left_shift = elementwise("left_shift", np.left_shift, operator.lshift, domain="integer")
right_shift = elementwise("right_shift", np.right_shift, operator.rshift, domain="integer")


def _lcm_kernel(x: Any, y: Any) -> Any:
    unsigned = np.dtype(f"u{x.dtype.itemsize}")  # which holds the size of the lowest integer
    first, second = abs(x).cast(unsigned), abs(y).cast(unsigned)
    return (first / first.call("gcd", second) * second).cast(x.dtype)


gcd = elementwise("gcd", np.gcd, calls("gcd"), domain="integer", cost=1000)
lcm = elementwise("lcm", np.lcm, _lcm_kernel, domain="integer", cost=1000)


def not_equal(x: Term, y: Term) -> Value:
    """Elementwise `!=`."""
    return ~equal(x, y)


def isnan(x: Value) -> Value:
    """Where `x` is NaN."""
    return not_equal(x, x)


def truth(x: Term) -> Value:
    """Where `x` is not zero."""
    return cast(x, BOOL)


def clip(x: Value, low: Term, high: Term) -> Value:
    """`x` held between two bounds; the gradient passes on the bounds themselves."""
    return minimum(maximum(x, low), high)
