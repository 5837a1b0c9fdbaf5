"""`scan`: a loop whose body is a Program. Its gradient is another scan, run the other way."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from autodiff.core.bindings import Binding
from autodiff.core.dtypes import Data
from autodiff.core.errors import ShapeError
from autodiff.core.formulas import all_equal
from autodiff.core.lazy import cached_property
from autodiff.ir.interpreter import Interpreter
from autodiff.ir.program import Program, ancestors, checks_among, is_repeatable
from autodiff.ir.sources import placeholder, uniform_value
from autodiff.ir.value import Kind, Primitive, Spec, Value
from autodiff.primitives.contraction import CONTRACT, contract
from autodiff.primitives.differentiation import gradients
from autodiff.primitives.views import zeros_like

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Loop:
    """What a scan repeats.

    The body maps `(*states, *items, *fixed)` to `(*new states, *emitted)`. The scan takes the first
    states, whole sequences and the fixed values, and gives the last states and each emitted value, stacked.
    """

    body: Program
    states: int
    sequences: int
    length: int
    reverse: bool

    def groups(self, inputs: Sequence[T]) -> tuple[list[T], list[T], list[T]]:
        """Inputs split into states, sequences and fixed values."""
        edge = self.states + self.sequences
        return list(inputs[: self.states]), list(inputs[self.states : edge]), list(inputs[edge:])

    @cached_property
    def interpreter(self) -> Interpreter:
        """The body, ready to run in NumPy."""
        return Interpreter(self.body)

    def _bound(self, binding: Binding) -> Loop:
        return replace(self, body=binding(self.body), length=binding(self.length))

    def __str__(self) -> str:
        return f"{self.length} steps of {len(self.body.steps)} primitives"


def _evaluate(*inputs: Data, loop: Loop) -> list[Data]:
    states, sequences, fixed = loop.groups(inputs)
    stacks = [np.empty((loop.length, *value.shape), value.dtype) for value in loop.body.outputs[loop.states :]]
    for step in range(loop.length)[:: -1 if loop.reverse else 1]:
        results = loop.interpreter([*states, *[sequence[step, ...] for sequence in sequences], *fixed])
        states = results[: loop.states]
        for stack, result in zip(stacks, results[loop.states :], strict=True):
            stack[step] = result
    return [*states, *stacks]


def _infer(*inputs: Value, loop: Loop) -> list[Spec]:
    emitted = loop.body.outputs[loop.states :]
    return [x.spec for x in inputs[: loop.states]] + [Spec((loop.length, *x.shape), x.dtype) for x in emitted]


def _summands(value: Value) -> list[Value]:
    """The terms of a sum of same-shaped values."""
    if value.primitive.name == "add" and all(x.shape == value.shape for x in value.inputs):
        return [term for x in value.inputs for term in _summands(x)]
    return [value]


def _states_reached(loop: Loop, given: list[int]) -> list[int]:
    """The states that the cotangents of these results reach. Pulling zeros through others could give NaN."""
    body, reached = loop.body, set(given)
    while True:
        results = [body.outputs[index] for index in reached]
        pulled = gradients(results, [placeholder(*x.spec) for x in results], body.inputs)
        more = {index for index in range(loop.states) if pulled[index] is not None} - reached
        if not more:
            return sorted(index for index in reached if index < loop.states)
        reached |= more


def _vjp(grads: list[Value | None], results: list[Value], *inputs: Value, loop: Loop) -> list[Value | None]:
    body, count = loop.body, loop.states
    first_states, sequences, fixed = loop.groups(inputs)
    _, items, fixed_inside = loop.groups(body.inputs)
    given = {index: grad for index, grad in enumerate(grads) if grad is not None}
    emitted = [index for index in given if index >= count]
    real = _states_reached(loop, list(given))

    # Each step gets back what the forward loop kept of it, and recomputes the rest.
    kept = {
        value: stack
        for value, stack in zip(body.outputs[count:], results[count:], strict=True)
        if value not in body.inputs[count:]
    }
    seeds = {index: placeholder(*body.outputs[index].spec) for index in real + emitted}
    pulled = gradients(body.outputs, [seeds.get(index) for index in range(len(grads))], body.inputs)
    state_grads, item_grads, fixed_grads = loop.groups(pulled)
    emit = [grad for grad in item_grads if grad is not None]

    # A weight's gradient is a contraction in each step; over the stacked steps it is one larger contraction.
    products = {
        index: terms
        for index, grad in enumerate(fixed_grads)
        if grad is not None and all(term.primitive is CONTRACT for term in _summands(grad))
        for terms in [_summands(grad)]
    }
    factors = dict.fromkeys(x for terms in products.values() for term in terms for x in term.inputs if x not in kept)
    totals = {index: grad for index, grad in enumerate(fixed_grads) if grad is not None and index not in products}
    running = [placeholder(*grad.spec) for grad in totals.values()]

    reverse_body = Program(
        [
            *[seeds[index] for index in real],
            *running,
            *items,
            *kept,
            *[seeds[index] for index in emitted],
            *fixed_inside,
        ],
        [
            *[_or_zeros(state_grads[index], first_states[index]) for index in real],
            *[total + grad for total, grad in zip(running, totals.values(), strict=True)],
            *emit,
            *factors,
        ],
    )
    starts = [_or_zeros(grads[index], first_states[index]) for index in real] + [zeros_like(x) for x in running]
    streams = [*sequences, *kept.values(), *[given[index] for index in emitted]]
    outputs = iter(_scan(reverse_body, starts, streams, fixed, loop.length, not loop.reverse))

    found: dict[int, Value] = {index: next(outputs) for index in real}
    edge = count + loop.sequences
    found |= {edge + index: next(outputs) for index in totals}
    found |= {count + index: next(outputs) for index, grad in enumerate(item_grads) if grad is not None}
    stacked = kept | {factor: next(outputs) for factor in factors}
    for index, terms in products.items():
        wholes = []
        for term in terms:
            (a, b), (left, right, out) = term.inputs, term.params["labels"]
            wholes.append(contract(stacked[a], (-1, *left), stacked[b], (-1, *right), out))
        found[edge + index] = sum(wholes[1:], wholes[0])
    return [found.get(index) for index in range(len(inputs))]


def _or_zeros(grad: Value | None, like: Value) -> Value:
    return zeros_like(like) if grad is None else grad


SCAN = Primitive("scan", Kind.LOOP, _evaluate, _infer, _vjp)


def _scan(
    body: Program,
    states: Sequence[Value],
    sequences: Sequence[Value],
    fixed: Sequence[Value],
    length: int,
    reverse: bool,
) -> list[Value]:
    """Apply `body` in a loop that also emits what its gradient needs; the compiler drops what goes unused."""
    inputs = [placeholder(*x.spec) for x in body.inputs]
    body = Program(inputs, body(*inputs))
    worth_keeping = [*inputs[: len(states)], *[step for step in body.steps if step.primitive.kind is Kind.CONTRACTION]]
    emitted = set(body.outputs[len(states) :])
    extras = [value for value in [*worth_keeping, *body.unrepeatable_results()] if value not in emitted]
    whole = Program(inputs, [*body.outputs, *extras], checks_among(body.steps))
    loop = Loop(whole, len(states), len(sequences), length, reverse)
    return SCAN(*states, *sequences, *fixed, loop=loop).parts()[: len(body.outputs)]


def invariants_read(outputs: Sequence[Value], changing: Sequence[Value], known: Sequence[Value] = ()) -> list[Value]:
    """The values that do not depend on `changing` ones, but that such a value or an output reads."""
    varying, steps = set(changing), ancestors(outputs, [*changing, *known])
    for value in steps:
        if not (varying.isdisjoint(value.inputs) and is_repeatable(value)):
            varying.add(value)
    read = [*[x for value in steps if value in varying for x in value.inputs], *outputs]
    return list(dict.fromkeys(x for x in read if x not in varying and uniform_value(x) is None))


def scan(
    step: Callable[[list[Value], list[Value]], tuple[Sequence[Value], Sequence[Value]]],
    states: Sequence[Value],
    sequences: Sequence[Value],
    reverse: bool = False,
) -> tuple[list[Value], list[Value]]:
    """Run `step(states, items) -> (new states, emitted)` along the first axis of `sequences`.

    Gives the last states and each emitted value stacked in the order of the sequences.
    `step` may use outer values; whatever does not change between steps is computed once, outside.
    """
    if not sequences or not all_equal([x.shape[:1] for x in sequences]) or not sequences[0].ndim:
        raise ShapeError(f"sequences of shapes {[x.shape for x in sequences]} have no common first axis to loop over.")
    before = [placeholder(*x.spec) for x in states]
    items = [placeholder(x.shape[1:], x.dtype) for x in sequences]
    after, emitted = step(list(before), list(items))
    if [x.spec for x in after] != [x.spec for x in before]:
        raise ShapeError(f"a step turns states {before} into {list(after)}. Keep their number, shapes and dtypes.")
    outputs = [*after, *emitted]
    fixed = invariants_read(outputs, [*before, *items])
    results = _scan(
        Program([*before, *items, *fixed], outputs), states, sequences, fixed, sequences[0].shape[0], reverse
    )
    return results[: len(states)], results[len(states) :]
