"""Kernel forms of the special functions that C's maths library lacks. Each computes in float64."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from numpy.polynomial import Polynomial

from autodiff.core.dtypes import FLOAT64

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)  # B(2), B(4), ...
_SHIFT = 10  # this far past the order, those terms give the asymptotic series to 1e-16
_WINITZKI = 0.147  # the constant of his closed form for erf, whose inverse is good to 2e-3


def _horner(x: Any, coefficients: Iterable[float]) -> Any:
    *lower, total = map(float, coefficients)
    for coefficient in reversed(lower):
        total = x * total + coefficient
    return total


def _power(x: Any, exponent: int) -> Any:
    return math.prod([x] * (exponent - 1), start=x)


def _polygamma_of_positive(x: Any, order: int) -> Any:
    """Step up by the recurrence to where the asymptotic series holds."""
    steps = _SHIFT + order
    skipped = sum(_power(1 / (x + step), order + 1) for step in reversed(range(steps)))
    far, inverse = x + steps, 1 / (x + steps)
    terms = [b * math.factorial(2 * k + order - 1) / math.factorial(2 * k) for k, b in enumerate(_BERNOULLI, 1)]
    series = inverse * (math.factorial(order) / 2 + inverse * _horner(inverse * inverse, terms))
    leading = _power(inverse, order) * (series + math.factorial(order - 1)) if order else series - far.call("log")
    return (leading + skipped * math.factorial(order)) * (-1) ** (order + 1)


def _cotangent_derivative(x: Any, order: int) -> Any:
    """That derivative of `pi * cot(pi * x)`, for x from -1/2 to 1/2. It is a polynomial in the cotangent."""
    polynomial = Polynomial([0, math.pi])
    for _ in range(order):
        polynomial = polynomial.deriv() * Polynomial([-math.pi, 0, -math.pi])
    cotangent = abs(x).equals(0.5).select(0, 1 / (x * math.pi).call("tan"))
    square = cotangent * cotangent  # every other coefficient is 0, and would turn an infinity into NaN
    return _horner(square, polynomial.coef[::2]) if order % 2 else cotangent * _horner(square, polynomial.coef[1::2])


def polygamma(given: Any, order: int) -> Any:
    """That derivative of the digamma function, with SciPy's values at the poles."""
    x = given.cast(FLOAT64)
    negative = x < 0
    direct = _polygamma_of_positive(negative.select(1 - x, x), order)
    reflected = direct * (-1) ** order - _cotangent_derivative(negative.select(x - x.call("rint"), 0), order)
    result = negative.select(reflected, direct)
    pole = (x <= 0 if order else negative) & x.equals(x.call("rint"))
    return pole.select((-1) ** (order + 1) * math.inf if order else math.nan, result).cast(given.dtype)


def erfinv(given: Any) -> Any:
    """The inverse error function: a closed form that is nearly right, then Halley's method."""
    x = given.cast(FLOAT64)
    size = abs(x)
    depth = abs((-size).call("log1p") + size.call("log1p"))
    middle = 2 / (math.pi * _WINITZKI) - depth / 2
    y = (depth / _WINITZKI / ((middle * middle + depth / _WINITZKI).call("sqrt") + middle)).call("sqrt")
    for _ in range(3 if given.dtype == FLOAT64 else 2):
        excess = (size < 0.5).select(y.call("erf") - size, (1 - size) - y.call("erfc"))  # erf rounds to 1 in the tail
        step = excess * (y * y).call("exp") * (math.sqrt(math.pi) / 2)
        y = y - step / (1 + y * step)
    return size.equals(1).select(math.inf, y).call("copysign", x).cast(given.dtype)
