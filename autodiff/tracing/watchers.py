"""`Watchers`: how our own layers and parameters tell traces that they have changed, so that no call need check."""

from __future__ import annotations

import weakref

from autodiff.core.modes import modes
from autodiff.tracing.tracer import Dependent, GraphTracer


class Watchers:
    """Whatever keeps traces that depend on one object. Copies of it start empty."""

    def __init__(self) -> None:
        self._dependents: weakref.WeakSet[Dependent] = weakref.WeakSet()

    def note_use(self) -> None:
        """If a trace is under way, make it depend on the object."""
        tracer = modes.tracer
        if isinstance(tracer, GraphTracer) and tracer.dependent is not None:
            self._dependents.add(tracer.dependent)

    def notify(self, change: str) -> None:
        """Drop the dependent traces, because the running code does what `change` says."""
        tracer = modes.tracer
        for dependent in list(self._dependents):
            if isinstance(tracer, GraphTracer) and tracer.dependent is dependent:
                tracer.note_change(change)
            else:
                dependent.invalidate(change)

    def __reduce__(self) -> tuple[object, ...]:
        return Watchers, ()
