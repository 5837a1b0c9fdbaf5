"""The pass that optimises the bodies of loops, drops what nobody reads of them, and hoists what never changes."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import replace

from autodiff import primitives as P
from autodiff.ir.program import Program
from autodiff.primitives import Kind, Loop, Value
from autodiff.primitives.scans import invariants_read


def optimize_scans(program: Program, optimize: Callable[[Program], Program]) -> Program:
    """An equal program, in which `optimize` was applied to each loop's body."""
    if not any(step.primitive.kind is Kind.LOOP for step in program.steps):
        return program
    program = program.rewrite(_with_own_loop)
    bodies = _pruned_bodies(program)

    def rule(value: Value) -> Value:
        if value.primitive.kind is not Kind.LOOP:
            return value
        loop: Loop = value.params["loop"]
        body = optimize(_credited(bodies[loop], value.origin))
        edge = loop.states + loop.sequences
        inputs = [x if used else P.zeros_like(x) for x, used in zip(value.inputs, body.used_inputs(), strict=True)]
        fixed = invariants_read([*body.outputs, *body.checks], body.inputs[:edge], body.inputs[edge:])
        outside = Program(body.inputs[edge:], fixed)(*inputs[edge:])
        inside = Program([*body.inputs[:edge], *fixed], body.outputs, body.checks)
        states = value.inputs[: loop.states]
        sequences = inputs[loop.states : edge]
        scan = P.SCAN(*states, *sequences, *outside, loop=replace(loop, body=inside))
        scan.origin = value.origin
        return scan

    return program.rewrite(rule)


def _with_own_loop(value: Value) -> Value:
    """Scans that share a loop may be asked for different results, so each is pruned by itself."""
    if value.primitive.kind is not Kind.LOOP:
        return value
    scan = value.with_inputs(value.inputs)
    scan.params = {"loop": replace(value.params["loop"])}
    return scan


def _credited(body: Program, origin: object) -> Program:
    """A copy of a body, which calls may share, whose steps come from `origin` unless they name another."""
    if origin is None:
        return body
    copies = body.substitute(body.inputs)
    for step in body.steps:
        copies[step].origin = step.origin or origin
    return Program(body.inputs, map(copies.__getitem__, body.outputs), map(copies.__getitem__, body.checks))


def _pruned_bodies(program: Program) -> dict[Loop, Program]:
    """Each body, with a constant in place of every emitted value that nothing needs."""
    live = {*program.outputs, *program.checks}
    bodies = {}
    wanted: dict[Loop, set[int]] = {}
    for step in reversed(program.steps):
        if step not in live:
            continue
        if step.primitive.kind is not Kind.LOOP:
            live.update(step.inputs)
            if step.primitive.kind is Kind.PART and step.inputs[0].primitive.kind is Kind.LOOP:
                wanted.setdefault(step.inputs[0].params["loop"], set()).add(step.params["index"])
            continue
        loop: Loop = step.params["loop"]
        kept = wanted.get(loop, set()).union(range(loop.states))
        outputs = [x if index in kept else P.constant(False) for index, x in enumerate(loop.body.outputs)]
        bodies[loop] = body = Program(loop.body.inputs, outputs, loop.body.checks)
        live.update(step.inputs[: loop.states])
        live.update(itertools.compress(step.inputs, body.used_inputs()))
    loops = [step.params["loop"] for step in program.steps if step.primitive.kind is Kind.LOOP]
    return {loop: bodies.get(loop, loop.body) for loop in loops}
