"""Cells that are made of other cells. Their states are those of their parts, in order."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from autodiff import numpy
from autodiff.core.errors import ArgumentError, ArgumentTypeError
from autodiff.gluon.rnn.base import HybridRecurrentCell, RecurrentCell
from autodiff.gluon.rnn.sequences import Timeline
from autodiff.gluon.rnn.states import StateInfo, StateMaker

__all__ = ["BidirectionalCell", "HybridSequentialRNNCell", "SequentialRNNCell"]


class _Composite(RecurrentCell):
    _children: dict[str, Any]

    def _add(self, cell: RecurrentCell, name: str | None = None) -> None:
        if not isinstance(cell, RecurrentCell):
            raise ArgumentTypeError(f"{type(self).__name__}: expected a recurrent cell, got {type(cell).__name__}.")
        self.register_child(cell, name)

    def state_info(self, batch_size: int = 0) -> list[StateInfo]:
        """The shape and layout of each state."""
        return [info for cell in self._children.values() for info in cell.state_info(batch_size)]

    def begin_state(self, batch_size: int = 0, func: StateMaker | None = None, **kwargs: Any) -> list[Any]:
        """The states that its parts start from."""
        kwargs |= {"batch_size": batch_size} | ({"func": func} if func else {})
        return [state for cell in self._children.values() for state in cell.begin_state(**kwargs)]

    def _with_states(self, states: Any) -> Iterator[tuple[RecurrentCell, Any]]:
        """Each part with its share of `states`, or with None if there are none."""
        if states is not None and len(states) != len(self.state_info()):
            raise ArgumentError(f"{type(self).__name__}: expected {len(self.state_info())} states, got {len(states)}.")
        end = 0
        for cell in self._children.values():
            start, end = end, end + len(cell.state_info())
            yield cell, None if states is None else list(states[start:end])


class _Stack(_Composite):
    def add(self, cell: RecurrentCell) -> None:
        """Append a cell."""
        self._add(cell)

    def _output_width(self, input_width: int | None) -> int | None:
        for cell in self._children.values():
            input_width = cell._output_width(input_width)
        return input_width

    def _infer_as_layer(self, i: int, x: Any, is_bidirect: bool) -> None:
        width = None if i else x.shape[-1]
        for position, cell in enumerate(self._children.values(), i):
            if position and width is not None:
                cell.infer_shape(0, numpy.zeros((1, width)), False)
            else:
                cell.infer_shape(position, x, is_bidirect)
            width = cell._output_width(width)

    def _through_cells(self, inputs: Any, states: Any) -> Any:
        next_states = []
        for cell, own in self._with_states(states):
            inputs, own = cell(inputs, own)
            next_states += own
        return inputs, next_states

    def _unroll(self, timeline: Timeline, inputs: Any, states: Any, layout: str, merge: bool | None) -> Any:
        final = []
        for cell, own in self._with_states(states):
            inputs, own = cell.unroll(timeline.length, inputs, own, layout, None, timeline.valid_length)
            final += own
        return timeline.shaped(inputs, merge), final

    def __getitem__(self, index: int) -> RecurrentCell:
        return list(self._children.values())[index]

    def __len__(self) -> int:
        return len(self._children)


class SequentialRNNCell(_Stack):
    """Cells that run in order, each on the output of the one before."""

    def forward(self, inputs: Any, states: Any) -> Any:
        """The last cell's output, and the next states of all."""
        return self._through_cells(inputs, states)


class HybridSequentialRNNCell(_Stack, HybridRecurrentCell):
    """`SequentialRNNCell`, with each step compiled as one."""

    def hybrid_forward(self, F: Any, inputs: Any, states: Any, **params: Any) -> Any:
        """The last cell's output, and the next states of all."""
        return self._through_cells(inputs, states)


class BidirectionalCell(_Composite, HybridRecurrentCell):
    """Unrolls `l_cell` forwards and `r_cell` backwards, and joins their outputs on axis 1 of each step."""

    def __init__(self, l_cell: RecurrentCell, r_cell: RecurrentCell, output_prefix: str = "bi_") -> None:
        super().__init__(prefix="")
        self._add(l_cell, "l_cell")
        self._add(r_cell, "r_cell")
        self._output_prefix = output_prefix

    def _output_width(self, input_width: int | None) -> int | None:
        ahead, back = (cell._output_width(input_width) for cell in self._children.values())
        return None if ahead is None or back is None else ahead + back

    def _infer_as_layer(self, i: int, x: Any, is_bidirect: bool) -> None:
        super()._infer_as_layer(i, x, True)

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        """Refused: a single step has no backward direction."""
        raise ArgumentError("BidirectionalCell: it cannot run one step at a time. Call unroll on the whole sequence.")

    def _unroll(self, timeline: Timeline, inputs: Any, states: Any, layout: str, merge: bool | None) -> Any:
        (l_cell, l_states), (r_cell, r_states) = self._with_states(states)
        length, valid, steps = timeline.length, timeline.valid_length, timeline.steps(inputs)
        ahead, l_states = l_cell.unroll(length, steps, l_states, layout, False, valid)
        back, r_states = r_cell.unroll(length, timeline.reversed(steps), r_states, layout, False, valid)
        pairs = enumerate(zip(ahead, timeline.reversed(back), strict=True))
        outputs = [timeline.F.concat(*pair, dim=1, name=f"{self._output_prefix}t{step}") for step, pair in pairs]
        return timeline.result(outputs, merge), l_states + r_states

    def _repr_settings(self) -> str:
        return "forward={l_cell}, backward={r_cell}".format(**self._children)
