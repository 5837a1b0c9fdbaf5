"""`TraceCache`: decides, for each signature of a function, between replaying a trace and running eagerly."""

from __future__ import annotations

import warnings
from typing import Any, TypeAlias

from autodiff.core.caches import remember
from autodiff.core.errors import HybridizeError, HybridizeWarning
from autodiff.core.lazy import cached_property
from autodiff.core.modes import modes
from autodiff.core.sources import Source, users_line
from autodiff.engine.array import ARRAY_TYPES, Array, StandIn
from autodiff.engine.flattening import Opaque, flatten, replaced
from autodiff.tracing.compiled_trace import CompiledTrace, ExampleCall
from autodiff.tracing.retrace_reasons import TraceHistory
from autodiff.tracing.trace import Arguments, Function, trace
from autodiff.tracing.tracer import GraphTracer

Signature: TypeAlias = tuple[object, ...]  # everything about a call that a trace is made for

MOST_SIGNATURES = 128
_MOST_VARIANTS = 4  # traces of one signature, which differ in the captured arrays that want gradients


def signature_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Signature, list[Array]]:
    """The signature of a call in this thread's modes, and its arrays. An argument that may change raises `Opaque`."""
    recording = modes.recording
    signature: Signature = (recording, modes.training, modes.np_shape, modes.np_array, modes.device)
    arrays = [*args]
    if kwargs or not ARRAY_TYPES.issuperset(map(type, args)):
        arrays = []
        signature += (flatten((args, kwargs), arrays),)
    for array in arrays:
        data = array._data
        if isinstance(data, StandIn):
            raise data.unavailable()
        signature += (type(array), data.shape, data.dtype, array._device, recording and array._link is None)
    if len(arrays) > 1:
        ids = [*map(id, arrays)]
        if len(set(ids)) < len(ids):  # the function can tell that two are one
            signature += tuple(map(ids.index, ids))
    return signature, arrays


class TraceCache:
    """The compiled calls of one function, by signature; the oldest go when there are too many."""

    def __init__(self, title: str, strict: bool, source: Source | None = None) -> None:
        self.title = title
        self.strict = strict
        self.source = source  # where the function starts
        self.traces: dict[Signature, list[CompiledTrace]] = {}
        self.eager: dict[Signature, ExampleCall] = {}  # those that are not compiled
        self.latest: CompiledTrace | None = None  # the one traced last
        self.example: ExampleCall | None = None  # the latest call
        self.history = TraceHistory()
        self._epoch = 0  # counts the times that every trace was dropped
        self._calls_under_way = 0  # that run the function itself
        self._retried: dict[Signature, None] = {}
        self._warned: set[str] = set()

    def __reduce__(self) -> tuple[object, ...]:
        return TraceCache, (self.title, self.strict, self.source)

    @cached_property
    def inner(self) -> TraceCache:
        """For a part of the function that is compiled by itself, when the whole is not."""
        return TraceCache(self.title, self.strict, self.source)

    def tables(self) -> list[object]:
        """The containers that hold all it knows, for a snapshot."""
        own = [self.traces, self.eager, self._retried, self._warned]
        return [vars(self), *own, vars(self.history), self.history.traces]

    def invalidate(self, change: str) -> None:
        """Drop every trace. A change from outside also gives the eager signatures another chance."""
        self._epoch += 1
        self.history.note_drop(change)
        self.traces.clear()
        self.latest = None
        if not self._calls_under_way:
            self.eager.clear()
            self._retried.clear()

    def call(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Give what `function(*args, **kwargs)` gives."""
        try:
            signature, arrays = signature_of(args, kwargs)
        except Opaque as opaque:
            self._give_up(f"{self.title} cannot be compiled: an argument is a {opaque}, which may change unseen.")
            return function(*args, **kwargs)
        for compiled in self.traces.get(signature, ()):
            if compiled.serves(arrays, modes.recording):
                self.example = compiled.example
                return compiled.replay(arrays)
        self._calls_under_way += 1
        try:
            if signature in self.eager:
                self.example = self.eager[signature]
                return function(*args, **kwargs)
            return self._trace(signature, function, Arguments(args, kwargs), arrays)
        finally:
            self._calls_under_way -= 1

    def _trace(self, signature: Signature, function: Function, arguments: Arguments, arrays: list[Array]) -> object:
        kinds = [(type(x), x._spec, x._device) for x in arrays]
        semantics = {"np_shape": modes.np_shape, "np_array": modes.np_array}
        self.example = example = ExampleCall(flatten(tuple(arguments), []), kinds, semantics)
        noted = self.history.note_trace(signature, arguments)
        epoch = self._epoch
        tracer = GraphTracer(self.title, self.strict, self)
        try:
            traced = trace(function, arguments, tracer, self.source)
            compiled = traced.compiled(is_retry=signature in self._retried)
        except Exception:
            tracer.run_eagerly()  # eager code would have got this far, or raised before
            raise
        if tracer.escape:
            noted.escape = tracer.escape
            remember(self.eager, signature, example, MOST_SIGNATURES)
            self._give_up(tracer.explain(tracer.escape), tracer.escape.source)
        elif tracer.change:
            remember(self._retried, signature, None, MOST_SIGNATURES)
        if compiled is None:
            return replaced(traced.result, tracer.originals)
        compiled.example = example
        if self._epoch == epoch:
            variants = [compiled, *self.traces.get(signature, ())]
            remember(self.traces, signature, variants[:_MOST_VARIANTS], MOST_SIGNATURES)
        self.latest = compiled
        return compiled.replay(arrays, tracer.keys)

    def _give_up(self, explanation: str, source: Source | None = None) -> None:
        if self.strict:
            raise HybridizeError(f"{explanation} Pass arrays and immutable values, or hybridize without strict=True.")
        if explanation not in self._warned:
            self._warned.add(explanation)
            file, line = source or users_line() or (__file__, 0)
            warnings.warn_explicit(f"{explanation} It runs eagerly instead.", HybridizeWarning, file, line)
