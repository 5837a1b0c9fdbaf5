"""The fused recurrent layer: plain RNN, LSTM and GRU, stacked and in both directions."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

from autodiff import primitives as P
from autodiff.core.dtypes import Shape, floating
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.operator import operator
from autodiff.engine.signature import Key, Training
from autodiff.operators.layers import dropped
from autodiff.operators.sequences import checked_lengths, lengths_in_use
from autodiff.primitives import Value

__all__ = ["RNN"]

Mode: TypeAlias = Literal["rnn_relu", "rnn_tanh", "lstm", "gru"]
_GATES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}


class _Cell(NamedTuple):
    """The parameters of one layer in one direction."""

    i2h_weight: Value
    h2h_weight: Value
    i2h_bias: Value
    h2h_bias: Value
    h2r_weight: Value | None = None


# The new states, from a cell, one step's projected input and the old states.
_Advance: TypeAlias = Callable[[_Cell, Value, list[Value]], list[Value]]


def parameter_layout(
    features: int, mode: Mode, size: int, layers: int, directions: int, projection: int | None
) -> dict[tuple[int, str], Shape]:
    """The shape of each cell's parameters, in the order of the flat vector: all weights, then all biases."""
    rows, emitted, cells = _GATES[mode] * size, projection or size, range(layers * directions)
    shapes: dict[tuple[int, str], Shape] = {}
    for cell in cells:
        shapes[cell, "i2h_weight"] = (rows, features if cell < directions else directions * emitted)
        shapes[cell, "h2h_weight"] = (rows, emitted)
        if projection:
            shapes[cell, "h2r_weight"] = (projection, size)
    return shapes | dict.fromkeys(itertools.product(cells, ("i2h_bias", "h2h_bias")), (rows,))


def _weights(
    data: Shape,
    mode: Mode,
    state_size: int,
    num_layers: int,
    bidirectional: bool,
    projection_size: int | None,
    **_: Any,
) -> dict[str, Shape]:
    if len(data) != 3:
        raise ShapeError(f"data has shape {data}. Give it the shape (steps, batch, features).")
    if state_size < 1 or not 1 <= num_layers <= 4096:
        raise ArgumentError(f"state_size must be positive and num_layers 1 to 4096, got {state_size} and {num_layers}.")
    if projection_size is not None and (mode != "lstm" or projection_size < 1):
        raise ArgumentError(
            f"projection_size must be positive, and is for 'lstm' only; got {projection_size} for {mode!r}."
        )
    layout = parameter_layout(data[2], mode, state_size, num_layers, 1 + bidirectional, projection_size)
    leading = (num_layers * (1 + bidirectional), data[1])
    shapes = {"parameters": (sum(map(math.prod, layout.values())),), "state": (*leading, projection_size or state_size)}
    return shapes | ({"state_cell": (*leading, state_size)} if mode == "lstm" else {})


def unpacked_cells(parameters: Value, layout: dict[tuple[int, str], Shape]) -> list[_Cell]:
    """The flat vector, cut into the parameters of each layer and direction."""
    cells: dict[int, dict[str, Value]] = {}
    edges = itertools.pairwise(itertools.accumulate(map(math.prod, layout.values()), initial=0))
    for ((cell, name), shape), (start, stop) in zip(layout.items(), edges, strict=True):
        cells.setdefault(cell, {})[name] = P.reshape(P.slice_axis(parameters, 0, start, stop), shape)
    return [_Cell(**named) for named in cells.values()]


def _plain(activation: Callable[[Value], Value], cell: _Cell, projected: Value, states: list[Value]) -> list[Value]:
    return [activation(projected + P.linear(states[0], cell.h2h_weight))]


def _gru(cell: _Cell, projected: Value, states: list[Value]) -> list[Value]:
    given, kept = P.split(projected, 3, 1), P.split(P.linear(states[0], cell.h2h_weight) + cell.h2h_bias, 3, 1)
    reset, update = P.sigmoid(given[0] + kept[0]), P.sigmoid(given[1] + kept[1])
    candidate = P.tanh(given[2] + reset * kept[2])
    return [candidate + update * (states[0] - candidate)]


def _lstm(limit: Callable[[Value], Value], cell: _Cell, projected: Value, states: list[Value]) -> list[Value]:
    admit, retain, candidate, emit = P.split(projected + P.linear(states[0], cell.h2h_weight), 4, 1)
    memory = limit(P.sigmoid(retain) * states[1] + P.sigmoid(admit) * P.tanh(candidate))
    hidden = P.sigmoid(emit) * P.tanh(memory)
    return [hidden if cell.h2r_weight is None else P.linear(hidden, cell.h2r_weight), memory]


