"""Networks whose dense layers and convolutions compute in int8. It is `contrib.quantization`."""

from autodiff.quantization.graphs import quantize_model, quantize_net, quantize_net_v2
from autodiff.quantization.layers import quantize_layers

__all__ = ["quantize_layers", "quantize_model", "quantize_net", "quantize_net_v2"]
