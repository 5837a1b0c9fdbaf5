"""Cells that are made of other cells, and dropout to put between them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from autodiff import symbol as sym
from autodiff.core.errors import ArgumentError, ArgumentTypeError
from autodiff.legacy.rnn.base import BaseRNNCell, RNNParams, reformed, time_axis

__all__ = ["BidirectionalCell", "DropoutCell", "ModifierCell", "ResidualCell", "SequentialRNNCell", "ZoneoutCell"]


class DropoutCell(BaseRNNCell):
    """`Dropout` as a cell with no states."""

    def __init__(self, dropout: float, prefix: str = "dropout_", params: RNNParams | None = None) -> None:
        super().__init__(prefix, params)
        self.dropout = dropout

    @property
    def state_info(self) -> list[dict[str, Any]]:
        """It has no states."""
        return []

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, list[Any]]:
        """The output, and `states` as they were."""
        return sym.Dropout(inputs, p=self.dropout) if self.dropout else inputs, states

    def _unroll(self, length: int, inputs: Any, states: Any, layout: str, merge: bool | None) -> Any:
        inputs = reformed(length, inputs, layout, merge)
        return self(inputs, []) if isinstance(inputs, sym.Symbol) else ([self(x, [])[0] for x in inputs], [])


class _Composite(BaseRNNCell):
    """Its states and weights are those of its parts, in order."""

    def __init__(self, params: RNNParams | None = None) -> None:
        super().__init__("", params)
        self._cells: list[BaseRNNCell] = []
        self._lends_variables = params is not None

    def _add(self, cell: BaseRNNCell) -> None:
        if not isinstance(cell, BaseRNNCell):
            raise ArgumentTypeError(f"{type(self).__name__}: expected a cell of mx.rnn, got {type(cell).__name__}.")
        self._cells.append(cell)
        if self._lends_variables:
            _adopt_variables(cell, self._params._params)
        self._params._params.update(cell.params._params)

    def reset(self) -> None:
        """Start counting anew, in each part too."""
        super().reset()
        for cell in self._cells:
            cell.reset()

    @property
    def state_info(self) -> list[dict[str, Any]]:
        """The shape and layout of each state."""
        return [info for cell in self._cells for info in cell.state_info]

    def begin_state(self, func: Callable[..., Any] | None = None, **kwargs: Any) -> list[Any]:
        """The states that its parts start from."""
        kwargs |= {"func": func} if func else {}
        return [state for cell in self._cells for state in cell.begin_state(**kwargs)]

    def unpack_weights(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """A copy of `args` with an array for each gate of each part."""
        for cell in self._cells:
            args = cell.unpack_weights(args)
        return dict(args)

    def pack_weights(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """The inverse of `unpack_weights`."""
        for cell in self._cells:
            args = cell.pack_weights(args)
        return dict(args)

    def _with_states(self, states: Any) -> Iterator[tuple[BaseRNNCell, Any]]:
        """Each part with its share of `states`, or of its first states for None."""
        states = self.begin_state() if states is None else states
        if len(states) != len(self.state_info):
            raise ArgumentError(f"{type(self).__name__}: expected {len(self.state_info)} states, got {len(states)}.")
        end = 0
        for cell in self._cells:
            start, end = end, end + len(cell.state_info)
            yield cell, list(states[start:end])


def _adopt_variables(cell: BaseRNNCell, shared: Mapping[str, Any]) -> None:
    """Make a cell use the shared variables that have the names of its own."""
    own = cell.params._params
    replacements = {id(variable): shared[name] for name, variable in own.items() if name in shared}
    vars(cell).update({key: replacements[id(x)] for key, x in vars(cell).items() if id(x) in replacements})
    for part in cell._cells if isinstance(cell, _Composite) else ():
        _adopt_variables(part, shared)
    own.update(shared)


class SequentialRNNCell(_Composite):
    """Cells that run in order, each on the output of the one before."""

    def add(self, cell: BaseRNNCell) -> None:
        """Append a cell."""
        self._add(cell)

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, list[Any]]:
        """The last cell's output, and the next states of all."""
        next_states = []
        for cell, own in self._with_states(states):
            inputs, own = cell(inputs, own)
            next_states += own
        return inputs, next_states

    def _unroll(self, length: int, inputs: Any, states: Any, layout: str, merge: bool | None) -> Any:
        final = []
        for cell, own in self._with_states(states):
            inputs, own = cell.unroll(length, inputs, own, layout, merge if cell is self._cells[-1] else None)
            final += own
        return inputs, final


