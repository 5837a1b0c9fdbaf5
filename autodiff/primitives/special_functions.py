"""The gamma function's family and the inverse error function. SciPy computes them eagerly."""

from __future__ import annotations

import importlib
import math
from typing import Any

import numpy as np

from autodiff.core.dtypes import Data
from autodiff.primitives.promotion import calls, elementwise
from autodiff.primitives.transcendental import exp, special
from autodiff.primitives.value import Value

_COST = 300  # the C library computes them lane by lane


def _gammaln_of(x: Data) -> Data:
    """SciPy gives -inf at -inf and overflows on denormals, where C is right."""
    usual = special("gammaln")(np.where(np.isinf(x), np.abs(x), x))
    return np.where(np.abs(x) < np.finfo(np.float64).tiny, -np.log(np.abs(x)), usual)


def _polygamma_of(x: Data, order: Data) -> Data:
    scipy_special: Any = importlib.import_module("scipy.special")
    return np.asarray(scipy_special.polygamma(order.astype(np.int64), x.astype(np.float64)), x.dtype)


def _polygamma_vjp(grad: Value, out: Value, x: Value, order: Value) -> list[Value | None]:
    return [grad * _polygamma(x, order + 1), None]


def _erfinv_vjp(grad: Value, out: Value, x: Value) -> list[Value]:
    return [grad * exp(out * out) * (math.sqrt(math.pi) / 2)]


_polygamma = elementwise("polygamma", _polygamma_of, None, _polygamma_vjp, domain="real")
digamma = elementwise("digamma", special("digamma"), None, lambda g, out, x: [g * _polygamma(x, 1)], domain="real")
gamma = elementwise(
    "gamma", special("gamma"), calls("tgamma"), lambda g, out, x: [g * out * digamma(x)], domain="real", cost=_COST
)
gammaln = elementwise(
    "gammaln", _gammaln_of, calls("lgamma"), lambda g, out, x: [g * digamma(x)], domain="real", cost=_COST
)
erfinv = elementwise("erfinv", special("erfinv"), None, _erfinv_vjp, domain="real")
