"""The Elman, LSTM and GRU cells."""

from __future__ import annotations

from typing import Any, ClassVar

from autodiff.core.dtypes import Shape
from autodiff.core.errors import ArgumentError
from autodiff.gluon.dialects import of_kind
from autodiff.gluon.nn import options
from autodiff.gluon.rnn.base import HybridRecurrentCell
from autodiff.gluon.rnn.states import StateInfo

__all__ = ["GRUCell", "LSTMCell", "LSTMPCell", "RNNCell"]

_ACTIVATIONS = ("tanh", "relu", "sigmoid", "softrelu", "softsign")


class GatedCell(HybridRecurrentCell):
    """A cell that maps its input (`i2h`) and its first state (`h2h`) to gates, and makes its next states of those."""

    _kind: ClassVar[str]
    _gates, _states = 1, 1
    _channel_axis = 1
    _hidden_size: int
    _activation: Any = "tanh"
    _recurrent_activation: Any = "sigmoid"

    def _alias(self) -> str:
        return self._kind

    def _add_parameters(self, i2h: Shape, h2h: Shape, inits: tuple[Any, ...], **others: tuple[Shape, Any]) -> None:
        weights = {"i2h_weight": (i2h, inits[0]), "h2h_weight": (h2h, inits[1])}
        biases = {"i2h_bias": (i2h[:1], inits[2]), "h2h_bias": (h2h[:1], inits[3])}
        for name, (shape, init) in (weights | others | biases).items():
            setattr(self, name, self._new_parameter(name, shape, init))

    def _add_dense_parameters(self, hidden_size: int, input_size: int, *inits: Any) -> None:
        self._hidden_size, self._input_size = options.count(self, "hidden_size", hidden_size), input_size
        self._add_parameters((self._gates * hidden_size, input_size), (self._gates * hidden_size, hidden_size), inits)

    def state_info(self, batch_size: int = 0) -> list[StateInfo]:
        """The shape and layout of each state."""
        return [{"shape": (batch_size, self._hidden_size), "__layout__": "NC"} for _ in range(self._states)]

    def _output_width(self, input_width: int | None) -> int | None:
        return self.state_info()[0]["shape"][-1]

    def _infer_as_layer(self, i: int, x: Any, is_bidirect: bool) -> None:
        weight = self._reg_params["i2h_weight"]
        if not weight._shape_is_known:
            own_width = self.state_info()[0]["shape"][-1]
            weight.shape = (0, own_width * (2 if is_bidirect else 1) if i else x.shape[-1])
            weight._finish_deferred_init()

    def _map(self, F: Any, role: str, x: Any, weight: Any, bias: Any) -> Any:
        return F.FullyConnected(x, weight, bias, num_hidden=self._gates * self._hidden_size, **self._named(F, role))

    def _split(self, F: Any, gates: Any, role: str) -> list[Any]:
        parts = F.split(gates, num_outputs=self._gates, axis=self._channel_axis, **self._named(F, role))
        return [parts[index] for index in range(self._gates)]

    def _gate(self, F: Any, x: Any, role: str) -> Any:
        return self._get_activation(F, x, self._recurrent_activation, **self._named(F, role))

    def _squashed(self, F: Any, x: Any, role: str) -> Any:
        return self._get_activation(F, x, self._activation, **self._named(F, role))

    def _advance(self, F: Any, i2h: Any, h2h: Any, states: Any, **others: Any) -> list[Any]:
        raise NotImplementedError

    def hybrid_forward(
        self,
        F: Any,
        inputs: Any,
        states: Any,
        i2h_weight: Any,
        h2h_weight: Any,
        i2h_bias: Any,
        h2h_bias: Any,
        **others: Any,
    ) -> Any:
        """The output and the next states."""
        if not isinstance(states, list | tuple) or len(states) != self._states:
            raise ArgumentError(
                f"{type(self).__name__}: states must be a list of {self._states}, as begin_state gives."
            )
        i2h, h2h = (
            self._map(F, "i2h", inputs, i2h_weight, i2h_bias),
            self._map(F, "h2h", states[0], h2h_weight, h2h_bias),
        )
        states = of_kind(self._advance(F, i2h, h2h, states, **others), inputs)
        return states[0], states

    def _repr_settings(self) -> str:
        rows, width = self._reg_params["i2h_weight"].shape
        return f"{max(width, 0) or None} -> {rows}"


