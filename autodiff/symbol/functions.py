"""A call of an `autograd.Function` in a graph, with its `backward` if that can be called on Symbols."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autodiff.core.modes import modes, switched
from autodiff.engine.array import NUMPY, Operand
from autodiff.operators.exported_function import exported_function
from autodiff.symbol.composer import SYMBOL_TYPES, Composer
from autodiff.symbol.function_records import backward_variables
from autodiff.symbol.nodes import output_count, substituted, walk
from autodiff.tracing.graph import Graph, Node, Output
from autodiff.tracing.subgraphs import Subgraph


class _BackwardComposer(Composer):
    stands_for_arrays = True  # so a Symbol refuses what would mean something else for an array

    def adjusted(self, node: Node) -> Node:
        node.recorded = modes.recording
        return node


def backward_graph(function: Any, inputs: Sequence[Any]) -> Subgraph | None:
    """The `backward` of an unused Function, or None unless it has one result and only calls operators."""
    grad, result, *sources = variables = backward_variables(sum(isinstance(x, Operand) for x in inputs))
    remaining = iter(sources)
    given = [SYMBOL_TYPES[x.dialect]([Output(next(remaining))]) if isinstance(x, Operand) else x for x in inputs]
    try:
        with switched(tracer=_BackwardComposer(), recording=True, autocast=None):
            made = function.forward(*given)
            (output,) = made._outputs
            returned = function.backward(type(made)([Output(grad)]))
            pairs = zip(returned if isinstance(returned, list | tuple) else [returned], given, strict=True)
            grads = [_output_of(found, x) for found, x in pairs if isinstance(x, Operand)]
    except Exception:  # such as reading a value or a shape
        return None
    if output.node.operator and output_count(output.node) == 1:  # a saved result has the Function's own derivative
        grads = substituted(grads, {output.node: Output(result)})
    is_closed = all(node.operator or node in variables for node in walk(grads))
    return Subgraph(Graph(grads, variables), modes.np_shape) if is_closed else None


def _output_of(found: Any, source: Any) -> Output:
    outputs: list[Output] = (source.as_nd_ndarray().zeros_like() if found is None else found)._outputs
    (output,) = outputs
    return output


def marked(result: Any, inputs: Sequence[Any], title: str, backward: Subgraph | None) -> Any:
    """What the Function `title` gave for `inputs`, with its gradient or else a refusal of one."""
    if isinstance(result, list | tuple):
        return getattr(result, "_make", type(result))([marked(x, inputs, title, None) for x in result])
    if not isinstance(result, Operand):
        return result
    operands: list[Any] = [x for x in (result, *inputs) if isinstance(x, Operand)]
    made = exported_function(*[x.as_nd_ndarray() for x in operands], function=title, backward=backward)
    return made.as_np_ndarray() if result.dialect is NUMPY else made
