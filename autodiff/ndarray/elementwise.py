"""Legacy elementwise operators. Their results keep the inputs' dtype, so comparisons give 0 and 1."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autodiff import primitives as P
from autodiff.engine.array import LEGACY
from autodiff.engine.ufuncs import Binary, Unary
from autodiff.primitives import Term, Value

__all__ = [
    "abs", "add", "broadcast_add", "broadcast_div", "broadcast_mul", "broadcast_sub", "divide", "equal", "exp",
    "greater", "greater_equal", "lesser", "lesser_equal", "log", "maximum", "minimum", "modulo", "multiply",
    "negative", "not_equal", "power", "relu", "sigmoid", "sqrt", "square", "subtract", "tanh",
]  # fmt: skip


def _unary(name: str, function: Callable[[Value], Value], doc: str) -> Unary:
    return Unary(f"nd.{name}", name, LEGACY, function, doc)


def _binary(
    name: str, stems: str, function: Callable[[Term, Term], Value], doc: str, ordered: bool = False, **more: Any
) -> Binary:
    """`stems` has the words in the names of the broadcast and of the scalar operators, if they differ."""
    broadcast, scalar = stems.split()[0], stems.split()[-1]
    names = (f"broadcast_{broadcast}", f"_{scalar}_scalar", f"_r{scalar}_scalar" if ordered else None)
    return Binary(f"nd.{name}", names, LEGACY, function, doc, **more)


def _comparison(name: str, predicate: Callable[[Term, Term], Value], sign: str) -> Binary:
    doc = f"1 where `lhs {sign} rhs` and 0 elsewhere, in the inputs' dtype."
    return _binary(name, name, lambda x, y: P.cast(predicate(x, y), P.common_dtype(x, y)), doc)


def _divide(x: Term, y: Term) -> Value:
    """Integers divide to integers, rounding towards zero."""
    return P.divide(x, y) if P.common_dtype(x, y).kind == "f" else P.floor_divide(x - P.fmod(x, y), y)


def _modulo(x: Term, y: Term) -> Value:
    rest = P.remainder(x, y)
    return P.where(P.equal(P.cast(y, rest.dtype), 0), 0, rest)


negative = _unary("negative", P.negative, "`-data`, elementwise.")
abs = _unary("abs", P.absolute, "The absolute value of each element.")
square = _unary("square", lambda x: x * x, "`data * data`, elementwise.")
sqrt = _unary("sqrt", P.sqrt, "The square root of each element.")
exp = _unary("exp", P.exp, "The exponential of each element.")
log = _unary("log", P.log, "The natural logarithm of each element.")
tanh = _unary("tanh", P.tanh, "The hyperbolic tangent of each element.")
relu = _unary("relu", P.relu, "`max(data, 0)`, elementwise.")
sigmoid = _unary("sigmoid", P.sigmoid, "`1 / (1 + exp(-data))`, elementwise.")

add = _binary("add", "add plus", P.add, "The elementwise sum.")
subtract = _binary("subtract", "sub minus", P.subtract, "The elementwise difference.", ordered=True)
multiply = _binary("multiply", "mul", P.multiply, "The elementwise product.")
divide = _binary("divide", "div", _divide, "The elementwise quotient.", ordered=True, shortcut=P.divide)
modulo = _binary("modulo", "mod", _modulo, "The remainder, with the divisor's sign; 0 for a divisor of 0.", True)
power = _binary("power", "power", P.power, "The first argument raised to the second, elementwise.", ordered=True)
maximum = _binary("maximum", "maximum", P.maximum, "The larger of each pair.")
minimum = _binary("minimum", "minimum", P.minimum, "The smaller of each pair.")
broadcast_add, broadcast_sub, broadcast_mul, broadcast_div = add.arrays, subtract.arrays, multiply.arrays, divide.arrays

equal = _comparison("equal", P.equal, "==")
not_equal = _comparison("not_equal", P.not_equal, "!=")
lesser = _comparison("lesser", P.less, "<")
lesser_equal = _comparison("lesser_equal", P.less_equal, "<=")
greater = _comparison("greater", lambda x, y: P.less(y, x), ">")
greater_equal = _comparison("greater_equal", lambda x, y: P.less_equal(y, x), ">=")
lesser.mirror(greater)
lesser_equal.mirror(greater_equal)
LEGACY.addition = add.arrays
