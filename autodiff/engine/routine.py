"""`Routine`: a Program ready to be run, recorded and pulled back, in NumPy or compiled."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence, Set
from typing import Any, NamedTuple

from autodiff import compiler
from autodiff.core.device_arrays import Backend, contiguous
from autodiff.core.dtypes import Data
from autodiff.core.errors import MXNetError
from autodiff.core.lazy import cached_property
from autodiff.core.storage import time_of_write
from autodiff.engine.tape import NO_LEAVES, ZERO, Cotangent, Entry, Label, Leaf, Link
from autodiff.primitives.collectives import is_collective
from autodiff.primitives.differentiation import gradients
from autodiff.primitives.interpreter import Interpreter
from autodiff.primitives.program import Program
from autodiff.primitives.sources import placeholder
from autodiff.primitives.value import Kind, Value
from autodiff.primitives.views import RESHAPE, TRANSPOSE

Flags = tuple[bool, ...]
Positions = tuple[int, ...]
Evaluator = Callable[[Sequence[Data]], list[Data]]

_WORTH_FREEING = 4096  # elements; smaller values are saved without asking whether they are needed


class Pullback(NamedTuple):
    """A routine from some saved values and the cotangents to the gradients of some inputs."""

    routine: Routine
    reads: list[int]
    gives: list[int]


class Routine:
    """A Program that runs in NumPy, or as a Plan on a `backend`. Its first `visible` outputs have gradients.

    `reach` lists, for each result, the inputs that eager code would have linked it to on the tape.
    None means all of them.
    """

    def __init__(
        self,
        program: Program,
        visible: int | None = None,
        reach: list[set[int]] | None = None,
        backend: Backend | None = None,
    ) -> None:
        self.program, self.backend = program, backend
        self.visible = len(program.outputs) if visible is None else visible
        self.reach = reach
        # A recorded run also gives, for its entry alone, what a backward pass could not compute again.
        self._kept = program.unrepeatable_results()
        self.recorded = program.with_outputs(self._kept)
        self._large = not self._kept and any(x.size > _WORTH_FREEING for x in program.inputs + program.outputs)
        self._pullbacks: dict[tuple[Flags, Positions], Pullback] = {}
        self._elsewhere: dict[Backend | None, Routine] = {}

    def on(self, backend: Backend | None) -> Routine:
        """The same routine, for data in the memory of `backend`."""
        if backend is self.backend:
            return self
        if backend not in self._elsewhere:
            self._elsewhere[backend] = type(self)(self.program, self.visible, self.reach, backend)
        return self._elsewhere[backend]

    def _prepared(self, program: Program) -> Evaluator:
        if self.backend is None:
            return Interpreter(program)
        return compiler.compile_program(program, backend=self.backend).run

    @cached_property
    def evaluate(self) -> Evaluator:
        """The program, whose outputs in NumPy may be views."""
        return self._prepared(self.program)

    @cached_property
    def _evaluate_recorded(self) -> Evaluator:
        return self._prepared(self.recorded)

    @cached_property
    def _borrowed(self) -> list[bool]:
        """For each output, whether NumPy may give it memory that something else holds."""
        owners = [_owner(output, self.program.inputs) for output in self.program.outputs]
        fresh = (Kind.ELEMENTWISE, Kind.REDUCTION, Kind.CONTRACTION, Kind.CONVOLUTION, Kind.PLACEMENT, Kind.SCATTER)
        return [
            owner.primitive.kind not in fresh or owner in self.program.inputs or owner in owners[:position]
            for position, owner in enumerate(owners)
        ]

    def run(self, values: Sequence[Data]) -> list[Data]:
        """The outputs, each in contiguous memory of its own."""
        outputs = self.evaluate(values)
        if self.backend is not None:
            return outputs
        for position, borrowed in enumerate(self._borrowed):
            if borrowed or not outputs[position].flags.c_contiguous:
                outputs[position] = outputs[position].copy()
        return outputs

    def record(
        self, label: Label, attrs: dict[str, Any], values: Sequence[Data], sources: Sequence[Link | None]
    ) -> tuple[list[Data], Entry]:
        """Run, and make the tape entry."""
        if self._kept:
            outputs = [x.copy() for x in self._evaluate_recorded(values)]
            return outputs[: -len(self._kept)], self.entry(label, attrs, [*values, *outputs], sources)
        outputs = self.run(values)
        return outputs, self.entry(label, attrs, [*values, *outputs], sources)

    def known(self, results: int = 0) -> dict[Value, int]:
        """Where an entry saves the inputs, the first `results` and the kept values."""
        saved = [*self.recorded.inputs, *self.recorded.outputs]
        first, last = range(len(self.recorded.inputs) + results), range(len(saved) - len(self._kept), len(saved))
        return {saved[at]: at for at in [*reversed(first), *last]}  # of equal values, a kept one, or else the first

    def links(self, entry: Entry) -> list[Link | None]:
        """Where on the tape each value that `entry` saved came from."""
        return [*entry.sources, *[(entry, position) for position in range(len(self.recorded.outputs))]]

    def entry(self, label: Label, attrs: dict[str, Any], saved: list[Any], sources: Sequence[Link | None]) -> Entry:
        """The tape entry of a run with these inputs and outputs."""
        if self._large:
            try:
                needed = self.pullback(wanted_by(sources), tuple(range(self.visible))).reads
                saved = [data if position in needed else None for position, data in enumerate(saved)]
            except MXNetError:
                pass  # it has no gradient, which matters only if one is asked for
        return Entry(label, attrs, sources, saved, self)

    def pullback(self, wanted: Flags, present: Positions, reuse_results: bool = True) -> Pullback:
        """How to get the `wanted` gradients from the cotangents of the `present` results."""
        found = self._pullbacks.get((wanted, present))
        if found is None:
            seeds, grads = seeded_gradients(self.recorded, wanted, present)
            routine, reads = routine_for([*grads.values()], self.known(self.visible if reuse_results else 0), seeds)
            found = self._pullbacks[wanted, present] = Pullback(routine.on(self.backend), reads, list(grads))
        return found

    def pull(
        self, entry: Entry, cotangents: dict[int, Cotangent], own: Set[Leaf], create_graph: bool
    ) -> dict[int, Cotangent]:
        """The backward step of one of this routine's entries."""
        if self.reach is None or max(cotangents, default=0) >= self.visible:
            pulled = dict.fromkeys(range(len(entry.sources)), ZERO)
        else:
            pulled = {position: ZERO for result in cotangents for position in self.reach[result]}
        present = tuple(sorted([position for position, given in cotangents.items() if given is not ZERO]))
        if present:
            try:
                pulled.update(self._gradients(entry, present, [cotangents[at] for at in present], create_graph))
            except MXNetError as error:
                raise error.within(entry.operator.title) from None
        return pulled

    def _gradients(
        self, entry: Entry, present: Positions, seeds: list[Cotangent], create_graph: bool
    ) -> dict[int, Cotangent]:
        routine, reads, gives = self.pullback(wanted_by(entry.sources), present)
        entry.require_unchanged(reads)
        values = [*[entry.saved[position] for position in reads], *[data for data, _ in seeds]]
        if not create_graph:
            return {position: (grad, None) for position, grad in zip(gives, routine.evaluate(values), strict=True)}
        links = self.links(entry)
        label = Label(f"_backward_{entry.operator.name}", entry.operator.dialect, entry.operator.title)
        grads, step = routine.record(label, {}, values, [*[links[at] for at in reads], *[link for _, link in seeds]])
        return {position: (grads[index], (step, index)) for index, position in enumerate(gives)}


