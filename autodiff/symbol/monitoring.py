"""Showing each operator's values to a callback. A compiled call keeps none, so the graph also runs once uncompiled."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from autodiff.core.errors import ArgumentTypeError
from autodiff.core.modes import switched
from autodiff.core.random_keys import keys
from autodiff.symbol.nodes import named_inputs, output_name
from autodiff.tracing.graph import Graph, Node, Output

Report: TypeAlias = Callable[[str, Node, Any], object]  # a value's name, its operator's call, and the array


def report_values(
    graph: Graph, arrays: Sequence[Any], report: Report, with_inputs: bool, name_of: Callable[[Node], str | None]
) -> None:
    """Report what the next run on `arrays` will compute. They, and the random generator, are left as they were."""
    state = keys.state
    try:
        with switched(recording=False):
            values = {Output(node): array.copy() for node, array in zip(graph.variables, arrays, strict=True)}
            for node in graph.nodes:
                named = dataclasses.replace(node, name=name_of(node))
                for role, source in named_inputs(node) if with_inputs else ():
                    report(f"{named.name}_{role}", node, values[source].copy())
                results = node.apply([source and values[source] for source in node.inputs])
                for position, result in enumerate(results):
                    values[Output(node, position)] = result
                    report(output_name(Output(named, position)), node, result.copy())
    finally:
        keys.state = state


class Monitored:
    """The part of an Executor that a callback watches."""

    _monitor_callback: Callable[[str, Any], object] | None = None
    _monitor_all = False

    def set_monitor_callback(self, callback: Callable[[str, Any], object] | None, monitor_all: bool = False) -> None:
        """In each `forward`, call `callback(name, array)` for each operator's results; None stops that.

        With `monitor_all` it gets the inputs too.
        """
        if not (callback is None or callable(callback)):
            raise ArgumentTypeError(f"set_monitor_callback: expected a function, got {type(callback).__name__}.")
        self._monitor_callback = callback
        self._monitor_all = monitor_all

    def _report_values(self, graph: Graph, values: Mapping[str, Any], training: bool) -> None:
        if callback := self._monitor_callback:
            arrays = [values[str(node.name)] for node in graph.variables]
            with switched(training=training):
                report_values(graph, arrays, lambda name, _, x: callback(name, x), self._monitor_all, lambda x: x.name)
