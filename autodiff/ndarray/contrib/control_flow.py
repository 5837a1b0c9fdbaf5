"""`foreach`, `while_loop` and `cond`: plain Python on arrays, and one node in a traced graph or a Symbol.

A body that no single graph can stand for runs as Python even in a trace. That unrolls a `foreach`,
and ends the trace for the other two, which must read their condition.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from autodiff.core.errors import ArgumentError, ArgumentTypeError, ShapeError
from autodiff.core.formulas import all_equal
from autodiff.core.modes import modes
from autodiff.engine.array import LEGACY, NUMPY, Array, Operand, from_data
from autodiff.engine.operator import Operator
from autodiff.ir.value import Spec
from autodiff.ndarray.contrib.flow_operators import cond_node, foreach_node, while_loop_node
from autodiff.ndarray.slicing import Concat, stack
from autodiff.tracing.subgraphs import Body, Irregular, Subgraph, TooEarly, compose_bodies, trace_bodies
from autodiff.tracing.tracer import GraphTracer, dry_run

__all__ = ["cond", "foreach", "while_loop"]


def _leaves(nested: Any, role: str) -> list[Any]:
    if isinstance(nested, list | tuple):
        return [leaf for item in nested for leaf in _leaves(item, role)]
    if not isinstance(nested, Operand | None):
        raise ArgumentTypeError(f"{role} must be arrays or lists of arrays, got {type(nested).__name__}.")
    return [] if nested is None else [nested]


def _outline(nested: Any) -> Any:
    """The nesting of arrays as lists, with `...` for each array."""
    return list(map(_outline, nested or ())) if isinstance(nested, list | tuple | None) else ...


def _filled(outline: Any, leaves: Iterator[Any]) -> Any:
    return next(leaves) if outline is ... else [_filled(item, leaves) for item in outline]


class _OnLeaves:
    """A user's function of nested arrays as a function of a flat list. It notes how the last result was nested."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any], title: str) -> None:
        self._function, self._arguments, self.title = function, _outline(arguments), title
        self.outline: Any = []

    def __call__(self, leaves: list[Any]) -> list[Any]:
        result = self._function(*_filled(self._arguments, iter(leaves)))
        self.outline = _outline(result)
        return _leaves(result, f"{self.title}: the results of a function")


