"""`trace`: the one way to call a function on stand-ins, and the test of whether a replay would do what it did."""

from __future__ import annotations

import gc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from autodiff.core.modes import switched
from autodiff.core.sources import Source
from autodiff.engine.array import Array
from autodiff.engine.flattening import Description, Opaque, flatten, mutable_containers, same_items, unflatten
from autodiff.tracing.compiled_trace import CompiledTrace
from autodiff.tracing.tracer import GraphTracer

Function = Callable[..., Any]


class Arguments(NamedTuple):
    """The arguments of one call."""

    positional: tuple[Any, ...]
    named: dict[str, Any]


def trace(function: Function, arguments: Arguments, tracer: GraphTracer, source: Source | None = None) -> Trace:
    """Call `function` under `tracer`. `source` is where it starts, for what no single line of it is to blame."""
    arrays: list[Array] = []
    description = flatten(arguments, arrays)
    links = [array._link for array in arrays]
    first: dict[int, Array] = {}  # an array that is given twice has one stand-in
    stand_ins = [first.setdefault(id(array), tracer.input(array)) for array in arrays]
    given: Arguments = unflatten(description, iter(stand_ins))
    pairs = zip(mutable_containers(arguments), mutable_containers(given), strict=True)
    containers = [(callers, ours, ours.copy()) for callers, ours in pairs]
    with switched(tracer=tracer):
        result = function(*given.positional, **given.named)
        for callers, ours, before in containers:
            if same_items(before, ours):
                continue
            if not tracer.escape:
                tracer.materialize("changes a list or dict that it was given", source)
            _overwrite(callers, ours)
    if tracer.escape:  # eager code went on with the stand-ins, and what it did to them belongs to the caller's arrays
        for array, stand_in, link in zip(arrays, stand_ins, links, strict=True):
            if stand_in._link is not link:
                array._link = stand_in._link
            array._aliased |= stand_in._aliased
    return Trace(tracer, len(arrays), result, source)


def _overwrite(container: Any, contents: Any) -> None:
    container.clear()
    if isinstance(container, list):
        container.extend(contents)
    else:
        container.update(contents)


class Trace:
    """A finished call. Its `result` holds deferred arrays, unless the tracer had to run eagerly."""

    def __init__(self, tracer: GraphTracer, argument_count: int, result: object, source: Source | None) -> None:
        self.tracer = tracer
        self.result = result
        self._argument_count = argument_count
        self._source = source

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
        if not tracer.change and (changed := tracer.guards.changed_contents()):
            tracer.note_change(f"changes the contents of {changed}", self._source)
        if tracer.change and is_retry:
            tracer.materialize(*tracer.change)
            return None
        if obstacle := self._obstacle(results):
            tracer.materialize(obstacle, self._source)
            return None
        compiled = CompiledTrace(tracer, self._argument_count, description, results)
        if compiled.updates_shared_memory(tracer.externals[: self._argument_count]):
            tracer.materialize("updates an array in place that shares its memory with another", self._source)
            return None
        if self._keeps_an_array(description, results):
            return None
        return compiled

    def _obstacle(self, results: Sequence[Array]) -> str | None:
        """What the function did that a replay would not."""
        tracer = self.tracer
        if tracer.guards.generators_moved():
            return "draws from Python's or NumPy's random generator"
        if tracer.guards.modes_changed():
            return "leaves a mode switched"
        if any(map(tracer.is_view_of_external, results)):
            return "returns a view of an input or a captured array"
        if len(tracer.memories) > 1:
            return f"uses arrays on {' and '.join(map(str, tracer.memories.values()))}"
        return None

    def _keeps_an_array(self, description: Description, results: list[Array]) -> bool:
        """Whether something holds a deferred array, which is then computed. To see that, let go of the results."""
        tracer = self.tracer
        regain = tracer.let_go(results)
        self.result = None
        results.clear()
        if tracer.survivors():
            gc.collect()
        survivors = tracer.survivors()
        if not survivors:
            return False
        self.result = unflatten(description, iter(regain()))
        if tracer.change:  # as when a first call fills in a table: the next trace decides
            tracer.run_eagerly()
        else:
            tracer.materialize("keeps an array beyond the call", tracer.source_of(survivors[0]) or self._source)
        return True
