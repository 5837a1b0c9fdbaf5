"""The operators that stand for a whole loop or branch in a graph. Their last inputs are what the bodies captured."""

from __future__ import annotations

from typing import Any

from autodiff import primitives as P
from autodiff.core.dtypes import BOOL
from autodiff.core.errors import ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.operator import operator
from autodiff.engine.signature import Key, Training
from autodiff.primitives import Value
from autodiff.primitives.checks import after
from autodiff.primitives.conditionals import when
from autodiff.tracing.subgraphs import Held, Subgraph


def _results(body: Subgraph, inputs: list[Value], training: bool, key: Value, flag: Value | None = None) -> list[Value]:
    program, arguments = body.bound(inputs, training, key)
    if flag is not None:
        return when(flag, program, arguments)
    copies = program.substitute(arguments)
    checks = [copies[x].parts()[0] if x.results else copies[x] for x in program.checks]
    return [after(copies[x], checks) for x in program.outputs]


def _verdict(test: Subgraph, inputs: list[Value], training: bool, key: Value) -> Value:
    results = _results(test, inputs, training, P.derive_key(key, 2**62))
    if [x.size for x in results] != [1]:
        raise ShapeError(f"the condition gives shapes {[x.shape for x in results]}. It must give one number.")
    return P.truth(P.reshape(results[0], ()))


def _chosen(flag: Value, if_true: list[Value], if_false: list[Value]) -> list[Value]:
    specs = [[f"{x.dtype}{list(x.shape)}" for x in values] for values in (if_true, if_false)]
    if specs[0] != specs[1]:
        raise ShapeError(f"one way gives {specs[0]} and the other {specs[1]}. Keep the shapes and dtypes the same.")
    return [P.where(flag, *pair) for pair in zip(if_true, if_false, strict=True)]


def _holds_a_loss(**attrs: object) -> bool:
    return any(isinstance(x, Subgraph) and x.graph.has_loss() for x in attrs.values())


def _output_count(body: Subgraph, **_: Any) -> int:
    return len(body.graph.outputs)


def _loop_links(position: int, verdict: None, body: Subgraph, num_states: int, num_data: int = 0, **_: Any) -> set[int]:
    """The inputs that a result is computed from, in its own step or through the states."""
    graph = body.graph
    new_states = dict(enumerate(graph.outputs[len(graph.outputs) - num_states :], num_data))
    reached = graph.reached([graph.outputs[position]])
    if not num_data and position >= len(graph.outputs) - num_states:  # a `while_loop` may make no step
        reached.add(position - len(graph.outputs) + num_states)
    while more := graph.reached([new_states[at] for at in reached & new_states.keys()]) - reached:
        reached |= more
    return reached


def _branch_links(position: int, verdict: bool | None, body: Subgraph, otherwise: Subgraph, **_: Any) -> set[int]:
    ways = {True: [body], False: [otherwise], None: [body, otherwise]}[verdict]
    return set().union(*[way.graph.reached([way.graph.outputs[position]]) for way in ways])


_FLOW: dict[str, Any] = {"outputs": _output_count, "is_loss": _holds_a_loss}


@operator("_foreach", LEGACY, title="nd.contrib.foreach", links=_loop_links, **_FLOW)
def foreach_node(*data: Value, body: Held, num_data: int, num_states: int, training: Training, key: Key) -> list[Value]:
    """Run `body` from (items, states) to (outputs, states) along the first inputs: stacked outputs, last states."""
    sequences, first, captured = data[:num_data], data[num_data : num_data + num_states], data[num_data + num_states :]

    def step(states: list[Value], items: list[Value]) -> tuple[list[Value], list[Value]]:
        rows = [x if x.ndim or body.np_shape else P.reshape(x, (1,)) for x in items[:-1]]
        results = _results(body, [*rows, *states, *captured], training, P.derive_key(key, items[-1]))
        return results[len(results) - num_states :], results[: len(results) - num_states]

    length = sequences[0].shape[0] if sequences[0].ndim else 0
    streams = [*sequences, P.iota(length)]
    is_recorded = any(node.recorded and node.training is not None for node in body.graph.nodes)
    if not (is_recorded and num_states and length > 1):
        last, stacked = P.scan(step, first, streams)
        return [*stacked, *last]
    # The last step stands apart, or zeros would be pulled through a last state that is unused and may be infinite.
    states, stacked = P.scan(step, first, [P.slice_axis(x, 0, 0, length - 1) for x in streams])
    last, rows = step(states, [P.reshape(P.slice_axis(x, 0, length - 1, length), x.shape[1:]) for x in streams])
    return [*[P.concatenate([x, P.expand_dims(row, [0])], 0) for x, row in zip(stacked, rows, strict=True)], *last]


@operator("_while_loop", LEGACY, title="nd.contrib.while_loop", links=_loop_links, **_FLOW)
def while_loop_node(
    *data: Value, test: Held, body: Held, num_states: int, max_iterations: int, training: Training, key: Key
) -> list[Value]:
    """Run `body` from states to (outputs, states) while `test` holds: outputs stacked over zeros, last states."""

    def step(states: list[Value], items: list[Value]) -> tuple[list[Value], list[Value]]:
        inputs, own_key = [*states[1:], *data[num_states:]], P.derive_key(key, items[0])
        running = states[0] & _verdict(test, inputs, training, own_key)
        results = _results(body, inputs, training, own_key, running)
        edge = len(results) - num_states
        return [running, *_chosen(running, results[edge:], states[1:])], results[:edge]

    last, stacked = P.scan(step, [P.cast(True, BOOL), *data[:num_states]], [P.iota(max(max_iterations, 0))])
    return [*stacked, *last[1:]]


@operator("_cond", LEGACY, title="nd.contrib.cond", links=_branch_links, **_FLOW)
def cond_node(*data: Value, test: Held, body: Held, otherwise: Held, training: Training, key: Key) -> list[Value]:
    """The results of `body` if `test` holds, else those of `otherwise`."""
    flag = _verdict(test, list(data), training, key)
    taken, other = (_results(way, list(data), training, key, on) for way, on in ((body, flag), (otherwise, ~flag)))
    return _chosen(flag, taken, other)
