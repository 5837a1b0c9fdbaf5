"""From statements to a Plan: the passes that follow scheduling, in order."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from autodiff.compiler import loop_ir as S
from autodiff.compiler import memory_checks, progress
from autodiff.compiler.assembly import Assembler
from autodiff.compiler.epilogues import with_epilogues
from autodiff.compiler.expansion import Products
from autodiff.compiler.fusion import drop_unread, fuse
from autodiff.compiler.loop_ir import Buffer, Statement
from autodiff.compiler.memory import Layout, Step, plan_memory, side_by_side
from autodiff.compiler.packings import Packing
from autodiff.compiler.plan import FIRST_ARRAY, KEPT, SCRATCH, Allocator, Plan
from autodiff.compiler.steps import Frame, Runnable
from autodiff.compiler.weight_precompute import describe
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

    steady: list[list[Statement]]  # in independent groups
    forward: list[Statement]
    backward: list[Statement]
    update: Literal["forward", "backward", None] = None  # the one that overwrites inputs, and so never pauses
    flushes: bool = False  # whether denormals may count as zero in that


def build_plan(sections: Sections, program: Program, lowering: Lowering, array_count: int) -> Plan:
    """Fuse, tile, place and assemble the statements of `program`. The caller says what the Plan gives.

    In a frame, the arenas of its packings follow `array_count` inputs and outputs.
    """
    progress.begin("fusing")
    read: set[Buffer] = set()
    backward, forward = (
        lowering.tile(_fused(getattr(sections, name), read), sections.flushes and sections.update == name)
        for name in ("backward", "forward")
    )
    steady = [kept for group in sections.steady if (kept := drop_unread(fuse(group), read))]
    builder = _TableBuilder(program, lowering)
    needed = _used(backward)
    written = dict.fromkeys(x.root for step in forward for x in step.writes())
    saved = side_by_side([x for x in written if x.is_scratch and x in needed], builder.guard)
    progress.begin("generating kernels", len(forward + backward) + sum(map(len, steady)))

    wanted = _used(forward) | needed
    packed = [builder.packing(group, wanted) for group in steady]
    lasting = {KEPT: saved} | {slot: layout for slot, (_, layout) in enumerate(packed, FIRST_ARRAY + array_count)}
    scratch = plan_memory(forward + backward, elsewhere=_places(lasting), guard=builder.guard)
    layouts = {SCRATCH: scratch, KEPT: saved}
    assembler = builder.assembler(layouts | lasting)
    return Plan(
        forward_table=builder.table(forward, assembler, layouts, False, sections.update == "forward"),
        backward_table=builder.table(backward, assembler, layouts, True, sections.update == "backward"),
        packings=[packing for packing, _ in packed],
        scratch_size=scratch.size,
        saved_size=saved.size,
        reads=_slots(needed),
        constants=[x for each in builder.assemblers for x in each.constants],
        allocator=lowering,
    )


def _fused(statements: list[Statement], read: set[Buffer]) -> list[Statement]:
    """The first round of dropping keeps stores that fusion made needless from standing in an epilogue's way."""
    return drop_unread(with_epilogues(drop_unread(fuse(statements), set(read))), read)


class _TableBuilder:
    """Assembles the tables of one Plan."""

    def __init__(self, program: Program, lowering: Lowering) -> None:
        self._explain = functools.partial(_explain_check, program)
        self._lowering = lowering
        self._input_count = len(program.inputs)
        self.guard = memory_checks.GUARD if memory_checks.is_checking() else 0
        self.assemblers: list[Assembler] = []

    def assembler(self, layouts: Mapping[int, Layout]) -> Assembler:
        self.assemblers.append(self._lowering.assembler(_places(layouts), self._explain))
        return self.assemblers[-1]

    def table(
        self,
        steps: list[Step],
        assembler: Assembler,
        layouts: Mapping[int, Layout],
        filled: bool,
        is_update: bool = False,
    ) -> Runnable:
        lowering = self._lowering
        arrays = _slots({x.root for step in steps for x in step.writes()})
        if not self.guard:
            return lowering.table(assembler.assemble(progress.counted(steps)), arrays, is_update)
        calls = assembler.assemble(memory_checks.audited(steps, layouts, filled))
        return memory_checks.GuardedTable(lowering.table(calls, arrays, is_update), lowering, arrays, self._input_count)

    def packing(self, statements: list[Statement], wanted: set[Buffer]) -> tuple[Packing, Layout]:
        """A group of steady statements, and where it leaves those of its results that are `wanted`."""
        work, buffers = describe(statements)
        steps = self._lowering.tile(statements, False)
        results = side_by_side([x for x in buffers if x.is_scratch and x in wanted], self.guard)
        layouts = {SCRATCH: plan_memory(steps, elsewhere=results.offsets, guard=self.guard), KEPT: results}
        table = self.table(steps, self.assembler(layouts), layouts, filled=False)
        form: Any = (self._lowering, work, *map(results.offsets.get, buffers))
        inputs = [x.slot - FIRST_ARRAY for x in buffers if x.slot is not None and x is not S.NOWHERE]
        return Packing(form, table, inputs, results.size, layouts[SCRATCH].size, self._lowering.arena), results


def _places(layouts: Mapping[int, Layout]) -> dict[Buffer, tuple[int, int]]:
    return {x: (slot, at) for slot, layout in layouts.items() for x, at in layout.offsets.items()}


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
