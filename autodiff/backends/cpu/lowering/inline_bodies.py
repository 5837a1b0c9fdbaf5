"""Expressions that run inside a product's or an attention's kernel, as its form, operands and arguments."""

from __future__ import annotations

from collections.abc import Sequence

from autodiff.compiler.codegen.descriptions import LoopForm, Result, Step, Tail
from autodiff.compiler.loop_bodies import Body
from autodiff.core.formulas import same


def step_of(stride: int) -> Step:
    """How an operand with this stride moves along the vectors."""
    return Step.NONE if same(stride, 0) else Step.UNIT if same(stride, 1) else Step.ANY


def inline_form(body: Body, lanes: int, rank: int, results: Sequence[Result] = ()) -> LoopForm:
    """The form of a body whose vectors run along its last axis. Its kernel has the strides of `rank` axes."""
    steps = tuple(step_of(strides[-1]) for _, strides in body.streams)
    return LoopForm(lanes, Tail.MASKED, rank, 0, False, False, steps, tuple(body.lines), tuple(results))
