"""The compiler's entry points, and the passes from Program to Program, in order."""

from __future__ import annotations

import abc
import contextlib
import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from autodiff.compiler import loop_ir as S
from autodiff.compiler import progress
from autodiff.compiler.build_plan import Lowering, Sections, build_plan
from autodiff.compiler.expansion import Products, expand
from autodiff.compiler.gc_pause import without_cycle_collection
from autodiff.compiler.loop_ir import Buffer
from autodiff.compiler.plan import FIRST_ARRAY, Plan
from autodiff.compiler.scans import optimize_scans
from autodiff.compiler.scheduling import Scheduler
from autodiff.compiler.simplification import simplify
from autodiff.compiler.weight_precompute import split_weight_work
from autodiff.core.formulas import optimizing
from autodiff.core.modes import observation
from autodiff.ir.program import Program, ancestors
from autodiff.primitives import Value


class CompilingBackend(abc.ABC):
    """The part of a `Backend` that makes Plans with this compiler."""

    @property
    @abc.abstractmethod
    def lowering(self) -> Lowering:
        """The device's part of compiling."""

    def compile(
        self,
        program: Program,
        seeds: Sequence[Value] = (),
        grads: Mapping[int, Value] | None = None,
        steady: Collection[int] = (),
    ) -> Plan:
        """The Plan of `program`, with a backward half if there are `grads`."""
        with _compiling():
            return compile_program(self.lowering, program, seeds, grads or {}, steady)

    def compile_update(self, program: Program) -> Plan:
        """The Plan that writes each output of `program` over the input in the same position."""
        with _compiling():
            return compile_update(self.lowering, program)


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    observed = observation.observer.compilation() if observation.observer else contextlib.nullcontext()
    was_on, optimizing.is_on = optimizing.is_on, True
    try:
        with observed, without_cycle_collection(), progress.shown():
            yield
    finally:
        optimizing.is_on = was_on


def passes(products: Products) -> list[Callable[[Program], Program]]:
    """The passes from Program to Program, for a device that has these `products`."""
    return [
        simplify,
        lambda program: optimize_scans(program, functools.partial(optimize, products=products)),
        functools.partial(expand, products=products),
        simplify,
    ]


def optimize(program: Program, products: Products) -> Program:
    """An equal program that the scheduler can take."""
    return functools.reduce(lambda current, step: step(current), passes(products), program)


def compile_program(
    lowering: Lowering, program: Program, seeds: Sequence[Value], grads: Mapping[int, Value], steady: Collection[int]
) -> Plan:
    """`Backend.compile`, for a device that has a `Lowering`."""
    whole = Program([*program.inputs, *seeds], [*program.outputs, *grads.values()], program.checks)
    joint = optimize(whole, lowering.products)
    progress.begin("scheduling")
    inputs, outputs, cotangents, gradients = _in_frame(program.inputs, program.outputs, seeds, [*grads.values()])

    # The two halves are scheduled as one program, so the backward half recomputes whatever is cheap.
    loads = [S.load(place) for place in inputs + cotangents]
    scheduler = Scheduler(joint, loads, list(zip(joint.outputs, outputs + gradients, strict=True)))
    forward = scheduler.schedule([*program.inputs, *_forward_steps(joint, len(outputs), seeds)], outputs)
    backward = scheduler.schedule([*joint.inputs, *joint.steps], gradients)
    constant, forward = split_weight_work(forward, {inputs[position].buffer for position in steady})

    plan = build_plan(Sections(constant, forward, backward), program, lowering)
    plan.outputs = [x.spec for x in program.outputs]
    plan.gradients = {position: x.spec for position, x in grads.items()}
    saved_count = len(inputs) + len(outputs)
    reads = {position for position in plan.reads if position < saved_count}
    plan.reads = sorted(reads)
    plan.unread_outputs = [position for position in range(len(inputs), saved_count) if position not in reads]
    return plan


def _in_frame(*groups: Sequence[Value]) -> list[list[S.Access]]:
    """The place of each value, when they follow one another in a frame."""
    slots = itertools.count(FIRST_ARRAY)
    return [[S.dense(Buffer(x.size, x.dtype, next(slots)), x.shape) for x in group] for group in groups]


def _forward_steps(joint: Program, output_count: int, seeds: Sequence[Value]) -> list[Value]:
    """What the first outputs need, and the checks that need no cotangent."""
    late = set(seeds)
    for step in joint.steps:
        if not late.isdisjoint(step.inputs):
            late.add(step)
    checks = [x for x in joint.checks if x not in late]
    return ancestors([*joint.outputs[:output_count], *checks], joint.inputs)


def compile_update(lowering: Lowering, program: Program) -> Plan:
    """The Plan that writes each output of `program` over the input in the same position, without a pause.

    Denormals may count as zero: an optimizer's running means decay into them, and they are several times slower.
    """
    joint = optimize(program, lowering.products)
    (places,) = _in_frame(program.inputs)
    # Every new value is whole before an old one goes; fusion then removes the copies that are safe to remove.
    pairs = [(x, S.fresh(*x.spec)) for x in joint.outputs]
    scheduler = Scheduler(joint, list(map(S.load, places)), pairs)
    statements = scheduler.schedule([*joint.inputs, *joint.steps], [target for _, target in pairs])
    for (x, new), old in zip(pairs, places, strict=False):
        if x.size:
            statements.append(S.Loop(x.shape, [S.Store(old, S.load(new))]))
    return build_plan(Sections([], statements, []), program, lowering, is_update=True)
