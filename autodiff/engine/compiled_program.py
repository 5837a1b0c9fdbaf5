"""`CompiledProgram`: a differentiable Program whose forward and backward halves are one Plan."""

from __future__ import annotations

from collections.abc import Sequence, Set

from autodiff.compiler.plan import InPlace, Lease, Plan
from autodiff.core.device_arrays import HOST, Backend, contiguous
from autodiff.core.dtypes import Data, is_float
from autodiff.core.errors import MXNetError
from autodiff.core.lazy import cached_property
from autodiff.core.modes import switched
from autodiff.core.storage import Storage, write_unread
from autodiff.engine.differentiable_program import DifferentiableProgram, Flags, Positions, seeded_gradients, wanted_by
from autodiff.engine.signature import Attrs
from autodiff.engine.sparse_gradients import join_rows, split_rows
from autodiff.engine.tape import NO_LEAVES, ZERO, Cotangents, Entry, Label, Leaf, Link, Saved
from autodiff.ir.program import Program, ancestors
from autodiff.ir.value import Kind, Value
from autodiff.primitives.attention_patterns import with_attention
from autodiff.primitives.collectives import is_collective


class CompiledProgram(DifferentiableProgram):
    """A Program that runs as Plans. Its `steady` inputs seldom change, so work on them alone is cached."""

    _saves_results = False  # they are saved only if the Plan needs them
    _exposing: CompiledProgram | None = None  # what records in its place, once its gradient has been recorded

    def __init__(
        self,
        program: Program,
        visible: int,
        linked_inputs: list[set[int]] | None = None,
        backend: Backend = HOST,
        steady: Positions = (),
    ) -> None:
        super().__init__(program, visible, linked_inputs, backend)
        self.steady = steady
        self.in_place: InPlace | None = None  # set if the last outputs are to overwrite inputs
        self._training_plans: dict[tuple[Flags, Positions], Plan] = {}
        self._sole_results: dict[Plan, int] = {}  # for a Plan that gives every gradient from one result's cotangent
        self._usual = tuple(x for x in range(visible) if is_float(program.outputs[x].dtype))  # which get cotangents

    @cached_property
    def plan(self) -> Plan:
        """The Plan that runs when nothing is recorded."""
        program = with_attention(self.program)
        if self.in_place:
            return self.backend.compile_in_place(program, self.in_place, self.steady)
        return self.backend.compile(program, steady=self.steady)

    def _kind_of_pullback(self) -> type[DifferentiableProgram]:
        return DifferentiableProgram if self._kept else CompiledProgram

    def usual_plan(self, wanted: Flags) -> Plan:
        """The Plan that a recorded run uses, which expects cotangents for the results that last got them."""
        return self._training_plans.get((wanted, self._usual)) or self.training_plan(wanted, self._usual)

    def training_plan(self, wanted: Flags, present: Positions) -> Plan:
        """The Plan with a backward half from the cotangents of the `present` results."""
        if (wanted, present) not in self._training_plans:
            self._keep_training_plan(wanted, present, self._compile_training(wanted, present))
        return self._training_plans[wanted, present]

    def _compile_training(self, wanted: Flags, present: Positions) -> Plan:
        program = with_attention(self.recorded, wanted)
        try:
            seeds, grads = seeded_gradients(program, wanted, present)
        except MXNetError:
            seeds, grads = [], {}  # it has no gradient: `_gradients` says so if one is asked for
        return self.backend.compile(program, seeds, split_rows(grads))

    def _keep_training_plan(self, wanted: Flags, present: Positions, plan: Plan) -> None:
        self._training_plans[wanted, present] = plan
        grads = plan.gradients
        if len(present) == 1 and grads:
            linked = self.linked_inputs[present[0]] if self.linked_inputs else range(len(wanted))
            if all(position in grads for position in linked if wanted[position]):
                self._sole_results[plan] = present[0]

    def _expect(self, present: Positions) -> None:
        if not is_collective(self.program):  # or a rank with a new batch size would redo a forward half alone
            self._usual = present

    def run(self, values: Sequence[Data]) -> list[Data]:
        """The outputs, each in contiguous memory of its own."""
        return self.plan.run(values)

    def record(
        self, label: Label, attrs: Attrs, values: Sequence[Data], sources: Sequence[Link | None], wanted: Flags = ()
    ) -> tuple[list[Data], Entry]:
        """Run the forward half, and make a tape entry that holds its activations."""
        if self._exposing:
            outputs, entry = self._exposing.record(label, attrs, values, sources, wanted)
            return outputs[: self.visible], entry
        plan = self.usual_plan(wanted or wanted_by(sources))
        keepsakes: list[object] = []
        if self._kept:
            with switched(keepsakes=keepsakes):
                outputs, lease = plan.forward(values)
        else:
            outputs, lease = plan.forward(values)
        saved: list[Data | None] = [*values, *outputs]
        for position in () if self._saves_results else plan.unread_outputs:
            saved[position] = None
        if self._kept:
            count = len(self._kept)
            saved[-count:] = outputs[-count:]
            del outputs[-count:]
        entry = self.entry_type(label, attrs, sources, saved, self, lease)
        entry.keepsakes = keepsakes
        return outputs, entry

    def pull(self, entry: Entry, cotangents: Cotangents, own: Set[Leaf], create_graph: bool) -> Cotangents:
        """The backward step of one of this program's entries. The commonest case skips all bookkeeping."""
        lease = entry.lease
        assert lease
        seed = cotangents.get(self._sole_results.get(lease.plan, -1), ZERO)
        if seed is ZERO or len(cotangents) > 1 or create_graph:
            return super().pull(entry, cotangents, own, create_graph)
        return _run_backward(entry, entry.saved, lease, [contiguous(seed[0])], own)

    def _gradients(self, entry: Entry, present: Positions, cotangents: Cotangents, create_graph: bool) -> Cotangents:
        if create_graph and not (self._exposing or self._saves_results):
            self._exposing = self._with_activations(wanted_by(entry.sources), present)
        ready = None if create_graph else self._activations(entry, present)
        if ready is None:
            return super()._gradients(entry, present, cotangents, create_graph)
        return _run_backward(entry, *ready, [contiguous(cotangents[at][0]) for at in present], NO_LEAVES)

    def _with_activations(self, wanted: Flags, present: Positions) -> CompiledProgram | None:
        """A twin for later calls, whose results include what a recorded gradient would have to compute again."""
        program = self.program
        if self._kept or self.entry_type is not Entry or len(program.outputs) > self.visible or is_collective(program):
            return None
        more = _dear_values_read(program, [*seeded_gradients(program, wanted, present)[1].values()])
        links = self.linked_inputs
        if links is not None:
            linked = set().union(*links)
            behind = (set(ancestors([x])) for x in more)
            links = links + [{at for at in linked if program.inputs[at] in values} for values in behind]
        twin = CompiledProgram(program.with_outputs(more), self.visible + len(more), links, self.backend)
        twin.losses, twin._saves_results = self.losses, True
        return twin

    def _activations(self, entry: Entry, present: Positions) -> tuple[Saved, Lease] | None:
        """What the backward half for the `present` results reads; None if no Plan can give those gradients."""
        if present[-1] >= self.visible:
            return None
        plan = self.training_plan(wanted_by(entry.sources), present)
        if not plan.gradients:
            return None
        if entry.lease and entry.lease.plan is plan:
            return entry.saved, entry.lease
        # Other results got cotangents than the forward half expected: redo it, and expect these from now on.
        self._expect(present)
        inputs = entry.saved[: len(entry.sources)]
        if self._kept:  # then only what the gradients need may run
            return None
        outputs, lease = plan.forward(inputs)
        return [*inputs, *outputs], lease


