"""NumPy-mode ufuncs."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as onp

from autodiff import primitives as P
from autodiff.core.axes import broadcast_shapes
from autodiff.core.dtypes import BOOL, FLOAT64, INT64, UINT64, floating, is_float, limits
from autodiff.core.errors import ArgumentTypeError
from autodiff.engine.array import NUMPY
from autodiff.engine.elementwise import Binary, Unary, on_number
from autodiff.numpy.declaration import is_complex, np_operator
from autodiff.numpy.ufunc_options import UfuncOptions
from autodiff.primitives import Term, Value
from autodiff.primitives.host_steps import host

__all__ = [
    "abs", "absolute", "acos", "acosh", "add", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh",
    "around", "asin", "asinh", "atan", "atan2", "atanh", "bitwise_and", "bitwise_invert", "bitwise_left_shift",
    "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "cbrt", "ceil", "copysign", "cos", "cosh",
    "deg2rad", "degrees", "divide", "equal", "exp", "expm1", "fabs", "fix", "floor", "floor_divide", "fmax", "fmin",
    "fmod", "gcd", "greater", "greater_equal", "hypot", "invert", "isfinite", "isinf", "isnan", "isneginf", "isposinf",
    "lcm", "ldexp", "less", "less_equal", "log", "log1p", "log2", "log10", "logaddexp", "logical_and", "logical_not",
    "logical_or", "logical_xor", "maximum", "minimum", "mod", "multiply", "negative", "nextafter", "not_equal", "pow",
    "power", "rad2deg", "radians", "reciprocal", "remainder", "rint", "round", "round_", "sign", "sin", "sinh", "sqrt",
    "square", "subtract", "tan", "tanh", "true_divide", "trunc",
]  # fmt: skip

Pairwise = Callable[[Term, Term], Value]


class _UnaryUfunc(Unary):
    """A function of one array, which is called `x` as in NumPy. Of a number it gives a number."""

    @staticmethod
    def _body(function: Callable[[Value], Value]) -> Callable[..., Value]:
        def body(x: Value) -> Value:
            return function(x)

        return body

    def _of_number(self, number: Any) -> Any:
        return on_number(self, number, NUMPY)

    def __call__(self, *args: Any, **options: Any) -> Any:
        if not options:
            return Unary.__call__(self, *args)
        if (asked := UfuncOptions.take(self.title, options)) is None:
            return Unary.__call__(self, *args, **options)
        if len(args) not in (1, 2) or (len(args) == 2 and "out" in options):
            raise ArgumentTypeError(f"{self.title}: with these options, pass the array by position, and out once.")
        out = args[1] if len(args) == 2 else options.pop("out", None)
        return asked.call(functools.partial(self, **options), args[:1], out)


class _BinaryUfunc(Binary):
    """A function of two arrays, whose parameters have NumPy's names."""

    complex_form: Callable[[Any, Any], Any] | None = None  # set by `complex_rules`, for those that have one

    def __call__(self, x1: Any, x2: Any, out: Any = None, *, name: str | None = None, **options: Any) -> Any:
        asked = UfuncOptions.take(self.title, options) if options else None
        if options:
            raise ArgumentTypeError(f"{self.title}: there is no argument {next(iter(options))!r}. Leave it out.")
        if asked is not None:
            return asked.call(functools.partial(self, name=name), (x1, x2), out)
        return super().__call__(x1, x2, out, name=name)

    def _accepts(self, other: object) -> bool:
        return super()._accepts(other) or isinstance(other, complex)

    def _general(self, lhs: Any, rhs: Any, name: str | None = None) -> Any:
        if not (is_complex(lhs) or is_complex(rhs)):
            return super()._general(lhs, rhs, name)
        if self.complex_form is None:
            raise ArgumentTypeError(f"{self.title}: it takes no complex numbers. Use their real, imag or abs.")
        return self.complex_form(lhs, rhs)


def _unary(name: str, function: Callable[[Value], Value], doc: str, **traits: Any) -> Unary:
    return _UnaryUfunc(f"np.{name}", f"_npi_{name}", NUMPY, function, doc, **traits)


def _binary(name: str, function: Pairwise, doc: str, ordered: bool = False, **options: Any) -> _BinaryUfunc:
    names = (f"_npi_{name}", f"_npi_{name}_scalar", f"_npi_r{name}_scalar" if ordered else None)
    return _BinaryUfunc(f"np.{name}", names, NUMPY, function, doc, **options)