class CompiledRoutine(Routine):
    """A Program that runs as Plans. Its `steady` inputs seldom change, so work on them alone is cached."""

    def __init__(
        self,
        program: Program,
        visible: int,
        reach: list[set[int]] | None = None,
        backend: Backend | None = None,
        steady: Positions = (),
    ) -> None:
        super().__init__(program, visible, reach, backend)
        self.steady, self.entry_type = steady, Entry
        self._pairs: dict[tuple[Flags, Positions], compiler.Plan] = {}
        self._complete: dict[compiler.Plan, int] = {}  # Plans that give every gradient from one result's cotangent
        self._usual = tuple(x for x in range(visible) if program.outputs[x].dtype.kind == "f")

    @cached_property
    def plan(self) -> compiler.Plan:
        """The Plan that runs when nothing is recorded."""
        return compiler.compile_program(self.program, steady=self.steady, backend=self.backend)

    def training_plan(self, wanted: Flags, present: Positions) -> compiler.Plan:
        """The Plan with a backward half from the cotangents of the `present` results."""
        plan = self._pairs.get((wanted, present))
        if plan is None:
            try:
                seeds, grads = seeded_gradients(self.recorded, wanted, present)
            except MXNetError:
                seeds, grads = [], {}  # it has no gradient: `_gradients` says so if one is asked for
            plan = compiler.compile_program(self.recorded, seeds, grads, backend=self.backend)
            self._pairs[wanted, present] = plan
            reached = set().union(*[self.reach[at] if self.reach else range(len(wanted)) for at in present])
            if len(present) == 1 and grads and all(at in grads for at in reached if wanted[at]):
                self._complete[plan] = present[0]
        return plan

    def run(self, values: Sequence[Data]) -> list[Data]:
        """The outputs, each in contiguous memory of its own."""
        return self.plan.run(values)

    def record(
        self,
        label: Label,
        attrs: dict[str, Any],
        values: Sequence[Data],
        sources: Sequence[Link | None],
        wanted: Flags = (),
    ) -> tuple[list[Data], Entry]:
        """Run the forward half, and make a tape entry that holds its activations."""
        wanted = wanted or wanted_by(sources)
        plan = self._pairs.get((wanted, self._usual)) or self.training_plan(wanted, self._usual)
        outputs, lease = plan.forward(values)
        saved: list[Any] = [*values, *outputs]
        for position in plan.unread_outputs:
            saved[position] = None
        if self._kept:
            saved[-len(self._kept) :], outputs = outputs[-len(self._kept) :], outputs[: -len(self._kept)]
        return outputs, self.entry_type(label, attrs, sources, saved, self, lease)

    def pullback(self, wanted: Flags, present: Positions, reuse_results: bool = False) -> Pullback:
        """As for any routine, but from the inputs alone, since results are saved only if the Plan needs them."""
        return super().pullback(wanted, present, reuse_results)

    def pull(
        self, entry: Entry, cotangents: dict[int, Cotangent], own: Set[Leaf], create_graph: bool
    ) -> dict[int, Cotangent]:
        """The backward step of one of this routine's entries. The commonest case skips all bookkeeping."""
        plan = entry.lease.plan
        seed = cotangents.get(self._complete.get(plan, -1), ZERO)
        if seed is ZERO or len(cotangents) > 1 or create_graph:
            return super().pull(entry, cotangents, own, create_graph)
        entry.require_unchanged(plan.reads)
        return _run_backward(plan, entry, entry.saved, entry.lease, [contiguous(seed[0])], own)

    def _gradients(
        self, entry: Entry, present: Positions, seeds: list[Cotangent], create_graph: bool
    ) -> dict[int, Cotangent]:
        plan = self.training_plan(wanted_by(entry.sources), present) if present[-1] < self.visible else None
        if create_graph or not (plan and plan.gradients):
            return super()._gradients(entry, present, seeds, create_graph)
        saved, lease = entry.saved, entry.lease
        if lease.plan is plan:
            entry.require_unchanged(plan.reads)
        else:
            # Other results got cotangents than the forward half expected: redo it, and expect these from now on.
            if not is_collective(self.program):  # or a rank with a new batch size would redo it alone
                self._usual = present
            inputs = saved[: len(entry.sources)]
            if self._kept or not entry.is_unchanged(range(len(inputs))):  # then only what the gradients need may run
                return super()._gradients(entry, present, seeds, create_graph)
            outputs, lease = plan.forward(inputs)
            saved = [*inputs, *outputs]
        return _run_backward(plan, entry, saved, lease, [contiguous(data) for data, _ in seeds], NO_LEAVES)


