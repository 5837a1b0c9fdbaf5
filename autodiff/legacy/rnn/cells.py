"""The Elman, LSTM and GRU cells, over vectors and over images."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from autodiff import initializer
from autodiff import symbol as sym
from autodiff.core.errors import ArgumentError
from autodiff.legacy.rnn.base import BaseRNNCell, RNNParams

__all__ = ["BaseConvRNNCell", "ConvGRUCell", "ConvLSTMCell", "ConvRNNCell", "GRUCell", "LSTMCell", "RNNCell"]

GATES = {"rnn_relu": ("",), "rnn_tanh": ("",), "lstm": ("_i", "_f", "_c", "_o"), "gru": ("_r", "_z", "_o")}

_LEAKY = functools.partial(sym.LeakyReLU, act_type="leaky", slope=0.2)


class _Gated(BaseRNNCell):
    """A cell that maps its input (`i2h`) and its first state (`h2h`) to gates."""

    _state_count = 1
    _channel_axis = 1
    _activation: Any = "tanh"

    def _add_variables(self, num_hidden: int, **inits: Any) -> None:
        self._num_hidden = num_hidden
        self._iW, self._iB, self._hW, self._hB = (
            self.params.get(role, init=inits.get(role)) for role in ("i2h_weight", "i2h_bias", "h2h_weight", "h2h_bias")
        )

    @property
    def state_info(self) -> list[dict[str, Any]]:
        """The shape and layout of each state."""
        return [{"shape": (0, self._num_hidden), "__layout__": "NC"} for _ in range(self._state_count)]

    def _map(self, role: str, x: Any, weight: Any, bias: Any, name: str) -> Any:
        return sym.FullyConnected(x, weight, bias, num_hidden=len(self._gate_names) * self._num_hidden, name=name)

    def _start_step(self, states: Any) -> str:
        """What the names of this step's operators start with."""
        if not isinstance(states, list | tuple) or len(states) != self._state_count:
            raise ArgumentError(
                f"{type(self).__name__}: states must be a list of {self._state_count}, as begin_state gives."
            )
        self._counter += 1
        return f"{self._prefix}t{self._counter}_"

    def _maps(self, inputs: Any, states: Any, stem: str) -> tuple[Any, Any]:
        i2h = self._map("i2h", inputs, self._iW, self._iB, f"{stem}i2h")
        return i2h, self._map("h2h", states[0], self._hW, self._hB, f"{stem}h2h")

    def _gates(self, x: Any, name: str) -> Any:
        return sym.split(x, num_outputs=len(self._gate_names), axis=self._channel_axis, name=name)


class _Elman(_Gated):
    _gate_names = GATES["rnn_tanh"]

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, list[Any]]:
        stem = self._start_step(states)
        i2h, h2h = self._maps(inputs, states, stem)
        output = self._get_activation(i2h + h2h, self._activation, name=f"{stem}out")
        return output, [output]


class _LSTM(_Gated):
    _gate_names = GATES["lstm"]
    _state_count = 2

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, list[Any]]:
        stem = self._start_step(states)
        i2h, h2h = self._maps(inputs, states, stem)
        admit, keep, candidate, emit = self._gates(i2h + h2h, f"{stem}slice")
        admit = self._get_activation(admit, "sigmoid", name=f"{stem}i")
        keep = self._get_activation(keep, "sigmoid", name=f"{stem}f")
        candidate = self._get_activation(candidate, self._activation, name=f"{stem}c")
        emit = self._get_activation(emit, "sigmoid", name=f"{stem}o")
        memory = sym.elemwise_add(keep * states[1], admit * candidate, name=f"{stem}state")
        output = sym.elemwise_mul(emit, self._get_activation(memory, self._activation), name=f"{stem}out")
        return output, [output, memory]


class _GRU(_Gated):
    _gate_names = GATES["gru"]

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, list[Any]]:
        stem = self._start_step(states)
        i2h, h2h = self._maps(inputs, states, f"{stem}_")
        new, old = self._gates(i2h, f"{stem}_i2h_slice"), self._gates(h2h, f"{stem}_h2h_slice")
        reset = self._get_activation(new[0] + old[0], "sigmoid", name=f"{stem}_r_act")
        keep = self._get_activation(new[1] + old[1], "sigmoid", name=f"{stem}_z_act")
        candidate = self._get_activation(new[2] + reset * old[2], self._activation, name=f"{stem}_h_act")
        output = sym.elemwise_add((1 - keep) * candidate, keep * states[0], name=f"{stem}out")
        return output, [output]


