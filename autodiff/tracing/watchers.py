"""`Watchers`: how our own layers and parameters tell traces that they have changed, so that no call need check."""

from __future__ import annotations

import weakref
from typing import Protocol

from autodiff.core.modes import modes


class Dependent(Protocol):
    """What keeps traces, and must hear when something that they used has changed."""

    def invalidate(self, change: str) -> None:
        """Drop every trace."""


class Watchers:
    """Whatever keeps traces that depend on one object. Copies of it start empty."""

    def __init__(self) -> None:
        self._dependents: weakref.WeakSet[Dependent] = weakref.WeakSet()
        self.made_in = modes.tracer.token if modes.tracer else None  # the trace that made the object, if one did

    def add(self, dependent: Dependent | None) -> None:
        """Make `dependent` hear of changes."""
        if dependent is not None:
            self._dependents.add(dependent)

    def note_use(self) -> None:
        """If a trace is under way, make it depend on the object."""
        if modes.tracer is not None:
            self.add(modes.tracer.dependent)

    def notify(self, change: str, is_replayed: bool = False) -> None:
        """Drop the dependent traces, because the running code does what `change` says.

        If it `is_replayed`, the trace that is under way stands.
        """
        tracer = modes.tracer
        for dependent in list(self._dependents):
            if tracer is None or tracer.dependent is not dependent:
                dependent.invalidate(change)
            elif not is_replayed:
                tracer.note_change(change)

    def __reduce__(self) -> tuple[object, ...]:
        return Watchers, ()
