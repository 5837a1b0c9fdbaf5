"""`DifferentiableProgram`: a Program ready to be run, recorded on the tape and pulled back."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence, Set
from typing import NamedTuple

from autodiff.core.device_arrays import HOST, Backend
from autodiff.core.dtypes import Data
from autodiff.core.errors import MXNetError
from autodiff.core.formulas import typical
from autodiff.core.lazy import cached_property
from autodiff.core.modes import switched
from autodiff.engine.signature import Attrs
from autodiff.engine.sparse_gradients import join_rows, split_rows
from autodiff.engine.tape import ZERO, Cotangent, Cotangents, Entry, Label, Leaf, Link, Saved
from autodiff.ir.interpreter import Interpreter
from autodiff.ir.program import Program
from autodiff.ir.sources import placeholder
from autodiff.ir.value import Kind, Spec, Value
from autodiff.primitives.differentiation import gradients
from autodiff.primitives.views import RESHAPE, TRANSPOSE

Flags = tuple[bool, ...]
Positions = tuple[int, ...]
Evaluator = Callable[[Sequence[Data]], list[Data]]

_WORTH_FREEING = 4096  # elements; smaller values are saved without asking whether they are needed
_ALLOCATING = (Kind.ELEMENTWISE, Kind.REDUCTION, Kind.CONTRACTION, Kind.CONVOLUTION, Kind.PLACEMENT, Kind.SCATTER)


class Pullback(NamedTuple):
    """A program from the saved values that it `reads`, and the cotangents, to the gradients that it `gives`."""

    differentiable: DifferentiableProgram
    reads: list[int]
    gives: list[int]


class DifferentiableProgram:
    """A Program that runs in NumPy, or as a Plan on another `backend`. Its first `visible` outputs have gradients.

    `linked_inputs` lists, for each result, the inputs that eager code would have linked it to on the tape.
    None means all of them.
    """

    _saves_results = True  # so that a gradient may read one instead of computing it again

    def __init__(
        self,
        program: Program,
        visible: int | None = None,
        linked_inputs: list[set[int]] | None = None,
        backend: Backend = HOST,
    ) -> None:
        self.program = program
        self.visible = len(program.outputs) if visible is None else visible
        self.linked_inputs = linked_inputs
        self.backend = backend
        self.losses: Set[int] = frozenset()  # results that pass on a gradient of their own, even if they get zeros
        # A recorded run also gives, for its entry alone, what a backward pass could not compute again.
        self._kept = program.unrepeatable_results()
        self.recorded = program.with_outputs(self._kept)
        self._large = not self._kept and any(typical(x.size) > _WORTH_FREEING for x in program.inputs + program.outputs)
        self._pullbacks: dict[tuple[Flags, Positions, bool], Pullback] = {}
        self._elsewhere: dict[Backend, DifferentiableProgram] = {}

    @property
    def result_specs(self) -> list[Spec]:
        """The shape and dtype of each visible output."""
        return [value.spec for value in self.program.outputs[: self.visible]]

    def on(self, backend: Backend) -> DifferentiableProgram:
        """The same program, for data in the memory of `backend`."""
        if backend is self.backend:
            return self
        if backend not in self._elsewhere:
            twin = type(self)(self.program, self.visible, self.linked_inputs, backend)
            twin.losses = self.losses
            self._elsewhere[backend] = twin
        return self._elsewhere[backend]

    def _prepared(self, program: Program) -> Evaluator:
        if self.backend is HOST:
            return Interpreter(program)
        return self.backend.compile(program).run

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
        inputs = self.program.inputs
        owners = [_owner(output, inputs) for output in self.program.outputs]
        return [
            owner.primitive.kind not in _ALLOCATING or owner in inputs or owner in owners[:position]
            for position, owner in enumerate(owners)
        ]

    def run(self, values: Sequence[Data]) -> list[Data]:
        """The outputs, each in contiguous memory of its own."""
        outputs = self.evaluate(values)
        if self.backend is not HOST:
            return outputs
        for position, borrowed in enumerate(self._borrowed):
            if borrowed or not outputs[position].flags.c_contiguous:
                outputs[position] = outputs[position].copy()
        return outputs

    def record(
        self, label: Label, attrs: Attrs, values: Sequence[Data], sources: Sequence[Link | None]
    ) -> tuple[list[Data], Entry]:
        """Run, and make the tape entry."""
        if self._kept:
            keepsakes: list[object] = []
            with switched(keepsakes=keepsakes):
                outputs = [x.copy() for x in self._evaluate_recorded(values)]
            entry = self.entry(label, attrs, [*values, *outputs], sources)
            entry.keepsakes = keepsakes
            return outputs[: -len(self._kept)], entry
        outputs = self.run(values)
        return outputs, self.entry(label, attrs, [*values, *outputs], sources)

    def saved_positions(self, results: int = 0) -> dict[Value, int]:
        """Where an entry saves the inputs, the first `results` and the kept values."""
        saved = [*self.recorded.inputs, *self.recorded.outputs]
        first = range(len(self.recorded.inputs) + results)
        kept = range(len(saved) - len(self._kept), len(saved))
        return {saved[at]: at for at in [*reversed(first), *kept]}  # of equal values, a kept one, or else the first

    def links(self, entry: Entry) -> list[Link | None]:
        """Where on the tape each value that `entry` saved came from."""
        return [*entry.sources, *[(entry, position) for position in range(len(self.recorded.outputs))]]

    def entry(self, label: Label, attrs: Attrs, saved: Saved, sources: Sequence[Link | None]) -> Entry:
        """The tape entry of a run with these inputs and outputs."""
        if self._large:
            saved = self._only_needed(saved, sources)
        return Entry(label, attrs, sources, saved, self)

    def _only_needed(self, saved: Saved, sources: Sequence[Link | None]) -> Saved:
        try:
            needed = self.pullback(wanted_by(sources), tuple(range(self.visible))).reads
        except MXNetError:  # it has no gradient, which matters only if one is asked for
            return saved
        return [data if position in needed else None for position, data in enumerate(saved)]

    def pullback(self, wanted: Flags, present: Positions, whole: bool = False) -> Pullback:
        """How to get the `wanted` gradients from the cotangents of the `present` results; as rows, unless `whole`."""
        found = self._pullbacks.get((wanted, present, whole))
        if found is None:
            seeds, grads = seeded_gradients(self.recorded, wanted, present)
            grads = grads if whole else split_rows(grads)
            known = self.saved_positions(self.visible if self._saves_results else 0)
            differentiable, reads = program_for([*grads.values()], known, seeds, self.backend)
            found = self._pullbacks[wanted, present, whole] = Pullback(differentiable, reads, list(grads))
        return found

    def pull(self, entry: Entry, cotangents: Cotangents, own: Set[Leaf], create_graph: bool) -> Cotangents:
        """The backward step of one of this program's entries."""
        if self.linked_inputs is None or max(cotangents, default=0) >= self.visible:
            pulled = dict.fromkeys(range(len(entry.sources)), ZERO)
        else:
            pulled = {position: ZERO for result in cotangents for position in self.linked_inputs[result]}
        if self.losses:
            cotangents = {at: self._explicit(at, given) for at, given in cotangents.items()}
        present = tuple(sorted([position for position, given in cotangents.items() if given is not ZERO]))
        if present:
            try:
                pulled.update(self._gradients(entry, present, cotangents, create_graph))
            except MXNetError as error:
                raise error.within(entry.operator.title) from None
        return pulled

    def _explicit(self, position: int, cotangent: Cotangent) -> Cotangent:
        if cotangent is not ZERO or position not in self.losses:
            return cotangent
        zeros = self.backend.empty(*self.program.outputs[position].spec)
        zeros[...] = 0
        return zeros, None

    def _gradients(self, entry: Entry, present: Positions, cotangents: Cotangents, create_graph: bool) -> Cotangents:
        pullback, reads, gives = self.pullback(wanted_by(entry.sources), present, create_graph)
        values = [entry.saved[position] for position in reads] + [cotangents[at][0] for at in present]
        if not create_graph:
            return join_rows(entry, {at: (x, None) for at, x in zip(gives, pullback.evaluate(values), strict=True)})
        links = self.links(entry)
        sources = [links[position] for position in reads] + [cotangents[at][1] for at in present]
        label = Label(f"_backward_{entry.operator.name}", entry.operator.dialect, entry.operator.title)
        grads, step = pullback.record(label, {}, values, sources)
        return {position: (grads[index], (step, index)) for index, position in enumerate(gives)}


def program_for(
    outputs: list[Value], known: dict[Value, int], seeds: list[Value], backend: Backend
) -> tuple[DifferentiableProgram, list[int]]:
    """A program from the `known` values that `outputs` need, and then `seeds`; and where those values are saved."""
    used = Program(known, outputs).used_inputs()
    read = sorted(itertools.compress(known, used), key=known.__getitem__)
    program = Program([*read, *seeds], outputs)
    return DifferentiableProgram(program, backend=backend), [known[value] for value in read]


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
    heads = [*results, *program.outputs]
    cotangents = [*seeds, *[None] * len(program.outputs)]
    grads = gradients(heads, cotangents, [program.inputs[position] for position in chosen], others)
    return seeds, {position: grad for position, grad in zip(chosen, grads, strict=True) if grad is not None}


def _owner(value: Value, inputs: Sequence[Value]) -> Value:
    """The value whose memory NumPy may give to this one."""
    while value not in inputs:
        primitive = value.primitive
        if primitive not in (RESHAPE, TRANSPOSE) and primitive.kind not in (Kind.MARK, Kind.CHECK):
            break
        value = value.inputs[0]
    return value
