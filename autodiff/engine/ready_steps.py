"""The backward step of a small call with one result, looked up once and kept as generated code."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from autodiff.core.device_arrays import HOST
from autodiff.core.errors import MXNetError
from autodiff.engine.differentiable_program import DifferentiableProgram
from autodiff.engine.numpy_code import Code, as_code, is_writable_as_code
from autodiff.ir.value import Value


class ReadyStep(NamedTuple):
    """`code` takes the cotangent, after all that the entry saved if it `reads` any of that.

    It `gives` some sources their gradients, and others get `zeros`.
    """

    code: Code
    reads: bool
    gives: Sequence[int]
    zeros: Sequence[int]


def runs_in_numpy(differentiable: DifferentiableProgram) -> bool:
    """Whether NumPy runs it on the host, and may do so again at any time."""
    is_interpreted = type(differentiable) is DifferentiableProgram and differentiable.backend is HOST
    return is_interpreted and differentiable.recorded is differentiable.program


def reads_nothing(differentiable: DifferentiableProgram) -> bool:
    """Whether no gradient needs an input or a result, as with a sum."""
    wanted = (True,) * len(differentiable.program.inputs)
    try:
        return not differentiable.pullback(wanted, tuple(range(differentiable.visible))).reads
    except MXNetError:
        return False


def ready_step(differentiable: DifferentiableProgram, wanted: tuple[bool, ...]) -> ReadyStep | None:
    """The step that gives the `wanted` gradients from the first result's cotangent; None if that takes more."""
    if not runs_in_numpy(differentiable) or differentiable.linked_inputs is not None:
        return None
    try:
        pullback, reads, gives = differentiable.pullback(wanted, (0,))
    except MXNetError:  # which the general way raises
        return None
    program = pullback.program
    if min(gives, default=0) < 0 or not is_writable_as_code(program):  # rows are sparse cotangents
        return None
    saved = dict(zip(reads, program.inputs, strict=False))
    count = len(differentiable.program.inputs) + len(differentiable.program.outputs) if reads else 0
    parameters: list[Value | None] = [*map(saved.get, range(count)), program.inputs[-1]]
    zeros = [position for position, flag in enumerate(wanted) if flag and position not in gives]
    return ReadyStep(as_code(program, parameters), bool(reads), gives, zeros)
