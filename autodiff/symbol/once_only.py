"""What the tracers share whose graphs are built once, and never replayed in place of Python code."""

from __future__ import annotations

from autodiff.core.modes import switched
from autodiff.core.sources import Source
from autodiff.engine.array import Array
from autodiff.tracing.state import Stateful, Variable
from autodiff.tracing.watchers import Dependent


class OnceOnlyTracer:
    """The half of a `Tracer` that such a graph has no use for."""

    path = ""
    token: object = None
    dependent: Dependent | None = None

    def constant(self, array: Array) -> Array:
        """An array made from plain data stays as it is."""
        return array

    def watch(self, owner: Stateful | Variable) -> None:
        """Nothing needs a guard."""

    def note_store(self, owner: Stateful, name: str) -> bool:
        """An attribute is simply set."""
        return False

    def note_change(self, action: str, source: Source | None = None) -> None:
        """Nor does a change matter."""

    def materialize(self, reason: str, source: Source | None = None) -> None:
        """Every array in reach has its values, or computes them when it is read."""

    def suspended(self) -> switched:
        """A `with` block that computes as usual."""
        return switched(tracer=None)
