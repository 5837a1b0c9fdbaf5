"""What dense layers and convolutions become when they are quantised in place."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.core.dtypes import FLOAT32, INT8, Data, is_float
from autodiff.core.errors import ArgumentError
from autodiff.gluon.block import Block, HybridBlock
from autodiff.gluon.nn.convolution import Conv1D, Conv2D, Conv3D
from autodiff.gluon.nn.dense import Dense
from autodiff.gluon.parameter import Parameter
from autodiff.operators.int8_layers import Activations


def quantized_weight(name: str, weight: Data, per_channel: bool = True) -> tuple[Data, Data]:
    """A weight as int8, and for each output channel the scale that makes its largest size 127."""
    rows = weight.reshape(len(weight), -1).astype(FLOAT32, copy=False)
    largest = np.maximum(rows.max(axis=1, initial=0), -rows.min(axis=1, initial=0))
    if not np.isfinite(largest).all():
        raise ArgumentError(f"the weight {name!r} holds an infinity or a NaN, so it cannot be quantised. Exclude it.")
    if not per_channel:
        largest[:] = largest.max(initial=0)
    scale = (largest / 127).astype(weight.dtype)
    is_short = scale.astype(FLOAT32) * 127.5 < largest  # as a subnormal float16 may be
    scale[is_short] = np.nextafter(scale[is_short], scale.dtype.type(1))
    scale[scale == 0] = 1
    levels = rows / scale.astype(FLOAT32)[:, None]
    return np.rint(levels, out=levels).clip(-127, 127, out=levels).astype(INT8).reshape(weight.shape), scale


class QuantizedLayer(HybridBlock):
    """A layer whose `weight` is None, and has become `weight_quantize` times `weight_scale`."""

    weight_quantize: Parameter
    weight_scale: Parameter
    act: Any
    _activations: Activations

    def cast(self, dtype: Any) -> None:
        """Convert the parameters that are floats."""
        for parameter in self._reg_params.values():
            if is_float(parameter.dtype):
                parameter.cast(dtype)

    def hybrid_forward(self, F: Any, x: Any, **parameters: Any) -> Any:
        """The layer's result."""
        inputs = [parameters.get(name) for name in ("weight_quantize", "weight_scale", "bias", "data_range")]
        options = {"activations": self._activations, "calibrated": "data_range" in parameters}
        y = self._product(F, x, *inputs, no_bias="bias" not in parameters, name="fwd", **options)
        return y if self.act is None else self.act(y)

    def _product(self, F: Any, *inputs: Any, **options: Any) -> Any:
        raise NotImplementedError

    def _repr_settings(self) -> str:
        return f"int8 {self.weight_quantize.shape}, {self._activations} inputs, {self.act or 'linear'}"


class QuantizedDense(QuantizedLayer):
    """A quantised `Dense`."""

    _units: int
    _flatten: bool

    def _product(self, F: Any, *inputs: Any, **options: Any) -> Any:
        return F.contrib.int8_fully_connected(*inputs, num_hidden=self._units, flatten=self._flatten, **options)


class QuantizedConv(QuantizedLayer):
    """A quantised `Conv1D`, `Conv2D` or `Conv3D`."""

    _kwargs: dict[str, Any]

    def _product(self, F: Any, *inputs: Any, **options: Any) -> Any:
        return F.contrib.int8_convolution(*inputs, **{**self._kwargs, **options})


_QUANTIZED = {Dense: QuantizedDense, Conv1D: QuantizedConv, Conv2D: QuantizedConv, Conv3D: QuantizedConv}


def quantizable_layers(net: Block) -> dict[str, Any]:
    """The plain dense layers and convolutions of a network, by name. A subclass may compute something else."""
    return {name: block for name, block in net.named_blocks() if type(block) in _QUANTIZED}


def quantize_in_place(layer: Any, weight: tuple[Data, Data], activations: Activations, data_range: Any = None) -> None:
    """Give a layer the result of `quantized_weight`. It stays the same object, so all that hold it see the change."""
    devices, dialect = layer.weight.list_ctx(), layer.weight._dialect
    arrays = dict(zip(("weight_quantize", "weight_scale"), weight, strict=True))
    if data_range is not None:
        arrays["data_range"] = np.array(data_range, FLOAT32)
    layer.weight = None
    object.__setattr__(layer, "__class__", _QUANTIZED[type(layer)])
    layer._activations = activations
    for name, values in arrays.items():
        # Scales ask for a gradient, so that recording gets the layer's own error.
        parameter = Parameter(layer.prefix + name, shape=values.shape, dtype=values.dtype)
        parameter._is_prefixed, parameter._dialect = True, dialect
        parameter._install(values, devices)
        setattr(layer, name, parameter)
