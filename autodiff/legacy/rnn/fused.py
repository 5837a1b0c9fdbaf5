"""`FusedRNNCell`: a stack of layers as one `RNN` operator."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from autodiff import initializer
from autodiff import ndarray as nd
from autodiff import symbol as sym
from autodiff.core.dtypes import Shape
from autodiff.core.errors import ArgumentError
from autodiff.gluon.packed_parameter import pieces_of
from autodiff.legacy.rnn.base import BaseRNNCell, RNNParams, reformed, taken, time_axis
from autodiff.legacy.rnn.cells import GATES, GRUCell, LSTMCell, RNNCell
from autodiff.legacy.rnn.wrappers import BidirectionalCell, DropoutCell, SequentialRNNCell
from autodiff.operators.recurrent import parameter_layout

__all__ = ["FusedRNNCell"]


class FusedRNNCell(BaseRNNCell):
    """Layers of `mode` "lstm", "gru", "rnn_tanh" or "rnn_relu", whose weights are one vector. It can only `unroll`.

    The final states are given only with `get_next_state`.
    """

    def __init__(
        self,
        num_hidden: int,
        num_layers: int = 1,
        mode: Any = "lstm",
        bidirectional: bool = False,
        dropout: float = 0.0,
        get_next_state: bool = False,
        forget_bias: float = 1.0,
        prefix: str | None = None,
        params: RNNParams | None = None,
    ) -> None:
        if mode not in GATES:
            raise ArgumentError(f"FusedRNNCell: mode must be one of {list(GATES)}, got {mode!r}.")
        super().__init__(f"{mode}_" if prefix is None else prefix, params)
        self._num_hidden = num_hidden
        self._num_layers = num_layers
        self._mode = mode
        self._gate_names = GATES[mode]
        self._directions = "lr" if bidirectional else "l"
        self._dropout = dropout
        self._get_next_state = get_next_state
        self._forget_bias = forget_bias
        init = initializer.FusedRNN(None, num_hidden, num_layers, mode, bidirectional, forget_bias)
        self._parameter = self.params.get("parameters", init=init)

    @property
    def state_info(self) -> list[dict[str, Any]]:
        """The shape and layout of each state."""
        shape = (self._num_layers * len(self._directions), 0, self._num_hidden)
        return [{"shape": shape, "__layout__": "LNC"} for _ in range(2 if self._mode == "lstm" else 1)]

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, list[Any]]:
        """Refused: it runs whole sequences."""
        raise ArgumentError("FusedRNNCell: it cannot run one step at a time. Call unroll, or use unfuse().")

    def _gate_shapes(self, input_size: int) -> dict[str, Shape]:
        """The name and the shape of each gate's arrays, in the order of the vector."""
        sides = self._directions
        layout = parameter_layout(input_size, self._mode, self._num_hidden, self._num_layers, len(sides), None)
        shapes = {}
        for (cell, role), shape in layout.items():
            layer, side = divmod(cell, len(sides))
            for gate in self._gate_names:
                name = role.replace("_", f"{gate}_")
                shapes[f"{self._prefix}{sides[side]}{layer}_{name}"] = (self._num_hidden, *shape[1:])
        return shapes

    def unpack_weights(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """A copy of `args` with an array for each gate of each layer, in place of the vector."""
        args = dict(args)
        flat = taken(args, str(self._parameter.name))
        fixed, with_one_input = (sum(map(math.prod, self._gate_shapes(size).values())) for size in (0, 1))
        input_size = max((flat.size - fixed) // (with_one_input - fixed), 1)
        return args | {name: piece.copy() for name, piece in pieces_of(flat, self._gate_shapes(input_size)).items()}

    def pack_weights(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """The inverse of `unpack_weights`."""
        args = dict(args)
        pieces = [taken(args, name) for name in self._gate_shapes(0)]
        for piece, (name, shape) in zip(pieces, self._gate_shapes(pieces[0].shape[-1]).items(), strict=True):
            if piece.shape != shape:
                raise ArgumentError(f"FusedRNNCell: {name!r} has shape {piece.shape}, and this cell needs {shape}.")
        return args | {str(self._parameter.name): nd.concat(*[piece.reshape(-1) for piece in pieces], dim=0)}

    def _unroll(self, length: int, inputs: Any, states: Any, layout: str, merge: bool | None) -> Any:
        def swapped(x: Any) -> Any:
            return sym.swapaxes(x, dim1=0, dim2=1) if time_axis(layout) else x

        results = sym.RNN(
            swapped(reformed(length, inputs, layout, merge=True)),
            self._parameter,
            *(self.begin_state() if states is None else states),
            state_size=self._num_hidden,
            num_layers=self._num_layers,
            bidirectional=len(self._directions) == 2,
            p=self._dropout,
            state_outputs=self._get_next_state,
            mode=self._mode,
            name=f"{self._prefix}rnn",
        )
        outputs, *final = results
        return swapped(outputs), final

    def _plain_cell(self, prefix: str) -> BaseRNNCell:
        if self._mode == "lstm":
            return LSTMCell(self._num_hidden, prefix, forget_bias=self._forget_bias)
        if self._mode == "gru":
            return GRUCell(self._num_hidden, prefix)
        return RNNCell(self._num_hidden, self._mode.removeprefix("rnn_"), prefix)

    def unfuse(self) -> SequentialRNNCell:
        """The same network as plain cells, whose `pack_weights` takes what this one's `unpack_weights` gives."""
        stack = SequentialRNNCell()
        for layer in range(self._num_layers):
            if layer and self._dropout:
                stack.add(DropoutCell(self._dropout, f"{self._prefix}_dropout{layer - 1}_"))
            ahead, *back = (self._plain_cell(f"{self._prefix}{side}{layer}_") for side in self._directions)
            stack.add(BidirectionalCell(ahead, back[0], output_prefix=f"{self._prefix}bi_l{layer}_") if back else ahead)
        return stack
