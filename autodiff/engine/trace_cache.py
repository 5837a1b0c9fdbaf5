"""`TraceCache`: decides, for each signature of a function, between replaying a trace and running eagerly."""

from __future__ import annotations

import gc
import warnings
import weakref
from collections.abc import Callable
from typing import Any

from autodiff.core.device_arrays import COMPUTED
from autodiff.core.errors import HybridizeError, HybridizeWarning
from autodiff.core.modes import modes, switched
from autodiff.engine.array import ARRAY_TYPES, Array
from autodiff.engine.cached_call import CachedCall
from autodiff.engine.graph import Source
from autodiff.engine.nesting import Opaque, flatten, mutable_containers, replaced, same_items, unflatten
from autodiff.engine.trace_history import TraceHistory
from autodiff.engine.tracer import Tracer, users_line
from autodiff.primitives.value import Spec

MOST_SIGNATURES = 128


class Watchers:
    """The caches whose traces depend on one block or parameter. Copies of it start empty."""

    def __init__(self) -> None:
        self._caches: weakref.WeakSet[TraceCache] = weakref.WeakSet()

    def note_use(self) -> None:
        """If a trace is under way, make it depend on the owner."""
        if modes.tracer is not None and modes.tracer.cache is not None:
            self._caches.add(modes.tracer.cache)

    def notify(self, change: str) -> None:
        """Drop the dependent traces, because the running code does what `change` says."""
        for cache in list(self._caches):
            cache.invalidate(change)

    def __reduce__(self) -> tuple[Any, ...]:
        return Watchers, ()


