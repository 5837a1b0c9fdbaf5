"""`trace`: the one way to call a function on stand-ins, and the test of whether a replay would do what it did."""

from __future__ import annotations

import gc
from collections.abc import Callable, Set
from typing import Any, NamedTuple

from autodiff.core.modes import switched
from autodiff.core.sources import Source
from autodiff.engine.array import Array
from autodiff.engine.flattening import (
    Description,
    Opaque,
    constants_in,
    contents_of,
    flatten,
    mutable_containers,
    refill,
    replaced,
    same_items,
    unflatten,
)
from autodiff.tracing.compiled_trace import CompiledTrace
from autodiff.tracing.guards import Guards, Place
from autodiff.tracing.stores import Attribute, Store, make, outline_of
from autodiff.tracing.tracer import Blame, GraphTracer, current_switches

Function = Callable[..., Any]


class Arguments(NamedTuple):
    """The arguments of one call."""

    positional: tuple[Any, ...]
    named: dict[str, Any]


def trace(
    function: Function,
    arguments: Arguments,
    tracer: GraphTracer,
    source: Source | None = None,
    held: Set[int] = frozenset(),
) -> Trace:
    """Call `function` under `tracer`. `source` is where it starts, for what no single line of it is to blame.

    It gets stand-ins for its arrays, but for those whose ids are `held`, which it may compare with its own.
    """
    arrays: list[Array] = []
    description = flatten(arguments, arrays)
    links = [array._link for array in arrays]
    first: dict[int, Array] = {}  # an array that is given twice has one stand-in
    stand_ins = [first.setdefault(id(array), tracer.input(array)) for array in arrays]
    held = held | {id(array) for array in arrays if array.stype != "default"}  # nothing stands in for a sparse one
    stand_ins = [array if id(array) in held else stand_in for array, stand_in in zip(arrays, stand_ins, strict=True)]
    given: Arguments = unflatten(description, iter(stand_ins))
    pairs = zip(mutable_containers(arguments), mutable_containers(given), strict=True)
    containers = [(callers, ours, contents_of(ours)) for callers, ours in pairs]
    with switched(tracer=tracer):
        for item in [function, *constants_in(description)]:
            tracer.recorder.start_from(getattr(item, "__self__", item), getattr(item, "__name__", "an argument"))
        tracer.monitor.start()
        try:
            result = function(*given.positional, **given.named)
        finally:
            was_watched = tracer.monitor.stop()
        for callers, ours, before in containers:
            if same_items(before, contents_of(ours)):
                continue
            if not tracer.has_ended:
                tracer.materialize(f"changes a {type(ours).__name__} that it was given", source)
            refill(callers, contents_of(ours))
    if (
        tracer.has_ended
    ):  # eager code went on with the stand-ins, and what it did to them belongs to the caller's arrays
        for array, stand_in, link in zip(arrays, stand_ins, links, strict=True):
            if stand_in._link is not link:
                array._link = stand_in._link
            array._aliased |= stand_in._aliased
    return Trace(tracer, len(arrays), result, source, was_watched)


