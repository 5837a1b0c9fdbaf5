"""Finding out what a hybridized call would do, without making it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

from autodiff.core.errors import HybridizeError
from autodiff.core.modes import switched
from autodiff.core.storage import put_back
from autodiff.engine.array import Array
from autodiff.engine.cached_call import CachedCall
from autodiff.engine.graph import Source
from autodiff.engine.nesting import Opaque, flatten
from autodiff.engine.trace_cache import TraceCache
from autodiff.engine.trace_history import Blame
from autodiff.engine.tracer import Tracer, users_line


class Outcome(NamedTuple):
    """The signature of a call, if it has one, and either its trace or what keeps it eager."""

    key: Any
    call: CachedCall | None
    obstacle: Blame | None


class _Stop(HybridizeError):
    """Ends a rehearsal where a real call would go on eagerly."""


class _CautiousTracer(Tracer):
    def materialize(self, reason: str, source: Source | None = None) -> None:
        self.escape = self.escape or (reason, source or users_line())
        raise _Stop(self.explain(*self.escape))

    def run_eagerly(self) -> None:
        """A block that fills in an attribute on its first call needs real values. Statistics are put back."""
        before = [(array._data, array._data.copy()) for array in self.externals]
        try:
            super().run_eagerly()
        finally:
            for data, copy in before:
                put_back(data, copy)


class Rehearsal(TraceCache):
    """Traces as `real` would, and stores nothing there. A trace that `real` holds already is used."""

    def __init__(self, real: TraceCache) -> None:
        super().__init__(real.title, True, real.source)
        self._real = real

    def outcome(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Outcome:
        """What a hybridized `function(*args, **kwargs)` would do. Python code in it may run, and draw keys."""
        try:
            flatten((args, kwargs), [])
        except Opaque as opaque:
            return Outcome(None, None, (f"is given a {opaque}, which may change unseen", users_line()))
        return self.call(function, args, kwargs)

    def _trace(self, key: Any, function: Callable[..., Any], arguments: Any, arrays: list[Array]) -> Outcome:
        for cached in self._real.calls.get(key, ()):
            if cached.fits() and not (cached.updated and cached.updates_shared_memory(arrays)):
                return Outcome(key, cached, None)
        for trace in reversed(self._real.history.traces) if key in self._real.eager else ():
            if trace.key == key and trace.escape:
                return Outcome(key, None, trace.escape)
        self.history.note_trace(key, arguments)
        tracer, made = _CautiousTracer(self.title, True, self), None
        with switched(tracer=tracer), contextlib.suppress(_Stop):
            made = self._finish(
                key, tracer, [self._call_on_stand_ins(tracer, function, arguments, arrays)], len(arrays)
            )
        if tracer.change and not tracer.escape:  # the second call decides
            return self._trace(key, function, arguments, arrays)
        return Outcome(key, made, tracer.escape)
