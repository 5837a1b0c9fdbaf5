"""What every recurrent cell shares: its first states, and unrolling over a sequence."""

from __future__ import annotations

import functools
import inspect
import numbers
from typing import Any

from autodiff import ndarray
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

    def _named(self, F: Any, role: str) -> dict[str, str]:
        """The keyword that gives one of this step's operators its name in a graph. Arrays need none."""
        return {} if F is ndarray else {"name": f"t{self._counter}_{role}"}

    def _sum(self, F: Any, x: Any, y: Any, role: str) -> Any:
        return x + y if F is ndarray else F.broadcast_add(x, y, **self._named(F, role))

    def _product(self, F: Any, x: Any, y: Any, role: str) -> Any:
        return x * y if F is ndarray else F.broadcast_mul(x, y, **self._named(F, role))

    # Marked as a wrapper, so that a block does not take it for a subclass's own and call it before each first step.
    @functools.wraps(HybridBlock.infer_shape, assigned=())
    def infer_shape(self: Any, *args: Any) -> None:
        """Give the deferred parameters their shapes, for the arguments of a step or for `(i, x, is_bidirect)`.

        The latter is Gluon 2.0's form. Layer 0 takes inputs as wide as `x`. A later layer `i` takes inputs as wide as
        its own outputs, or twice that with `is_bidirect`.
        """
        if args and isinstance(args[0], numbers.Integral):
            self._infer_as_layer(*args)
        else:
            HybridBlock.infer_shape(self, *args)

    def _infer_as_layer(self, i: int, x: Any, is_bidirect: bool) -> None:
        for child in self._children.values():
            if isinstance(child, RecurrentCell):
                child.infer_shape(i, x, is_bidirect)

    def _output_width(self, input_width: int | None) -> int | None:
        """How wide its outputs are, if that is known without running it."""
        return None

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

    def _prepare_parameters(self, args: tuple[Any, ...]) -> None:
        waiting = [parameter for parameter in self._reg_params.values() if parameter._deferred_init]
        if waiting and isinstance(args[0], Array) and "is_bidirect" in inspect.signature(self.infer_shape).parameters:
            # A subclass has Gluon 2.0's form, which cannot take the arguments of a step.
            if not all(parameter._shape_is_known for parameter in waiting):
                self.infer_shape(0, args[0], False)
            for parameter in waiting:
                parameter._finish_deferred_init()
        super()._prepare_parameters(args)
