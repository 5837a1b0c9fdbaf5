"""The passes, in order."""

from __future__ import annotations

import contextlib
import functools
import gc
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from autodiff.compiler import memory_checks, progress
from autodiff.compiler import statements as S
from autodiff.compiler.assembly import Assembler
from autodiff.compiler.expansion import expand
from autodiff.compiler.fusion import drop_unread, fuse
from autodiff.compiler.loop_tiling import tile_loop
from autodiff.compiler.memory import Layout, plan_memory, side_by_side
from autodiff.compiler.plan import FIRST_ARRAY, KEPT, SCRATCH, Plan
from autodiff.compiler.product_tiling import tile_product
from autodiff.compiler.scans import optimize_scans
from autodiff.compiler.scheduling import Scheduler
from autodiff.compiler.simplification import simplify
from autodiff.compiler.statements import Buffer, Statement
from autodiff.primitives import Value
from autodiff.primitives.interpreter import Interpreter
from autodiff.primitives.program import Program, ancestors
from autodiff.runtime.table import Frame, Table

PASSES: list[Callable[[Program], Program]] = [
    simplify,
    lambda program: optimize_scans(program, optimize),
    expand,
    simplify,
]


def optimize(program: Program) -> Program:
    """An equal program that the scheduler can take."""
    return functools.reduce(lambda current, step: step(current), PASSES, program)


_collector_was_on: list[bool] = []  # before each compile under way


def _resume_collection() -> None:
    """A forked child has lost the threads that would have finished their compiles."""
    if any(_collector_was_on):
        gc.enable()
    _collector_was_on.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume_collection)


@contextlib.contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """Compiling makes many objects and little garbage, and collections would make its time grow with the heap."""
    enabled = gc.isenabled()
    try:
        _collector_was_on.append(enabled)
        gc.disable()
        yield
    finally:
        if enabled:
            gc.enable()
        if enabled in _collector_was_on:
            _collector_was_on.remove(enabled)


@_without_cycle_collection()
@progress.shown()
def compile_program(
    program: Program,
    seeds: Sequence[Value] = (),
    grads: Mapping[int, Value] | None = None,
    steady: Collection[int] = (),
) -> Plan:
    """The Plan of `program`.

    With `grads`, values computed from the program's and from `seeds`, it has a backward half too.
    Work that depends only on the `steady` inputs is redone only after one of them was written.
    """
    grads, count = dict(grads or {}), len(program.outputs)
    whole = Program([*program.inputs, *seeds], [*program.outputs, *grads.values()], program.checks)
    joint = optimize(whole)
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
    constant, forward = _split_steady(forward, {places[position].buffer for position in steady})

    plan = _finish([constant, forward, backward], program)
    plan.outputs, plan.gradients = [x.spec for x in program.outputs], {at: x.spec for at, x in grads.items()}
    plan.reads = sorted({*[at for at in plan.reads if at < edge], *_saved_by_eager(program, whole)})
    plan.unread_outputs = [at for at in range(len(program.inputs), edge) if at not in plan.reads]
    return plan


@_without_cycle_collection()
@progress.shown()
def compile_update(program: Program) -> Plan:
    """The Plan that writes each output of `program` over the input in the same position, without a pause.

    Denormals may count as zero: an optimizer's running means decay into them, and they are several times slower.
    """
    joint = optimize(program)
    places = [S.dense(Buffer(x.size, x.dtype, FIRST_ARRAY + at), x.shape) for at, x in enumerate(program.inputs)]
    # Every new value is whole before an old one goes; fusion then removes the copies that are safe to remove.
    pairs = [(x, S.fresh(*x.spec)) for x in joint.outputs]
    scheduler = Scheduler(joint, list(map(S.load, places)), pairs)
    statements = scheduler.schedule([*joint.inputs, *joint.steps], [target for _, target in pairs])
    for (x, new), old in zip(pairs, places, strict=False):
        statements += [S.Loop(x.shape, [S.Store(old, S.load(new))])] if x.size else []
    return _finish([[], statements, []], program, is_update=True)


