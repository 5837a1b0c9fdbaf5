"""Activations and norms that came into use after MXNet's."""

from __future__ import annotations

import math
from typing import Literal

from autodiff import primitives as P
from autodiff.core.axes import normalize_axes, normalize_axis
from autodiff.core.dtypes import floating
from autodiff.core.errors import ArgumentError
from autodiff.engine.array import NUMPY
from autodiff.engine.attributes import Ints
from autodiff.engine.operator import operator
from autodiff.primitives import Value
from autodiff.primitives.transcendental import _gated

__all__ = ["gelu", "logsumexp", "rms_norm", "silu", "softplus"]


def _tanh_gate(x: Value) -> Value:
    """`(1 + tanh(u)) / 2`, as `sigmoid(2u)`, which does not cancel where `x` is negative."""
    return P.sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))


@operator("_npx_gelu", NUMPY, heavy=True)
@P.rounded_once
def gelu(data: Value, approximation: Literal["erf", "tanh"] = "erf") -> Value:
    """`data` times its standard normal distribution function: exact with "erf", or GPT-2's form with "tanh"."""
    return P.gelu(data) if approximation == "erf" else _gated(data, _tanh_gate)


@operator("_npx_silu", NUMPY, heavy=True)
@P.rounded_once
def silu(data: Value) -> Value:
    """`data * sigmoid(data)`."""
    return _gated(data, P.sigmoid)


@operator("_npx_softplus", NUMPY, heavy=True, precision="full")
def softplus(data: Value) -> Value:
    """`log(1 + exp(data))`, without overflow."""
    return P.softplus(data)


@operator("_npx_logsumexp", NUMPY, heavy=True, precision="full")
def logsumexp(data: Value, axis: Ints | None = None, keepdims: bool = False) -> Value:
    """`log(sum(exp(data)))` over `axis`, without overflow. A line that is all -inf gives -inf, and no gradient."""
    axes = normalize_axes(axis, data.ndim)
    wide = P.widened(data)
    peak = P.stop_gradient(P.reduce_max(wide, axes, keepdims=True)) if data.size else P.cast(0, wide.dtype)
    shift = P.where(P.absolute(peak) < math.inf, peak, 0)
    total = P.reduce_sum(P.exp(wide - shift), axes, keepdims=True)
    is_empty = P.equal(total, 0)
    result = P.where(is_empty, -math.inf, P.log(P.where(is_empty, 1, total)) + shift)
    return P.cast(result if keepdims else P.squeeze(result, axes), floating(data.dtype))


@operator(
    "_npx_rms_norm",
    NUMPY,
    weights=lambda data, axis, **_: {"gamma": (data[normalize_axis(axis, len(data))],)},
    heavy=True,
    precision="full",
)
def rms_norm(data: Value, gamma: Value, axis: int = -1, eps: float = 1e-6) -> Value:
    """`data / sqrt(mean(data**2) + eps) * gamma`, for each line along `axis`."""
    if not eps >= 0:
        raise ArgumentError(f"eps must be at least 0, got {eps}.")
    axis = normalize_axis(axis, data.ndim)
    wide = P.widened(data)
    scale = 1 / P.sqrt(P.reduce_mean(wide * wide, axis, keepdims=True) + eps)
    return P.cast(wide * scale * P.along(gamma, axis, data.ndim), floating(P.common_dtype(data, gamma)))
