"""`DryTracer`: a tracer for a call that is not to be made."""

from __future__ import annotations

from typing import NoReturn

from autodiff.core.errors import HybridizeError
from autodiff.core.sources import Source, users_line
from autodiff.core.storage import put_back
from autodiff.tracing.tracer import Blame, GraphTracer
from autodiff.tracing.watchers import Dependent


class Untraceable(HybridizeError):
    """Ends a dry trace where a real call would go on eagerly."""

    blame: Blame


class DryTracer(GraphTracer):
    """A tracer that gives up where another would compute."""

    def __init__(self, title: str, dependent: Dependent | None = None, minds_effects: bool = True) -> None:
        super().__init__(title, strict=True, dependent=dependent)
        self.minds_effects = minds_effects

    def materialize(self, reason: str, source: Source | None = None) -> NoReturn:
        """Raise `Untraceable`, for the first reason if the traced code caught an earlier one."""
        self.escape = self.escape or Blame(reason, source or users_line())
        error = Untraceable(self.explain(self.escape))
        error.blame = self.escape
        raise error

    def abandon(self) -> None:
        """Go on tracing, since no draw is for real."""

    def run_eagerly(self) -> None:
        """A block that fills in an attribute on its first call needs real values. Statistics are put back."""
        before = [(array._data, array._data.copy()) for array in self.externals]
        try:
            super().run_eagerly()
        finally:
            for data, copy in before:
                put_back(data, copy)
