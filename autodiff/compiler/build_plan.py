"""From statements to a Plan: the passes that follow scheduling, in order."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from autodiff.compiler import loop_ir as S
from autodiff.compiler import memory_checks, progress
from autodiff.compiler.assembly import Assembler
from autodiff.compiler.expansion import Products
from autodiff.compiler.fusion import drop_unread, fuse
from autodiff.compiler.loop_ir import Buffer, Statement
from autodiff.compiler.memory import Layout, Step, plan_memory, side_by_side
from autodiff.compiler.plan import FIRST_ARRAY, KEPT, SCRATCH, Allocator, Plan, Runnable
from autodiff.compiler.steps import Frame
from autodiff.core.device_arrays import HOST, moved_to
from autodiff.ir.interpreter import Interpreter
from autodiff.ir.program import Program
from autodiff.primitives import Value


class Lowering(Allocator, Protocol):
    """The parts of compiling that differ between kinds of device."""

    products: Products

    def tile(self, statements: list[Statement], is_update: bool) -> list[Step]:
        """Launches in place of the loops and products, and host steps as they are."""

    def assembler(self, places: dict[Buffer, tuple[int, int]], explain: Callable[[Value, Frame], None]) -> Assembler:
        """What gives those launches their code and their addresses."""

    def table(self, calls: Sequence[Any], written: Sequence[int], is_update: bool) -> Runnable:
        """What runs the assembled calls, which write to the `written` arrays of a frame."""


class Sections(NamedTuple):
    """The statements of each of a Plan's tables."""

    steady: list[Statement]
    forward: list[Statement]
    backward: list[Statement]


def build_plan(sections: Sections, program: Program, lowering: Lowering, is_update: bool = False) -> Plan:
    """Fuse, tile, place and assemble the statements of `program`. The caller says what the Plan gives."""
    progress.begin("fusing")
    read: set[Buffer] = set()
    backward, forward, constant = (
        lowering.tile(drop_unread(fuse(section), read), is_update) for section in reversed(sections)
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
    assembler = lowering.assembler(places, functools.partial(_explain_check, program))
    progress.begin("generating kernels", len(constant + forward + backward))

    def table(steps: list[Step], layouts: Mapping[int, Layout], filled: bool) -> Runnable:
        arrays = _slots({x.root for step in steps for x in step.writes()})
        if not guard:
            return lowering.table(assembler.assemble(progress.counted(steps)), arrays, is_update)
        calls = assembler.assemble(memory_checks.audited(steps, layouts, filled))
        return memory_checks.GuardedTable(lowering.table(calls, arrays, is_update), lowering, arrays, is_update)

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
        allocator=lowering,
    )


def _used(steps: list[Step]) -> set[Buffer]:
    return {buffer.root for step in steps for buffer in step.reads()}


def _slots(buffers: set[Buffer]) -> list[int]:
    return sorted(x.slot - FIRST_ARRAY for x in buffers if x.slot is not None and x is not S.NOWHERE)


def _explain_check(program: Program, check: Value, frame: Frame) -> None:
    """A check failed: let NumPy run the program, so that the error is eager's, with the offending value."""
    inputs = frame[FIRST_ARRAY : FIRST_ARRAY + len(program.inputs)]
    Interpreter(program)([moved_to(HOST, x) for x in inputs])
    message = check.params["message"].format(float("nan"))  # rounding differs, and NumPy's value just passed
    raise check.params["error"](message).within(getattr(check.origin, "title", None))
