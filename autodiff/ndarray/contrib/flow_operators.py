"""The operators that stand for a whole loop or branch in a graph. Their last inputs are what the bodies captured."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autodiff import primitives as P
from autodiff.core.dtypes import BOOL, UINT64
from autodiff.core.errors import ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.operator import operator
from autodiff.engine.operator_call import Effects
from autodiff.engine.signature import Key, Training
from autodiff.ir.program import Program
from autodiff.primitives import Spec, Value
from autodiff.primitives.checks import after
from autodiff.primitives.conditionals import when
from autodiff.tracing.graph import Lowered
from autodiff.tracing.subgraphs import Held, Subgraph


class _Carrier:
    """Takes what some bodies change from one run to the next: the inputs that they update, then the count of draws."""

    def __init__(self, bodies: Sequence[Lowered], data: Sequence[Value], key: Value) -> None:
        self._data = data
        self._key = key
        self._positions = sorted({position for body in bodies for position in body.updated})
        self._most_draws = sum(body.most_draws for body in bodies)
        self.first = [data[position] for position in self._positions] + [P.cast(0, UINT64)] * bool(self._most_draws)

    def run(
        self, body: Lowered, inputs: Sequence[Value], carried: list[Value], flag: Value | None = None
    ) -> tuple[list[Value], list[Value]]:
        """The results of `body`, and what is carried on. Unless `flag` holds, those are zeros and `carried`."""
        current = dict(zip(self._positions, carried, strict=False))
        arguments = [current.get(position, x) for position, x in enumerate(inputs)]
        if body.most_draws:
            arguments.append(P.reshape(P.state_after(self._key, carried[-1]), (1,)))
        results = _applied(body.program, arguments) if flag is None else when(flag, body.program, arguments)
        draws = carried[len(self._positions) :]
        if body.most_draws:
            draws = [draws[0] + results.pop()]
        for position in reversed(body.updated):
            current[position] = results.pop() if flag is None else P.where(flag, results.pop(), current[position])
        return results, [*current.values(), *draws]

    def effects(self, results: list[Value], carried: list[Value], rounds: int) -> Effects:
        """What the operator returns, after at most so many `rounds` of all its bodies."""
        updates = {self._data[position]: new for position, new in zip(self._positions, carried, strict=False)}
        most_draws = self._most_draws * rounds
        return Effects(results, updates, carried[-1] if most_draws else None, most_draws)


def _applied(program: Program, arguments: list[Value]) -> list[Value]:
    copies = program.substitute(arguments)
    checks = [copies[x].parts()[0] if x.results else copies[x] for x in program.checks]
    return [after(copies[x], checks) for x in program.outputs]


def _verdict(results: list[Value]) -> Value:
    if [x.size for x in results] != [1]:
        raise ShapeError(f"the condition gives shapes {[x.shape for x in results]}. It must give one number.")
    return P.truth(P.reshape(results[0], ()))


def _chosen(flag: Value, if_true: list[Value], if_false: list[Value]) -> list[Value]:
    if [x.spec for x in if_true] != [x.spec for x in if_false]:
        specs = [[f"{x.dtype}{list(x.shape)}" for x in values] for values in (if_true, if_false)]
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
def foreach_node(*data: Value, body: Held, num_data: int, num_states: int, training: Training, key: Key) -> Effects:
    """Run `body` from (items, states) to (outputs, states) along the first inputs: stacked outputs, last states."""
    sequences, captured = data[:num_data], data[num_data + num_states :]
    item_specs = [Spec(x.shape[1:] or (() if body.np_shape else (1,)), x.dtype) for x in sequences]
    lowered = body.lowered([*item_specs, *[x.spec for x in data[num_data:]]], training)
    carrier = _Carrier([lowered], data, key)

    def step(states: list[Value], items: list[Value]) -> tuple[list[Value], list[Value]]:
        rows = [P.reshape(x, spec.shape) for x, spec in zip(items, item_specs, strict=True)]
        results, carried = carrier.run(lowered, [*rows, *states[:num_states], *captured], states[num_states:])
        return results[len(results) - num_states :] + carried, results[: len(results) - num_states]

    length = sequences[0].shape[0] if sequences[0].ndim else 0
    first = [*data[num_data : num_data + num_states], *carrier.first]
    is_recorded = any(node.recorded and node.training is not None for node in body.graph.nodes)
    if is_recorded and num_states and length > 1:
        # The last step stands apart, or zeros would be pulled through a last state that is unused and may be infinite.
        states, stacked = P.scan(step, first, [P.slice_axis(x, 0, 0, length - 1) for x in sequences])
        last, rows = step(states, [P.slice_axis(x, 0, length - 1, length) for x in sequences])
        stacked = [P.concatenate([x, P.expand_dims(row, [0])], 0) for x, row in zip(stacked, rows, strict=True)]
    else:
        last, stacked = P.scan(step, first, sequences)
    return carrier.effects([*stacked, *last[:num_states]], last[num_states:], length)


@operator("_while_loop", LEGACY, title="nd.contrib.while_loop", links=_loop_links, **_FLOW)
def while_loop_node(
    *data: Value, test: Held, body: Held, num_states: int, max_iterations: int, training: Training, key: Key
) -> Effects:
    """Run `body` from states to (outputs, states) while `test` holds: outputs stacked over zeros, last states."""
    asks, works = (part.lowered([x.spec for x in data], training) for part in (test, body))
    carrier = _Carrier([asks, works], data, key)

    def step(states: list[Value], items: list[Value]) -> tuple[list[Value], list[Value]]:
        was_running, own, carried = states[0], states[1 : 1 + num_states], states[1 + num_states :]
        inputs = [*own, *data[num_states:]]
        verdict, carried = carrier.run(asks, inputs, carried, was_running if asks.updated or asks.most_draws else None)
        running = was_running & _verdict(verdict)
        results, carried = carrier.run(works, inputs, carried, running)
        edge = len(results) - num_states
        return [running, *_chosen(running, results[edge:], own), *carried], results[:edge]

    rounds = max(max_iterations, 0)
    last, stacked = P.scan(step, [P.cast(True, BOOL), *data[:num_states], *carrier.first], [P.iota(rounds)])
    return carrier.effects([*stacked, *last[1 : 1 + num_states]], last[1 + num_states :], rounds)


@operator("_cond", LEGACY, title="nd.contrib.cond", links=_branch_links, **_FLOW)
def cond_node(*data: Value, test: Held, body: Held, otherwise: Held, training: Training, key: Key) -> Effects:
    """The results of `body` if `test` holds, else those of `otherwise`."""
    asks, *ways = (part.lowered([x.spec for x in data], training) for part in (test, body, otherwise))
    carrier = _Carrier([asks, *ways], data, key)
    verdict, carried = carrier.run(asks, data, carrier.first)
    flag = _verdict(verdict)
    taken, carried = carrier.run(ways[0], data, carried, flag)
    other, carried = carrier.run(ways[1], data, carried, ~flag)
    return carrier.effects(_chosen(flag, taken, other), carried, 1)