def _run_backward(
    plan: compiler.Plan, entry: Entry, saved: Sequence[Any], lease: Any, seeds: list[Data], own: Set[Leaf]
) -> dict[int, Cotangent]:
    """Write straight into the buffers of `own` leaves, and give the other gradients."""
    sources: Any = entry.sources
    pulled: dict[int, Cotangent] = {}
    positions, group, grads = [*plan.gradients], entry.group, []
    together = group and group.leaves <= own and positions[-len(group.positions) :] == group.positions
    written = [*group.leaves] if group and together else []
    for position in positions[: len(positions) - len(written)]:
        if (leaf := sources[position][0]) in own:
            written.append(leaf)
            grads.append(leaf.grad._data)
        else:
            grads.append(plan.empty(*plan.gradients[position]))
            pulled[position] = (grads[-1], None)
    now = time_of_write() if written else 0
    for leaf in written:
        leaf.storage.written_at, leaf.fresh = now, True
    try:
        plan.backward(saved, lease, seeds, grads + group.buffers if group and together else grads)
    except BaseException:
        for leaf in written:
            leaf.fresh = False  # perhaps half written, so no optimizer may use it
        raise
    return pulled


def routine_for(outputs: list[Value], known: dict[Value, int], seeds: list[Value]) -> tuple[Routine, list[int]]:
    """A routine from the `known` values that `outputs` need, and then `seeds`; and where those values are saved."""
    used = Program(known, outputs).used_inputs()
    read = sorted(itertools.compress(known, used), key=known.__getitem__)
    return Routine(Program([*read, *seeds], outputs)), [known[value] for value in read]


def wanted_by(sources: Sequence[Link | None]) -> Flags:
    """Which inputs of a call get gradients."""
    return tuple([source is not None for source in sources])


def seeded_gradients(program: Program, wanted: Flags, present: Positions) -> tuple[list[Value], dict[int, Value]]:
    """Placeholders for the cotangents of the `present` outputs, and the gradients they give, by input position."""
    results = [program.outputs[position] for position in present]
    seeds = [placeholder(*result.spec) for result in results]
    chosen = [position for position, flag in enumerate(wanted) if flag]
    others = [x for x, flag in zip(program.inputs, wanted, strict=True) if not flag]
    # The other outputs are listed too, so that a gradient that needs one reads it instead of computing it again.
    heads, cotangents = [*results, *program.outputs], [*seeds, *[None] * len(program.outputs)]
    grads = gradients(heads, cotangents, [program.inputs[position] for position in chosen], others)
    return seeds, {position: grad for position, grad in zip(chosen, grads, strict=True) if grad is not None}


def _owner(value: Value, inputs: Sequence[Value]) -> Value:
    while value not in inputs and (
        value.primitive in (RESHAPE, TRANSPOSE) or value.primitive.kind in (Kind.MARK, Kind.CHECK)
    ):
        value = value.inputs[0]
    return value
