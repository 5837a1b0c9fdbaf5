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

    def _map(self, F: Any, role: str, x: Any, weight: Any, bias: Any) -> Any:
        return F.FullyConnected(x, weight, bias, num_hidden=self._gates * self._hidden_size)

    def _split(self, F: Any, gates: Any) -> list[Any]:
        parts = F.split(gates, num_outputs=self._gates, axis=self._channel_axis)
        return [parts[index] for index in range(self._gates)]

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
        return [self._get_activation(F, i2h + h2h, self._activation)]


class LSTMRule(GatedCell):
    """The gates, in order, are input, forget, candidate and output."""

    _kind, _gates, _states = "lstm", 4, 2

    def _advance(self, F: Any, i2h: Any, h2h: Any, states: Any) -> list[Any]:
        admit, keep, candidate, emit = self._split(F, i2h + h2h)
        admit, keep, emit = (self._get_activation(F, gate, self._recurrent_activation) for gate in (admit, keep, emit))
        memory = keep * states[1] + admit * self._get_activation(F, candidate, self._activation)
        return [emit * self._get_activation(F, memory, self._activation), memory]


class GRURule(GatedCell):
    """The gates, in order, are reset, update and candidate. The reset gate scales `h2h`, not the state."""

    _kind, _gates = "gru", 3

    def _advance(self, F: Any, i2h: Any, h2h: Any, states: Any) -> list[Any]:
        new, old = self._split(F, i2h), self._split(F, h2h)
        reset, keep = (self._get_activation(F, new[gate] + old[gate], self._recurrent_activation) for gate in (0, 1))
        candidate = self._get_activation(F, new[2] + reset * old[2], self._activation)
        return [(1 - keep) * candidate + keep * states[0]]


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
        output, memory = super()._advance(F, i2h, h2h, states)
        return [F.FullyConnected(output, h2r_weight, no_bias=True, num_hidden=self._projection_size), memory]

    def _repr_settings(self) -> str:
        return f"{super()._repr_settings()} -> {self._projection_size}"