def _rounding(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: function(x) if is_float(x.dtype) else x


def _reciprocal(x: Value) -> Value:
    return 1 / x if is_float(x.dtype) else P.where(P.equal(P.absolute(x), 1), x, 0)


def _is_infinite(x: Value) -> Value:
    return P.equal(P.absolute(x), math.inf)


negative = _unary("negative", P.negative, "`-x`, elementwise.")
absolute = abs = fabs = _unary("absolute", P.absolute, "The absolute value of each element.", aliases=("_npi_abs",))
sign = _unary("sign", P.sign, "-1, 0 or 1, by the sign of each element.")
reciprocal = _unary("reciprocal", _reciprocal, "`1 / x`, elementwise; of integers it is truncated.", precision="full")
square = _unary("square", lambda x: x * x, "`x * x`, elementwise.", precision="full")
sqrt = _unary("sqrt", P.sqrt, "The square root of each element.")
cbrt = _unary("cbrt", P.cbrt, "The cube root of each element.")
exp = _unary("exp", P.exp, "The exponential of each element.", precision="full")
expm1 = _unary("expm1", P.expm1, "`exp(x) - 1`, accurate near 0.", precision="full")
log = _unary("log", P.log, "The natural logarithm of each element.", precision="full")
log2 = _unary("log2", P.log2, "The base-2 logarithm of each element.", precision="full")
log10 = _unary("log10", P.log10, "The base-10 logarithm of each element.", precision="full")
log1p = _unary("log1p", P.log1p, "`log(1 + x)`, accurate near 0.", precision="full")

sin = _unary("sin", P.sin, "The sine of each element, in radians.")
cos = _unary("cos", P.cos, "The cosine of each element, in radians.")
tan = _unary("tan", P.tan, "The tangent of each element, in radians.", precision="full")
sinh = _unary("sinh", P.sinh, "The hyperbolic sine of each element.", precision="full")
cosh = _unary("cosh", P.cosh, "The hyperbolic cosine of each element.", precision="full")
tanh = _unary("tanh", P.tanh, "The hyperbolic tangent of each element.")
arcsin = asin = _unary("arcsin", P.arcsin, "The inverse sine of each element.", precision="full")
arccos = acos = _unary("arccos", P.arccos, "The inverse cosine of each element.", precision="full")
arctan = atan = _unary("arctan", P.arctan, "The inverse tangent of each element.")
arcsinh = asinh = _unary("arcsinh", P.arcsinh, "The inverse hyperbolic sine of each element.")
arccosh = acosh = _unary("arccosh", P.arccosh, "The inverse hyperbolic cosine of each element.")
arctanh = atanh = _unary("arctanh", P.arctanh, "The inverse hyperbolic tangent of each element.", precision="full")
degrees = rad2deg = _unary("degrees", lambda x: P.as_float(x) * (180 / math.pi), "Radians as degrees.")
radians = deg2rad = _unary("radians", lambda x: P.as_float(x) * (math.pi / 180), "Degrees as radians.")

floor = _unary("floor", _rounding(P.floor), "Each element rounded down.")
ceil = _unary("ceil", _rounding(P.ceil), "Each element rounded up.")
trunc = _unary("trunc", _rounding(P.trunc), "Each element rounded towards zero.")
fix = _unary("fix", P.trunc, "Each element rounded towards zero, as a float.")
rint = _unary("rint", P.rint, "Each element rounded to the nearest whole float; halves go to the even one.")

isnan = _unary("isnan", P.isnan, "Where `x` is NaN.")
isinf = _unary("isinf", _is_infinite, "Where `x` is infinite.")
isposinf = _unary("isposinf", lambda x: P.equal(x, math.inf), "Where `x` is plus infinity.")
isneginf = _unary("isneginf", lambda x: P.equal(x, -math.inf), "Where `x` is minus infinity.")
isfinite = _unary("isfinite", lambda x: P.absolute(x) < math.inf, "Where `x` is neither infinite nor NaN.")
logical_not = _unary("logical_not", lambda x: ~P.truth(x), "Where `x` is zero.")
invert = bitwise_not = bitwise_invert = _unary("bitwise_not", P.invert, "`~x`, for integers and bool.")


@np_operator("x decimals out")
def around(x: Value, decimals: int = 0) -> Value:
    """Each element rounded to `decimals` places, which may be negative; halves go to the even digit."""
    if not is_float(x.dtype) and decimals >= 0:
        return x
    wide = P.precise(x)
    scale = 10.0 ** min(max(decimals, -decimals), int(math.log10(onp.finfo(wide.dtype).max)))
    if decimals <= 0:
        return P.cast(P.rint(wide / scale) * scale, x.dtype)
    return P.cast(P.where(_is_infinite(wide * scale), wide, P.rint(wide * scale) / scale), x.dtype)


round = round_ = around


def _as_reals(x: Term, y: Term) -> list[Value]:
    dtype = floating(P.common_dtype(*[term for term in (x, y) if isinstance(term, Value)]))
    return [P.cast(x, dtype), P.cast(y, dtype)]


@P.rounded_once
def _logaddexp(x: Term, y: Term) -> Value:
    x, y = _as_reals(x, y)
    larger, smaller = P.maximum(x, y), P.minimum(y, x)  # in this order, a tie picks each once
    return larger + P.softplus(P.where(_is_infinite(larger), -math.inf, smaller - larger))


def _ldexp(x: Term, y: Term) -> Value:
    return P.cast(P.cast(x, FLOAT64) * P.power(2.0, P.cast(y, FLOAT64)), _as_reals(x, y)[0].dtype)


_NEXT_FLOAT = host("nextafter", onp.nextafter, lambda x, y: x.spec, lambda grad, out, x, y: [grad, None])


def _nextafter(x: Term, y: Term) -> Value:
    reals = _as_reals(x, y)
    shape = broadcast_shapes(*[real.shape for real in reals])
    return _NEXT_FLOAT(*[P.broadcast_to(real, shape) for real in reals])


def _ignoring_nan(prefers_first: Pairwise) -> Pairwise:
    return lambda x, y: P.where(prefers_first(x, y) | P.not_equal(y, y), x, y)


add = _binary("add", P.add, "The elementwise sum.")
subtract = _binary("subtract", P.subtract, "The elementwise difference.", ordered=True)
multiply = _binary("multiply", P.multiply, "The elementwise product.")
true_divide = divide = _binary("true_divide", P.divide, "The elementwise quotient; of integers it is float32.", True)
floor_divide = _binary("floor_divide", P.floor_divide, "The elementwise quotient, rounded down.", ordered=True)
mod = remainder = _binary("mod", P.remainder, "The elementwise remainder, with the sign of the divisor.", True)
fmod = _binary("fmod", P.fmod, "The elementwise remainder, with the sign of the dividend.", ordered=True)
power = pow = _binary(
    "power", P.power, "The first argument raised to the second, elementwise.", ordered=True, precision="full"
)
maximum = _binary("maximum", P.maximum, "The larger of each pair; NaN wins.")
minimum = _binary("minimum", P.minimum, "The smaller of each pair; NaN wins.")
fmax = _binary("fmax", _ignoring_nan(lambda x, y: P.less_equal(y, x)), "The larger of each pair; NaN loses.")
fmin = _binary("fmin", _ignoring_nan(P.less_equal), "The smaller of each pair; NaN loses.")
copysign = _binary("copysign", P.copysign, "The first argument with the sign of the second.", ordered=True)
hypot = _binary("hypot", P.hypot, "`sqrt(x**2 + y**2)`, without overflow.")
arctan2 = atan2 = _binary("arctan2", P.arctan2, "The angle of the point (x, y), given y first.", ordered=True)
logaddexp = _binary("logaddexp", _logaddexp, "`log(exp(x) + exp(y))`, without overflow.", precision="full")
ldexp = _binary("ldexp", _ldexp, "`x * 2**y`, elementwise.", ordered=True, precision="full")
nextafter = _binary("nextafter", _nextafter, "The float next to the first argument, towards the second.", ordered=True)
NUMPY.addition = add.arrays

gcd = _binary("gcd", P.gcd, "The greatest common divisor of each pair.")
lcm = _binary("lcm", P.lcm, "The least common multiple of each pair.")

bitwise_and = _binary("bitwise_and", P.bitwise_and, "`&`, for integers and bool.")
bitwise_or = _binary("bitwise_or", P.bitwise_or, "`|`, for integers and bool.")
bitwise_xor = _binary("bitwise_xor", P.bitwise_xor, "`^`, for integers and bool.")
bitwise_left_shift = _binary("bitwise_left_shift", P.left_shift, "`<<`, for integers.", ordered=True)
bitwise_right_shift = _binary("bitwise_right_shift", P.right_shift, "`>>`, for integers.", ordered=True)
logical_and = _binary("logical_and", lambda x, y: P.truth(x) & P.truth(y), "Where neither is zero.")
logical_or = _binary("logical_or", lambda x, y: P.truth(x) | P.truth(y), "Where either is not zero.")
logical_xor = _binary("logical_xor", lambda x, y: P.truth(x) ^ P.truth(y), "Where just one is not zero.")


def _exact(compare: Pairwise) -> Pairwise:
    """`compare`, made right for integers that no one dtype holds."""

    def exact(x: Any, y: Term) -> Value:
        if isinstance(y, int) and not is_float(x.dtype):
            low, high = limits(INT64 if x.dtype == BOOL else x.dtype)
            if not low <= y <= high:
                return P.broadcast_to(compare(0, 1 if y > high else -1), x.shape)
        elif isinstance(y, Value) and {x.dtype.kind, y.dtype.kind} == {"i", "u"} and UINT64 in (x.dtype, y.dtype):
            below = compare(P.cast(x < 0, INT64) * -1, P.cast(y < 0, INT64) * -1)
            return P.where((x < 0) | (y < 0), below, compare(P.cast(x, UINT64), P.cast(y, UINT64)))
        return compare(x, y)

    return exact


equal = _binary("equal", _exact(P.equal), "`==`, elementwise.", shortcut=P.equal)
not_equal = _binary("not_equal", _exact(P.not_equal), "`!=`, elementwise.")
less = _binary("less", _exact(P.less), "`<`, elementwise.", shortcut=P.less)
less_equal = _binary("less_equal", _exact(P.less_equal), "`<=`, elementwise.", shortcut=P.less_equal)
greater = _binary("greater", _exact(lambda x, y: P.less(y, x)), "`>`, elementwise.")
greater_equal = _binary("greater_equal", _exact(lambda x, y: P.less_equal(y, x)), "`>=`, elementwise.")
less.mirror(greater)
less_equal.mirror(greater_equal)
