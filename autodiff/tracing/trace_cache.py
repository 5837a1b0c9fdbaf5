"""`TraceCache`: decides, for each signature of a function, between replaying a trace and running eagerly."""

from __future__ import annotations

import warnings
from collections.abc import Set
from typing import Any, TypeAlias

from autodiff.core.caches import remember
from autodiff.core.errors import HybridizeError, HybridizeWarning, MXNetError
from autodiff.core.lazy import cached_property
from autodiff.core.modes import modes
from autodiff.core.sources import Source, users_line
from autodiff.engine.array import ARRAY_TYPES, Array, StandIn
from autodiff.engine.flattening import Opaque, flatten, replaced
from autodiff.tracing.compiled_trace import CompiledTrace, ExampleCall
from autodiff.tracing.guards import Place
from autodiff.tracing.reachable_state import arrays_compared_by
from autodiff.tracing.retrace_reasons import TraceHistory
from autodiff.tracing.stores import Attribute
from autodiff.tracing.trace import Arguments, Function, trace
from autodiff.tracing.tracer import Blame, GraphTracer

Signature: TypeAlias = tuple[object, ...]  # everything about a call that a trace is made for

MOST_SIGNATURES = 128
_MOST_VARIANTS = 4  # traces of one signature, for other Python state or other captured arrays that want gradients
_WORTH_A_TRACE = 4  # replays
_MOST_WASTED = 8
_BETWEEN_TRIES = 256  # calls


def signature_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Signature, list[Array]]:
    """The signature of a call in this thread's modes, and its arrays. An argument that may change raises `Opaque`."""
    recording = modes.recording
    signature: Signature = (recording, modes.training, modes.np_shape, modes.np_array, modes.device, modes.autocast)
    arrays = [*args]
    if kwargs or not ARRAY_TYPES.issuperset(map(type, args)):
        arrays = []
        signature += (flatten((args, kwargs), arrays),)
    for array in arrays:
        data = array._data
        if isinstance(data, StandIn):
            data = data.compute()
        signature += (type(array), data.shape, data.dtype, array._device, recording and array._link is None)
    if len(arrays) > 1:
        ids = [*map(id, arrays)]
        if len(set(ids)) < len(ids):  # the function can tell that two are one
            signature += tuple(map(ids.index, ids))
    return signature, arrays


def _example(arguments: Arguments, arrays: list[Array]) -> ExampleCall:
    kinds = [(type(x), x._spec, x._device) for x in arrays]
    return ExampleCall(flatten(tuple(arguments), []), kinds, {"np_shape": modes.np_shape, "np_array": modes.np_array})