class ElmanRule(GatedCell):
    """`h' = activation(i2h + h2h)`."""

    _kind = "rnn"

    def _advance(self, F: Any, i2h: Any, h2h: Any, states: Any) -> list[Any]:
        return [self._squashed(F, self._sum(F, i2h, h2h, "plus0"), "out")]


class LSTMRule(GatedCell):
    """The gates, in order, are input, forget, candidate and output."""

    _kind, _gates, _states = "lstm", 4, 2

    def _advance(self, F: Any, i2h: Any, h2h: Any, states: Any) -> list[Any]:
        return self._gated(F, i2h, h2h, states[1], "out")

    def _gated(self, F: Any, i2h: Any, h2h: Any, memory: Any, role: str) -> list[Any]:
        admit, keep, candidate, emit = self._split(F, self._sum(F, i2h, h2h, "plus0"), "slice")
        kept = self._product(F, self._gate(F, keep, "f"), memory, "mul0")
        admitted = self._product(F, self._gate(F, admit, "i"), self._squashed(F, candidate, "c"), "mul1")
        memory = self._sum(F, kept, admitted, "state")
        return [self._product(F, self._gate(F, emit, "o"), self._squashed(F, memory, "activation0"), role), memory]


class GRURule(GatedCell):
    """The gates, in order, are reset, update and candidate. The reset gate scales `h2h`, not the state."""

    _kind, _gates = "gru", 3

    def _advance(self, F: Any, i2h: Any, h2h: Any, states: Any) -> list[Any]:
        new, old = self._split(F, i2h, "i2h_slice"), self._split(F, h2h, "h2h_slice")
        reset = self._gate(F, self._sum(F, new[0], old[0], "plus0"), "r_act")
        keep = self._gate(F, self._sum(F, new[1], old[1], "plus1"), "z_act")
        recalled = self._product(F, reset, old[2], "mul0")
        candidate = self._squashed(F, self._sum(F, new[2], recalled, "plus2"), "h_act")
        admitted = self._product(F, 1 - keep, candidate, "mul1")
        return [self._sum(F, admitted, self._product(F, keep, states[0], "mul20"), "out")]


class RNNCell(ElmanRule):
    """An Elman cell: `h' = activation(W x + U h + biases)`."""

    def __init__(
        self,
        hidden_size: int,
        activation: Any = "tanh",
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(prefix, params, **kwargs)
        self._activation = activation
        inits = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        self._add_dense_parameters(hidden_size, input_size, *inits)

    def _repr_settings(self) -> str:
        return f"{super()._repr_settings()}, {self._activation}"


class _DenseGates(GatedCell):
    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: Any = None,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
        **kwargs: Any,
    ) -> None:
        if prefix in _ACTIVATIONS or callable(prefix):  # Gluon 2.0 has `activation` in this position
            raise ArgumentError(f"{type(self).__name__}: got {prefix!r} as the prefix. Give activation= by name.")
        super().__init__(prefix, params, **kwargs)
        self._activation, self._recurrent_activation = activation, recurrent_activation
        inits = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        self._add_dense_parameters(hidden_size, input_size, *inits)


class LSTMCell(_DenseGates, LSTMRule):
    """A long short-term memory cell, whose states are its output and its memory."""


class GRUCell(_DenseGates, GRURule):
    """A gated recurrent unit, whose one state is its output."""


class LSTMPCell(LSTMRule):
    """An LSTM cell whose output is projected to `projection_size` values."""

    _kind = "lstmp"

    def __init__(
        self,
        hidden_size: int,
        projection_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        h2r_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(prefix, params, **kwargs)
        self._hidden_size = options.count(self, "hidden_size", hidden_size)
        self._projection_size = options.count(self, "projection_size", projection_size)
        inits = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        rows, projection = 4 * hidden_size, ((projection_size, hidden_size), h2r_weight_initializer)
        self._add_parameters((rows, input_size), (rows, projection_size), inits, h2r_weight=projection)

    def state_info(self, batch_size: int = 0) -> list[StateInfo]:
        """The shape and layout of the projected output and of the memory."""
        output, memory = super().state_info(batch_size)
        return [output | {"shape": (batch_size, self._projection_size)}, memory]

    def _advance(self, F: Any, i2h: Any, h2h: Any, states: Any, h2r_weight: Any) -> list[Any]:
        output, memory = self._gated(F, i2h, h2h, states[1], "hidden")
        named = self._named(F, "out")
        return [F.FullyConnected(output, h2r_weight, no_bias=True, num_hidden=self._projection_size, **named), memory]

    def _repr_settings(self) -> str:
        return f"{super()._repr_settings()} -> {self._projection_size}"
