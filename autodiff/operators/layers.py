"""The operators behind dense layers, activations, dropout and embeddings."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal

from autodiff import primitives as P
from autodiff.core.axes import normalize_axes
from autodiff.core.dtypes import FLOAT32, Shape
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import DataType, Ints
from autodiff.engine.operator import operator
from autodiff.engine.signature import Key, Training
from autodiff.primitives import Value
from autodiff.primitives.row_gradients import take_rows

__all__ = ["Activation", "Dropout", "Embedding", "FullyConnected", "LeakyReLU", "smooth_l1"]

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "relu": P.relu,
    "sigmoid": P.sigmoid,
    "tanh": P.tanh,
    "softrelu": P.softplus,
    "softsign": P.softsign,
    "log_sigmoid": P.log_sigmoid,
    "mish": P.mish,
}


def dense_shapes(data: Shape, num_hidden: int, flatten: bool, **_: Any) -> dict[str, Shape]:
    """The shapes of the weight and the bias that this data and these attributes call for."""
    if not data:
        raise ShapeError("data has no axes. Give it the shape (batch, features).")
    return {"weight": (num_hidden, math.prod(data[1:]) if flatten else data[-1]), "bias": (num_hidden,)}


@operator(
    "FullyConnected",
    LEGACY,
    weights=dense_shapes,
    optional_inputs=lambda no_bias, **_: [] if no_bias else ["bias"],
    heavy=True,
    precision="low",
)
def FullyConnected(
    data: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    num_hidden: int,
    no_bias: bool = False,
    flatten: bool = True,
) -> Value:
    """`data @ weight.T + bias`, over all axes but the first, or over the last one without `flatten`."""
    product = P.linear(P.reshape(data, (data.shape[0], weight.shape[1])) if flatten else data, weight)
    return product if no_bias or bias is None else product + bias


@operator("Activation", LEGACY, heavy=True, precision={"act_type": ("softrelu",)})
def Activation(
    data: Value, act_type: Literal["relu", "sigmoid", "tanh", "softrelu", "softsign", "log_sigmoid", "mish"] = "relu"
) -> Value:
    """An elementwise activation function, by name."""
    return _ACTIVATIONS[act_type](data)


def _channel_axis(shape: Shape) -> int:
    return min(len(shape) - 1, 1)


@operator(
    "LeakyReLU",
    LEGACY,
    weights=lambda data, **_: {"gamma": (data[_channel_axis(data)] if data else 1,)},
    flexible=("gamma",),
    optional_inputs=lambda act_type, **_: ["gamma"] if act_type == "prelu" else [],
    heavy=True,
    precision={"act_type": ("elu", "selu")},
)
@P.rounded_once
def LeakyReLU(
    data: Value,
    gamma: Value | None = None,
    act_type: Literal["leaky", "prelu", "rrelu", "elu", "selu", "gelu"] = "leaky",
    slope: float = 0.25,
    lower_bound: float = 0.125,
    upper_bound: float = 0.334,
    *,
    training: Training,
    key: Key,
) -> Value:
    """Activations that let negative inputs through.

    "leaky" scales them by `slope`, "prelu" by `gamma`, which has one slope or one for each channel on
    axis 1, and "rrelu" by a random slope in training and the bounds' mean otherwise. A `gamma` of
    several axes broadcasts against the first axes of `data`.
    """
    data = P.as_float(data)
    if act_type == "gelu":
        return P.gelu(data)
    if act_type in ("elu", "selu"):
        bent = P.where(data > 0, data, P.expm1(P.minimum(data, 0)) * (slope if act_type == "elu" else _SELU_ALPHA))
        return bent if act_type == "elu" else bent * _SELU_SCALE
    gain: P.Term = slope
    if act_type == "rrelu":
        share = P.random_uniform(key, data.shape, data.dtype) if training else 0.5
        gain = lower_bound + (upper_bound - lower_bound) * share
    elif act_type == "prelu" and gamma is not None:
        below = P.where(data > 0, 0, data)  # so that an infinite input leaves the slope's gradient alone
        return P.where(data > 0, data, below * _slopes(gamma, data.shape))
    return P.where(data > 0, data, data * gain)


def _slopes(gamma: Value, shape: Shape) -> Value:
    if gamma.size == 1:
        return P.reshape(gamma, ())
    if gamma.ndim == 1 and shape and gamma.size == shape[_channel_axis(shape)]:
        return P.along(gamma, _channel_axis(shape), len(shape))
    if 1 < gamma.ndim <= len(shape) and all(size in (1, full) for size, full in zip(gamma.shape, shape, strict=False)):
        return P.expand_dims(gamma, range(gamma.ndim, len(shape)))
    raise ShapeError(
        f"gamma of shape {gamma.shape} does not fit data of shape {shape}. "
        "Give one slope, or one for each channel on axis 1."
    )


@operator("Dropout", LEGACY, heavy=True)
def Dropout(
    data: Value,
    p: float = 0.5,
    mode: Literal["training", "always"] = "training",
    axes: Ints = (),
    cudnn_off: bool | None = False,
    *,
    training: Training,
    key: Key,
) -> Value:
    """In training, zero each element with probability `p` and scale the rest up; `axes` share one mask."""
    return dropped(data, p, key, training or mode == "always", axes)


def dropped(data: Value, p: float, key: Value, active: bool, axes: Shape = ()) -> Value:
    """`data` after dropout, if that is `active`."""
    if not 0 <= p <= 1:
        raise ArgumentError(f"p must be between 0 and 1, got {p}.")
    shared = normalize_axes(axes, data.ndim)
    if p == 0 or not active:
        return data
    shape = tuple(1 if axis in shared else size for axis, size in enumerate(data.shape))
    return P.where(P.random_uniform(key, shape, FLOAT32) >= p, P.as_float(data) * (1 / (1 - p) if p < 1 else 0), 0)


@operator(
    "Embedding",
    LEGACY,
    weights=lambda data, input_dim, output_dim, **_: {"weight": (input_dim, output_dim)},
    heavy=True,
)
def Embedding(
    data: Value, weight: Value, input_dim: int, output_dim: int, dtype: DataType = FLOAT32, sparse_grad: bool = False
) -> Value:
    """The row of `weight` for each index in `data`, in the dtype of `weight`; `dtype` is the one to create it with.

    With `sparse_grad` the gradient of `weight` is computed as just the rows that were looked up.
    """
    rows = lookup_rows.body(data, input_dim)
    return take_rows(weight, rows) if sparse_grad else P.take(weight, rows, 0)


@operator("_lookup_rows", LEGACY, "nd.Embedding", registered=False)
def lookup_rows(data: Value, size: int) -> Value:
    """The rows of a table that `data` names, as checked integers."""
    return P.as_index(data, size, negative=False)


@operator("smooth_l1", LEGACY, precision="full")
@P.rounded_once
def smooth_l1(data: Value, scalar: float = 1) -> Value:
    """`(scalar * data)**2 / 2` near 0, continued with slope 1 past `1 / scalar**2`."""
    if not scalar:
        raise ArgumentError("scalar is 0, which leaves no linear part. Use a positive number.")
    size, knee = P.absolute(P.as_float(data)), 1 / scalar**2
    near = P.where(size > knee, 0, P.as_float(data))  # an infinite error would give the square a slope of 0 * inf
    return P.where(size > knee, size - knee / 2, near * (near * (0.5 / knee)))
