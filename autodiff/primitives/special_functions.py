"""The gamma function's family and the inverse error function. SciPy computes them eagerly."""

from __future__ import annotations

import importlib
import math
from typing import Any

import numpy as np

from autodiff.core.dtypes import Data
from autodiff.ir.value import Kind, Primitive, Value
from autodiff.primitives import special_kernels
from autodiff.primitives.promotion import as_float, calls, elementwise, rounded_once
from autodiff.primitives.transcendental import exp, special

_COST = 300  # each calls the C library, lane by lane


def _gammaln_of(x: Data) -> Data:
    """SciPy gives -inf at -inf and overflows on denormals, where C is right."""
    usual = special("gammaln")(np.where(np.isinf(x), np.abs(x), x))
    return np.where(np.abs(x) < np.finfo(np.float64).tiny, -np.log(np.abs(x)), usual)


def _polygamma_of(x: Data, order: int) -> Data:
    if not order:
        return special("digamma")(x)
    scipy_special: Any = importlib.import_module("scipy.special")
    return np.asarray(scipy_special.polygamma(order, x.astype(np.float64)), x.dtype)


def _polygamma_vjp(grad: Value, out: Value, x: Value, order: int) -> list[Value]:
    return [grad * _POLYGAMMA(x, order=order + 1)]


def _erfinv_vjp(grad: Value, out: Value, x: Value) -> list[Value]:
    return [grad * exp(out * out) * (math.sqrt(math.pi) / 2)]


_POLYGAMMA = Primitive(
    "polygamma",
    Kind.ELEMENTWISE,
    _polygamma_of,
    lambda x, order: x.spec,
    _polygamma_vjp,
    special_kernels.polygamma,
    _COST,
)


@rounded_once
def digamma(x: Value) -> Value:
    """The derivative of the logarithm of the gamma function."""
    return _POLYGAMMA(as_float(x), order=0)


gamma = elementwise(
    "gamma", special("gamma"), calls("tgamma"), lambda g, out, x: [g * out * digamma(x)], domain="real", cost=_COST
)
gammaln = elementwise(
    "gammaln", _gammaln_of, calls("lgamma"), lambda g, out, x: [g * digamma(x)], domain="real", cost=_COST
)
erfinv = elementwise("erfinv", special("erfinv"), special_kernels.erfinv, _erfinv_vjp, domain="real", cost=_COST)
