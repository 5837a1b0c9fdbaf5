"""From statements to a Plan: the passes that follow scheduling, in order."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

from autodiff.compiler import memory_checks, progress
from autodiff.compiler import statements as S
from autodiff.compiler.assembly import Assembler
from autodiff.compiler.fusion import drop_unread, fuse
from autodiff.compiler.loop_tiling import tile_loop
from autodiff.compiler.memory import Layout, plan_memory, side_by_side
from autodiff.compiler.plan import FIRST_ARRAY, KEPT, SCRATCH, Plan
from autodiff.compiler.product_tiling import tile_product
from autodiff.compiler.statements import Buffer, Statement
from autodiff.primitives import Value
from autodiff.primitives.interpreter import Interpreter
from autodiff.primitives.program import Program
from autodiff.runtime.table import Frame, Table


class Sections(NamedTuple):
    """The statements of each of a Plan's tables."""

    steady: list[Statement]
    forward: list[Statement]
    backward: list[Statement]


def build_plan(sections: Sections, program: Program, is_update: bool = False) -> Plan:
    """Fuse, tile, place and assemble the statements of `program`. The caller says what the Plan gives."""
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
    assembler = Assembler(places, functools.partial(_explain_check, program))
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
        scratch_size=scratch.size,
        saved_size=saved.size,
        steady_size=steady.size,
        steady=_slots(_used(constant)),
        reads=_slots(needed),
        constants=assembler.constants,
    )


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


def _explain_check(program: Program, check: Value, frame: Frame) -> None:
    """A check failed: let NumPy run the program, so that the error is eager's, with the offending value."""
    Interpreter(program)(frame[FIRST_ARRAY : FIRST_ARRAY + len(program.inputs)])
    message = check.params["message"].format(float("nan"))  # rounding differs, and NumPy's value just passed
    raise check.params["error"](message).within(getattr(check.origin, "title", None))
