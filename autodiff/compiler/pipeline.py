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
from autodiff.compiler.partial_writes import partial_writes, steps_that_may_fail
from autodiff.compiler.plan import FIRST_ARRAY, InPlace, Plan
from autodiff.compiler.scans import optimize_scans
from autodiff.compiler.scheduling import Scheduler
from autodiff.compiler.simplification import simplify
from autodiff.compiler.weight_precompute import split_weight_work
from autodiff.core.formulas import optimizing
from autodiff.core.modes import observation
from autodiff.ir.program import Program, ancestors
from autodiff.primitives import Kind, Value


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

    def compile_in_place(self, program: Program, in_place: InPlace, steady: Collection[int]) -> Plan:
        """The Plan whose second table writes the last outputs of `program` over inputs."""
        with _compiling():
            return compile_in_place(self.lowering, program, in_place, steady)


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

    plan = build_plan(Sections(constant, forward, backward), program, lowering, len(inputs + outputs))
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
    return build_plan(Sections([], statements + _copies(pairs, places), [], "forward", True), program, lowering, 0)


def _copies(new: Sequence[tuple[Value, S.Access]], old: Sequence[S.Access]) -> list[S.Statement]:
    pairs = zip(new, old, strict=False)
    return [S.Loop(x.shape, [S.Store(target, S.load(place))]) for (x, place), target in pairs if x.size]


def compile_in_place(lowering: Lowering, program: Program, in_place: InPlace, steady: Collection[int]) -> Plan:
    """All that can fail or take long is in the first table. The second has the elementwise rest, and the writes."""
    joint = optimize(program, lowering.products)
    progress.begin("scheduling")
    count = len(program.outputs) - len(in_place.updated)
    inputs, outputs = _in_frame(program.inputs, program.outputs[:count])
    is_read = joint.used_inputs()
    new = dict(zip(in_place.updated, joint.outputs[count:], strict=True))
    first = [*zip(joint.outputs, outputs, strict=False)]
    first += [(new.pop(at), inputs[at]) for at in sorted(in_place.early) if at in new and not is_read[at]]
    direct = partial_writes(joint, new, inputs)
    first = [(new.pop(at), inputs[at]) for at in direct] + first
    for at in direct:
        inputs[at].buffer.awaits_checks = True
    last = [(x, S.fresh(*x.spec)) for x in new.values()]

    scheduler = Scheduler(joint, list(map(S.load, inputs)), first + last)
    heavy = [x for x in joint.steps if x.primitive.kind not in (Kind.ELEMENTWISE, Kind.VIEW, Kind.SOURCE)]
    steps = ancestors([*[x for x, _ in first], *heavy], joint.inputs)
    if direct:
        steps = [*dict.fromkeys([*steps_that_may_fail(joint), *steps])]
    forward = scheduler.schedule([*joint.inputs, *steps], [place for _, place in first])
    commit = scheduler.schedule([*joint.inputs, *joint.steps], [place for _, place in last])
    constant, forward = split_weight_work(forward, {inputs[position].buffer for position in steady})
    commit += _copies(last, [inputs[at] for at in new])
    sections = Sections(constant, forward, commit, "backward", in_place.flushes)
    plan = build_plan(sections, program, lowering, len(inputs + outputs))
    plan.outputs = [x.spec for x in program.outputs[:count]]
    return plan
