"""NumPy-mode ufuncs."""

from __future__ import annotations

from collections.abc import Callable

from autodiff import primitives as P
from autodiff.engine.array import NUMPY
from autodiff.engine.operator import operator
from autodiff.engine.ufuncs import Binary, Unary
from autodiff.primitives import Term, Value

__all__ = [
    "abs", "absolute", "add", "divide", "equal", "exp", "floor_divide", "greater", "greater_equal", "less",
    "less_equal", "log", "maximum", "minimum", "mod", "multiply", "negative", "not_equal", "power", "sqrt", "square",
    "subtract", "tanh", "true_divide", "where",
]  # fmt: skip


def _unary(name: str, function: Callable[[Value], Value], doc: str) -> Unary:
    return Unary(f"np.{name}", f"_npi_{name}", NUMPY, function, doc)


def _binary(name: str, function: Callable[[Term, Term], Value], doc: str, ordered: bool = False) -> Binary:
    names = (f"_npi_{name}", f"_npi_{name}_scalar", f"_npi_r{name}_scalar" if ordered else None)
    return Binary(f"np.{name}", names, NUMPY, function, doc)


negative = _unary("negative", P.negative, "`-x`, elementwise.")
absolute = abs = _unary("absolute", P.absolute, "The absolute value of each element.")
square = _unary("square", lambda x: x * x, "`x * x`, elementwise.")
sqrt = _unary("sqrt", P.sqrt, "The square root of each element.")
exp = _unary("exp", P.exp, "The exponential of each element.")
log = _unary("log", P.log, "The natural logarithm of each element.")
tanh = _unary("tanh", P.tanh, "The hyperbolic tangent of each element.")

add = _binary("add", P.add, "The elementwise sum.")
subtract = _binary("subtract", P.subtract, "The elementwise difference.", ordered=True)
multiply = _binary("multiply", P.multiply, "The elementwise product.")
true_divide = divide = _binary("true_divide", P.divide, "The elementwise quotient; of integers it is float32.", True)
floor_divide = _binary("floor_divide", P.floor_divide, "The elementwise quotient, rounded down.", ordered=True)
mod = _binary("mod", P.remainder, "The elementwise remainder, with the sign of the divisor.", ordered=True)
power = _binary("power", P.power, "The first argument raised to the second, elementwise.", ordered=True)
maximum = _binary("maximum", P.maximum, "The larger of each pair; NaN wins.")
minimum = _binary("minimum", P.minimum, "The smaller of each pair; NaN wins.")

equal = _binary("equal", P.equal, "`==`, elementwise.")
not_equal = _binary("not_equal", P.not_equal, "`!=`, elementwise.")
less = _binary("less", P.less, "`<`, elementwise.")
less_equal = _binary("less_equal", P.less_equal, "`<=`, elementwise.")
greater = _binary("greater", lambda x, y: P.less(y, x), "`>`, elementwise.")
greater_equal = _binary("greater_equal", lambda x, y: P.less_equal(y, x), "`>=`, elementwise.")
less.mirror(greater)
less_equal.mirror(greater_equal)
NUMPY.addition = add.arrays


@operator("_npi_where", NUMPY)
def where(condition: Value, x: Value, y: Value) -> Value:
    """`x` where `condition` holds, and `y` elsewhere."""
    return P.where(condition, x, y)
