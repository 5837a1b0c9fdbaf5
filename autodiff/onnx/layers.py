"""The layers that ONNX has operators of its own for, on which runtimes are fast.

Each function gets the `result` of the layer's usual body, and its arguments by name. It gives the same value through
ONNX's operator, or None where that cannot express the call, and then the body's primitives are translated.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

from autodiff import ndarray as nd
from autodiff import primitives as P
from autodiff.core.axes import normalize_axis
from autodiff.core.dtypes import FLOAT32
from autodiff.engine.operator import Operator
from autodiff.onnx.calls import call, window_attributes
from autodiff.onnx.int8_layers import int8_convolution, int8_dense
from autodiff.onnx.recurrent import recurrent_layers
from autodiff.operators.pooling import pooling_moves
from autodiff.operators.windows import is_channels_last, window_moves
from autodiff.primitives import Value


def _dense(result: Value, data: Value, weight: Value, bias: Any, no_bias: bool, flatten: bool, **_: Any) -> Value:
    bias = None if no_bias else bias
    if flatten or data.ndim == 2:
        return call("Gemm", result.spec, P.reshape(data, (data.shape[0], weight.shape[1])), weight, bias, transB=1)
    product = call("MatMul", result.spec, data, P.transpose(weight))
    return product if bias is None else product + bias


def _convolution(result: Value, data: Value, weight: Value, bias: Any, layout: Any, **a: Any) -> Value | None:
    if is_channels_last(layout):
        return None
    window = window_attributes(window_moves(a["kernel"], a["stride"], a["pad"], a["dilate"]))
    return call("Conv", result.spec, data, weight, None if a["no_bias"] else bias, group=a["num_group"], **window)


def _pooling(result: Value, data: Value, pool_type: str, global_pool: bool, layout: Any, **a: Any) -> Value | None:
    op = {"max": "MaxPool", "avg": "AveragePool"}.get(pool_type)
    if op is None or is_channels_last(layout) or data.ndim > 5:
        return None
    if global_pool:
        return call(f"Global{op}", result.spec, data)
    moves = pooling_moves(data.shape[2:], a["kernel"], a["stride"], a["pad"], False, a["pooling_convention"])
    if any(max(move.before, move.after) >= move.size for move in moves):
        return None
    if pool_type == "max":
        return call(op, result.spec, data, **window_attributes(moves))
    counts_padding = a["count_include_pad"] is not False and any(move.before for move in moves)
    if counts_padding and any(move.before != move.after for move in moves):  # ONNX counts all of it or none
        return None
    return call(op, result.spec, data, count_include_pad=int(counts_padding), **window_attributes(moves))


def _batch_norm(result: list[Value], data: Value, gamma: Value, beta: Value, **a: Any) -> list[Value] | None:
    if a["training"] or a["output_mean_var"] or normalize_axis(a["axis"], data.ndim) != 1:
        return None
    gamma = P.constant([1] * gamma.size, gamma.dtype) if a["fix_gamma"] else gamma
    statistics = [a["moving_mean"], a["moving_var"]]
    return [call("BatchNormalization", data.spec, data, gamma, beta, *statistics, epsilon=float(a["eps"])), *statistics]


def _layer_norm(result: Any, data: Value, gamma: Value, beta: Value, axis: int, eps: float, **a: Any) -> Value | None:
    if a["output_mean_var"] or normalize_axis(axis, data.ndim) != data.ndim - 1:
        return None
    return call("LayerNormalization", result.spec, data, gamma, beta, epsilon=float(eps))


def _instance_norm(result: Value, data: Value, gamma: Value, beta: Value, eps: float) -> Value:
    return call("InstanceNormalization", result.spec, data, gamma, beta, epsilon=float(eps))


def _local_response(result: Value, data: Value, alpha: float, beta: float, knorm: float, nsize: int) -> Value | None:
    if data.ndim != 4 or min(alpha, beta) <= 0:
        return None
    return call("LRN", result.spec, data, alpha=float(alpha), beta=float(beta), bias=float(knorm), size=nsize)


def _leaky(result: Value, data: Value, gamma: Any, act_type: str, slope: float, **_: Any) -> Value | None:
    if act_type in ("leaky", "elu"):
        return call("Elu" if act_type == "elu" else "LeakyRelu", result.spec, data, alpha=float(slope))
    if act_type in ("selu", "gelu"):
        return call(act_type.capitalize(), result.spec, data)
    if act_type == "prelu" and gamma.ndim == 1 and data.ndim > 1:
        return call("PRelu", result.spec, data, P.along(gamma, 0, data.ndim - 1))
    return None


def _softmax(op: str, result: Value, data: Value, axis: int, temperature: Any, **a: Any) -> Value | None:
    if a["use_length"] or result.dtype != data.dtype:
        return None
    return call(op, result.spec, data if temperature in (None, 1) else data / temperature, axis=axis)


_LAYERS: dict[Callable[..., Any], Callable[..., Any]] = {
    nd.BatchNorm.body: _batch_norm,
    nd.Convolution.body: _convolution,
    nd.FullyConnected.body: _dense,
    nd.InstanceNorm.body: _instance_norm,
    nd.LayerNorm.body: _layer_norm,
    nd.LeakyReLU.body: _leaky,
    nd.LRN.body: _local_response,
    nd.Pooling.body: _pooling,
    nd.RNN.body: recurrent_layers,
    nd.log_softmax.body: functools.partial(_softmax, "LogSoftmax"),
    nd.softmax.body: functools.partial(_softmax, "Softmax"),
}

_INT8_LAYERS: dict[Callable[..., Any], Callable[..., Any]] = {
    nd.contrib.int8_convolution.body: int8_convolution,
    nd.contrib.int8_fully_connected.body: int8_dense,
}
_LAYERS |= _INT8_LAYERS


def for_export(operator: Operator) -> Operator:
    """The operator itself, or one with the same meaning whose body calls ONNX's own layer."""
    return _with_onnx_body(operator) if operator.body in _LAYERS else operator


@functools.cache
def _with_onnx_body(operator: Operator) -> Operator:
    signature = inspect.signature(operator.body)

    @functools.wraps(operator.body)
    def body(*args: Any, **kwargs: Any) -> Any:
        result, arguments = operator.body(*args, **kwargs), signature.bind(*args, **kwargs).arguments
        arrays = [x for name, x in arguments.items() if isinstance(x, Value) and name not in ("key", "sequence_length")]
        is_usual = all(x.dtype == FLOAT32 for x in arrays)  # runtimes have these operators for little else
        if (is_usual or operator.body in _INT8_LAYERS) and all(x.size for x in arrays):
            native = _LAYERS[operator.body](result, **arguments)
            return result if native is None else native
        return result

    traits = dataclasses.replace(operator.traits, registered=False, heavy=False)
    return Operator(operator.name, operator.dialect, body, operator.title, traits)
