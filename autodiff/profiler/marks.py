"""The user's own spans, counters and markers. They go to whichever profile is running, and otherwise do nothing."""

from __future__ import annotations

import contextlib
import contextvars
import numbers
from collections.abc import Iterator
from time import perf_counter
from typing import Self

from autodiff.core.errors import ArgumentError, ArgumentTypeError, MXNetError
from autodiff.profiler.measurements import Key
from autodiff.profiler.profile import Profile

_scope_name = contextvars.ContextVar("scope_name", default="")


class _Named:
    def __init__(self, name: str) -> None:
        self.name = str(name)

    def __str__(self) -> str:
        return self.name


class Domain(_Named):
    """A heading for tasks, frames, counters and markers."""

    def new_task(self, name: str) -> Task:
        """A task in this domain."""
        return Task(self, name)

    def new_frame(self, name: str) -> Frame:
        """A frame in this domain."""
        return Frame(self, name)

    def new_counter(self, name: str, value: float | None = None) -> Counter:
        """A counter in this domain."""
        return Counter(self, name, value)

    def new_marker(self, name: str) -> Marker:
        """A marker in this domain."""
        return Marker(self, name)


class _InDomain(_Named):
    def __init__(self, domain: Domain, name: str) -> None:
        super().__init__(name)
        self.domain = domain


class Task(_InDomain):
    """A span from `start` to `stop`, or over a `with` block. It may overlap others, and end in another thread."""

    _began: float | None = None

    def start(self) -> None:
        """Start the span."""
        self._began = perf_counter()

    def stop(self) -> None:
        """End the span. It can be started again."""
        if self._began is None:
            raise MXNetError(f"profiler: {self.name!r} is not started. Call start() before stop().")
        began, seconds, self._began = self._began, perf_counter() - self._began, None
        if profile := Profile.running:
            profile.measurements.timing(Key(str(self.domain), self.name)).seconds.append(seconds)
            profile.measurements.place("b", str(self.domain), self.name, began, seconds)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()


class Frame(Task):
    """A span that repeats, such as a batch."""


class Event(Task):
    """A span that needs no domain."""

    def __init__(self, name: str) -> None:
        super().__init__(Domain("event"), name)


class Counter(_InDomain):
    """A number whose changes are drawn along the timeline. `+=` and `-=` work on it."""

    def __init__(self, domain: Domain, name: str, value: float | None = None) -> None:
        super().__init__(domain, name)
        self.value: float = 0
        if value is not None:
            self.set_value(value)

    def set_value(self, value: float) -> None:
        """Give it a new value."""
        if not isinstance(value, numbers.Real) or not abs(value) < float("inf"):
            raise ArgumentTypeError(f"profiler: counter {self.name!r} holds a finite number, got {value!r}.")
        self.value = int(value) if isinstance(value, numbers.Integral) else float(value)
        if profile := Profile.running:
            profile.measurements.count(str(self.domain), self.name, self.value, perf_counter())

    def increment(self, delta: float = 1) -> None:
        """Add to it."""
        self.set_value(self.value + delta)

    def decrement(self, delta: float = 1) -> None:
        """Subtract from it."""
        self.set_value(self.value - delta)

    def __iadd__(self, delta: float) -> Self:
        self.increment(delta)
        return self

    def __isub__(self, delta: float) -> Self:
        self.decrement(delta)
        return self


class Marker(_InDomain):
    """An instant on the timeline."""

    def mark(self, scope: str = "process") -> None:
        """Mark now, across the "global" timeline, the "process", or only this "thread", "task" or "marker"."""
        reach = {"global": "g", "process": "p", "thread": "t", "task": "t", "marker": "t"}
        if scope not in reach:
            raise ArgumentError(f"profiler: a marker's scope must be one of {list(reach)}, got {scope!r}.")
        if profile := Profile.running:
            profile.measurements.place("i", str(self.domain), self.name, perf_counter(), s=reach[scope])


@contextlib.contextmanager
def scope(name: str = "<unk>:", append_mode: bool = True) -> Iterator[None]:
    """Time a `with` block, or a function, as a span. With `append_mode`, its name follows the enclosing scope's."""
    full = (_scope_name.get() if append_mode else "") + name.removesuffix(":") + ":"
    token = _scope_name.set(full)
    try:
        with Task(Domain("scope"), full):
            yield
    finally:
        _scope_name.reset(token)
