"""Tracing a function for one example of a batch, and making such a trace outside any other."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from autodiff.core.dtypes import INT64, UINT64, Data
from autodiff.core.modes import modes, switched
from autodiff.core.random_keys import keys
from autodiff.core.sources import Source
from autodiff.engine.array import Array
from autodiff.engine.flattening import flatten
from autodiff.engine.tape import is_live
from autodiff.ir.interpreter import Interpreter
from autodiff.ir.program import Program
from autodiff.ir.value import Spec
from autodiff.primitives.randomness import derive_key
from autodiff.tracing import transform_operators
from autodiff.tracing.compiled_trace import CompiledTrace
from autodiff.tracing.deferred import Deferred
from autodiff.tracing.graph import Graph, Output
from autodiff.tracing.state import Stateful, Variable
from autodiff.tracing.tracer import GraphTracer, Irregular, Step


class Unmapped(Exception):
    """A result that was to be the same for all examples is not."""


class OnlyFirst(Exception):
    """The function was called for the first example alone. The arguments are what it gave."""


def examples_at(position: int, *batches: Array) -> list[Array]:
    """A copy of one example of each batch."""
    with switched(np_shape=True):
        return [transform_operators.example_at(x, position)._alias(x.dialect, linked=True) for x in batches]


def trace_map(
    tracer: GraphTracer, function: Callable[[list[Array]], tuple[list[Array], list[Array]]], batches: Sequence[Array]
) -> list[Array]:
    """Trace `function` for an example of each batch. It gives the results to stack, and those that all examples share.

    If one graph cannot stand for all examples it raises `OnlyFirst`, or for a batch of none `Irregular`.
    """
    size = batches[0].shape[0]
    sources = [tracer.deferred(x) for x in batches]
    start = tracer.add_call(transform_operators.examples, batches, {"count": len(batches)})
    own = [Deferred(tracer, Spec(x.shape[1:], x.dtype), Output(start, at), None) for at, x in enumerate(sources, 1)]
    take_first = Step(functools.partial(examples_at, 0), sources, own, {"recording": modes.recording})
    try:
        with tracer.mapping(start, take_first, size == 0) as opened:
            pairs = zip(own, batches, strict=True)
            results, shared = function([tracer.new_array(x.dialect, d, x._device, _linked(start, x)) for d, x in pairs])
            if not opened.is_left and start in Graph([tracer.deferred(x).output for x in shared]).nodes:
                raise Unmapped
    except BaseException:
        start.operator = transform_operators.first_examples if size else None
        tracer.nodes[:] = [node for node in tracer.nodes if node.operator]
        raise
    if opened.is_left:
        raise OnlyFirst(results, shared)
    started = [Output(start, at) for at in range(len(own) + 1)]
    end = tracer.add_call(transform_operators.stacked, results, {"size": size, "count": len(results)}, started)
    made = [
        Deferred(tracer, Spec((size, *x.shape), x._data.dtype), Output(end, at), None) for at, x in enumerate(results)
    ]
    tracer.note_step(_Repeated(opened.steps, own, [*map(tracer.deferred, results)], made), sources, made)
    return [tracer.new_array(x.dialect, d, x._device, _linked(end, x)) for d, x in zip(made, results, strict=True)]


def _linked(node: Any, array: Array) -> bool:
    return node.recorded and is_live(array._link)


class _Repeated:
    """The steps of a map, which run for each example in turn if the trace ends later."""

    def __init__(self, steps: list[Step], examples: list[Deferred], results: list[Deferred], made: list[Deferred]):
        self._steps = steps
        self._examples = examples
        self._results = results
        self._made = made

    def run_in(self, tracer: GraphTracer, batches: Sequence[Array], rekey: Callable[[Data], Data]) -> list[Array]:
        rows = []
        for position in range(batches[0].shape[0]):
            tracer.real.update(zip(self._examples, examples_at(position, *batches), strict=True))
            for step in self._steps:
                tracer.run_step(step, functools.partial(_key_of_example, rekey, position))
            rows.append([tracer.real[x] for x in self._results])
        if not rows:
            device = batches[0]._device
            return [type(batches[0])(device._full(*x.spec, 0), device) for x in self._made]
        return [transform_operators.stack_examples(*column) for column in zip(*rows, strict=True)]


@functools.cache
def _deriver() -> Interpreter:
    return Interpreter(Program.trace(lambda key, at: [derive_key(key, at)], [Spec((), UINT64), Spec((), INT64)]))


def _key_of_example(rekey: Callable[[Data], Data], position: int, key: Data) -> Data:
    return _deriver()([rekey(key), np.array(position, INT64)])[0]


class _OnceTracer(GraphTracer):
    """Its graph is run once, straight away, so the traced code may do as it likes in Python."""

    minds_effects = False

    def watch(self, owner: Stateful | Variable) -> None:
        pass


class _WholeTracer(_OnceTracer):
    def materialize(self, reason: str, source: Source | None = None) -> NoReturn:
        raise Irregular(reason)

    def abandon(self) -> NoReturn:
        raise Irregular("initialises a parameter after a loop that draws")


def run_traced(function: Callable[[GraphTracer], Any], title: str, may_end: bool = False) -> Any:
    """What `function` gives, which is arrays, by way of a trace.

    If that would not do it raises `Irregular`, unless the trace `may_end`, and the function go on eagerly.
    """
    tracer = (_OnceTracer if may_end else _WholeTracer)(title, strict=False)
    results: list[Array] = []
    try:
        with switched(tracer=tracer):
            result = function(tracer)
            description = flatten(result, results)
            is_kept = may_end and not {*map(id, tracer.survivors())} <= {*map(id, results)}
            if not tracer.has_ended and (obstacle := tracer.tape.finish(results) or is_kept * "keeps an array"):
                tracer.materialize(obstacle)
    except Irregular:
        keys.take_back(len(tracer.keys))
        raise
    except Exception:
        if may_end:  # eager code would have got this far
            tracer.run_eagerly()
        raise
    if tracer.has_ended:
        return result
    tracer.note_written_variables()
    return CompiledTrace(tracer, 0, description, results, (), 0, is_reused=False).replay([], tracer.keys)