def _advance(mode: Mode, low: float | None, high: float | None, clip_nan: bool) -> _Advance:
    if low is None and high is None:
        lstm = functools.partial(_lstm, lambda memory: memory)
    elif mode != "lstm" or low is None or high is None or low > high:
        raise ArgumentError(f"clipping needs mode 'lstm' and both bounds in order, got {mode!r} with {low} and {high}.")
    else:
        lstm = functools.partial(_lstm, lambda x: P.clip(P.where(P.isnan(x), low, x) if clip_nan else x, low, high))
    if mode in ("lstm", "gru"):
        return lstm if mode == "lstm" else _gru
    return functools.partial(_plain, P.relu if mode == "rnn_relu" else P.tanh)


def _sweep(
    advance: _Advance, cell: _Cell, data: Value, first: list[Value], live: list[Value], reverse: bool
) -> tuple[list[Value], Value]:
    """The last states and all outputs of one cell. `live` is empty, or holds the mask of real steps."""

    def step(states: list[Value], items: list[Value]) -> tuple[list[Value], list[Value]]:
        new = advance(cell, items[0], states)
        if not live:
            return new, new[:1]
        return [P.where(items[1], *pair) for pair in zip(new, states, strict=True)], [P.where(items[1], new[0], 0)]

    bias = cell.i2h_bias if advance is _gru else cell.i2h_bias + cell.h2h_bias  # a GRU gates its second bias
    last, (outputs,) = P.scan(step, first, [P.linear(data, cell.i2h_weight) + bias, *live], reverse)
    return last, outputs


@operator(
    "RNN",
    LEGACY,
    outputs=lambda state_outputs, mode, **_: 1 + state_outputs * (1 + (mode == "lstm")),
    optional_inputs=lambda mode, use_sequence_length, **_: (
        ["state_cell"] * (mode == "lstm") + ["sequence_length"] * use_sequence_length
    ),
    weights=_weights,
    heavy=True,
    precision="low",
)
def RNN(
    data: Value,
    parameters: Value,
    state: Value,
    state_cell: Value | None = None,
    sequence_length: Value | None = None,
    *,
    state_size: int,
    num_layers: int,
    bidirectional: bool = False,
    mode: Mode,
    p: float = 0,
    state_outputs: bool = False,
    projection_size: int | None = None,
    lstm_state_clip_min: float | None = None,
    lstm_state_clip_max: float | None = None,
    lstm_state_clip_nan: bool = False,
    use_sequence_length: bool = False,
    training: Training,
    key: Key,
) -> Value | list[Value]:
    """Run recurrent layers over `(steps, batch, features)`; `state_outputs` also returns the last states.

    `parameters` is flat: for each layer and direction the input, hidden and any projection weights,
    then in the same order the input and hidden biases. An LSTM's gates are input, forget, candidate
    and output; a GRU's reset, update and candidate. `p` is the dropout between layers. Past its
    length, a sequence outputs zeros and keeps its states.
    """
    if state_cell is not None and mode != "lstm":
        raise ArgumentError(f"mode {mode!r} has no state_cell. Leave it out, and pass sequence_length by name.")
    advance = _advance(mode, lstm_state_clip_min, lstm_state_clip_max, lstm_state_clip_nan)
    (steps, batch, features), directions = data.shape, 1 + bidirectional
    dtype, lengths = floating(P.common_dtype(data, parameters)), lengths_in_use(sequence_length, use_sequence_length)
    outputs = P.widened(P.cast(data, dtype))
    layout = parameter_layout(features, mode, state_size, num_layers, directions, projection_size)
    cells = unpacked_cells(P.cast(parameters, outputs.dtype), layout)
    states = [P.split(P.cast(x, outputs.dtype), len(cells), 0) for x in (state, state_cell) if x is not None]
    live = []
    if lengths is not None:
        live.append(P.positions((steps, batch, 1), 0) < P.along(checked_lengths(lengths, batch, 0, steps), 1, 3))
        outputs = P.where(live[0], outputs, 0)  # NaN in the padding would reach the weights' gradients

    lasts = []
    for layer in range(num_layers):
        inputs, halves = dropped(outputs, p, P.derive_key(key, layer), training and layer > 0), []
        for index in range(layer * directions, (layer + 1) * directions):
            first = [P.squeeze(stacked[index], 0) for stacked in states]
            last, half = _sweep(advance, cells[index], inputs, first, live, reverse=index % directions == 1)
            lasts.append(last)
            halves.append(half)
        outputs = P.concatenate(halves, 2)
    results = [P.cast(x, dtype) for x in (outputs, *map(P.stack, zip(*lasts, strict=True)))]
    return results if state_outputs else results[0]