class TraceCache:
    """The compiled calls of one function, by signature; the oldest go when there are too many.

    One that `yields_to_inner` runs eagerly without a word, since its function only wraps the part that matters.
    """

    def __init__(self, title: str, strict: bool, source: Source | None = None, yields_to_inner: bool = False) -> None:
        self.yields_to_inner = yields_to_inner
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
        self._replays = 0  # since the latest call that had no trace
        self._wasted = 0  # such calls in a row that followed a change, and few replays
        self.settable: Set[Attribute] = frozenset()  # those that a trace has set
        self._retried: dict[Signature, None] = {}
        self._warned: set[str] = set()

    def __reduce__(self) -> tuple[object, ...]:
        return TraceCache, (self.title, self.strict, self.source, self.yields_to_inner)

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
                self._replays += 1
                try:
                    return compiled.replay(arrays)
                except MXNetError as error:
                    return self._after_failure(error, compiled, function, Arguments(args, kwargs))
        if self._replays:  # then an earlier change was not one of two in a row
            self._retried.clear()
        self._calls_under_way += 1
        try:
            if signature in self.eager:
                self.example = self.eager[signature]
                return function(*args, **kwargs)
            place = self.changed_place(signature)
            if self._is_restless(place):
                self.example = _example(Arguments(args, kwargs), arrays)
                return function(*args, **kwargs)
            return self._trace(signature, function, Arguments(args, kwargs), arrays, place)
        finally:
            self._calls_under_way -= 1

    def _after_failure(
        self, error: MXNetError, compiled: CompiledTrace, function: Function, arguments: Arguments
    ) -> Any:
        """Run a call eagerly whose values were refused, so that it gets as far as eager code, and can catch that."""
        if isinstance(error, MemoryError) or not compiled.is_repeatable:
            raise error
        result = function(*arguments.positional, **arguments.named)
        if not compiled.may_catch:
            raise error
        return result

    def changed_place(self, signature: Signature) -> Place | None:
        """The state whose guard fails, in the latest trace of this signature."""
        variants = self.traces.get(signature)
        return variants[0].guards.changed() if variants and variants[0].guards else None

    def _is_restless(self, place: Place | None) -> bool:
        """Whether what the function reads changes too often for a trace to be worth making just now."""
        change = Blame(f"{place.title} has changed", place.source) if place else self.history.drop
        if change is None or self._replays >= _WORTH_A_TRACE:
            self._wasted = 0
        else:
            self._wasted += 1
        self._replays = 0
        if self.strict or not change or self._wasted <= _MOST_WASTED or not self._wasted % _BETWEEN_TRIES:
            return False
        self._give_up(
            f"{self.title} would be traced again at nearly every call ({change.action}). "
            "Keep a number that changes so often in an array, and write to that.",
            change.source,
        )
        return True

    def _trace(
        self, signature: Signature, function: Function, arguments: Arguments, arrays: list[Array], changed: Place | None
    ) -> object:
        self.example = example = _example(arguments, arrays)
        noted = self.history.note_trace(signature, arguments, changed)
        epoch = self._epoch
        tracer = GraphTracer(self.title, self.strict and not self.yields_to_inner, self)
        tracer.recorder.settable = self.settable
        held = arrays_compared_by(getattr(function, "__self__", None))
        try:
            traced = trace(function, arguments, tracer, self.source, held)
            if not traced.was_watched and not tracer.escape and not tracer.doubted:
                tracer.run_eagerly()
                return replaced(traced.result, tracer.originals)
            compiled = traced.compiled(is_retry=signature in self._retried)
        except Exception:
            tracer.run_eagerly()  # eager code would have got this far, or raised before
            raise
        self.settable = {x for x in [*self.settable, *tracer.stored] if x.owner() is not None}
        if tracer.escape:
            noted.escape = tracer.escape
            remember(self.eager, signature, example, MOST_SIGNATURES)
            if not self.yields_to_inner:
                self._give_up(tracer.explain(tracer.escape), tracer.escape.source)
        elif tracer.change:
            remember(self._retried, signature, None, MOST_SIGNATURES)
        else:
            self._retried.pop(signature, None)
        if compiled is None:
            return replaced(traced.result, tracer.originals)
        compiled.example = example
        self.latest = compiled
        try:
            return compiled.replay(arrays, tracer.keys)
        except MXNetError as error:
            if traced.changed:  # which must not happen twice
                raise
            return self._after_failure(error, compiled, function, arguments)
        finally:
            if self._epoch == epoch:
                compiled.guard(traced.guards, tracer.recorder.arrays)
                if held:
                    compiled.guard_identities(arrays, held)
                variants = [compiled, *self.traces.get(signature, ())]
                remember(self.traces, signature, variants[:_MOST_VARIANTS], MOST_SIGNATURES)

    def _give_up(self, explanation: str, source: Source | None = None) -> None:
        if self.strict:
            raise HybridizeError(f"{explanation} Pass arrays and immutable values, or hybridize without strict=True.")
        if explanation not in self._warned:
            self._warned.add(explanation)
            file, line = source or users_line() or (__file__, 0)
            warnings.warn_explicit(f"{explanation} It runs eagerly instead.", HybridizeWarning, file, line)