class TraceCache:
    """The compiled calls of one function, by signature; the oldest go when there are too many."""

    def __init__(self, title: str, strict: bool, source: Source | None = None) -> None:
        self.title, self.strict = title, strict
        self.source = source  # where the function starts, for what no single line of it is to blame
        self.calls: dict[Any, list[CachedCall]] = {}
        self.eager: dict[Any, str] = {}  # why these signatures are not compiled
        self.latest: CachedCall | None = None  # the one traced last
        self.example: Any = None  # for export: the structure, kinds of array and semantics of the latest new call
        self.history = TraceHistory()
        self._epoch = 0
        self._running_eagerly = 0
        self._retried: dict[Any, None] = {}
        self._warned: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return TraceCache, (self.title, self.strict, self.source)

    def invalidate(self, change: str) -> None:
        """Drop every trace. A change from outside also gives the eager signatures another chance."""
        self._epoch += 1
        self.history.note_drop(change)
        self.calls.clear()
        self.latest = None
        tracer = modes.tracer
        if tracer is not None and tracer.cache is self:
            tracer.change = tracer.change or (change, users_line())
        elif not self._running_eagerly:
            self.eager.clear()
            self._retried.clear()

    def call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Give what `function(*args, **kwargs)` gives."""
        arrays, recording = [*args], modes.recording
        key: tuple[Any, ...] = (recording, modes.training, modes.np_shape, modes.np_array, modes.device)
        if kwargs or not ARRAY_TYPES.issuperset(map(type, args)):
            try:
                key += (flatten((args, kwargs), arrays := []),)
            except Opaque as opaque:
                self._give_up(f"{self.title} cannot be compiled: an argument is a {opaque}, which may change unseen.")
                return function(*args, **kwargs)
        for array in arrays:
            data = array._data if type(array._data) in COMPUTED else array._buffer()
            key += (type(array), data.shape, data.dtype, array._device, recording and array._link is None)
        if len(arrays) > 1 and len({*map(id, arrays)}) < len(arrays):
            key += (*map([*map(id, arrays)].index, map(id, arrays)),)  # `forward` can tell that two are one
        for cached in self.calls.get(key, ()):
            if (not recording or cached.fits()) and not (cached.updated and cached.updates_shared_memory(arrays)):
                return cached.replay(arrays)
        self._running_eagerly += 1
        try:
            if key in self.eager:
                return function(*args, **kwargs)
            return self._trace(key, function, (args, kwargs), arrays)
        finally:
            self._running_eagerly -= 1

    def _trace(self, key: Any, function: Callable[..., Any], arguments: Any, arrays: list[Array]) -> Any:
        kinds = [(type(x), Spec(x.shape, x._data.dtype), x._device) for x in arrays]
        self.example = (flatten(arguments, []), kinds, {"np_shape": modes.np_shape, "np_array": modes.np_array})
        noted = self.history.note_trace(key, arguments)
        tracer, epoch = Tracer(self.title, self.strict, self), self._epoch
        with switched(tracer=tracer):
            try:
                held = [self._call_on_stand_ins(tracer, function, arguments, arrays)]
                cached = None if tracer.escape else self._finish(key, tracer, held, len(arrays))
            except Exception:
                if modes.tracer is tracer:
                    tracer.run_eagerly()  # eager code would have got this far, or raised before
                raise
        if cached is None:
            if tracer.escape:
                noted.escape = tracer.escape
                self._give_up(_remember(self.eager, key, tracer.explain(*tracer.escape)), tracer.escape[1])
            return replaced(held[0], tracer.originals)
        if self._epoch == epoch:
            _remember(self.calls, key, [cached, *self.calls.get(key, ())[:3]])
        self.latest = cached
        return cached.replay(arrays, tracer.keys)

    def _call_on_stand_ins(
        self, tracer: Tracer, function: Callable[..., Any], arguments: Any, arrays: list[Array]
    ) -> Any:
        first: dict[int, Array] = {}
        stand_ins = [first.setdefault(id(array), tracer.input(array)) for array in arrays]
        links = [array._link for array in arrays]
        copy = unflatten(flatten(arguments, []), iter(stand_ins))
        containers = list(zip(mutable_containers(arguments), mutable_containers(copy), strict=True))
        snapshots = [(mine.copy(), theirs, mine) for theirs, mine in containers]
        result = function(*copy[0], **copy[1])
        for before, theirs, mine in snapshots:
            if not same_items(before, mine):
                if not tracer.escape:
                    tracer.materialize("changes a list or dict that it was given", self.source)
                theirs.clear()
                (theirs.extend if isinstance(theirs, list) else theirs.update)(mine)
        # If eager code went on with the stand-ins, what it did to them belongs to the caller's arrays.
        for array, stand_in, link in zip(arrays, stand_ins, links, strict=True) if tracer.escape else ():
            array._link = array._link if stand_in._link is link else stand_in._link
            array._aliased |= stand_in._aliased
        return result

    def _finish(self, key: Any, tracer: Tracer, held: list[Any], count: int) -> CachedCall | None:
        """The call to replay, or None if `held`, the function's result, was materialised instead."""
        source = self.source
        results: list[Array] = []
        try:
            description = flatten(held[0], results)
        except Opaque as opaque:
            tracer.materialize(f"returns a {opaque}", source)
            return None
        if not tracer.change and (changed := tracer.python_state.changed_contents()):
            tracer.change = (f"changes the contents of {changed}", source)
            self.invalidate(tracer.change[0])
        if tracer.change and key in self._retried:
            tracer.materialize(*tracer.change)
        elif tracer.generators_moved():
            tracer.materialize("draws from Python's or NumPy's random generator", source)
        elif tracer.python_state.modes_changed():
            tracer.materialize("leaves a mode switched", source)
        elif any(map(tracer.is_view_of_external, results)):
            tracer.materialize("returns a view of an input or a captured array", source)
        elif len(tracer.memories) > 1:
            tracer.materialize(f"uses arrays on {' and '.join(map(str, tracer.memories.values()))}", source)
        if tracer.escape:
            return None
        if tracer.change:
            _remember(self._retried, key, None)  # some blocks set an attribute on their first call only

        cached = CachedCall(tracer, count, description, results)
        if cached.updated and cached.updates_shared_memory(tracer.externals[:count]):
            tracer.materialize("updates an array in place that shares its memory with another", source)
            return None

        # To see whether anything else holds a deferred array, let go of the results, keeping what remakes them.
        remake = tracer.let_go(results)
        held.clear()
        results.clear()
        if tracer.survivors():
            gc.collect()
        survivors = tracer.survivors()
        if not survivors:
            return cached
        held.append(unflatten(description, iter(remake())))
        if tracer.change:
            tracer.run_eagerly()
        else:
            tracer.materialize("keeps an array beyond the call", tracer.source_of(survivors[0]) or source)
        return None

    def _give_up(self, explanation: str, source: Source | None = None) -> None:
        if self.strict:
            raise HybridizeError(f"{explanation} Pass arrays and immutable values, or hybridize without strict=True.")
        if explanation not in self._warned:
            self._warned.add(explanation)
            file, line = source or users_line() or (__file__, 0)
            warnings.warn_explicit(f"{explanation} It runs eagerly instead.", HybridizeWarning, file, line)


def _remember(table: dict[Any, Any], key: Any, value: Any) -> Any:
    table[key] = value
    for oldest in list(table)[:-MOST_SIGNATURES]:
        table.pop(oldest, None)
    return value
