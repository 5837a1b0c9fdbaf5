"""The Symbol of a recorded computation."""

from __future__ import annotations

import itertools
from typing import Any

from autodiff.core.errors import AutogradError
from autodiff.engine.array import Array
from autodiff.engine.operator import Operator
from autodiff.engine.tape import Entry, Leaf, Link, is_live
from autodiff.engine.tape_walks import entries_behind
from autodiff.symbol.composer import SYMBOL_TYPES
from autodiff.symbol.nodes import outputs_of, placed_inputs, substituted, walk
from autodiff.tracing.graph import Graph, Node, Output


def _call(entry: Entry, given: list[Output]) -> list[Output]:
    operator, graph = entry.operator, entry.attrs["graph"]() if "graph" in entry.attrs else None
    if isinstance(graph, Graph):
        return substituted(graph.outputs, dict(zip(graph.variables, given, strict=False)))
    if not isinstance(operator, Operator):
        raise AutogradError(f"get_symbol: {operator.title} is not an operator, so no graph can hold it.")
    takes_key = (
        operator.signature.key
        and entry.differentiable
        and entry.differentiable.program.inputs[-1].dtype.name == "uint64"
    )
    return outputs_of(
        Node(operator, placed_inputs(operator, entry.attrs, given[: -1 if takes_key else None]), entry.attrs)
    )


def symbol_of(array: Array) -> Any:
    """The calls that the tape holds for `array`. What they started from become variables `var0`, `var1`..."""
    if not isinstance(array, Array) or not is_live(array._link):
        raise AutogradError(
            "get_symbol: this is no array on the tape. Compute it inside `with autograd.record():` from arrays "
            "with attach_grad(), and ask before backward frees the tape."
        )
    results: dict[Entry | Leaf, list[Output]] = {}

    def value(link: Link | None) -> Output:
        if link is None or not is_live(link):
            return Output(Node(None))
        return results.setdefault(link[0], [Output(Node(None))])[link[1]]

    for entry in entries_behind(array):
        results[entry] = _call(entry, list(map(value, entry.sources)))
    outputs, variables, calls = [value(array._link)], itertools.count(), itertools.count()
    for node in walk(outputs):
        node.name = f"node_{next(calls)}" if node.operator else f"var{next(variables)}"
    return SYMBOL_TYPES[array.dialect](outputs)
