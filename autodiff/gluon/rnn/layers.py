"""`RNN`, `LSTM` and `GRU`: stacks of recurrent layers that run as one operator."""

from __future__ import annotations

import re
from typing import Any

from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.gluon.block import HybridBlock
from autodiff.gluon.dialects import of_kind
from autodiff.gluon.nn import options
from autodiff.gluon.packed_parameter import PackedParameter, in_packing_order
from autodiff.gluon.rnn.states import StateInfo, StateMaker, new_state, zeros_for

__all__ = ["GRU", "LSTM", "RNN"]

_GATES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}


class _RNNLayer(HybridBlock):
    """Its parameters are named by direction (`l` or `r`), layer and role, as in `l0_i2h_weight`."""

    _mode: str

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        projection_size: int | None = None,
        h2r_weight_initializer: Any = None,
        state_clip_min: float | None = None,
        state_clip_max: float | None = None,
        state_clip_nan: bool = False,
        dtype: Any = "float32",
        *,
        use_sequence_length: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if self._mode != "lstm" and (projection_size or (state_clip_min, state_clip_max) != (None, None)):
            raise ArgumentError(f"{type(self).__name__}: only LSTM has a projection and clipping. Leave them out.")
        self._gates, self._dir = _GATES[self._mode], 2 if bidirectional else 1
        self._hidden_size = options.count(self, "hidden_size", hidden_size)
        self._num_layers = options.count(self, "num_layers", num_layers)
        self._projection_size = options.count(self, "projection_size", projection_size) if projection_size else None
        self._layout = options.choice(self, "layout", layout, ["TNC", "NTC"])
        self._dropout, self._use_sequence_length = options.share(self, "dropout", dropout), use_sequence_length
        self._clipping = self._new_settings(
            lstm_state_clip_min=state_clip_min,
            lstm_state_clip_max=state_clip_max,
            lstm_state_clip_nan=state_clip_nan,
        )
        rows, width = self._gates * hidden_size, projection_size or hidden_size
        for layer in range(num_layers):
            roles = {
                "i2h_weight": ((rows, width * self._dir if layer else input_size), i2h_weight_initializer),
                "h2h_weight": ((rows, width), h2h_weight_initializer),
                "i2h_bias": ((rows,), i2h_bias_initializer),
                "h2h_bias": ((rows,), h2h_bias_initializer),
            } | ({"h2r_weight": ((width, hidden_size), h2r_weight_initializer)} if projection_size else {})
            for side in "lr"[: self._dir]:
                for role, (shape, init) in roles.items():
                    name = f"{side}{layer}_{role}"
                    setattr(self, name, self._new_parameter(name, shape, init, dtype=dtype))

    def _packing_order(self) -> list[str]:
        """The order of the parameters in the operator's one vector: all weights, then all biases."""
        return in_packing_order(self._reg_params)

    @property
    def rnn_param(self) -> PackedParameter:
        """All its matrices as the one flat parameter that Gluon 2.0 has. Assign another layer's to share them."""
        return PackedParameter({name: self._reg_params[name] for name in self._packing_order()})

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "rnn_param":
            super().__setattr__(name, value)
        elif isinstance(value, PackedParameter) and list(value._matrices) == self._packing_order():
            self.share_parameters(value._matrices)
        else:
            raise ArgumentError(
                f"{type(self).__name__}.rnn_param can become only that of a layer with the same structure. "
                "To change its values, call rnn_param.set_data(values)."
            )

    def _name_in_files(self, attribute: str) -> str:
        """Gluon 1.x saves the layer as if it were a stack of cells."""
        parts = re.fullmatch(r"([lr])(\d+)_(\w+)", attribute)
        return f"_unfused.{parts[2]}.{f'{parts[1]}_cell.' * (self._dir == 2)}{parts[3]}" if parts else attribute

    def state_info(self, batch_size: int = 0) -> list[StateInfo]:
        """The shape, layout and dtype of each state."""
        widths = [self._projection_size or self._hidden_size] + [self._hidden_size] * (self._mode == "lstm")
        common = {"__layout__": "LNC", "dtype": self._reg_params["l0_h2h_weight"]._dtype.name}
        return [{"shape": (self._num_layers * self._dir, batch_size, width)} | common for width in widths]

    def begin_state(self, batch_size: int = 0, func: StateMaker | None = None, **kwargs: Any) -> list[Any]:
        """The states to start from: zeros, or `func(shape=..., **kwargs)`."""
        infos = enumerate(self.state_info(batch_size))
        return [new_state(info, f"{self.prefix}h0_{index}", func, kwargs) for index, info in infos]

    def infer_shape(self, inputs: Any, *args: Any) -> None:
        """Give the first layer's input weights their width."""
        if inputs.ndim != 3:
            raise ShapeError(f"{type(self).__name__}: the input has shape {inputs.shape}. Lay it out {self._layout}.")
        for side in "lr"[: self._dir]:
            weight = self._reg_params[f"{side}0_i2h_weight"]
            weight.shape = (0, inputs.shape[2])
            weight._finish_deferred_init()

    def hybrid_forward(
        self, F: Any, inputs: Any, states: Any = None, sequence_length: Any = None, **params: Any
    ) -> Any:
        """The last layer's output at each step; if `states` are given, that and the final states."""
        if (sequence_length is not None) != self._use_sequence_length:
            raise ArgumentError(
                f"{type(self).__name__}: pass sequence_length if, and only if, the layer has use_sequence_length=True."
            )

        def swapped(x: Any) -> Any:
            return F.swapaxes(x, dim1=0, dim2=1) if self._layout == "NTC" else x

        infos, steps = self.state_info(), swapped(inputs)
        if states is None:
            zeros = zeros_for(F, steps, 1)
            start = [zeros(**info) for info in infos]
        else:
            start = list(states) if isinstance(states, list | tuple) else [states]
        if len(start) != len(infos):
            raise ArgumentError(f"{type(self).__name__}: expected {len(infos)} states, got {len(start)}.")
        packed = F.concat(*[F.reshape(params[name], shape=(-1,)) for name in self._packing_order()], dim=0)
        results = F.RNN(
            steps,
            packed,
            *start,
            sequence_length=sequence_length,
            use_sequence_length=self._use_sequence_length,
            mode=self._mode,
            state_size=self._hidden_size,
            projection_size=self._projection_size,
            num_layers=self._num_layers,
            bidirectional=self._dir == 2,
            p=self._dropout,
            state_outputs=True,
            **self._clipping,
        )
        outputs, *final = results
        return of_kind(swapped(outputs) if states is None else (swapped(outputs), final), inputs)

    def _repr_settings(self) -> str:
        width = max(self._reg_params["l0_i2h_weight"].shape[1], 0)
        parts = [f"{width or None} -> {self._hidden_size}", self._layout]
        parts += [f"num_layers={self._num_layers}"] * (self._num_layers != 1)
        parts += [f"dropout={self._dropout}"] * (self._dropout != 0)
        return ", ".join(parts + ["bidirectional"] * (self._dir == 2))


class RNN(_RNNLayer):
    """Elman layers, whose `activation` is "relu" or "tanh". Call it as `LSTM`, with one state."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        activation: str = "relu",
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        self._mode = "rnn_" + options.choice(self, "activation", activation, ["relu", "tanh"])
        inits = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        sizes = hidden_size, num_layers, layout, dropout, bidirectional, input_size
        super().__init__(*sizes, *inits, dtype=dtype, **kwargs)


class LSTM(_RNNLayer):
    """Long short-term memory layers, with `dropout` between them, over inputs laid out "TNC" or "NTC".

    `layer(x)` gives the outputs, and `layer(x, [h, c])` the outputs and the final states.
    """

    _mode = "lstm"


class GRU(_RNNLayer):
    """Gated recurrent units. Make and call it as `LSTM`, with one state and neither projection nor clipping."""

    _mode = "gru"

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        inits = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        sizes = hidden_size, num_layers, layout, dropout, bidirectional, input_size
        super().__init__(*sizes, *inits, dtype=dtype, **kwargs)
