"""The compiler's entry points, and the passes from Program to Program, in order."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping, Sequence

from autodiff.compiler import progress
from autodiff.compiler import statements as S
from autodiff.compiler.building import Lowering, Sections, build_plan
from autodiff.compiler.collector import without_cycle_collection
from autodiff.compiler.cpu_lowering import CPU_LOWERING
from autodiff.compiler.expansion import Products, expand
from autodiff.compiler.plan import FIRST_ARRAY, Plan
from autodiff.compiler.scans import optimize_scans
from autodiff.compiler.scheduling import Scheduler
from autodiff.compiler.simplification import simplify
from autodiff.compiler.statements import Buffer
from autodiff.compiler.steady_work import split_steady
from autodiff.core.device_arrays import Backend
from autodiff.primitives import Value
from autodiff.primitives.program import Program, ancestors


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


def lowering_for(backend: Backend | None) -> Lowering:
    """The device's part of compiling; None stands for the host."""
    return CPU_LOWERING if backend is None else backend.lowering


@without_cycle_collection()
@progress.shown()
def compile_program(
    program: Program,
    seeds: Sequence[Value] = (),
    grads: Mapping[int, Value] | None = None,
    steady: Collection[int] = (),
    backend: Backend | None = None,
) -> Plan:
    """The Plan of `program`, for data on `backend`, or else on the host.

    With `grads`, values computed from the program's and from `seeds`, it has a backward half too.
    Work that depends only on the `steady` inputs is redone only after one of them was written.
    """
    grads, count = dict(grads or {}), len(program.outputs)
    whole = Program([*program.inputs, *seeds], [*program.outputs, *grads.values()], program.checks)
    lowering = lowering_for(backend)
    joint = optimize(whole, lowering.products)
    progress.begin("scheduling")
    arrays = [*program.inputs, *program.outputs, *seeds, *grads.values()]
    places = [S.dense(Buffer(x.size, x.dtype, FIRST_ARRAY + at), x.shape) for at, x in enumerate(arrays)]
    edge = len(program.inputs) + count
    inputs = places[: len(program.inputs)] + places[edge : edge + len(seeds)]
    results = places[len(program.inputs) : edge] + places[edge + len(seeds) :]

    # The two halves are scheduled as one program, so the backward half recomputes whatever is cheap.
    late = set(seeds)
    for step in joint.steps:
        if not late.isdisjoint(step.inputs):
            late.add(step)
    early = ancestors([*joint.outputs[:count], *[x for x in joint.checks if x not in late]], joint.inputs)
    scheduler = Scheduler(joint, list(map(S.load, inputs)), list(zip(joint.outputs, results, strict=True)))
    forward = scheduler.schedule([*program.inputs, *early], results[:count])
    backward = scheduler.schedule([*joint.inputs, *joint.steps], results[count:])
    constant, forward = split_steady(forward, {places[position].buffer for position in steady})

    plan = build_plan(Sections(constant, forward, backward), program, lowering)
    plan.outputs, plan.gradients = [x.spec for x in program.outputs], {at: x.spec for at, x in grads.items()}
    plan.reads = sorted({*[at for at in plan.reads if at < edge], *_saved_by_eager(program, whole)})
    plan.unread_outputs = [at for at in range(len(program.inputs), edge) if at not in plan.reads]
    return plan


@without_cycle_collection()
@progress.shown()
def compile_update(program: Program, backend: Backend | None = None) -> Plan:
    """The Plan that writes each output of `program` over the input in the same position, without a pause.

    Denormals may count as zero: an optimizer's running means decay into them, and they are several times slower.
    """
    lowering = lowering_for(backend)
    joint = optimize(program, lowering.products)
    places = [S.dense(Buffer(x.size, x.dtype, FIRST_ARRAY + at), x.shape) for at, x in enumerate(program.inputs)]
    # Every new value is whole before an old one goes; fusion then removes the copies that are safe to remove.
    pairs = [(x, S.fresh(*x.spec)) for x in joint.outputs]
    scheduler = Scheduler(joint, list(map(S.load, places)), pairs)
    statements = scheduler.schedule([*joint.inputs, *joint.steps], [target for _, target in pairs])
    for (x, new), old in zip(pairs, places, strict=False):
        statements += [S.Loop(x.shape, [S.Store(old, S.load(new))])] if x.size else []
    return build_plan(Sections([], statements, []), program, lowering, is_update=True)


def _saved_by_eager(forward: Program, whole: Program) -> list[int]:
    """The inputs that the gradients read as written, whether or not the compiled ones work from a copy."""
    early = {*forward.steps}
    read = {x for step in whole.steps if step not in early for x in step.inputs}
    return [position for position, x in enumerate(forward.inputs) if x in read]
