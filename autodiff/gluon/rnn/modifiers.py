"""Cells that add dropout or a residual connection to other cells."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autodiff.core.device_arrays import COMPUTED
from autodiff.core.errors import ArgumentTypeError
from autodiff.core.modes import modes
from autodiff.engine.array import Array
from autodiff.gluon.dialects import of_kind
from autodiff.gluon.nn import options
from autodiff.gluon.parameter_dict import ParameterDict
from autodiff.gluon.rnn.base import HybridRecurrentCell, RecurrentCell
from autodiff.gluon.rnn.sequences import Timeline, is_merged
from autodiff.gluon.rnn.states import StateInfo

__all__ = ["DropoutCell", "ModifierCell", "ResidualCell", "VariationalDropoutCell", "ZoneoutCell"]


class DropoutCell(HybridRecurrentCell):
    """`nn.Dropout` as a cell with no states."""

    def __init__(self, rate: float, axes: tuple[int, ...] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._rate, self._axes = options.share(self, "rate", rate), axes

    def _alias(self) -> str:
        return "dropout"

    def state_info(self, batch_size: int = 0) -> list[StateInfo]:
        """It has no states."""
        return []

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        """The output, and `states` as they were."""
        return F.Dropout(inputs, p=self._rate, axes=self._axes, **self._named(F, "fwd")), states

    def _output_width(self, input_width: int | None) -> int | None:
        return input_width

    def _unroll(self, timeline: Timeline, inputs: Any, states: Any, layout: str, merge: bool | None) -> Any:
        inputs = timeline.shaped(inputs, merge)
        outputs = self(inputs, [])[0] if is_merged(inputs) else [self(step, [])[0] for step in inputs]
        return timeline.result(outputs, merge), []

    def _repr_settings(self) -> str:
        return f"rate={self._rate}, axes={self._axes}"


class ModifierCell(HybridRecurrentCell):
    """The base of cells that wrap `base_cell`, whose parameters and states they share."""

    def __init__(self, base_cell: RecurrentCell) -> None:
        if not isinstance(base_cell, RecurrentCell):
            raise ArgumentTypeError(
                f"{type(self).__name__}: expected a recurrent cell, got {type(base_cell).__name__}."
            )
        super().__init__(prefix=base_cell.prefix + self._alias())
        self.base_cell = base_cell

    @property
    def params(self) -> ParameterDict:
        """The parameters of the wrapped cell."""
        return self.base_cell.params

    def state_info(self, batch_size: int = 0) -> list[StateInfo]:
        """The shape and layout of each state."""
        return self.base_cell.state_info(batch_size)

    def _output_width(self, input_width: int | None) -> int | None:
        return self.base_cell._output_width(input_width)

    def begin_state(self, *args: Any, **kwargs: Any) -> list[Any]:
        """The states that the wrapped cell starts from."""
        return self.base_cell.begin_state(*args, **kwargs)

    def _repr_settings(self) -> str:
        return repr(self.base_cell)


class ResidualCell(ModifierCell):
    """Adds each input to the wrapped cell's output."""

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        """The output and the next states."""
        output, states = self.base_cell(inputs, states)
        return of_kind(self._sum(F, output, inputs, "fwd"), inputs), states

    def _unroll(self, timeline: Timeline, inputs: Any, states: Any, layout: str, merge: bool | None) -> Any:
        outputs, states = self.base_cell.unroll(timeline.length, inputs, states, layout, merge, timeline.valid_length)
        if is_merged(outputs):
            return timeline.result(outputs + timeline.merged(inputs), merge), states
        return timeline.result([a + b for a, b in zip(outputs, timeline.steps(inputs), strict=True)], merge), states


