"""`CompiledTrace`: one traced call of a function, compiled, and replayed on other arrays of the same kind."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Sequence, Set
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from autodiff.compiler.plan import InPlace, Plan
from autodiff.core.caches import remember
from autodiff.core.device_arrays import HOST, moved_to, window
from autodiff.core.devices import CPU, Device
from autodiff.core.dtypes import Data, Shape
from autodiff.core.errors import MXNetError
from autodiff.core.modes import modes
from autodiff.core.random_keys import keys
from autodiff.core.storage import storages_of
from autodiff.engine.array import Array, data_of, default_dialect
from autodiff.engine.compiled_program import CompiledProgram
from autodiff.engine.differentiable_program import DifferentiableProgram
from autodiff.engine.flattening import Description, unflatten
from autodiff.engine.multi_output_entry import MultiOutputEntry
from autodiff.engine.operator_call import is_worth_compiling, write_back
from autodiff.engine.signature import Attrs
from autodiff.engine.tape import Entry, Label, LeafGroup, is_live
from autodiff.ir.value import Spec
from autodiff.tracing.deferred import Deferred, Memory
from autodiff.tracing.effects import Action, Effects, Hidden
from autodiff.tracing.graph import Graph, Lowered, Output
from autodiff.tracing.guards import Guards
from autodiff.tracing.stores import Store, make
from autodiff.tracing.tracer import GraphTracer

T = TypeVar("T")

_LINK = operator.attrgetter("_link")
_MOST_VERDICTS = 64
_SMALL = 4096  # elements
_UNKNOWN_LINEAGE = (0, -1)  # of an output that is no result: anything may lie behind it


class ExampleCall(NamedTuple):
    """For an export: how the arguments of a call were nested, the kind of each array, and the semantics."""

    description: Description
    kinds: list[tuple[type[Array], Spec, Device]]
    switches: dict[str, bool]


class _Made(NamedTuple):
    """How to wrap one output of the program."""

    kind: Callable[..., Any]  # its class
    device: Device
    recorded: bool
    window: tuple[int, int, Shape] | None = None  # if it shares memory: of which pick, from what byte, in what shape

    def wrap(self, data: Data, entry: Entry | None, position: int) -> Array:
        if entry is not None and self.recorded:
            return self.kind(data, self.device, (entry, position))
        return self.kind(data, self.device)


class CompiledTrace:
    """The graph of a finished trace, whose function returned `results` inside `description`.

    Its variables are the `argument_count` array arguments, then the `captured` arrays.
    The last `stored` results are those that its `stores` put in attributes.
    One that is not to be `reused` is compiled only if it has much to compute.
    """

    def __init__(
        self,
        tracer: GraphTracer,
        argument_count: int,
        description: Description,
        results: Sequence[Array],
        stores: Sequence[Store],
        stored: int,
        is_reused: bool = True,
    ) -> None:
        self._stores = stores
        self._returned = len(results) - stored
        self.example: ExampleCall | None = None  # set by a cache that keeps it
        self._description = description
        self._made: list[_Made] = []
        self._picks: list[int] = []  # for each result, a position in the outputs, or ~position in the variables
        outputs = self._choose_outputs(tracer, results)
        self._is_one_array = description is None and self._picks == [0] and not stores and not self._made[0].window
        self._verdicts = {
            node: self._add_hidden(outputs, node.inputs[0]) for node in tracer.nodes if node.has_uneven_branches()
        }
        self._effects = tracer.tape.effects and self._with_outputs(tracer.tape.effects, outputs)
        self._unreached: dict[tuple[bool, ...], set[int]] = {}  # the variables of the branches not taken
        self.graph = self._traced_graph = Graph(outputs, tracer.variables, tracer.nodes)
        self.specs = tracer.specs
        self._argument_count = argument_count
        self.used_at = 0  # a cache's count of calls
        self._captured: list[Array] | None = tracer.externals[argument_count:]
        self._references: list[Callable[[], Any]] = []  # to those, once some are held only weakly
        self.guards: Guards | None = None
        self._own_arguments: list[int | None] | None = None  # the id of each argument that the function holds too
        self._held: Set[int] = frozenset()
        self.always_serves = False  # set if `serves` has nothing to check
        self.may_catch = tracer.recorder.may_catch
        self._untracked = [array._link is None for array in self.captured]
        self._group: LeafGroup | None = None  # `fits` keeps it true
        dialect = results[0].dialect if results else default_dialect()
        self._label = Label("CachedOp", dialect, tracer.title)
        self._attrs: Attrs = {"graph": _holder(self.graph)}

        lowered = self.graph.lower(self.specs)
        self.updated = lowered.updated
        self._key_count = lowered.keys
        self._most_draws = lowered.most_draws
        self._wanted = tuple(array._link is not None for array in tracer.externals) + (False,) * bool(lowered.keys)
        self.differentiable = self._program(lowered, tracer, is_reused)
        self.differentiable.losses = lowered.losses
        self.is_repeatable = len(self.differentiable.recorded.outputs) == len(lowered.program.outputs)

        recorded_count = sum(made.recorded for made in self._made)
        self._records = recorded_count > 0
        self._only_computes = self._is_one_array and not (
            self._records or self._effects or self.updated or lowered.keys
        )
        self._is_predicting = not modes.recording
        self._writer = Effects()  # which runs a Plan in place, if the traced code only assigned to arrays
        assigns = not modes.recording and bool(tracer.written_variables())
        self._is_in_place = bool(
            (self._effects or assigns) and self.updated and not (self._records or lowered.most_draws)
        )
        self._is_in_place &= isinstance(self.differentiable, CompiledProgram)
        if self._is_in_place:
            effects = self._effects or self._writer
            self.differentiable.in_place = InPlace(self.updated, frozenset(effects.early), effects.updates_weights)
        if recorded_count > 1:
            hidden = len(self.differentiable.recorded.outputs) - len(self._made)
            self._attrs["lineage"] = self.graph.lineage() + [_UNKNOWN_LINEAGE] * hidden
            self.differentiable.entry_type = MultiOutputEntry

    def _program(self, lowered: Lowered, tracer: GraphTracer, is_reused: bool) -> Any:
        arguments = (lowered.program, len(self._made), lowered.links, tracer.backend)
        if not is_reused and not is_worth_compiling(lowered.program, heavy=True):
            return DifferentiableProgram(*arguments)
        changing = {*lowered.updated, *(self._effects.volatile if self._effects else ())}
        captured = range(self._argument_count, len(self.specs))
        return CompiledProgram(*arguments, steady=tuple(at for at in captured if at not in changing))

    def _with_outputs(self, effects: Effects, outputs: list[Output]) -> Effects:
        """The effects, whose later actions find the values that they take among the outputs."""

        def found(item: Any) -> Any:
            return Hidden(self._add_hidden(outputs, item)) if isinstance(item, Output) else item

        return replace(effects, after=[Action(function, (*map(found, given),)) for function, given in effects.after])

    def _choose_outputs(self, tracer: GraphTracer, results: Sequence[Array]) -> list[Output]:
        """An output for each distinct result that is not simply one of the variables."""
        outputs: list[Output] = []
        positions: dict[int, int] = {}
        sharing: dict[Memory, dict[int, Deferred]] = {}
        for array in results:
            deferred = tracer.deferred(array)
            if tracer.is_external(deferred):
                positions[id(array)] = ~deferred.memory.position
            elif id(array) not in positions:
                positions[id(array)] = len(outputs)
                sharing.setdefault(deferred.memory, {})[len(outputs)] = deferred
                outputs.append(deferred.output)
                kind = _as_float if deferred.output in tracer.tape.numbers else type(array)
                self._made.append(_Made(kind, array._device, is_live(array._link)))
            self._picks.append(positions[id(array)])
        for memory, views in sharing.items():
            if memory.owner is not None or len(views) > 1:
                self._share(memory, views, outputs)
        return outputs

    def _share(self, memory: Memory, views: dict[int, Deferred], outputs: list[Output]) -> None:
        """Make these outputs views of one array, as they would be eagerly."""
        if memory.owner is not None:
            base = ~memory.position
        else:
            whole = [position for position, view in views.items() if view.spec == memory.spec]
            base = whole[0] if whole else self._add_hidden(outputs, memory.contents)
        for position, view in views.items():
            window = (base, view.offset * view.dtype.itemsize, view.shape)
            self._made[position] = self._made[position]._replace(window=window)

    def _add_hidden(self, outputs: list[Output], output: Output | None) -> int:
        """The position of a new output that is no result."""
        assert output
        outputs.append(output)
        self._made.append(_Made(default_dialect().array_type, CPU, recorded=False))
        return len(outputs) - 1

    @property
    def captured(self) -> list[Array]:
        """The arrays behind the last variables. They are all there while the guards hold."""
        if self._captured is None:
            return [*map(operator.call, self._references)]
        return self._captured

    def guard(self, guards: Guards | None, found: Set[int]) -> None:
        """Serve only while `guards` hold. The arrays whose ids they have `found` are then not kept alive."""
        self.guards = guards
        if not found.isdisjoint(map(id, self.captured)):
            self._references = [weakref.ref(x) if id(x) in found else _holder(x) for x in self.captured]
            self._captured = None

    def guard_identities(self, arguments: Sequence[Array], held: Set[int]) -> None:
        """Serve only calls in which the same arguments are among the arrays that the function holds."""
        self._held = held
        self._own_arguments = self._held_among(arguments) if held else None
        self.always_serves = self._only_computes and self._is_predicting and self.guards is None and not held

    def _held_among(self, arguments: Sequence[Array]) -> list[int | None]:
        return [key if key in self._held else None for key in map(id, arguments)]

    def current_plan(self) -> Plan:
        """The Plan that the next replay runs, compiled now if need be."""
        if self._records:
            return self.differentiable.usual_plan(self._wanted)
        return self.differentiable.plan

    @property
    def wanted(self) -> tuple[bool, ...] | None:
        """Which inputs of its program get gradients; None if it records nothing."""
        return self._wanted if self._records else None

    def free_parts(self) -> tuple[list[_Made], Description, int, Effects | None]:
        """What a replay needs, beside its Plan, that may hold formulas."""
        return self._made, self._description, self._most_draws, self._effects

    def outline(self) -> object:
        """All that it does, in a form that is equal for equal traces. Each makes its own small constants."""
        volatile = self._effects.volatile if self._effects else ()
        captured = enumerate(self.captured, self._argument_count)
        held = [x._data.tobytes() if x.size <= _SMALL and at not in volatile else x._spec for at, x in captured]
        returned = (self._made, self._picks, self._description, [store.attribute for store in self._stores])
        return self.graph.outline(), self.specs, returned, held, self._wanted

    def serves(self, arguments: list[Array]) -> bool:
        """Whether it may be replayed on arrays that have its signature."""
        if self.guards is not None and self.guards.failure():
            return False
        return self.fits_arrays(arguments)

    def fits_arrays(self, arguments: list[Array]) -> bool:
        """`serves`, once its guards have passed."""
        if self._own_arguments is not None and self._own_arguments != self._held_among(arguments):
            return False
        if self._effects is not None and not self._effects.hold(arguments, self._captured or self.captured):
            return False
        if modes.recording and not self.fits():
            return False
        return not (self.updated and self.updates_shared_memory(arguments))

    def fits(self) -> bool:
        """Whether the same captured arrays want gradients as when it was traced."""
        links = [*map(_LINK, self._captured or self.captured)]
        if not links or (self._group and links == self._group.links):
            return True
        if [link is None for link in links] != self._untracked:
            return False
        self._group = LeafGroup.of(self._argument_count, links)
        return True

    def updates_shared_memory(self, arguments: list[Array]) -> bool:
        """Whether an array that it updates shares memory with another, which would then be read too early."""
        owners = storages_of(data_of(arguments)) + storages_of(data_of(self._captured or self.captured))
        return len(set(owners)) < len(owners) and any(owners.count(owners[at]) > 1 for at in self.updated)

    def replay(self, arguments: list[Array], drawn: list[Data] | None = None) -> object:
        """Replay, with new random keys unless the trace has `drawn` them. If a check fails, nothing has changed."""
        arrays = arguments + (self._captured or self.captured)
        if self._only_computes:  # as most predictions do
            made = self._made[0]
            return made.kind(self.differentiable.run(data_of(arrays))[0], made.device)
        effects = self._effects
        if effects is not None:
            effects.prepare(arrays)
        values = data_of(arrays)
        if self._key_count:
            new_keys = self._new_keys(drawn)
            values.append(moved_to(self.differentiable.backend, new_keys))
        entry = None
        try:
            if self._records:
                outputs, entry = self._record(arrays, values)
            elif self._is_in_place:
                outputs = (effects or self._writer).run_in_place(self.differentiable.plan, arrays, values, self.updated)
            else:
                outputs = self.differentiable.run(values)
        except MXNetError:
            if self._key_count and self.is_repeatable:
                keys.take_back(self._key_count + self._most_draws - bool(self._most_draws))
            raise
        if self._most_draws:
            keys.settle(int(new_keys[-1]), self._most_draws, int(moved_to(HOST, outputs.pop())))
        if effects is not None:
            if not self._is_in_place:
                effects.write_back(arrays, values, self.updated, outputs)
            effects.finish(outputs)
        elif self.updated and not self._is_in_place:
            write_back(values, self.updated, outputs)
        if self._is_one_array:
            return self._made[0].wrap(outputs[0], entry, 0)
        results = [self._result(position, outputs, arrays, entry) for position in range(len(self._made))]
        picked = [results[at] if at >= 0 else arrays[~at] for at in self._picks]
        make(self._stores, picked[self._returned :])
        return unflatten(self._description, iter(picked))

    def _new_keys(self, drawn: list[Data] | None) -> Data:
        new = np.array(drawn) if drawn else keys.draw(self._key_count - bool(self._most_draws))
        return np.append(new, np.uint64(keys.reserve(self._most_draws))) if self._most_draws else new

    def _result(self, position: int, outputs: list[Data], arrays: list[Array], entry: Entry | None) -> Array:
        made = self._made[position]
        if made.window is None:
            return made.wrap(outputs[position], entry, position)
        base, start, shape = made.window
        whole = outputs[base] if base >= 0 else arrays[~base]._data
        view = made.wrap(window(whole, start, shape, whole.dtype), entry, position)
        view._aliased = True
        if base < 0:
            arrays[~base]._aliased = True
        return view

    def _record(self, arrays: list[Array], values: list[Data]) -> tuple[list[Data], Entry]:
        sources = [*map(_LINK, arrays)]
        if self._key_count:
            sources.append(None)
        outputs, entry = self.differentiable.record(self._label, self._attrs, values, sources, self._wanted)
        entry.group = self._group
        if self._verdicts:
            self._unlink_untaken(entry, outputs)
        return outputs, entry

    def _unlink_untaken(self, entry: Entry, outputs: list[Data]) -> None:
        """Give no gradient, not even zeros, to what only a branch that was not taken would have used."""
        verdicts = tuple([bool(moved_to(HOST, outputs[position]).item()) for position in self._verdicts.values()])
        unreached = self._unreached.get(verdicts)
        if unreached is None:
            graph = self._traced_graph
            results = graph.outputs[: min(self._verdicts.values())]
            reached = graph.reached(results, dict(zip(self._verdicts, verdicts, strict=True)))
            unreached = remember(self._unreached, verdicts, graph.reached(results) - reached, _MOST_VERDICTS)
        if unreached:
            entry.sources = [None if at in unreached else source for at, source in enumerate(entry.sources)]
            entry.group = None


def _as_float(data: Data, device: Device) -> float:
    return float(moved_to(HOST, data).item())


def _holder(item: T) -> Callable[[], T]:
    return lambda: item