def _dear_values_read(program: Program, grads: Sequence[Value]) -> list[Value]:
    """The intermediate values of a program that its gradients read, and that come from products."""
    dear: set[Value] = set()
    for step in program.steps:
        if step.primitive.kind in (Kind.CONTRACTION, Kind.CONVOLUTION, Kind.LOOP) or not dear.isdisjoint(step.inputs):
            dear.add(step)
    read = []
    for step in ancestors(grads, [*program.inputs, *program.steps]):
        for x in filter(dear.__contains__, step.inputs):
            while x.primitive.kind is Kind.VIEW:
                x = x.inputs[0]
            read.append(x)
    return [x for x in dict.fromkeys(read) if x not in program.outputs and not x.results]


def _run_backward(entry: Entry, saved: Saved, lease: Lease, seeds: list[Data], own: Set[Leaf]) -> Cotangents:
    """Write straight into the buffers of `own` leaves, and give the other gradients."""
    plan = lease.plan
    positions = [*plan.gradients]
    written: list[Leaf] = []
    grouped: list[Data] = []
    storages: list[Storage] = []
    group = entry.group
    if group and group.leaves <= own and positions[-len(group.positions) :] == group.positions:
        del positions[-len(group.positions) :]
        written += group.leaves
        grouped = group.buffers
        storages += group.storages

    pulled: Cotangents = {}
    grads: list[Data] = []
    for position in positions:
        source = None if ~position in plan.gradients else entry.sources[position]  # rows are joined afterwards
        if source and isinstance(leaf := source[0], Leaf) and leaf in own:
            written.append(leaf)
            storages.append(leaf.storage)
            grads.append(leaf.grad._data)
        else:
            grads.append(plan.empty(*plan.gradients[position]))
            pulled[position] = (grads[-1], None)

    if not written:
        plan.backward(saved, lease, seeds, grads)
        return join_rows(entry, pulled)
    for leaf in written:
        leaf.fresh = True
    try:
        write_unread(storages, plan.backward, saved, lease, seeds, grads + grouped)
    except BaseException:
        for leaf in written:
            leaf.fresh = False  # perhaps half written, so no optimizer may use it
        raise
    return join_rows(entry, pulled)