class _Remembering(ModifierCell):
    """A modifier that, in training, carries arrays from step to step beside the states."""

    def __init__(self, base_cell: RecurrentCell) -> None:
        super().__init__(base_cell)
        self._memory: dict[str, Any] = {}

    def reset(self) -> None:
        """Forget the sequence so far."""
        super().reset()
        self._clear()

    def _forget(self) -> None:
        super()._forget()
        self._clear()

    def _clear(self) -> None:
        if self._memory:
            self._memory = {}

    def _keep(self, key: str, array: Any) -> Any:
        self._memory = self._memory | {key: array}  # set anew, which a replay can do too
        return array

    def _recall(self, key: str, make: Callable[[], Any]) -> Any:
        if key not in self._memory:
            self._keep(key, make())
        elif modes.tracer is not None and type(getattr(self._memory[key], "_data", None)) in COMPUTED:
            modes.tracer.materialize(f"uses what {type(self).__name__} remembers of an earlier call")
        return self._memory[key]

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        """Compile the wrapped cell. A step of this one depends on the steps before, so it cannot be replayed."""
        self.base_cell.hybridize(active, **kwargs)

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        """The output and the next states."""
        if isinstance(inputs, Array) and not modes.training:
            return self.base_cell(inputs, states)
        return of_kind(self._noisy_step(F, inputs, states), inputs)

    def _noisy_step(self, F: Any, inputs: Any, states: Any) -> Any:
        raise NotImplementedError


class ZoneoutCell(_Remembering):
    """In training, each element of the output and of the states keeps its previous value with these probabilities."""

    def __init__(self, base_cell: RecurrentCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0) -> None:
        super().__init__(base_cell)
        self.zoneout_outputs = options.share(self, "zoneout_outputs", zoneout_outputs)
        self.zoneout_states = options.share(self, "zoneout_states", zoneout_states)

    def _alias(self) -> str:
        return "zoneout"

    def _noisy_step(self, F: Any, inputs: Any, states: Any) -> Any:
        def mixed(rate: float, new: Any, old: Any) -> Any:
            return F.where(F.Dropout(F.ones_like(new), p=rate), new, old) if rate else new

        output, proposed = self.base_cell(inputs, states)
        if self.zoneout_outputs:
            previous = self._recall("output", lambda: F.zeros_like(output))
            output = self._keep("output", mixed(self.zoneout_outputs, output, previous))
        return output, [mixed(self.zoneout_states, new, old) for new, old in zip(proposed, states, strict=True)]

    def _repr_settings(self) -> str:
        return f"p_out={self.zoneout_outputs}, p_state={self.zoneout_states}, {self.base_cell}"


class VariationalDropoutCell(_Remembering):
    """Dropout on the inputs, the first state and the outputs, with masks that last until `reset` or `unroll`."""

    def __init__(
        self, base_cell: RecurrentCell, drop_inputs: float = 0.0, drop_states: float = 0.0, drop_outputs: float = 0.0
    ) -> None:
        super().__init__(base_cell)
        self.drop_inputs = options.share(self, "drop_inputs", drop_inputs)
        self.drop_states = options.share(self, "drop_states", drop_states)
        self.drop_outputs = options.share(self, "drop_outputs", drop_outputs)

    def _alias(self) -> str:
        return "vardrop"

    def _noisy_step(self, F: Any, inputs: Any, states: Any) -> Any:
        def masked(key: str, rate: float, x: Any) -> Any:
            return x * self._recall(key, lambda: F.Dropout(F.ones_like(x), p=rate)) if rate else x

        states = [masked("state", self.drop_states, first) for first in states[:1]] + list(states[1:])
        output, states = self.base_cell(masked("input", self.drop_inputs, inputs), states)
        return masked("output", self.drop_outputs, output), states

    def _unroll(self, timeline: Timeline, inputs: Any, states: Any, layout: str, merge: bool | None) -> Any:
        if self.drop_states:
            return super()._unroll(timeline, inputs, states, layout, merge)
        # The states are left alone, so the wrapped cell may see the whole sequence, as a bidirectional one must.
        F, shared = timeline.F, (timeline.axis,)
        inputs = F.Dropout(timeline.merged(inputs), p=self.drop_inputs, axes=shared)
        outputs, states = self.base_cell.unroll(timeline.length, inputs, states, layout, True, timeline.valid_length)
        return timeline.shaped(F.Dropout(outputs, p=self.drop_outputs, axes=shared), merge), states

    def _repr_settings(self) -> str:
        return f"p_out = {self.drop_outputs}, p_state = {self.drop_states}"
