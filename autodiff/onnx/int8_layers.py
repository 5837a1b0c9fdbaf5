"""Quantised layers as ONNX has them: the float operator, between nodes that quantise and dequantise its inputs."""

from __future__ import annotations

from typing import Any

from autodiff import primitives as P
from autodiff.core.dtypes import FLOAT32, UINT8
from autodiff.onnx.calls import call, window_attributes
from autodiff.operators.int8_layers import input_levels, with_nans_of
from autodiff.operators.windows import channels_first, in_layout, window_moves
from autodiff.primitives import Spec, Value


def _weight(weight: Value, scale: Value) -> Value:
    return call("DequantizeLinear", Spec(weight.shape, FLOAT32), weight, P.cast(scale, FLOAT32), axis=0)


def _rounded(x: Value, activations: Any, calibrated: bool, data_range: Value | None, **_: Any) -> Value:
    """`x`, rounded to one set of levels, or to one for each place on its first axis."""
    x = P.cast(x, FLOAT32)
    if activations == "float":
        return x
    scale, zero = input_levels(x, range(1, x.ndim), activations, data_range if calibrated else None)
    if not calibrated:
        scale, zero = (P.reshape(P.broadcast_to(part, scale.shape), x.shape[:1]) for part in (scale, zero))
    byte = call("QuantizeLinear", Spec(x.shape, UINT8), x, scale, zero, axis=0)
    return call("DequantizeLinear", x.spec, byte, scale, zero, axis=0)


def _with_nans(result: Value, x: Value, activations: Any, **_: Any) -> Value:
    """Put back the NaNs that rounding `x` lost. It follows the layer, so that a runtime still fuses that."""
    return result if activations == "float" else with_nans_of(P.cast(x, FLOAT32), range(1, x.ndim), result)


def _bias(bias: Value | None, no_bias: bool, **_: Any) -> Value | None:
    return None if no_bias or bias is None else P.cast(bias, FLOAT32)


def int8_dense(result: Value, data: Value, weight: Value, weight_scale: Value, **a: Any) -> Value:
    """`int8_fully_connected`."""
    rows = P.reshape(data, (-1, weight.shape[1]))
    spec = Spec((rows.shape[0], weight.shape[0]), FLOAT32)
    product = call("Gemm", spec, _rounded(rows, **a), _weight(weight, weight_scale), _bias(**a), transB=1)
    return P.cast(P.reshape(_with_nans(product, rows, **a), result.shape), result.dtype)


def int8_convolution(result: Value, data: Value, weight: Value, weight_scale: Value, layout: Any, **a: Any) -> Value:
    """`int8_convolution`."""
    window = window_attributes(window_moves(a["kernel"], a["stride"], a["pad"], a["dilate"]))
    x = channels_first(data, layout)
    filters = _weight(channels_first(weight, layout), weight_scale)
    spec = Spec(channels_first(result, layout).shape, FLOAT32)
    images = call("Conv", spec, _rounded(x, **a), filters, _bias(**a), group=a["num_group"], **window)
    return P.cast(in_layout(_with_nans(images, x, **a), layout), result.dtype)
