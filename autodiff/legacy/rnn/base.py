"""What every cell shares: its variables, its first states, and unrolling."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from autodiff import ndarray as nd
from autodiff import symbol as sym
from autodiff.core.errors import ArgumentError, ArgumentTypeError, ShapeError

__all__ = ["BaseRNNCell", "RNNParams"]


class RNNParams:
    """The variables of cells. Cells that are given the same one share their weights."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._params: dict[str, sym.Symbol] = {}

    def get(self, name: str, **kwargs: Any) -> sym.Symbol:
        """The variable `prefix + name`, made with `kwargs` when it is first asked for."""
        name = self._prefix + name
        if name not in self._params:
            self._params[name] = sym.var(name, **kwargs)
        return self._params[name]


def time_axis(layout: str) -> int:
    """Where the steps lie in a merged sequence."""
    if layout[:2] not in ("NT", "TN"):
        raise ArgumentError(f"unroll: layout must be 'NTC' or 'TNC', got {layout!r}.")
    return layout.index("T")


def reformed(length: int, sequence: Any, layout: str, merge: bool | None) -> Any:
    """A sequence as one Symbol, as a list of steps, or for None as it is."""
    axis = time_axis(layout)
    if isinstance(sequence, sym.Symbol):
        if len(sequence) != 1:
            raise ArgumentError(f"unroll: the inputs are a group of {len(sequence)}. Make a list of them.")
        if merge is None or merge:
            return sequence
        return list(sym.split(sequence, axis=axis, num_outputs=length, squeeze_axis=True))
    if not isinstance(sequence, list | tuple):
        raise ArgumentTypeError(
            f"unroll: the inputs must be a Symbol or a list of them, got {type(sequence).__name__}. "
            "For arrays, use gluon.rnn."
        )
    if len(sequence) != length:
        raise ShapeError(f"unroll: length is {length}, but the list has {len(sequence)} steps. Change one of them.")
    return sym.concat(*[sym.expand_dims(x, axis=axis) for x in sequence], dim=axis) if merge else list(sequence)


def taken(args: dict[str, Any], name: str) -> Any:
    """Remove an array from a checkpoint's arguments, and give it."""
    if name not in args:
        raise ArgumentError(f"there is no array {name!r} among {sorted(args)[:8]}. Give the cells that were saved.")
    return args.pop(name)


class BaseRNNCell:
    """One step of a recurrent network: `cell(inputs, states)` gives the output and the next states, as Symbols.

    A subclass defines that and `state_info`, and gets its variables from `params`.
    """

    _gate_names: Sequence[str] = ()

    def __init__(self, prefix: str = "", params: RNNParams | None = None) -> None:
        self._prefix = prefix
        self._params = RNNParams(prefix) if params is None else params
        self._counter = self._init_counter = -1

    def reset(self) -> None:
        """Start counting steps and states anew, for another graph."""
        self._counter = self._init_counter = -1

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, list[Any]]:
        """The output and the next states."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__.")

    @property
    def params(self) -> RNNParams:
        """Its variables."""
        return self._params

    @property
    def state_info(self) -> list[dict[str, Any]]:
        """The shape and layout of each state. The batch size is 0, which stands for that of the inputs."""
        raise NotImplementedError(f"{type(self).__name__} must define state_info.")

    @property
    def state_shape(self) -> list[Any]:
        """The shape of each state."""
        return [info["shape"] for info in self.state_info]

    def begin_state(self, func: Callable[..., Any] | None = None, **kwargs: Any) -> list[Any]:
        """The states to start from: zeros, or `func(name=..., shape=..., **kwargs)`, such as `sym.var`."""
        states = []
        for info in self.state_info:
            self._init_counter += 1
            name = f"{self._prefix}begin_state_{self._init_counter}"
            states.append((func or sym.zeros)(name=name, **kwargs | (info or {})))
        return states

    def _gate_keys(self) -> dict[str, list[str]]:
        """For each of its variables, the names of its gates' parts."""
        prefix = self._params._prefix
        return {
            f"{prefix}{source}_{role}": [f"{prefix}{source}{gate}_{role}" for gate in self._gate_names]
            for source in ("i2h", "h2h")
            for role in ("weight", "bias")
            if self._gate_names
        }

    def unpack_weights(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """A copy of `args` with an array for each gate, which is the form that fused and plain cells share."""
        args = dict(args)
        for whole, parts in self._gate_keys().items():
            if whole in args or parts[0] not in args:  # else a cell that shares them came first
                packed = taken(args, whole)
                rows = len(packed) // len(parts)
                args |= {name: packed[at * rows : (at + 1) * rows].copy() for at, name in enumerate(parts)}
        return args

    def pack_weights(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """The inverse of `unpack_weights`."""
        args = dict(args)
        for whole, parts in self._gate_keys().items():
            if parts[0] in args or whole not in args:
                args[whole] = nd.concat(*[taken(args, name) for name in parts], dim=0)
        return args

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> tuple[Any, list[Any]]:
        """Run `length` steps, and give the outputs and the final states.

        `inputs` is one Symbol laid out "NTC" or "TNC", or a list of steps. `merge_outputs` chooses between those
        forms for the outputs; with None they have whichever costs nothing.
        """
        self.reset()
        outputs, states = self._unroll(length, inputs, begin_state, layout, merge_outputs)
        return reformed(length, outputs, layout, merge_outputs), states

    def _unroll(self, length: int, inputs: Any, states: Any, layout: str, merge: bool | None) -> Any:
        steps = reformed(length, inputs, layout, merge=False)
        states = self.begin_state() if states is None else states
        outputs = []
        for step in steps:
            output, states = self(step, states)
            outputs.append(output)
        return outputs, states

    def _get_activation(self, inputs: Any, activation: Any, **kwargs: Any) -> Any:
        """Apply an activation that is given by name or as a function."""
        if isinstance(activation, str):
            return sym.Activation(inputs, act_type=activation, **kwargs)
        return activation(inputs, **kwargs)
