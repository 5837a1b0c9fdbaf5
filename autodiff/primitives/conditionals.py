"""Programs whose results matter only if a flag holds, and that must do no harm otherwise."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from autodiff.core.dtypes import Data
from autodiff.ir.interpreter import Interpreter
from autodiff.ir.program import Program
from autodiff.ir.sources import placeholder
from autodiff.ir.value import Kind, Primitive, Value
from autodiff.primitives.checks import with_gradient
from autodiff.primitives.differentiation import gradients
from autodiff.primitives.host_steps import host
from autodiff.primitives.promotion import cast, where


def _may_raise(program: Program) -> bool:
    return any(
        step.primitive.kind in (Kind.CHECK, Kind.HOST)
        or (step.primitive.kind is Kind.LOOP and _may_raise(step.params["loop"].body))
        for step in program.steps
    )


def _evaluate(flag: Data, *inputs: Data, program: Program, interpreter: Interpreter) -> list[Data]:
    if flag:
        return [np.array(result, order="C") for result in interpreter(inputs)]
    return [np.zeros(*output.spec) for output in program.outputs]


def _vjp(
    grads: list[Value | None], results: list[Value], flag: Value, *inputs: Value, program: Program, **_: Interpreter
) -> list[Value | None]:
    seeds = [None if grad is None else placeholder(*grad.spec) for grad in grads]
    pulled = gradients(program.outputs, seeds, program.inputs)
    made = dict(zip(program.outputs, results, strict=True))
    kept = program.unrepeatable_results()
    backward = Program([*program.inputs, *kept, *_present(seeds)], _present(pulled))
    found = iter(when(flag, backward, [*inputs, *[made[x] for x in kept], *_present(grads)]))
    return [None, *[None if grad is None else next(found) for grad in pulled]]


def _present(values: Sequence[Value | None]) -> list[Value]:
    return [value for value in values if value is not None]


_RUN_IF: Primitive = host("run_if", _evaluate, lambda *inputs, program, **_: [x.spec for x in program.outputs], _vjp)


def when(flag: Value, program: Program, inputs: Sequence[Value]) -> list[Value]:
    """The outputs of `program` if the 0-d `flag` holds. If not, zeros, with no error and no gradient.

    A program that cannot raise always runs, and compiles. Any other is a host step that is skipped.
    """
    if program.outputs and _may_raise(program):
        whole = program.with_outputs(program.unrepeatable_results())
        return _RUN_IF(flag, *inputs, program=whole, interpreter=Interpreter(whole)).parts()[: len(program.outputs)]
    gated = [with_gradient(x, [x, flag], lambda grad, out, x, flag: [where(flag, grad, 0), None]) for x in inputs]
    return [where(flag, output, cast(0, output.dtype)) for output in program(*gated)]
