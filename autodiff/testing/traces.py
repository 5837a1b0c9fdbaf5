"""`Trace`: the graph of one call with the values that went into it, to be run again one operator at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from autodiff.core.random_keys import keys
from autodiff.engine.array import Array
from autodiff.engine.flattening import Opaque
from autodiff.testing.differences import Nudge, untouched
from autodiff.testing.examples import Example, like
from autodiff.tracing.compiled_trace import CompiledTrace
from autodiff.tracing.dry_trace import dry_trace
from autodiff.tracing.dry_tracer import Untraceable
from autodiff.tracing.graph import Graph, Node, Output
from autodiff.tracing.trace import Arguments
from autodiff.tracing.trace_cache import signature_of

Values = dict[Output, Any]


def trace_afresh(function: Callable[..., Any], example: Example) -> tuple[Any, CompiledTrace] | None:
    """The signature and the compiled call that a new trace gives in this thread's modes; None if it falls back."""
    try:
        signature, _ = signature_of(example.args, example.kwargs)
        return signature, dry_trace(function, Arguments(example.args, example.kwargs), title="")
    except (Opaque, Untraceable):
        return None


@dataclass
class Trace:
    """A graph, an array for each of its variables, and the state of the generator before it."""

    graph: Graph
    arrays: list[Array]
    argument_count: int  # the arrays after these were captured
    key_state: int

    @classmethod
    def of(cls, call: CompiledTrace, example: Example, key_state: int) -> Trace:
        """The trace behind `call`, which served `example`."""
        arguments = list(example.arrays().values())
        return cls(call.graph, [like(x, x._read()) for x in arguments + call.captured], len(arguments), key_state)

    def start(self, nudge: Nudge = untouched) -> list[Array]:
        """Rewind the generator, and give copies of the variables, which want gradients where the originals did."""
        keys.state = self.key_state
        copies = [like(array, nudge(array._read())) for array in self.arrays]
        for variable, array in zip(self.graph.variables, copies, strict=True):
            if variable.recorded:
                array.attach_grad()
        return copies

    def walk(self, arrays: Sequence[Array], apply: Callable[[Node, list[Any]], list[Any]] = Node.apply) -> Values:
        """Every value in the graph, with `apply` making each call."""
        values: Values = {Output(node): array for node, array in zip(self.graph.variables, arrays, strict=True)}
        for node in self.graph.nodes:
            results = apply(node, [x and values[x] for x in node.inputs])
            values |= {Output(node, position): result for position, result in enumerate(results)}
        return values

    def values(self) -> Values:
        """Every value, computed eagerly."""
        return self.walk(self.start())


def results_of(node: Node, values: Values) -> dict[int, Any]:
    """The data of each result of `node`."""
    found: dict[int, Any] = {}
    while (output := Output(node, len(found))) in values:
        found[output.position] = values[output]._read()
    return found
