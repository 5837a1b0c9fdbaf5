"""The operators by which a graph holds gradients, maps and checkpoints. They act on all that led to their inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

from autodiff import primitives as P
from autodiff.core.errors import UnsupportedError
from autodiff.engine.array import NUMPY
from autodiff.engine.attributes import Ints
from autodiff.engine.operator import operator
from autodiff.ir.program import Program
from autodiff.primitives import Kind, Primitive, Spec, Value
from autodiff.primitives.batching import batched
from autodiff.primitives.differentiation import gradients

_IN_GRAPHS: dict[str, Any] = {"registered": False, "sees_graph": True}


@operator("_gradient", NUMPY, title="autograd.grad", outputs=lambda count, **_: count, **_IN_GRAPHS)
def gradient(*values: Value, heads: int, seeded: Ints, count: int) -> list[Value]:
    """The gradients of the first `heads` values for the last `count`. Between lie the `seeded` ones' cotangents."""
    given = dict(zip(seeded, values[heads:], strict=False))
    seeds = [given[at] if at in given else P.full(x.shape, 1, x.dtype) for at, x in enumerate(values[:heads])]
    variables = values[len(values) - count :]
    found = gradients(values[:heads], seeds, variables, through=True)
    return [P.zeros_like(x) if grad is None else grad for grad, x in zip(found, variables, strict=True)]


@operator("_zero_gradient", NUMPY, title="attach_grad", registered=False)
def zero_gradient(data: Value) -> Value:
    """A new gradient buffer."""
    return P.zeros_like(data)


def _outside_its_map(*arguments: object) -> NoReturn:
    raise UnsupportedError("vmap: a value for one example is used outside the mapped function. Return it instead.")


_EXAMPLE = Primitive("example", Kind.HOST, _outside_its_map, lambda x: Spec(x.shape[1:], x.dtype), _outside_its_map)


def _own_batch(position: int, verdict: None, count: int) -> list[int]:
    return [position - 1] if position else []


def _own_result(position: int, verdict: None, count: int, **_: int) -> list[int]:
    return [position - count]


@operator("_examples", NUMPY, title="vmap", outputs=lambda count: count + 1, links=_own_batch, **_IN_GRAPHS)
def examples(*batches: Value, count: int) -> list[Value]:
    """The start of a map: the position of an example, and that example of each batch."""
    return [_EXAMPLE(x) for x in (P.iota(batches[0].shape[0]), *batches)]


@operator("_first_examples", NUMPY, title="vmap", outputs=lambda count: count + 1, links=_own_batch, registered=False)
def first_examples(*batches: Value, count: int) -> list[Value]:
    """What takes its place in a map that turns out to need a loop."""
    return [P.constant(0), *[example_at.body(x, 0) for x in batches]]


@operator("_stacked", NUMPY, title="vmap", outputs=lambda count, **_: count, links=_own_result, **_IN_GRAPHS)
def stacked(*values: Value, size: int, count: int) -> list[Value]:
    """The end of a map: the last `count` values for all examples. The others are what its start gave."""
    edge = len(values) - count
    return batched(values[edge:], {x: x.inputs[0] for x in values[:edge] if x.primitive is _EXAMPLE}, size)


@operator("_example_at", NUMPY, title="vmap", registered=False)
def example_at(batch: Value, position: int) -> Value:
    """One example, for a map that runs as a loop."""
    return P.reshape(P.slice_axis(batch, 0, position, position + 1), batch.shape[1:])


@operator("_stack_examples", NUMPY, title="vmap", registered=False)
def stack_examples(*values: Value) -> Value:
    """The results of that loop."""
    return P.stack(values)


# An identity that the compiler cannot see through, so that what is computed from it is computed anew.
_AGAIN = Primitive(
    "again",
    Kind.ELEMENTWISE,
    evaluate=lambda x: x.copy(),
    infer=lambda x: x.spec,
    vjp=lambda grad, out, x: [grad],
    kernel=lambda x: x,
)


@operator("_checkpoint", NUMPY, title="checkpoint", outputs=lambda count: count, links=_own_result, **_IN_GRAPHS)
def checkpoint(*values: Value, count: int) -> list[Value]:
    """The last `count` values, whose gradient computes them anew from the others, which a function got."""
    arguments, results = values[: len(values) - count], values[len(values) - count :]
    program = Program([*arguments, *P.invariants_read(results, arguments)], results)
    if program.unrepeatable_results():
        return list(results)

    def rule(grads: list[Value | None], outputs: list[Value], *inputs: Value) -> Sequence[Value | None]:
        own = [*map(_AGAIN, inputs[: len(arguments)]), *map(P.distinct, inputs[len(arguments) :])]
        return gradients(program(*own), grads, own)

    return P.with_gradients(results, program.inputs, rule)
