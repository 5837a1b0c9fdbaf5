"""Dense layers and convolutions with int8 weights, whose inputs may be rounded to bytes too.

A weight stands for itself times the scale of its output channel, and an input's byte for `(byte - zero) * scale`.
The bytes are multiplied as floats, which hold them exactly; a back end sees the casts, and uses integer instructions.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias

from autodiff import primitives as P
from autodiff.core.dtypes import FLOAT32, INT8, UINT8, Shape, is_float
from autodiff.core.errors import ArgumentError, ArgumentTypeError, AutogradError
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import Ints
from autodiff.engine.operator import operator
from autodiff.operators.convolution import bias_input, biased, filter_shapes
from autodiff.operators.layers import dense_shapes
from autodiff.operators.windows import Layout, channels_first, in_layout, window_moves
from autodiff.primitives import Value

__all__ = ["int8_convolution", "int8_fully_connected"]

# What inputs become: 255 levels round zero, 256 levels from the lowest to the highest, or nothing.
Activations: TypeAlias = Literal["int8", "uint8", "float"]

_LEAST_SCALE = 2.0**-126  # for inputs that are all zero


class Levels(NamedTuple):
    """The numbers that bytes stand for: `(byte - zero) * scale`."""

    scale: Value
    zero: Value  # uint8


def input_levels(x: Value, axes: Iterable[int], activations: Activations, data_range: Value | None) -> Levels:
    """The levels for a calibrated range, or else for the extremes of `x` over `axes`. Zero is always one of them."""
    if data_range is None:
        low, high = (extreme(x, tuple(axes), keepdims=True) for extreme in (P.reduce_min, P.reduce_max))
    else:
        low, high = (P.reshape(P.slice_axis(P.cast(data_range, FLOAT32), 0, at, at + 1), ()) for at in (0, 1))
    if activations == "int8":
        return Levels(P.maximum(P.maximum(-low, high) / 127, _LEAST_SCALE), P.constant(128, UINT8))
    low, high = P.minimum(low, 0), P.maximum(high, 0)
    scale = P.maximum(high / 255 - low / 255, _LEAST_SCALE)
    return Levels(scale, P.cast(P.rint(-low / scale), UINT8))


def _rounded(x: Value, levels: Levels) -> Value:
    """The byte of each element, as a float. What lies beyond the levels gets the nearest."""
    byte = P.clip(P.rint(x / levels.scale) + P.cast(levels.zero, FLOAT32), 0, 255)
    return P.cast(P.cast(byte, UINT8), FLOAT32)


def with_nans_of(x: Value, axes: Iterable[int], value: Value) -> Value:
    """`value`, but NaN for each row or image of `x` that holds one, since no byte stands for that."""
    return P.where(P.reduce_any(P.not_equal(x, x), tuple(axes), keepdims=True), math.nan, value)


def _check(data: Value, weight: Value, activations: Activations, calibrated: bool) -> None:
    if weight.dtype != INT8 or not is_float(data.dtype):
        raise ArgumentTypeError(
            f"needs float data and an int8 weight, got {data.dtype} and {weight.dtype}. "
            "Make the layer with contrib.quantization, and do not cast its weight."
        )
    if calibrated and activations == "float":
        raise ArgumentError("activations='float' are not rounded, so they have no range. Leave calibrated out.")


def _refuse_gradient(*_: Value) -> NoReturn:
    raise AutogradError(
        "a quantised layer has no gradient. Call it outside autograd.record(), or train the float network and "
        "quantise it afterwards."
    )


def _finished(result: Value, data: Value, *others: Value | None) -> Value:
    inputs = [x for x in (data, *others) if x is not None]
    return P.with_gradient(P.cast(result, data.dtype), inputs, _refuse_gradient)


def _with_scales(shapes: dict[str, Shape]) -> dict[str, Shape]:
    return shapes | {"weight_scale": shapes["bias"], "data_range": (2,)}


def _optional_inputs(no_bias: bool, calibrated: bool, **_: Any) -> list[str]:
    return bias_input(no_bias) + ["data_range"] * calibrated


@operator(
    "_contrib_int8_fully_connected",
    LEGACY,
    "nd.contrib.int8_fully_connected",
    weights=lambda data, **attrs: _with_scales(dense_shapes(data, **attrs)),
    optional_inputs=_optional_inputs,
    heavy=True,
)
def int8_fully_connected(
    data: Value,
    weight: Value,
    weight_scale: Value,
    bias: Value | None = None,
    data_range: Value | None = None,
    *,
    num_hidden: int,
    no_bias: bool = False,
    flatten: bool = True,
    activations: Activations = "uint8",
    calibrated: bool = False,
) -> Value:
    """`FullyConnected` with the weight `weight * weight_scale[:, None]`. It has no gradient.

    Unless `activations` is "float", `data` is first rounded to bytes: if `calibrated` for the lowest and the highest
    value in `data_range`, and otherwise for those of each row.
    """
    _check(data, weight, activations, calibrated)
    x = P.cast(P.reshape(data, (data.shape[0], weight.shape[1])) if flatten else data, FLOAT32)
    matrix, scale = P.cast(weight, FLOAT32), P.cast(weight_scale, FLOAT32)
    if activations == "float":
        product = P.linear(x, matrix) * scale
    else:
        levels = input_levels(x, [-1], activations, data_range if calibrated else None)
        excess = P.cast(levels.zero, FLOAT32) * P.reduce_sum(matrix, 1)
        unit = with_nans_of(x, [-1], levels.scale) if calibrated else levels.scale
        product = (P.linear(_rounded(x, levels), matrix) - excess) * (unit * scale)
    return _finished(product if no_bias or bias is None else product + bias, data, weight_scale, bias, data_range)


@operator(
    "_contrib_int8_convolution",
    LEGACY,
    "nd.contrib.int8_convolution",
    weights=lambda data, **attrs: _with_scales(filter_shapes(data, transposed=False, **attrs)),
    optional_inputs=_optional_inputs,
    heavy=True,
)
def int8_convolution(
    data: Value,
    weight: Value,
    weight_scale: Value,
    bias: Value | None = None,
    data_range: Value | None = None,
    *,
    kernel: Ints,
    stride: Ints = (),
    dilate: Ints = (),
    pad: Ints = (),
    num_filter: int,
    num_group: int = 1,
    no_bias: bool = False,
    layout: Layout | None = None,
    activations: Activations = "uint8",
    calibrated: bool = False,
) -> Value:
    """`Convolution` with each filter of `weight` times its `weight_scale`. It has no gradient.

    Unless `activations` is "float", `data` is first rounded to bytes: if `calibrated` for the lowest and the highest
    value in `data_range`, and otherwise for those of each image.
    """
    _check(data, weight, activations, calibrated)
    moves = window_moves(kernel, stride, pad, dilate)
    x, filters = (P.cast(channels_first(array, layout), FLOAT32) for array in (data, weight))
    scale = P.along(P.cast(weight_scale, FLOAT32), 1, x.ndim)
    if activations == "float":
        images = P.convolve(x, filters, moves, num_group) * scale
    else:
        levels = input_levels(x, range(1, x.ndim), activations, data_range if calibrated else None)
        zero = P.cast(levels.zero, FLOAT32)
        padded = P.padded(_rounded(x, levels), moves, zero)
        excess = zero * P.along(P.reduce_sum(filters, range(1, x.ndim)), 1, x.ndim)
        sums = P.convolve(padded, filters, [move.unpadded() for move in moves], num_group)
        unit = with_nans_of(x, range(1, x.ndim), levels.scale) if calibrated else levels.scale
        images = (sums - excess) * (unit * scale)
    return _finished(in_layout(biased(images, bias, no_bias), layout), data, weight_scale, bias, data_range)