def _saved_by_eager(forward: Program, whole: Program) -> list[int]:
    """The inputs that the gradients read as written, whether or not the compiled ones work from a copy."""
    early = {*forward.steps}
    read = {x for step in whole.steps if step not in early for x in step.inputs}
    return [position for position, x in enumerate(forward.inputs) if x in read]


def _split_steady(statements: list[Statement], inputs: set[Buffer]) -> tuple[list[Statement], list[Statement]]:
    """The statements whose results depend on `inputs` and constants alone, and the others."""
    uses = [(statement, statement.reads(), statement.writes()) for statement in statements if inputs]
    varying = {x for _, reads, writes in uses for x in reads + writes if x.slot is not None} - inputs
    while True:
        before = len(varying)
        for statement, reads, writes in uses:
            if not isinstance(statement, S.Loop | S.Product) or not varying.isdisjoint(reads + writes):
                varying.update(writes)
        if len(varying) == before:
            break
    steady = {statement for statement, _, writes in uses if writes and varying.isdisjoint(writes)}
    return [x for x in statements if x in steady], [x for x in statements if x not in steady]


def _tiled(statements: list[Statement], flush: bool) -> list[Any]:
    steps: list[Any] = []
    for statement in statements:
        if isinstance(statement, S.Loop):
            steps += tile_loop(statement, flush)
            continue
        if isinstance(statement, S.Repeat):
            statement.body = _tiled(statement.body, flush)
        steps.append(tile_product(statement) if isinstance(statement, S.Product) else statement)
    return steps


def _used(steps: list[Any]) -> set[Buffer]:
    return {buffer.root for step in steps for buffer in step.reads()}


def _slots(buffers: set[Buffer]) -> list[int]:
    return sorted(x.slot - FIRST_ARRAY for x in buffers if x.slot is not None and x is not S.NOWHERE)


def _finish(sections: list[list[Statement]], reference: Program, is_update: bool = False) -> Plan:
    """Fuse, tile, place and assemble the steady, forward and backward statements."""
    progress.begin("fusing")
    read: set[Buffer] = set()
    backward, forward, constant = (
        _tiled(drop_unread(fuse(section), read), is_update) for section in reversed(sections)
    )
    guard = memory_checks.GUARD if memory_checks.is_checking() else 0
    steady = plan_memory(constant, lasting=_used(forward), guard=guard)
    needed = _used(backward)
    written = dict.fromkeys(x.root for step in forward for x in step.writes())
    saved = side_by_side([x for x in written if x.is_scratch and x in needed], guard)
    kept = steady if constant else saved  # steady work is split off only when there is no backward half
    scratch = plan_memory(forward + backward, elsewhere=kept.offsets, guard=guard)
    layouts = {SCRATCH: scratch, KEPT: kept}
    places = {x: (slot, at) for slot, layout in layouts.items() for x, at in layout.offsets.items()}
    assembler = Assembler(places, functools.partial(_explain_check, reference))
    progress.begin("generating kernels", len(constant + forward + backward))

    def table(steps: list[Any], layouts: Mapping[int, Layout], filled: bool) -> Table:
        if not guard:
            return Table(assembler.assemble(progress.counted(steps)), atomic=is_update)
        calls = assembler.assemble(memory_checks.audited(steps, layouts, filled))
        return memory_checks.GuardedTable(calls, _slots({x.root for step in steps for x in step.writes()}), is_update)

    return Plan(
        forward_table=table(forward, layouts, filled=bool(constant)),
        backward_table=table(backward, layouts, filled=True),
        steady_table=table(constant, {KEPT: steady}, filled=False) if constant else None,
        outputs=[],
        gradients={},
        scratch_size=scratch.size,
        saved_size=saved.size,
        steady_size=steady.size,
        steady=_slots(_used(constant)),
        reads=_slots(needed),
        unread_outputs=[],
        constants=assembler.constants,
    )


def _explain_check(program: Program, check: Value, frame: Frame) -> None:
    """A check failed: let NumPy run the program, so that the error is eager's, with the offending value."""
    Interpreter(program)(frame[FIRST_ARRAY : FIRST_ARRAY + len(program.inputs)])
    message = check.params["message"].format(float("nan"))  # rounding differs, and NumPy's value just passed
    raise check.params["error"](message).within(getattr(check.origin, "title", None))