class BidirectionalCell(_Composite):
    """Unrolls `l_cell` forwards and `r_cell` backwards, and joins their outputs.

    As in MXNet, the final states are a list for each direction.
    """

    def __init__(
        self, l_cell: BaseRNNCell, r_cell: BaseRNNCell, params: RNNParams | None = None, output_prefix: str = "bi_"
    ) -> None:
        super().__init__(params)
        self._output_prefix = output_prefix
        self._add(l_cell)
        self._add(r_cell)

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, list[Any]]:
        """Refused: a single step has no backward direction."""
        raise ArgumentError("BidirectionalCell: it cannot run one step at a time. Call unroll on the whole sequence.")

    def _unroll(self, length: int, inputs: Any, states: Any, layout: str, merge: bool | None) -> Any:
        (l_cell, l_states), (r_cell, r_states) = self._with_states(states)
        steps = reformed(length, inputs, layout, merge=False)
        ahead, l_states = l_cell.unroll(length, steps, l_states, layout, merge)
        back, r_states = r_cell.unroll(length, steps[::-1], r_states, layout, merge)
        if isinstance(ahead, sym.Symbol) and isinstance(back, sym.Symbol):
            back = sym.reverse(back, axis=time_axis(layout))
            return sym.concat(ahead, back, dim=2, name=f"{self._output_prefix}out"), [l_states, r_states]
        pairs = zip(reformed(length, ahead, layout, False), reformed(length, back, layout, False)[::-1], strict=True)
        outputs = [sym.concat(*pair, dim=1, name=f"{self._output_prefix}t{step}") for step, pair in enumerate(pairs)]
        return outputs, [l_states, r_states]


class ModifierCell(_Composite):
    """The base of cells that wrap `base_cell`, whose variables and states they share."""

    def __init__(self, base_cell: BaseRNNCell) -> None:
        super().__init__()
        self._add(base_cell)
        self.base_cell = base_cell

    @property
    def params(self) -> RNNParams:
        """The variables of the wrapped cell."""
        return self.base_cell.params


class ResidualCell(ModifierCell):
    """Adds each input to the wrapped cell's output."""

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, list[Any]]:
        """The output and the next states."""
        output, states = self.base_cell(inputs, states)
        return _plus_residual(output, inputs), states

    def _unroll(self, length: int, inputs: Any, states: Any, layout: str, merge: bool | None) -> Any:
        outputs, states = self.base_cell.unroll(length, inputs, states, layout, merge)
        is_merged = isinstance(outputs, sym.Symbol)
        inputs = reformed(length, inputs, layout, is_merged)
        return _plus_residual(outputs, inputs) if is_merged else list(map(_plus_residual, outputs, inputs)), states


def _plus_residual(output: Any, residual: Any) -> Any:
    return sym.elemwise_add(output, residual, name=f"{output.name}_plus_residual")


class ZoneoutCell(ModifierCell):
    """In training, each element of the output and of the states keeps its previous value with these probabilities."""

    def __init__(self, base_cell: BaseRNNCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0) -> None:
        super().__init__(base_cell)
        self.zoneout_outputs = zoneout_outputs
        self.zoneout_states = zoneout_states
        self.prev_output: Any = None

    def reset(self) -> None:
        """Forget the sequence so far."""
        super().reset()
        self.prev_output = None

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, list[Any]]:
        """The output and the next states."""

        def mixed(rate: float, new: Any, old: Any) -> Any:
            return sym.where(sym.Dropout(sym.ones_like(new), p=rate), new, old) if rate else new

        output, proposed = self.base_cell(inputs, states)
        previous = sym.zeros_like(output) if self.prev_output is None else self.prev_output
        self.prev_output = mixed(self.zoneout_outputs, output, previous)
        return self.prev_output, [mixed(self.zoneout_states, *pair) for pair in zip(proposed, states, strict=True)]