class Trace:
    """A finished call. Its `result` holds deferred arrays, unless the tracer had to run eagerly."""

    def __init__(
        self, tracer: GraphTracer, argument_count: int, result: object, source: Source | None, was_watched: bool
    ) -> None:
        self.was_watched = was_watched  # if not, its guards are incomplete
        self.guards: Guards | None = None
        self.changed: Place | None = None  # the first guarded state that the call changed
        self.tracer = tracer
        self.result = result
        self._argument_count = argument_count
        self._source = source

    def eager_result(self) -> object:
        """The result of a trace that has ended, with the caller's own arrays, and floats for pending numbers."""
        return replaced(self.result, self.tracer.originals, anew=bool(self.tracer.tape.numbers))

    def compiled(self, is_retry: bool) -> CompiledTrace | None:
        """What replays the call. If a replay could differ, None, and `result` is computed eagerly instead.

        A function may change Python state in its first trace, as a block does that fills in an attribute, but not
        in the one that `is_retry`.
        """
        tracer = self.tracer
        if tracer.escape:
            return None
        results: list[Array] = []
        try:
            description = flatten(self.result, results)
        except Opaque as opaque:
            tracer.materialize(f"returns a {opaque}", self._source)
            return None
        stores, stored = self._stores(results)
        if any(array.stype != "default" for array in [*tracer.externals, *results]):
            tracer.materialize("has a sparse array", self._source)
            return None
        self._check_guards(stores)
        if self.changed and tracer.minds_effects:
            tracer.note_change(f"changes {self.changed.title}", self.changed.source or self._source)
        elif tracer.monitor.has_imported and not is_retry:  # so the module was not there to be guarded
            tracer.note_change("imports a module", self._source)
        if tracer.change and is_retry:
            tracer.materialize(*tracer.change)
            return None
        if obstacle := self._obstacle(results):
            tracer.materialize(obstacle.action, obstacle.source or self._source)
            return None
        tracer.note_written_variables()
        compiled = CompiledTrace(tracer, self._argument_count, description, results, stores, stored)
        if compiled.updates_shared_memory(tracer.externals[: self._argument_count]):
            tracer.materialize("updates an array in place that shares its memory with another", self._source)
            return None
        if self._keeps_an_array(description, results, stores, len(results) - stored):
            return None
        return compiled

    def _stores(self, results: list[Array]) -> tuple[list[Store], int]:
        """The attributes that a replay can set, and how many arrays they add to `results`."""
        tracer, recorder = self.tracer, self.tracer.recorder
        older = set(recorder.found)
        stores: list[Store] = []
        arrays: list[Array] = []
        old_arrays: dict[Attribute, list[Array]] = {}
        for attribute, (old, _) in recorder.outlined.items():
            if attribute not in tracer.stored:
                recorder.guard_whole(attribute)
                continue
            try:
                old_outline = outline_of(old, old_arrays.setdefault(attribute, []), parts := set[int]())
                older |= parts
                stores.append(Store(attribute, outline_of(attribute.value(), arrays, older)))
            except Opaque:
                return self._refuse_store(attribute)
            if stores[-1].outline != old_outline:
                return self._refuse_store(attribute)
        used = {*map(id, [*tracer.externals[self._argument_count :], *results, *arrays])}
        for attribute, before in old_arrays.items():
            if not used.isdisjoint(map(id, before)):
                return self._refuse_store(attribute)
        results += arrays
        return stores, len(arrays)

    def _refuse_store(self, attribute: Attribute) -> tuple[list[Store], int]:
        action = f"sets the attribute {attribute.name!r} of {type(attribute.owner()).__name__}"
        self.tracer.note_change(action, self.tracer.stored[attribute])
        return [], 0

    def _check_guards(self, stores: list[Store]) -> None:
        """See whether the call changed what it read, other than by these `stores`."""
        recorder = self.tracer.recorder
        self.guards = recorder.finish()
        new = [(attribute, attribute.value()) for attribute, _ in stores]
        for attribute, _ in stores:
            attribute.put(recorder.outlined[attribute][0])
        self.changed = self.guards.changed() if self.guards else None
        for attribute, value in new:
            attribute.put(value)

    def _obstacle(self, results: list[Array]) -> Blame | None:
        """What the function did that a replay would not."""
        tracer = self.tracer
        if obstacle := tracer.unguarded():
            return obstacle
        if tracer.switches != current_switches():
            return Blame("leaves a mode switched", None)
        if action := tracer.tape.finish(results):
            return Blame(action, None)
        if len(tracer.memories) > 1:
            devices = " and ".join(map(str, tracer.memories.values()))
            return Blame(f"uses arrays on {devices}, each of which needs a compiled call of its own", None)
        return None

    def _keeps_an_array(self, description: Description, results: list[Array], stores: list[Store], count: int) -> bool:
        """Whether something holds a deferred array, which is then computed. To see that, let go of the results."""
        tracer = self.tracer
        regain = tracer.let_go(results)
        self.result = None
        results.clear()
        for attribute, _ in stores:
            attribute.put(tracer.recorder.outlined[attribute][0])
        if tracer.survivors() and not tracer.change:  # after a change the trace is not kept, whatever holds them
            gc.collect()
        survivors = tracer.survivors()
        if not survivors:
            return False
        arrays = regain()
        self.result = unflatten(description, iter(arrays))
        make(stores, arrays[count:])
        if tracer.change:  # as when a first call fills in a table: the next trace decides
            tracer.run_eagerly()
        else:
            tracer.materialize("keeps an array beyond the call", tracer.source_of(survivors[0]) or self._source)
        return True
