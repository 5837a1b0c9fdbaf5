"""Finding the call to blame for a derivative that is not the slope, by checking each call alone."""

from __future__ import annotations

from collections.abc import Sequence

from autodiff.core.modes import switched
from autodiff.core.random_keys import keys
from autodiff.engine.array import Array
from autodiff.gluon.block import Block
from autodiff.testing.differences import Difference, excessive
from autodiff.testing.examples import Example, holds_floats, like
from autodiff.testing.finite_differences import Slopes
from autodiff.testing.reports import Culprit
from autodiff.testing.traces import Trace, Values, trace_afresh
from autodiff.tracing.graph import Node, Output


def first_wrong_derivative(block: Block, example: Example, order: int, tolerance: float | None) -> Culprit | None:
    """The first call of the backward pass whose own derivative is wrong, or else the first that stops a gradient."""
    key_state = keys.state
    with switched(recording=True):
        traced = trace_afresh(block, example)
        if traced is None:
            return None
        trace = Trace.of(traced[1], example, key_state)
        values = trace.values()
    calls = _calls_behind(trace.graph.outputs, trace.graph.nodes)
    for node in reversed(calls):
        if node.recorded and (wrong := excessive(_check_alone(node, calls, values, order, tolerance))):
            cause = f"its derivative of order {order} is not the slope of its results, or they have a kink here."
            return Culprit.at(node, "backward", wrong[0], cause)
    inside_functions = {x for node in calls if _is_function(node) for x in _forward_of(node, calls)}
    for node in calls:
        if not node.recorded and node not in inside_functions and _on_tape(node, values):
            cause = "it is not recorded, so no gradient passes it, although the results depend on its operands."
            return Culprit.at(node, "backward", "", cause)
    return None


def _calls_behind(outputs: Sequence[Output | None], nodes: Sequence[Node]) -> list[Node]:
    needed = {output.node for output in outputs if output}
    for node in reversed(nodes):
        if node in needed:
            needed |= {x.node for x in node.inputs if x}
    return [node for node in nodes if node in needed]


def _on_tape(node: Node, values: Values) -> list[Output]:
    return [x for x in dict.fromkeys(node.inputs) if x and values[x]._link is not None and holds_floats(values[x])]


def _is_function(node: Node) -> bool:
    return node.operator is not None and node.operator.name == "_CustomFunction"


def _forward_of(node: Node, calls: Sequence[Node]) -> list[Node]:
    """The unrecorded calls that lead to an `autograd.Function`'s node, which only attaches its `backward`."""
    unrecorded = _calls_behind(node.inputs, [call for call in calls if not call.recorded])
    changing = {x.node for x in node.inputs if x and x.node.recorded}
    for call in unrecorded:
        if any(x and x.node in changing for x in call.inputs):
            changing.add(call)
    return [call for call in unrecorded if call in changing]


def _check_alone(
    node: Node, calls: Sequence[Node], values: Values, order: int, tolerance: float | None
) -> list[Difference]:
    """Check one call, on the operands that it had."""
    operands = {x: like(values[x], values[x]._read()) for x in _on_tape(node, values)}
    for array in operands.values():
        array.attach_grad()
    steps, key_state = [*(_forward_of(node, calls) if _is_function(node) else ()), node], keys.state

    def forward() -> list[Array]:
        keys.state, known = key_state, dict(operands)
        for step in steps:
            results = step.apply([x and known.get(x, like(values[x], values[x]._read())) for x in step.inputs])
            known |= {Output(step, position): result for position, result in enumerate(results)}
        return results

    variables = {f"operand {node.inputs.index(x)}": array for x, array in operands.items()}
    return Slopes(forward, variables, order, tolerance).differences()
