"""What every recurrent cell shares: its first states, and unrolling over a sequence."""

from __future__ import annotations

from typing import Any

from autodiff.engine.array import Array
from autodiff.gluon.block import Block, HybridBlock
from autodiff.gluon.dialects import of_kind
from autodiff.gluon.rnn.sequences import Timeline
from autodiff.gluon.rnn.states import StateInfo, StateMaker, new_state, zeros_for

__all__ = ["HybridRecurrentCell", "RecurrentCell"]


class RecurrentCell(Block):
    """One step of a recurrent network: `cell(inputs, states)` gives the output and the next states."""

    _counter = -1  # the step, for a subclass to put in the names of its operators

    def reset(self) -> None:
        """Forget the sequence so far, such as its dropout masks."""
        vars(self)["_counter"] = -1  # no result depends on it, so the traces stay
        for child in self._children.values():
            if isinstance(child, RecurrentCell):
                child.reset()

    def _run_forward(self, *args: Any, **kwargs: Any) -> Any:
        vars(self)["_counter"] = self._counter + 1
        return super()._run_forward(*args, **kwargs)

    def state_info(self, batch_size: int = 0) -> list[StateInfo]:
        """The shape and layout of each state."""
        raise NotImplementedError(f"{type(self).__name__} must define state_info.")

    def begin_state(self, batch_size: int = 0, func: StateMaker | None = None, **kwargs: Any) -> list[Any]:
        """The states to start from: zeros, or `func(shape=..., **kwargs)`."""
        infos = enumerate(self.state_info(batch_size))
        return [new_state(info, f"{self.prefix}begin_state_{index}", func, kwargs) for index, info in infos]

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, list[Any]]:
        """Run `length` steps, and give the outputs and the final states.

        `inputs` is one array laid out "NTC" or "TNC", or a list of steps; `merge_outputs` chooses between those
        forms for the outputs. With `valid_length`, each sample's states stop there and its later outputs are zero.
        """
        timeline = Timeline(self, length, inputs, layout, valid_length)
        self.reset()
        try:
            return self._unroll(timeline, inputs, begin_state, layout, merge_outputs)
        finally:
            self._forget()

    def _forget(self) -> None:
        """Let go of the arrays of a finished sequence, which must not outlive a trace."""
        for child in self._children.values():
            if isinstance(child, RecurrentCell):
                child._forget()

    def _unroll(self, timeline: Timeline, inputs: Any, states: Any, layout: str, merge: bool | None) -> Any:
        # Padding is zeroed, since a NaN there would reach the weights' gradients.
        steps = timeline.steps(inputs) if timeline.valid_length is None else timeline.result(inputs, merge=False)
        if states is None:
            batch_size = steps[0].shape[0] if isinstance(steps[0], Array) else 0
            states = of_kind(self.begin_state(batch_size=batch_size, func=zeros_for(timeline.F, steps[0], 0)), steps[0])
        outputs = []
        history: list[Any] = []  # the states after each step that may be some sample's last
        for step in steps:
            output, states = self(step, states)
            outputs.append(output)
            history = [states] if timeline.valid_length is None else [*history, states]
        return timeline.result(outputs, merge), [timeline.last(list(state)) for state in zip(*history, strict=True)]

    def _get_activation(self, F: Any, inputs: Any, activation: Any, **kwargs: Any) -> Any:
        """Apply an activation that is given by name or as a block."""
        if isinstance(activation, str):
            return F.Activation(inputs, act_type=activation, **kwargs)
        return activation(inputs)


class HybridRecurrentCell(RecurrentCell, HybridBlock):
    """A recurrent cell that can be compiled."""
