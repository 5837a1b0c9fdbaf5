"""Tests of floats, and functions with a gradient of their own choosing."""

from __future__ import annotations

import math
from typing import Any

from autodiff import primitives as P
from autodiff.core.dtypes import UINT8
from autodiff.engine.array import LEGACY
from autodiff.engine.operator import operator
from autodiff.ndarray import elementwise
from autodiff.primitives import Value

__all__ = ["allclose", "gradientmultiplier", "isfinite", "isinf", "isnan", "quadratic", "round_ste", "sign_ste"]


@operator("_contrib_allclose", LEGACY, weights=lambda a, **_: {"b": a})
def allclose(a: Value, b: Value, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = True) -> Value:
    """1 if `|a - b| <= atol + rtol * |b|` everywhere, else 0, as uint8."""
    a, b = P.widened(a), P.widened(b)
    close = P.equal(a, b) | (P.absolute(a - b) <= atol + rtol * P.absolute(b)) & (P.absolute(b) < math.inf)
    return P.cast(P.reduce_all(close | P.isnan(a) & P.isnan(b) if equal_nan else close), UINT8)


@operator("_contrib_quadratic", LEGACY)
@P.rounded_once
def quadratic(data: Value, a: float = 0, b: float = 0, c: float = 0) -> Value:
    """`a * data**2 + b * data + c`."""
    return (P.as_float(data) * a + b) * data + c


@operator("_contrib_gradientmultiplier", LEGACY)
def gradientmultiplier(data: Value, scalar: float = 1, is_int: bool = True) -> Value:
    """`data`, with its gradient multiplied by `scalar`. `is_int` only records how that was written."""
    return P.with_gradient(data, [data], lambda grad, out, data: [grad * scalar])


def _straight_through(result: Value, data: Value) -> Value:
    return P.with_gradient(result, [data], lambda grad, out, data: [grad])


@operator("_contrib_round_ste", LEGACY)
def round_ste(data: Value) -> Value:
    """`data` rounded, halves away from zero, with the gradient of the identity."""
    return _straight_through(elementwise.round.body(data), data)


@operator("_contrib_sign_ste", LEGACY)
def sign_ste(data: Value) -> Value:
    """The sign of `data`, with the gradient of the identity."""
    return _straight_through(P.sign(data), data)


def isnan(data: Any) -> Any:
    """1 where `data` is NaN, else 0."""
    return data != data


def isinf(data: Any) -> Any:
    """1 where `data` is infinite, else 0."""
    return data.abs() == math.inf


def isfinite(data: Any) -> Any:
    """1 where `data` is neither NaN nor infinite, else 0."""
    return data.abs() < math.inf
