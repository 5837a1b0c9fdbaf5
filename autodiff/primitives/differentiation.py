"""Reverse-mode differentiation of values. The tape, hybridized blocks and loops all use this one function."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

from autodiff.core.axes import broadcast_shapes
from autodiff.core.dtypes import is_float
from autodiff.core.formulas import same
from autodiff.ir.program import ancestors
from autodiff.ir.sources import uniform_value
from autodiff.ir.value import Kind, Value
from autodiff.primitives.promotion import cast
from autodiff.primitives.reductions import sum_to
from autodiff.primitives.views import PLACE, broadcast_to, place


def _is_real(value: Value) -> bool:
    return any(is_float(spec.dtype) for spec in value.results or [value.spec])


def _is_sparse(term: Value) -> bool:
    return term.primitive is PLACE and uniform_value(term.inputs[0]) == 0


def _total(terms: list[Value]) -> Value:
    """The sum of gradients. Those of slices go into one array, not into an array of zeros each."""
    sparse = list(filter(_is_sparse, terms))
    if len(sparse) < 2:
        return functools.reduce(Value.__add__, terms)
    parts = [part for term in sparse for part in zip(term.inputs[1:], term.params["regions"], strict=True)]
    dense = list(itertools.filterfalse(_is_sparse, terms))
    return place(_total(dense) if dense else sparse[0].inputs[0], parts, accumulate=True)


def _fitted(grad: Value, like: Value) -> Value:
    """Undo the broadcasting and promotion of `like`."""
    if not same(grad.shape, like.shape):
        grad = sum_to(broadcast_to(grad, broadcast_shapes(grad.shape, like.shape)), like.shape)
    return cast(grad, like.dtype)


def _credit(grad: Value, origin: object, serial: int) -> None:
    """Mark the parts of `grad` that are newer than `serial` as the work of the call at `origin`, for profiles."""
    pending, seen = [grad], set()
    while pending:
        value = pending.pop()
        if value.serial > serial and value not in seen:
            seen.add(value)
            value.origin = origin
            pending += value.inputs


def gradients(
    outputs: Sequence[Value],
    cotangents: Sequence[Value | None],
    inputs: Sequence[Value],
    fixed: Sequence[Value] = (),
    through: bool = False,
) -> list[Value | None]:
    """The gradient for each of `inputs`, given one for each output. None stands for zero.

    Values in `fixed` count as constants, whatever they were computed from. So do the `inputs`, unless gradients go on
    `through` them, as they must if one is computed from another.
    """
    steps = ancestors(outputs, fixed if through else [*inputs, *fixed])
    kept = set(inputs)
    active = set(filter(_is_real, inputs))
    for step in steps:
        differentiable = step.primitive.vjp is not None or step.primitive.kind is Kind.PART
        if differentiable and _is_real(step) and not active.isdisjoint(step.inputs):
            active.add(step)

    terms: dict[Value, list[Value]] = {}
    for output, cotangent in zip(outputs, cotangents, strict=True):
        if cotangent is not None and output in active:
            terms.setdefault(output, []).append(cotangent)

    parts: dict[Value, dict[int, Value]] = {}
    for step in steps:
        if step.primitive.kind is Kind.PART:
            parts.setdefault(step.inputs[0], {})[step.params["index"]] = step
    part_terms: dict[Value, dict[int, list[Value]]] = {}

    for step in reversed(steps):
        vjp = step.primitive.vjp
        if step.primitive.kind is Kind.PART and step in terms:
            part_terms.setdefault(step.inputs[0], {}).setdefault(step.params["index"], []).extend(terms.pop(step))
            continue
        if vjp and step in part_terms:
            given = part_terms.pop(step)
            grads = [_total(given[index]) if index in given else None for index in range(len(step.results))]
            results = [parts[step].get(index, part) for index, part in enumerate(step.parts())]
            seeds = [grad for grad in grads if grad is not None]
            pulled = vjp(grads, results, *step.inputs, **step.params)
        elif vjp and step in terms:
            seeds = [_total(terms.pop(step))]
            if step in kept:
                terms[step] = seeds
            pulled = vjp(seeds[0], step, *step.inputs, **step.params)
        else:
            continue
        for x, grad in zip(step.inputs, pulled, strict=True):
            if grad is not None and x in active:
                terms.setdefault(x, []).append(_fitted(grad, x))
                if step.origin is not None:
                    _credit(terms[x][-1], step.origin, max(known.serial for known in [steps[-1], *seeds]))
    return [_total(terms[x]) if x in terms else None for x in inputs]
