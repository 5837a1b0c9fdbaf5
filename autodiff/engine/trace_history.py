"""What a `TraceCache` remembers of its traces, so that `explain` can say why each one was made."""

from __future__ import annotations

import collections
from dataclasses import dataclass
from typing import Any

from autodiff.core.devices import current_device
from autodiff.core.modes import modes
from autodiff.engine.array import Array
from autodiff.engine.graph import Source
from autodiff.engine.tracer import users_line

_MOST_REMEMBERED = 256

Blame = tuple[str, Source | None]  # what some code does, and its line


@dataclass
class PastTrace:
    """One trace of a function."""

    number: int
    key: Any
    signature: dict[str, str]  # the key in words
    source: Source | None  # the line that called
    drop: Blame | None  # the change that dropped the traces before it
    escape: Blame | None = None  # why it was not compiled


class TraceHistory:
    """The latest traces of one function, oldest first."""

    def __init__(self) -> None:
        self.traces: collections.deque[PastTrace] = collections.deque(maxlen=_MOST_REMEMBERED)
        self.drop: Blame | None = None

    def note_drop(self, change: str) -> None:
        """The traces are dropped, because the running code does what `change` says."""
        if self.traces and not self.drop:
            self.drop = (change, users_line())

    def note_trace(self, key: Any, arguments: Any) -> PastTrace:
        """A trace starts, for positional and keyword `arguments`."""
        number = self.traces[-1].number + 1 if self.traces else 1
        trace, self.drop = PastTrace(number, key, _signature(*arguments), users_line(), self.drop), None
        self.traces.append(trace)
        return trace


def _signature(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, str]:
    switches = {
        "recording": modes.recording,
        "training mode": modes.training,
        "NumPy shape mode": modes.np_shape,
        "NumPy array mode": modes.np_array,
    }
    facts = {name: "on" if value else "off" for name, value in switches.items()}
    facts["the default device"] = str(modes.device and current_device())
    first_names: dict[int, str] = {}

    def describe(name: str, value: Any) -> None:
        if isinstance(value, Array):
            first = first_names.setdefault(id(value), name)
            facts[name] = f"a {value.dialect} array" if first == name else f"the same array as {first}"
            facts[f"the shape of {name}"] = str(value.shape)
            facts[f"the dtype of {name}"] = str(value._data.dtype)
            facts[f"the device of {name}"] = str(value._device)
            if modes.recording:
                facts[f"the gradient of {name}"] = "not wanted" if value._link is None else "wanted"
        elif isinstance(value, list | tuple | dict):
            facts[name] = f"a {type(value).__name__} of {list(value) if isinstance(value, dict) else len(value)}"
            for index, item in value.items() if isinstance(value, dict) else enumerate(value):
                describe(f"{name}[{index!r}]", item)
        else:
            facts[name] = repr(value)

    facts["the number of arguments"] = " and ".join([str(len(args)), *map(repr, kwargs)])
    for name, value in [*enumerate(args), *kwargs.items()]:
        describe(f"argument {name}", value)
    return facts
