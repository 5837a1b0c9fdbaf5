"""Showing each operator's values to a callback. A compiled call keeps none, so the graph also runs once uncompiled."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from autodiff.core.dtypes import is_float
from autodiff.core.errors import ArgumentTypeError
from autodiff.core.modes import switched
from autodiff.core.random_keys import keys
from autodiff.engine.variables import gradient
from autodiff.symbol.nodes import named_inputs, output_name, updated_inputs
from autodiff.tracing.graph import Graph, Node, Output

Report: TypeAlias = Callable[[str, Node, Any], object]  # a value's name, its operator's call, and the array


@contextlib.contextmanager
def _draws_undone() -> Iterator[None]:
    state = keys.state
    try:
        yield
    finally:
        keys.state = state


def report_values(
    graph: Graph, arrays: Sequence[Any], report: Report, with_inputs: bool, name_of: Callable[[Node], str | None]
) -> None:
    """Report what the next run on `arrays` will compute. They, and the random generator, are left as they were."""
    with _draws_undone(), switched(recording=False):
        values = {Output(node): array.copy() for node, array in zip(graph.variables, arrays, strict=True)}
        for node in graph.nodes:
            named = dataclasses.replace(node, name=name_of(node))
            for role, source in named_inputs(node) if with_inputs else ():
                report(f"{named.name}_{role}", node, values[source].copy())
            results = node.apply([source and values[source] for source in node.inputs])
            for position, result in enumerate(results):
                values[Output(node, position)] = result
                report(output_name(Output(named, position)), node, result.copy())


class _Rehearsal:
    """A recorded run in which each call has copies of its inputs, so that each use of a value has its own gradient."""

    def __init__(self, graph: Graph, arrays: Sequence[Any]) -> None:
        self._uses: dict[Node, list[Any]] = {}
        values = {Output(node): _variable(array) for node, array in zip(graph.variables, arrays, strict=True)}
        with switched(recording=True):
            for node in graph.nodes:
                updated = updated_inputs(node)
                inputs = [x and (values[x].detach() if x in updated else values[x].copy()) for x in node.inputs]
                self._uses[node] = [x for x, source in zip(inputs, node.inputs, strict=True) if source not in updated]
                values |= {Output(node, position): x for position, x in enumerate(node.apply(inputs))}
        self._heads = [values[output] for output in graph.outputs]

    def gradients(self, seeds: Sequence[Any], training: bool) -> Iterator[tuple[str, Any]]:
        """What each call passes back to each input, last call first, under the names of MXNet's backward operators."""
        wanted = []
        for node, inputs in reversed(self._uses.items()):
            present = [x for x in inputs if x is not None]
            names = [f"{node.name}_backward_output{at if len(present) > 1 else ''}" for at in range(len(present))]
            wanted += [(name, x) for name, x in zip(names, present, strict=True) if _has_gradient(x)]
        linked = [(x, seed) for x, seed in zip(self._heads, seeds, strict=True) if _has_gradient(x)]
        if linked and wanted:
            heads, head_grads = zip(*linked, strict=True)
            found = gradient(heads, [x for _, x in wanted], head_grads, True, False, training)
            yield from ((name, grad) for (name, _), grad in zip(wanted, found, strict=True) if grad is not None)


def _has_gradient(x: Any) -> bool:
    return bool(x._link) and is_float(x._data.dtype)


def _variable(array: Any) -> Any:
    with switched(recording=False):
        copy = array.copy()
    if is_float(copy._data.dtype):
        copy.attach_grad()
    return copy


class Monitored:
    """The part of an Executor that a callback watches."""

    _monitor_callback: Callable[[str, Any], object] | None = None
    _monitor_all = False
    _rehearsal: _Rehearsal | None = None  # of the latest forward pass, if that was watched

    def set_monitor_callback(self, callback: Callable[[str, Any], object] | None, monitor_all: bool = False) -> None:
        """Call `callback(name, array)` for each operator's results, and in `backward` for its gradients. None stops it.

        With `monitor_all` it gets the inputs of the forward pass too.
        """
        if not (callback is None or callable(callback)):
            raise ArgumentTypeError(f"set_monitor_callback: expected a function, got {type(callback).__name__}.")
        self._monitor_callback = callback
        self._monitor_all = monitor_all

    def _report_values(self, graph: Graph, values: Mapping[str, Any], training: bool) -> None:
        self._rehearsal = None
        if callback := self._monitor_callback:
            arrays = [values[str(node.name)] for node in graph.variables]
            with switched(training=training):
                report_values(graph, arrays, lambda name, _, x: callback(name, x), self._monitor_all, lambda x: x.name)
                if training:
                    with _draws_undone():
                        self._rehearsal = _Rehearsal(graph, arrays)

    def _report_gradients(self, seeds: Sequence[Any], training: bool) -> None:
        if self._monitor_callback and self._rehearsal:
            for name, array in self._rehearsal.gradients(seeds, training):
                self._monitor_callback(name, array)
