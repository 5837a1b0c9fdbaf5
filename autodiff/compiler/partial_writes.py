"""Which new values of a program's inputs can be made where the inputs lie, as when a cache gains a row."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence

from autodiff import primitives as P
from autodiff.compiler.loop_ir import Access
from autodiff.core.formulas import is_long, same
from autodiff.ir.program import Program, ancestors
from autodiff.primitives import Kind, Value


def steps_that_may_fail(program: Program) -> list[Value]:
    """Its checks and host steps, with all that they need."""
    fallible = [x for x in program.steps if x.primitive.kind is Kind.HOST]
    return ancestors([*program.checks, *fallible], program.inputs)


def partial_writes(program: Program, new: Mapping[int, Value], places: Sequence[Access]) -> list[int]:
    """The inputs that are read only to have a part replaced, which can wait until nothing may fail any more."""
    readers = collections.Counter([*program.outputs, *[x for step in program.steps for x in step.inputs]])
    early = set(steps_that_may_fail(program))

    def is_partial(old: Value, value: Value, place: Access) -> bool:
        chain = []
        while value is not old:
            if not _keeps_memory(value) or value in early or value in program.inputs:
                return False
            chain.append(value)
            value = value.inputs[0]
        writes = [at for at, step in enumerate(chain) if step.primitive.kind is not Kind.VIEW]
        if not writes or any(readers[x] > 1 for x in [*chain[writes[0] + 1 :], old]):
            return False
        return len(writes) == 1 and _returns_to(place, chain[::-1])

    return [at for at, value in new.items() if is_partial(program.inputs[at], value, places[at])]


def _keeps_memory(step: Value) -> bool:
    return step.primitive in (P.RESHAPE, P.TRANSPOSE) or step.primitive.kind in (Kind.SCATTER, Kind.PLACEMENT)


def _returns_to(place: Access, chain: Sequence[Value]) -> bool:
    """Whether the views among these steps leave every element where it was."""
    access: Access | None = place
    for step in chain:
        if access and step.primitive.kind is Kind.VIEW:
            access = access.viewed(step.inputs[0].shape, step.primitive, **step.params)
    if access is None:
        return False
    return all(
        same(a, b) for size, a, b in zip(chain[-1].shape, access.strides, place.strides, strict=True) if is_long(size)
    )
