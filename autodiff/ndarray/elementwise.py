"""Legacy elementwise operators. Their results keep the inputs' dtype, so comparisons give 0 and 1."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

from autodiff import primitives as P
from autodiff.core.dtypes import is_float, limits
from autodiff.core.errors import ShapeError
from autodiff.core.formulas import all_equal
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import Number
from autodiff.engine.elementwise import Binary, Unary
from autodiff.engine.operator import OPERATORS, operator
from autodiff.operators.input_checks import require_count
from autodiff.primitives import Term, Value, special_functions

__all__ = [
    "ElementWiseSum", "abs", "add", "add_n", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctanh",
    "broadcast_add", "broadcast_div", "broadcast_equal", "broadcast_greater", "broadcast_greater_equal",
    "broadcast_hypot", "broadcast_lesser", "broadcast_lesser_equal", "broadcast_logical_and", "broadcast_logical_or",
    "broadcast_logical_xor", "broadcast_maximum", "broadcast_minimum", "broadcast_minus", "broadcast_mod",
    "broadcast_mul", "broadcast_not_equal", "broadcast_plus", "broadcast_power", "broadcast_sub", "cbrt", "ceil",
    "clip", "cos", "cosh", "degrees", "digamma", "divide", "elemwise_add", "elemwise_div", "elemwise_mul",
    "elemwise_sub", "equal", "erf", "erfinv", "exp", "expm1", "fix", "floor", "gamma", "gammaln", "greater",
    "greater_equal", "hard_sigmoid", "hypot", "lesser", "lesser_equal", "log", "log1p", "log2", "log10",
    "log_sigmoid", "logical_and", "logical_not", "logical_or", "logical_xor", "maximum", "minimum", "mish", "modulo",
    "multiply", "negative", "not_equal", "power", "radians", "rcbrt", "reciprocal", "relu", "rint", "round", "rsqrt",
    "sigmoid", "sign", "sin", "sinh", "softsign", "sqrt", "square", "subtract", "tan", "tanh", "true_divide", "trunc",
]  # fmt: skip


def _unary(name: str, function: Callable[[Value], Value], doc: str, **traits: Any) -> Unary:
    return Unary(f"nd.{name}", name, LEGACY, function, doc, **traits)


def _named(name: str, function: Callable[[Value], Value], what: str, **traits: Any) -> Unary:
    return _unary(name, function, f"The {what} of each element.", **traits)


def _rounding(name: str, function: Callable[[Value], Value], how: str) -> Unary:
    return _unary(name, lambda x: function(x) if is_float(x.dtype) else x, f"Each element rounded {how}.")


def _round_half_away(x: Value) -> Value:
    whole = P.trunc(x)
    return P.where(P.absolute(x - whole) >= 0.5, whole + P.sign(x), whole)


def _round_half_down(x: Value) -> Value:
    nearest = P.rint(x)
    return P.where(P.equal(nearest - x, 0.5), nearest - 1, nearest)


negative = _unary("negative", P.negative, "`-data`, elementwise.")
reciprocal = _unary("reciprocal", lambda x: 1 / x, "`1 / data`, elementwise.", precision="full")
square = _unary("square", lambda x: x * x, "`data * data`, elementwise.", precision="full")
rsqrt = _unary("rsqrt", P.rounded_once(lambda x: 1 / P.sqrt(x)), "`1 / sqrt(data)`, elementwise.", precision="full")
rcbrt = _unary("rcbrt", P.rounded_once(lambda x: 1 / P.cbrt(x)), "`1 / cbrt(data)`, elementwise.", precision="full")
expm1 = _unary("expm1", P.expm1, "`exp(data) - 1`, accurate near 0.", precision="full")
log1p = _unary("log1p", P.log1p, "`log(1 + data)`, accurate near 0.", precision="full")
degrees = _unary("degrees", lambda x: P.as_float(x) * (180 / math.pi), "Radians converted to degrees.")
radians = _unary("radians", lambda x: P.as_float(x) * (math.pi / 180), "Degrees converted to radians.")
logical_not = _unary("logical_not", lambda x: P.cast(~P.truth(x), x.dtype), "1 where `data` is 0, and 0 elsewhere.")
relu = _unary("relu", P.relu, "`max(data, 0)`, elementwise.")
sigmoid = _unary("sigmoid", P.sigmoid, "`1 / (1 + exp(-data))`, elementwise.")
softsign = _unary("softsign", P.softsign, "`data / (1 + abs(data))`, elementwise.")
log_sigmoid = _unary("log_sigmoid", P.log_sigmoid, "`log(sigmoid(data))`, without overflow.")
mish = _unary("mish", P.mish, "`data * tanh(log(1 + exp(data)))`, elementwise.")

abs = _named("abs", P.absolute, "absolute value")
sign = _named("sign", P.sign, "sign, as -1, 0 or 1,")
sqrt = _named("sqrt", P.sqrt, "square root")
cbrt = _named("cbrt", P.cbrt, "cube root")
exp = _named("exp", P.exp, "exponential", precision="full")
log = _named("log", P.log, "natural logarithm", precision="full")
log2 = _named("log2", P.log2, "base-2 logarithm", precision="full")
log10 = _named("log10", P.log10, "base-10 logarithm", precision="full")
sin = _named("sin", P.sin, "sine")
cos = _named("cos", P.cos, "cosine")
tan = _named("tan", P.tan, "tangent", precision="full")
arcsin = _named("arcsin", P.arcsin, "inverse sine", precision="full")
arccos = _named("arccos", P.arccos, "inverse cosine", precision="full")
arctan = _named("arctan", P.arctan, "inverse tangent")
sinh = _named("sinh", P.sinh, "hyperbolic sine", precision="full")
cosh = _named("cosh", P.cosh, "hyperbolic cosine", precision="full")
tanh = _named("tanh", P.tanh, "hyperbolic tangent")
arcsinh = _named("arcsinh", P.arcsinh, "inverse hyperbolic sine")
arccosh = _named("arccosh", P.arccosh, "inverse hyperbolic cosine")
arctanh = _named("arctanh", P.arctanh, "inverse hyperbolic tangent", precision="full")
erf = _named("erf", P.erf, "error function")
erfinv = _named("erfinv", special_functions.erfinv, "inverse error function", precision="full")
gamma = _named("gamma", special_functions.gamma, "gamma function", precision="full")
gammaln = _named("gammaln", special_functions.gammaln, "logarithm of the absolute gamma function", precision="full")
digamma = _named("digamma", special_functions.digamma, "logarithmic derivative of the gamma function", precision="full")

floor = _rounding("floor", P.floor, "down")
ceil = _rounding("ceil", P.ceil, "up")
trunc = _rounding("trunc", P.trunc, "towards zero")
fix = _rounding("fix", P.trunc, "towards zero")
round = _rounding("round", _round_half_away, "to the nearest whole number, and a half away from zero")
rint = _rounding("rint", _round_half_down, "to the nearest whole number, and a half down")


@operator("hard_sigmoid", LEGACY)
@P.rounded_once
def hard_sigmoid(data: Value, alpha: float = 0.2, beta: float = 0.5) -> Value:
    """`alpha * data + beta`, held between 0 and 1."""
    line = P.as_float(data) * alpha + beta
    return P.where(line <= 0, 0, P.where(line >= 1, 1, line))


@operator("clip", LEGACY)
def clip(data: Value, a_min: Number, a_max: Number) -> Value:
    """Each element held between two bounds."""
    if not is_float(data.dtype):
        lowest, highest = limits(data.dtype)
        a_min, a_max = (type(lowest)(min(max(bound, lowest), highest)) for bound in (a_min, a_max))
    return P.clip(data, a_min, a_max)


def _require_one_shape(arrays: Sequence[Value], remedy: str) -> None:
    if not all_equal([x.shape for x in arrays]):
        raise ShapeError(f"shapes {' and '.join(str(x.shape) for x in arrays)} differ. Make them equal, or {remedy}.")


@operator("add_n", LEGACY, aliases=("ElementWiseSum",), precision="widest")
def add_n(*args: Value, num_args: int | None = None) -> Value:
    """The elementwise sum of arrays of one shape."""
    require_count(args, num_args)
    _require_one_shape(args, "use broadcast_add")
    return P.add_all(args)


ElementWiseSum = add_n


def _binary(
    name: str, stems: str, function: Callable[[Term, Term], Value], doc: str, ordered: bool = False, **more: Any
) -> Binary:
    """Declare an operation's broadcast, scalar and equal-shape operators under all their serialised names.

    `stems` has the words in the names of the broadcast and of the scalar operators, if they differ.
    """
    words = stems.split()
    broadcast, scalar = f"broadcast_{words[0]}", words[-1]
    old = scalar.title().replace("_", "")
    names = (broadcast, f"_{scalar}_scalar", f"_r{scalar}_scalar" if ordered else None)
    aliases = (tuple(f"broadcast_{word}" for word in words[1:]), (f"_{old}Scalar",), (f"_R{old}Scalar",))

    def same_shapes(lhs: Value, rhs: Value) -> Value:
        _require_one_shape((lhs, rhs), f"use {broadcast}")
        return function(lhs, rhs)

    same_shapes.__doc__ = f"{doc} The shapes must be equal."
    spellings = [f"elemwise_{words[0]}"] if words[0] in ("add", "sub", "mul", "div") else []
    first, *others = *spellings, *[f"_{word}" for word in (*words, scalar.title())]
    operator(first, LEGACY, f"nd.{first}", aliases=tuple(others), precision=more.get("precision", "widest"))(
        same_shapes
    )
    return Binary(f"nd.{name}", names, LEGACY, function, doc, aliases, **more)


def _predicate(name: str, holds: Callable[[Term, Term], Value], when: str) -> Binary:
    def function(x: Term, y: Term) -> Value:
        return P.cast(holds(x, y), P.common_dtype(*[term for term in (x, y) if isinstance(term, Value)]))

    return _binary(name, name, function, f"1 where `{when}` and 0 elsewhere, in the inputs' dtype.")


def _divide(x: Term, y: Term) -> Value:
    """Integers divide to integers, rounding towards zero."""
    return P.divide(x, y) if is_float(P.common_dtype(x, y)) else P.floor_divide(x - P.fmod(x, y), y)


def _modulo(x: Term, y: Term) -> Value:
    rest = P.remainder(x, y)
    return P.where(P.equal(P.cast(y, rest.dtype), 0), 0, rest)


add = _binary("add", "add plus", P.add, "The elementwise sum.")
subtract = _binary("subtract", "sub minus", P.subtract, "The elementwise difference.", ordered=True)
multiply = _binary("multiply", "mul", P.multiply, "The elementwise product.")
division = _binary("divide", "div", _divide, "The elementwise quotient.", ordered=True, shortcut=P.divide)
modulo = _binary("modulo", "mod", _modulo, "The remainder, with the divisor's sign; 0 for a divisor of 0.", True)
raising = _binary(
    "power", "power", P.power, "The first argument raised to the second, elementwise.", ordered=True, precision="full"
)
maximum = _binary("maximum", "maximum", P.maximum, "The larger of each pair.")
minimum = _binary("minimum", "minimum", P.minimum, "The smaller of each pair.")
hypot = _binary("hypot", "hypot", P.hypot, "`sqrt(lhs ** 2 + rhs ** 2)`, without overflow.")

equal = _predicate("equal", P.equal, "lhs == rhs")
not_equal = _predicate("not_equal", P.not_equal, "lhs != rhs")
lesser = _predicate("lesser", P.less, "lhs < rhs")
lesser_equal = _predicate("lesser_equal", P.less_equal, "lhs <= rhs")
greater = _predicate("greater", lambda x, y: P.less(y, x), "lhs > rhs")
greater_equal = _predicate("greater_equal", lambda x, y: P.less_equal(y, x), "lhs >= rhs")
logical_and = _predicate("logical_and", lambda x, y: P.truth(x) & P.truth(y), "lhs and rhs")
logical_or = _predicate("logical_or", lambda x, y: P.truth(x) | P.truth(y), "lhs or rhs")
logical_xor = _predicate("logical_xor", lambda x, y: P.truth(x) ^ P.truth(y), "bool(lhs) != bool(rhs)")
lesser.mirror(greater)
lesser_equal.mirror(greater_equal)
LEGACY.addition = add.arrays


def divide(lhs: Any, rhs: Any, **kwargs: Any) -> Any:
    """The elementwise quotient. Arrays of integers divide to integers, rounding towards zero."""
    plain = isinstance(lhs, numbers.Real) and isinstance(rhs, numbers.Real)
    return lhs / rhs if plain else division(lhs, rhs, **kwargs)


def power(base: Any, exp: Any, **kwargs: Any) -> Any:
    """`base ** exp`, elementwise."""
    return raising(base, exp, **kwargs)


true_divide = divide
broadcast_add = broadcast_plus = add.arrays
broadcast_sub = broadcast_minus = subtract.arrays
broadcast_mul, broadcast_div, broadcast_mod = multiply.arrays, division.arrays, modulo.arrays
broadcast_power, broadcast_hypot = raising.arrays, hypot.arrays
broadcast_maximum, broadcast_minimum = maximum.arrays, minimum.arrays
broadcast_equal, broadcast_not_equal = equal.arrays, not_equal.arrays
broadcast_lesser, broadcast_lesser_equal = lesser.arrays, lesser_equal.arrays
broadcast_greater, broadcast_greater_equal = greater.arrays, greater_equal.arrays
broadcast_logical_and, broadcast_logical_or = logical_and.arrays, logical_or.arrays
broadcast_logical_xor = logical_xor.arrays
elemwise_add, elemwise_sub = OPERATORS["elemwise_add"], OPERATORS["elemwise_sub"]
elemwise_mul, elemwise_div = OPERATORS["elemwise_mul"], OPERATORS["elemwise_div"]
