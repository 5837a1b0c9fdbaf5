"""The fused recurrent layer as ONNX's RNN, LSTM or GRU, one call for each layer of the stack."""

from __future__ import annotations

from typing import Any

from autodiff import primitives as P
from autodiff.onnx.calls import call
from autodiff.operators.recurrent import Mode, parameter_layout, unpacked_cells
from autodiff.primitives import Spec, Value

# ONNX's operator, and which of our gates each of its gates is.
_OPERATORS = {
    "rnn_relu": ("RNN", [0]),
    "rnn_tanh": ("RNN", [0]),
    "lstm": ("LSTM", [0, 3, 1, 2]),
    "gru": ("GRU", [1, 0, 2]),
}


def recurrent_layers(
    result: Any, data: Value, parameters: Value, mode: Mode, state_size: int, num_layers: int, **a: Any
) -> Value | list[Value] | None:
    """What `nd.RNN` gives. ONNX has no projections or clipped cells, and leaves empty sequences to each runtime."""
    if a["projection_size"] or a["lstm_state_clip_min"] is not None or a["use_sequence_length"] or a["training"]:
        return None
    (steps, batch, features), directions = data.shape, 1 + a["bidirectional"]
    op, gates = _OPERATORS[mode]
    attributes: dict[str, Any] = {"hidden_size": state_size, "direction": ("forward", "bidirectional")[directions - 1]}
    if mode == "gru":
        attributes["linear_before_reset"] = 1
    elif mode == "rnn_relu":
        attributes["activations"] = ["Relu"] * directions

    def reordered(x: Value) -> Value:
        parts = P.split(x, len(gates), 0)
        return P.concatenate([parts[gate] for gate in gates], 0)

    cells = unpacked_cells(parameters, parameter_layout(features, mode, state_size, num_layers, directions, None))
    first = [P.split(x, num_layers, 0) for x in (a["state"], a["state_cell"]) if x is not None]
    lasts = []
    for layer in range(num_layers):
        own, states = cells[layer * directions : (layer + 1) * directions], [parts[layer] for parts in first]
        weights = [
            P.stack([reordered(cell.i2h_weight) for cell in own]),
            P.stack([reordered(cell.h2h_weight) for cell in own]),
            P.stack([P.concatenate([reordered(cell.i2h_bias), reordered(cell.h2h_bias)], 0) for cell in own]),
        ]
        specs = [Spec((steps, directions, batch, state_size), data.dtype), *[x.spec for x in states]]
        outputs, *last = call(op, specs, data, *weights, None, *states, **attributes).parts()
        data = P.reshape(P.swapaxes(outputs, 1, 2) if directions > 1 else outputs, (steps, batch, -1))
        lasts.append(last)
    return [data, *[P.concatenate(parts, 0) for parts in zip(*lasts, strict=True)]] if a["state_outputs"] else data