class _Step(_OnLeaves):
    """The body of a loop, whose results are its outputs and then `count` new states."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any], title: str, count: int) -> None:
        def checked(*nested: Any) -> Any:
            result = function(*nested)
            is_pair = isinstance(result, list | tuple) and len(result) == 2
            if not is_pair or len(_leaves(result[1], f"{title}: the new states")) != count:
                raise ArgumentError(f"{title}: the body must return a pair: its outputs, and {count} new state(s).")
            return result

        super().__init__(checked, arguments, title)
        self._count = count

    def parted(self, results: list[Any]) -> tuple[list[Any], list[Any]]:
        """The outputs and the states."""
        edge = len(results) - self._count
        return results[:edge], results[edge:]


def _spec(array: Array) -> Spec:
    return Spec(array.shape, array._data.dtype)


def _has_scalars(x: Operand) -> bool:
    return x.dialect is NUMPY or modes.np_shape


def _item_spec(sequence: Array) -> Spec:
    return Spec(sequence.shape[1:] or (() if _has_scalars(sequence) else (1,)), sequence._data.dtype)


def _as_node(
    node: Operator, bodies: dict[str, Body], functions: list[Any], inputs: list[Any], sequences: int = 0, **attrs: Any
) -> list[Any] | None:
    """The results of one node for the whole construct, or None if it is to run as Python."""

    def call(graphs: list[Any], captured: list[Any]) -> list[Any]:
        operands = [*inputs, *captured]
        attrs.update(zip(bodies, [Subgraph(graph, _has_scalars(operands[0])) for graph in graphs], strict=True))
        results = node(*operands, **attrs)
        return list(results) if isinstance(results, list) else [type(results)([x]) for x in results._outputs]

    if not all(isinstance(x, Array) for x in inputs):
        return call(*compose_bodies(list(bodies.values()), inputs))
    if not isinstance(modes.tracer, GraphTracer):
        return None
    specs = [*map(_item_spec, inputs[:sequences]), *map(_spec, inputs[sequences:])]
    try:
        return call(*trace_bodies(list(bodies.values()), functions, list(zip(inputs, specs, strict=True))))
    except TooEarly:
        modes.tracer.abandon()
        return None
    except Exception as obstacle:  # Python may never reach it, and raises it again if it does
        if not sequences:
            what = obstacle if isinstance(obstacle, Irregular) else f"fails on one way through it ({obstacle})"
            modes.tracer.materialize(f"calls {node.__name__} with a function that {what}")
        return None


def _stacked(step: _Step, rows: list[list[Any]], length: int, example: Callable[[], list[Any]]) -> list[Any]:
    """Each output of the steps that ran, stacked and padded with zeros to `length`."""
    if not rows:
        if modes.tracer:
            modes.tracer.materialize(f"calls {step.title} for no steps, with a body that has effects")
        with dry_run():
            kinds = [(_spec(x), x.dialect, x._device) for x in step.parted(step(example()))[0]]
        return [from_data(np.zeros((length, *spec.shape)), spec.dtype, *where) for spec, *where in kinds]
    if len(set(map(len, rows))) > 1:
        raise ArgumentError(f"{step.title}: the steps gave {[*map(len, rows)]} outputs. Give as many in each.")
    stacks = []
    for column in zip(*rows, strict=True):
        whole = stack(*[x.as_nd_ndarray() for x in column])
        if len(rows) < length:
            zeros = np.zeros((length - len(rows), *whole.shape[1:]))
            whole = Concat(whole, from_data(zeros, whole.dtype, LEGACY, whole.device), dim=0)
        stacks.append(whole.as_np_ndarray() if column[0].dialect is NUMPY else whole)
    return stacks


def foreach(body: Callable[[Any, Any], Any], data: Any, init_states: Any, name: str | None = None) -> tuple[Any, Any]:
    """Run `body(items, states) -> (outputs, new states)` along the first axis of `data`.

    Gives the outputs stacked, and the last states. Each of these may be an array or nested lists of them.

    >>> from autodiff import nd
    >>> totals, last = nd.contrib.foreach(lambda x, total: (x + total, x + total), nd.ones((3, 1)), nd.zeros(1))
    >>> totals.tolist(), last.tolist()
    ([[1.0], [2.0], [3.0]], [3.0])
    """
    sequences, states = _leaves(data, "foreach: data"), _leaves(init_states, "foreach: init_states")
    shapes = [x.shape for x in sequences if isinstance(x, Array)]
    if not sequences or () in shapes or not all_equal([shape[0] for shape in shapes]):
        raise ShapeError(f"foreach: data has shapes {shapes}. Give arrays whose first axes have one length.")
    step = _Step(body, (data, init_states), "foreach", len(states))
    counts = {"num_data": len(sequences), "num_states": len(states)}
    results = _as_node(foreach_node, {"body": step}, [body], [*sequences, *states], len(sequences), **counts, name=name)
    if results is None:
        rows = []
        for items in zip(*sequences, strict=True):
            outputs, states = step.parted(step([*items, *states]))
            rows.append(outputs)
        blanks = (from_data(np.zeros(_item_spec(x).shape), x.dtype, x.dialect, x.device) for x in sequences)
        results = [*_stacked(step, rows, len(rows), lambda: [*blanks, *states]), *states]
    outputs, last = _filled(step.outline, iter(results))
    return outputs, last


def _holds(verdict: Any, title: str) -> bool:
    if isinstance(verdict, Array) and verdict.size != 1:
        raise ShapeError(f"{title}: the condition has shape {verdict.shape}. It must be one number.")
    return bool(verdict)


def _spread(arguments: Any) -> list[Any]:
    return list(arguments) if isinstance(arguments, list | tuple) else [arguments]


def while_loop(
    cond: Callable[..., Any],
    func: Callable[..., Any],
    loop_vars: Any,
    max_iterations: int | None = None,
    name: str | None = None,
) -> tuple[Any, Any]:
    """Run `func(*loop_vars) -> (outputs, loop_vars)` while `cond(*loop_vars)` holds, up to `max_iterations` times.

    Gives the outputs stacked and padded with zeros to `max_iterations` rows, and the last loop variables.
    Compiled, the loop always takes the time of `max_iterations` steps.
    """
    states, arguments = _leaves(loop_vars, "while_loop: loop_vars"), _spread(loop_vars)
    if max_iterations is None or (most := int(max_iterations)) < 0 or not states:
        raise ArgumentError(
            f"while_loop: got {len(states)} loop variable(s) and max_iterations={max_iterations}. "
            "Give at least one variable, and a limit of 0 or more."
        )
    step = _Step(func, arguments, "while_loop", len(states))
    bodies: dict[str, Body] = {"test": _OnLeaves(cond, arguments, "while_loop"), "body": step}
    results = _as_node(
        while_loop_node, bodies, [cond, func], states, num_states=len(states), max_iterations=most, name=name
    )
    if results is None:
        rows: list[list[Any]] = []
        while len(rows) < most and _holds(cond(*_filled(_outline(arguments), iter(states))), "while_loop"):
            outputs, states = step.parted(step(states))
            rows.append(outputs)
        results = [*_stacked(step, rows, most, lambda: states), *states]
    outputs, last = _filled([step.outline[0], _outline(loop_vars)], iter(results))
    return outputs, last


def cond(
    pred: Any, then_func: Callable[..., Any], else_func: Callable[..., Any], inputs: Any = (), name: str | None = None
) -> Any:
    """`then_func(*inputs)` if `pred` holds, else `else_func(*inputs)`. `pred` is one number, or a function of `inputs`.

    Compiled, both ways may be computed, but the one not taken raises no error and passes no gradient.
    """
    arguments = _spread(inputs)
    verdict = pred(*arguments) if callable(pred) and not isinstance(pred, Operand) else pred
    if isinstance(verdict, Operand):
        then, otherwise = (
            _OnLeaves(lambda _, way=way: way(*arguments), [verdict], "cond") for way in (then_func, else_func)
        )

        def checked(leaves: list[Any]) -> list[Any]:
            results = otherwise(leaves)
            if otherwise.outline != then.outline:
                raise ArgumentError("cond: the two functions nest their results differently. Make them agree.")
            return results

        results = _as_node(
            cond_node, {"test": list, "body": then, "otherwise": checked}, [then_func, else_func], [verdict], name=name
        )
        if results is not None:
            return _filled(then.outline, iter(results))
    result = (then_func if _holds(verdict, "cond") else else_func)(*arguments)
    return _filled(_outline(result), iter(_leaves(result, "cond: the results of a function")))
