"""What a `TraceCache` remembers of its traces, so that `explain` can say why each one was made."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from autodiff.core.modes import modes
from autodiff.core.sources import Source, users_line
from autodiff.engine.array import Array
from autodiff.engine.flattening import contents_of
from autodiff.tracing.families import may_be_free
from autodiff.tracing.guards import Place
from autodiff.tracing.trace import Arguments
from autodiff.tracing.tracer import Blame

_MOST_REMEMBERED = 256


@dataclass
class PastTrace:
    """One trace of a function."""

    number: int
    signature: Hashable
    facts: dict[str, str]  # the signature in words
    source: Source | None  # the line that called
    drop: Blame | None  # the change that dropped the traces before it
    stale: Place | None  # the guard that failed, of an earlier trace of this signature
    escape: Blame | None = None  # why it was not compiled
    free: Sequence[str] = ()  # the sizes and numbers that it serves any value of
    fixed: dict[str, Source | None] = field(default_factory=dict)  # those that change too, and the lines that fix them
    not_free: Blame | None = None  # why nothing could be free


class TraceHistory:
    """The latest traces of one function, oldest first."""

    def __init__(self) -> None:
        self.traces: collections.deque[PastTrace] = collections.deque(maxlen=_MOST_REMEMBERED)
        self.drop: Blame | None = None
        self.put_off: Blame | None = None  # why the latest call that had no trace was not worth one

    def note_drop(self, change: str) -> None:
        """The traces are dropped, because the running code does what `change` says."""
        if self.traces and not self.drop:
            self.drop = Blame(change, users_line())

    def next_trace(self, signature: Hashable, arguments: Arguments, stale: Place | None) -> PastTrace:
        """The record that a trace of this call would get."""
        number = self.traces[-1].number + 1 if self.traces else 1
        return PastTrace(number, signature, _facts(arguments), users_line(), self.drop, stale)

    def note_trace(self, signature: Hashable, arguments: Arguments, stale: Place | None) -> PastTrace:
        """A trace starts."""
        trace = self.next_trace(signature, arguments, stale)
        self.traces.append(trace)
        self.drop = self.put_off = None
        return trace

    def latest_escape(self, signature: Hashable) -> Blame | None:
        """Why a trace of this signature last ran eagerly, if that is remembered."""
        escapes = (trace.escape for trace in reversed(self.traces) if trace.signature == signature)
        return next(filter(None, escapes), None)


def titles_of_measures(arguments: Arguments) -> list[str]:
    """Words for each number among the arguments, and then for each size."""

    def parts(name: str, value: object) -> Iterator[tuple[str, object]]:
        contents = contents_of(value) if dataclasses.is_dataclass(type(value)) else value
        if isinstance(contents, dict | list | tuple):
            for key, item in contents.items() if isinstance(contents, dict) else enumerate(contents):
                yield from parts(f"{name}[{key!r}]", item)
        else:
            yield name, value

    named = [*enumerate(arguments.positional), *arguments.named.items()]
    found = [part for name, value in named for part in parts(f"argument {name}", value)]
    sizes = [f"axis {axis} of {name}" for name, x in found if isinstance(x, Array) for axis in range(x.ndim)]
    return [name for name, value in found if may_be_free(value)] + sizes


def _facts(arguments: Arguments) -> dict[str, str]:
    switches = {
        "recording": modes.recording,
        "training mode": modes.training,
        "NumPy shape mode": modes.np_shape,
        "NumPy array mode": modes.np_array,
    }
    facts = {name: "on" if value else "off" for name, value in switches.items()}
    facts["the default device"] = str(modes.device)
    facts["autocast"] = str(modes.autocast or "off")
    first_names: dict[int, str] = {}

    def describe_array(name: str, array: Array) -> None:
        first = first_names.setdefault(id(array), name)
        facts[name] = f"a {array.dialect} array" if first == name else f"the same array as {first}"
        facts[f"the shape of {name}"] = str(array.shape)
        facts[f"the dtype of {name}"] = str(array._data.dtype)
        facts[f"the device of {name}"] = str(array._device)
        if modes.recording:
            facts[f"the gradient of {name}"] = "not wanted" if array._link is None else "wanted"

    def describe(name: str, value: object) -> None:
        if isinstance(value, Array):
            describe_array(name, value)
        elif isinstance(value, dict):
            facts[name] = f"a {type(value).__name__} of {list(value)}"
            for key, item in value.items():
                describe(f"{name}[{key!r}]", item)
        elif isinstance(value, list | tuple):
            facts[name] = f"a {type(value).__name__} of {len(value)}"
            for index, item in enumerate(value):
                describe(f"{name}[{index}]", item)
        else:
            facts[name] = repr(value)

    facts["the number of arguments"] = " and ".join([str(len(arguments.positional)), *map(repr, arguments.named)])
    for name, value in [*enumerate(arguments.positional), *arguments.named.items()]:
        describe(f"argument {name}", value)
    return facts
