"""The bodies of loops and branches as graphs of their own, which an operator holds as attributes."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, NoReturn, TypeAlias

import numpy as np

from autodiff.core.bindings import Binding
from autodiff.core.devices import Device
from autodiff.core.dtypes import Data, is_float
from autodiff.core.modes import modes, switched
from autodiff.core.sources import Source
from autodiff.engine.array import Array
from autodiff.engine.attributes import Parsed
from autodiff.engine.operator import Inputs, Operator
from autodiff.engine.signature import Attrs
from autodiff.engine.tape import is_live
from autodiff.ir.value import Spec
from autodiff.tracing.deferred import Deferred, Memory
from autodiff.tracing.graph import Graph, Lowered, Node, Output
from autodiff.tracing.state import Stateful, Variable
from autodiff.tracing.tracer import GraphTracer, Irregular

Body: TypeAlias = Callable[[list[Any]], list[Any]]


@dataclass(frozen=True, eq=False)
class Subgraph:
    """A graph with a variable for each input of the operator that holds it."""

    graph: Graph
    np_shape: bool

    def lowered(self, specs: Sequence[Spec], training: bool) -> Lowered:
        """Its program for such inputs."""
        return self.graph.lower(specs, training, self.np_shape, is_body=True)

    def _bound(self, binding: Binding) -> Subgraph:
        return replace(self, graph=binding(self.graph))

    def __str__(self) -> str:
        return f"<{len(self.graph.nodes)} operators>"


def _subgraph(value: object) -> Subgraph:
    if not isinstance(value, Subgraph):
        raise TypeError(value)
    return value


Held: TypeAlias = Annotated[Subgraph, Parsed(_subgraph, "a subgraph")]


class TooEarly(Exception):
    """A body initialises a parameter after a draw, so only a later call can be traced."""


class _BodyTracer(GraphTracer):
    """Traces bodies inside another trace, whose arrays it captures. It runs nothing, so giving up leaves no mark."""

    def __init__(self, outer: GraphTracer) -> None:
        super().__init__(outer.title, strict=True, dependent=outer.dependent)
        self._outer = outer
        self.minds_effects = True
        self.token = outer.token
        self.monitor = outer.monitor
        self.path = outer.path
        self.is_body = True
        self.derives_keys = outer.derives_keys

    def stand_in(self, like: Array, spec: Spec) -> Array:
        """A variable. A state may come to need gradients in a later step, so each float counts as recorded."""
        recorded = modes.recording and is_float(spec.dtype)
        self.variables.append(Node(None, recorded=recorded))
        output = Output(self.variables[-1])
        deferred = Deferred(self, spec, output, Memory(output, spec, like))
        return self.new_array(like.dialect, deferred, like._device, recorded)

    def deferred(self, array: Array) -> Deferred:
        if isinstance(array._data, Deferred) and array._data.tracer() is not self:
            return self.capture(array)
        return super().deferred(array)

    def record(self, operator: Operator, inputs: Inputs, attrs: Attrs, device: Device | None, name: str | None) -> Any:
        if attrs.get("sparse_grad") and modes.recording:  # a body's gradients are dense, and forget the rows
            self.materialize("looks up rows with sparse_grad")
        return super().record(operator, inputs, attrs, device, name)

    def _draw_key(self) -> Data:
        self.derives_keys = True
        return np.zeros((), np.uint64)

    def abandon(self) -> None:
        raise TooEarly

    def write(self, target: Array, value: Array) -> bool:
        if self.deferred(target).memory.owner is not None:
            self.materialize("writes to an array from outside it")
        return super().write(target, value)

    def note_store(self, owner: Stateful, name: str) -> bool:
        """It drops no trace, since it is undone, and the body is then unrolled."""
        super().note_store(owner, name)
        return True

    def watch(self, owner: Stateful | Variable) -> None:
        super().watch(owner)
        self._outer.watch(owner)

    @contextlib.contextmanager
    def watching(self, functions: Sequence[object]) -> Iterator[None]:
        """Refuse an effect of the code in the block. Python state is then as it was before it."""
        monitor = self.monitor
        outer_doubt = monitor.doubt
        is_first = not monitor.is_on
        monitor.doubt = self._doubt
        monitor.recorders.append(self.recorder)
        try:
            with monitor.paused():
                for function in functions:
                    self.recorder.start_from(function, "the function")
            if is_first:
                monitor.start()
            yield
            with monitor.paused():
                self._require_no_effect()
        except Exception:  # after which the caller runs the code again
            with monitor.paused():
                self.recorder.undo()
                monitor.recorders[0].loans.lend_again()
            raise
        finally:
            monitor.recorders.pop()
            monitor.doubt = outer_doubt
            if is_first:
                monitor.stop()
            monitor.resume()

    def _require_no_effect(self) -> None:
        if obstacle := self.unguarded():
            self.materialize(*obstacle)
        for attribute in self.stored:
            self.materialize(f"sets the attribute {attribute.name!r}")
        guards = self.recorder.finish()
        if guards and (changed := guards.changed()):
            self.materialize(f"changes {changed.title}")

    def materialize(self, reason: str, source: Source | None = None) -> NoReturn:
        raise Irregular(reason)


def trace_bodies(
    bodies: Sequence[Body], functions: Sequence[object], arguments: Sequence[tuple[Array, Spec]]
) -> tuple[list[Graph], list[Array]]:
    """Trace functions of the same arguments, each given as an array of its kind and its shape and dtype.

    `functions` are the user's, which they call. Gives their graphs, whose variables are the arguments and then the
    arrays that any of them captured, and those arrays. Raises `Irregular` if a graph would not do what they do.
    """
    outer = modes.tracer
    assert isinstance(outer, GraphTracer)
    graphs = []
    tracer = _BodyTracer(outer)
    try:
        with switched(tracer=tracer), tracer.watching(functions):
            stand_ins = [tracer.stand_in(*argument) for argument in arguments]
            for body in bodies:
                first = len(tracer.nodes)
                results = body(list(stand_ins))
                if not modes.recording and tracer.tape.effects and any(is_live(x._link) for x in results):
                    tracer.materialize("starts recording by itself")
                graphs.append(([tracer.deferred(x).output for x in results], tracer.nodes[first:]))
    finally:
        outer.change = outer.change or tracer.change
    return [Graph(outputs, tracer.variables, nodes) for outputs, nodes in graphs], tracer.externals


def compose_bodies(bodies: Sequence[Body], examples: Sequence[Any]) -> tuple[list[Graph], list[Any]]:
    """`trace_bodies` for Symbols. What was built before, and every other variable, is captured."""
    kind = type(examples[0])
    start = Node(None).serial
    variables = [Node(None, name=f"step{start}_input{position}") for position in range(len(examples))]
    stand_ins = [type(x)([Output(variable)]) for x, variable in zip(examples, variables, strict=True)]
    results = [[output for result in body(list(stand_ins)) for output in result._outputs] for body in bodies]
    captured: dict[Output, Node] = {}
    copies = {variable: variable for variable in variables}

    def inside(output: Output) -> Output:
        if output.node in copies:
            return Output(copies[output.node], output.position)
        name = f"{output.node.name}_output{output.position}" if output.node.operator else output.node.name
        return Output(captured.setdefault(output, Node(None, name=name)))

    for node in Graph(itertools.chain(*results)).nodes:
        if node.serial > start:
            copies[node] = replace(node, inputs=[x and inside(x) for x in node.inputs])
    results = [list(map(inside, outputs)) for outputs in results]
    graphs = [Graph(outputs, [*variables, *captured.values()]) for outputs in results]
    return graphs, [kind([x]) for x in captured]