class RNNCell(_Elman):
    """An Elman cell: `h' = activation(W x + U h + biases)`."""

    def __init__(
        self, num_hidden: int, activation: Any = "tanh", prefix: str = "rnn_", params: RNNParams | None = None
    ) -> None:
        super().__init__(prefix, params)
        self._activation = activation
        self._add_variables(num_hidden)


class LSTMCell(_LSTM):
    """A long short-term memory cell, whose forget gate starts with the bias `forget_bias`."""

    def __init__(
        self, num_hidden: int, prefix: str = "lstm_", params: RNNParams | None = None, forget_bias: float = 1.0
    ) -> None:
        super().__init__(prefix, params)
        self._add_variables(num_hidden, i2h_bias=initializer.LSTMBias(forget_bias))


class GRUCell(_GRU):
    """A gated recurrent unit."""

    def __init__(self, num_hidden: int, prefix: str = "gru_", params: RNNParams | None = None) -> None:
        super().__init__(prefix, params)
        self._add_variables(num_hidden)


class BaseConvRNNCell(_Gated):
    """The base of cells whose maps are convolutions. `input_shape` is that of a step, with its batch axis.

    The state's convolution keeps its size, so `h2h_kernel` must be odd.
    """

    _usual_prefix = ""

    def __init__(
        self,
        input_shape: Sequence[int],
        num_hidden: int,
        h2h_kernel: Sequence[int] = (3, 3),
        h2h_dilate: Sequence[int] = (1, 1),
        i2h_kernel: Sequence[int] = (3, 3),
        i2h_stride: Sequence[int] = (1, 1),
        i2h_pad: Sequence[int] = (1, 1),
        i2h_dilate: Sequence[int] = (1, 1),
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        activation: Any = _LEAKY,
        prefix: str | None = None,
        params: RNNParams | None = None,
        conv_layout: str = "NCHW",
    ) -> None:
        super().__init__(self._usual_prefix if prefix is None else prefix, params)
        if not all(size % 2 for size in h2h_kernel):
            raise ArgumentError(f"{type(self).__name__}: h2h_kernel must be odd, got {h2h_kernel}.")
        same_size = tuple(step * (size // 2) for size, step in zip(h2h_kernel, h2h_dilate, strict=True))
        self._windows = {
            "i2h": {"kernel": i2h_kernel, "stride": i2h_stride, "pad": i2h_pad, "dilate": i2h_dilate},
            "h2h": {"kernel": h2h_kernel, "pad": same_size, "dilate": h2h_dilate},
        }
        self._activation = activation
        self._conv_layout = conv_layout
        self._channel_axis = conv_layout.find("C")
        probe = sym.Convolution(
            sym.var("data"), num_filter=num_hidden, layout=conv_layout, name="probe", **self._windows["i2h"]
        )
        _, (one_state,), _ = probe.infer_shape(data=(1, *input_shape[1:]))
        self._state_shape = (0, *one_state[1:])
        self._add_variables(
            num_hidden,
            i2h_weight=i2h_weight_initializer,
            h2h_weight=h2h_weight_initializer,
            i2h_bias=i2h_bias_initializer,
            h2h_bias=h2h_bias_initializer,
        )

    @property
    def state_info(self) -> list[dict[str, Any]]:
        """The shape and layout of each state."""
        return [{"shape": self._state_shape, "__layout__": self._conv_layout} for _ in range(self._state_count)]

    def _map(self, role: str, x: Any, weight: Any, bias: Any, name: str) -> Any:
        filters, window = len(self._gate_names) * self._num_hidden, self._windows[role]
        return sym.Convolution(x, weight, bias, num_filter=filters, layout=self._conv_layout, name=name, **window)


class ConvRNNCell(BaseConvRNNCell, _Elman):
    """An Elman cell over images."""

    _usual_prefix = "ConvRNN_"


class ConvLSTMCell(BaseConvRNNCell, _LSTM):
    """An LSTM cell over images."""

    _usual_prefix = "ConvLSTM_"


class ConvGRUCell(BaseConvRNNCell, _GRU):
    """A GRU cell over images."""

    _usual_prefix = "ConvGRU_"
