"""`TraceCache`: decides, for each signature of a function, between replaying a trace and running eagerly."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Sequence, Set
from typing import Any, TypeAlias

from numpy import ndarray

from autodiff.core.caches import forget_stalest, remember
from autodiff.core.dtypes import Shape
from autodiff.core.errors import HybridizeError, HybridizeWarning, MXNetError
from autodiff.core.formulas import Scope
from autodiff.core.lazy import cached_property
from autodiff.core.modes import modes, observation
from autodiff.core.sources import Source, users_line
from autodiff.engine.array import ARRAY_TYPES, Array, StandIn
from autodiff.engine.flattening import Opaque, flatten
from autodiff.tracing.budget import Budget
from autodiff.tracing.compiled_trace import CompiledTrace, ExampleCall
from autodiff.tracing.free_axes import Declared
from autodiff.tracing.free_traces import BoundTrace, FreeTracer
from autodiff.tracing.generalizing import Generalizer
from autodiff.tracing.guards import Place
from autodiff.tracing.reachable_state import arrays_compared_by
from autodiff.tracing.retrace_reasons import TraceHistory
from autodiff.tracing.stores import Attribute
from autodiff.tracing.trace import Arguments, Function, trace
from autodiff.tracing.tracer import Blame, GraphTracer

Signature: TypeAlias = tuple[object, ...]  # everything about a call that a trace is made for

MOST_SIGNATURES = 128
_MOST_VARIANTS = 4  # traces of one signature, for other Python state or other captured arrays that want gradients
_MOST_OPERATORS = 2**14  # in all the traces of one function, each of which takes some 16 kB with its Program and Plan
_LEAST_SIGNATURES = 8
_MOST_PUT_OFF = 4096  # signatures


def signature_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Signature, list[Array]]:
    """The signature of a call in this thread's modes, and its arrays. An argument that may change raises `Opaque`."""
    recording = modes.recording
    signature: Signature = (recording, modes.training, modes.np_shape, modes.np_array, modes.device, modes.autocast)
    arrays = [*args]
    if kwargs or not ARRAY_TYPES.issuperset(map(type, args)):
        arrays = []
        signature += ((tuple, None, flatten(args, arrays), flatten(kwargs, arrays)),)  # that of the pair
    for array in arrays:
        data = array._held
        if type(data) is not ndarray and isinstance(data := array._data, StandIn):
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
    """The compiled calls of one function, by signature; the least recently used go when there are too many.

    One that `yields_to_inner` runs eagerly without a word, since its function only wraps the part that matters.
    """

    def __init__(
        self,
        title: str,
        strict: bool,
        source: Source | None = None,
        yields_to_inner: bool = False,
        free_axes: Declared | None = None,
    ) -> None:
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
        self.free = Generalizer(free_axes or {})
        self._calls = 0
        self._budget = Budget()
        self._most_signatures = MOST_SIGNATURES
        self._put_off: dict[Signature, None] = {}  # those that were not worth a trace at first sight
        self._replayed_at = -1  # the latest call that had a trace
        self.settable: Set[Attribute] = frozenset()  # those that a trace has set
        self._retried: dict[Signature, None] = {}
        self._warned: set[str] = set()

    def __reduce__(self) -> tuple[object, ...]:
        return TraceCache, (self.title, self.strict, self.source, self.yields_to_inner, self.free.declared)

    @cached_property
    def inner(self) -> TraceCache:
        """For a part of the function that is compiled by itself, when the whole is not."""
        return TraceCache(self.title, self.strict, self.source, free_axes=self.free.declared)

    @cached_property
    def with_values(self) -> TraceCache:
        """For calls of a block with other values of its parameters."""
        return TraceCache(self.title, self.strict, self.source)

    def tables(self) -> list[object]:
        """The containers that hold all it knows, for a snapshot."""
        free = self.free
        own = [self.traces, self.eager, self._retried, self._warned, self._put_off, vars(self._budget)]
        inner = [table for x in vars(self).values() if isinstance(x, TraceCache) for table in x.tables()]
        learnt = [table for x in free.families.values() for table in (vars(x), x.changing, x.fixed)]
        history = [vars(self.history), self.history.traces]
        return [vars(self), *own, *history, free.families, free.traces, free.bound, *learnt, *inner]

    def invalidate(self, change: str) -> None:
        """Drop every trace. A change from outside also gives the eager signatures another chance."""
        self._epoch += 1
        self.history.note_drop(change)
        self.traces.clear()
        self.free.clear()
        self.latest = None
        if not self._calls_under_way:
            self.eager.clear()
            self._retried.clear()

    def call(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Give what `function(*args, **kwargs)` gives."""
        if observation.checker is not None:
            return function(*args, **kwargs)
        try:
            signature, arrays = signature_of(args, kwargs)
        except Opaque as opaque:
            self._give_up(f"{self.title} cannot be compiled: an argument is a {opaque}, which may change unseen.")
            return function(*args, **kwargs)
        self._calls += 1
        compiled = self.find(signature, arrays)
        if compiled is not None:
            compiled.used_at = self._replayed_at = self._calls
            if compiled.example is None:
                compiled.example = _example(Arguments(args, kwargs), arrays)
            self.example = compiled.example
            try:
                return compiled.replay(arrays)
            except MXNetError as error:
                failure = error
            return self._after_failure(failure, compiled, function, Arguments(args, kwargs))
        if self._replayed_at == self._calls - 1:  # then an earlier change was not one of two in a row
            self._retried.clear()
        self._calls_under_way += 1
        try:
            if signature in self.eager:
                self.example = self.eager[signature]
                return function(*args, **kwargs)
            place = self.changed_place(signature)
            if not self._is_worth_tracing(signature, place):
                self.example = _example(Arguments(args, kwargs), arrays)
                return function(*args, **kwargs)
            return self._trace(signature, function, Arguments(args, kwargs), arrays, place)
        finally:
            self._calls_under_way -= 1

    def note_inlined(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Keep, for an export, the example of a call that is part of another function's ordinary trace."""
        if type(modes.tracer) is GraphTracer and modes.tracer.dependent is not None:
            with modes.tracer.monitor.paused(), contextlib.suppress(Opaque):
                arrays: list[Array] = []
                flatten((args, kwargs), arrays)
                self.example = _example(Arguments(args, kwargs), arrays)

    def find(self, signature: Signature, arrays: list[Array]) -> CompiledTrace | None:
        """A trace that serves this call, without tracing."""
        for compiled in self.traces.get(signature, ()):
            if compiled.always_serves or compiled.serves(arrays):
                return compiled
        if not self.free.traces:
            return None
        bound = self.free.bound.get(signature)
        return bound if bound is not None and bound.serves(arrays) else self.free.find(signature, arrays)

    def _after_failure(
        self, error: MXNetError, compiled: CompiledTrace, function: Function, arguments: Arguments
    ) -> Any:
        """Run a call eagerly whose values were refused, so that it gets as far as eager code, and can catch that."""
        if isinstance(error, MemoryError) or error.is_final or not compiled.is_repeatable:
            raise error
        result = function(*arguments.positional, **arguments.named)
        if not compiled.may_catch:
            raise error
        return result

    def changed_place(self, signature: Signature) -> Place | None:
        """The state whose guard fails, in the latest trace that is for this signature."""
        latest = [*self.free.templates(signature)[::-1], *self.traces.get(signature, ())]
        return latest[0].guards.changed() if latest and latest[0].guards else None

    def _is_worth_tracing(self, signature: Signature, place: Place | None) -> bool:
        """Whether to trace a call. A trace that may well be useless soon must be paid for."""
        change = Blame(f"{place.title} has changed", place.source) if place else self.history.drop
        will_stay = change is None and signature in self._put_off and len(self.traces) < self._most_signatures
        if self.strict or will_stay or not self.history.traces or self._budget.pays(self._calls):
            return True
        self.history.put_off = change or Blame("its sizes or its arguments keep changing", None)
        remember(self._put_off, signature, None, _MOST_PUT_OFF)
        if change:
            self._give_up(
                f"{self.title} would be traced again too often to gain by it ({change.action}).", change.source
            )
        return False

    def _trace(
        self, signature: Signature, function: Function, arguments: Arguments, arrays: list[Array], changed: Place | None
    ) -> object:
        self.example = example = _example(arguments, arrays)
        self.free.check_declared(arrays, self.title)
        noted = self.history.note_trace(signature, arguments, changed)
        epoch = self._epoch
        tracer = GraphTracer(self.title, self.strict and not self.yields_to_inner, self)
        tracer.recorder.settable = self.settable
        held = arrays_compared_by(getattr(function, "__self__", None))
        try:
            traced = trace(function, arguments, tracer, self.source, held)
            if tracer.is_abandoned or not (traced.was_watched or tracer.escape or tracer.doubted):
                tracer.run_eagerly()
                return traced.eager_result()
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
            return traced.eager_result()
        self._budget.learn_from(compiled)
        is_plain = not tracer.change and held.isdisjoint(map(id, arrays))
        if is_plain and (
            bound := self.free.generalize(function, arguments, arrays, compiled, held, noted, self._free_tracer)
        ):
            compiled = bound
        compiled.example = example
        compiled.used_at = self._calls
        self.latest = compiled
        try:
            return compiled.replay(arrays, tracer.keys)
        except MXNetError as error:
            if traced.changed:  # which must not happen twice
                raise
            failure = error
        finally:
            if self._epoch == epoch and not isinstance(compiled, BoundTrace):
                compiled.guard(traced.guards, tracer.recorder.arrays)
                compiled.guard_identities(arrays, held)
                self._keep(signature, compiled)
        return self._after_failure(failure, compiled, function, arguments)

    def _free_tracer(self, scope: Scope, shapes: Sequence[Shape]) -> FreeTracer:
        tracer = FreeTracer(self.title, scope, shapes, self)
        tracer.recorder.settable = self.settable
        return tracer

    def _keep(self, signature: Signature, compiled: CompiledTrace) -> None:
        variants = [compiled, *self.traces.pop(signature, ())]
        fitting = _MOST_OPERATORS // (len(compiled.graph.nodes) + 1)
        self._most_signatures = min(max(fitting, _LEAST_SIGNATURES), MOST_SIGNATURES)
        forget_stalest(self.traces, self._most_signatures, lambda kept: max(x.used_at for x in kept))
        self.traces[signature] = variants[:_MOST_VARIANTS]

    def _give_up(self, explanation: str, source: Source | None = None) -> None:
        if self.strict:
            raise HybridizeError(f"{explanation} Pass arrays and immutable values, or hybridize without strict=True.")
        if explanation not in self._warned:
            self._warned.add(explanation)
            file, line = source or users_line() or (__file__, 0)
            warnings.warn_explicit(f"{explanation} It runs eagerly instead.", HybridizeWarning, file, line)
