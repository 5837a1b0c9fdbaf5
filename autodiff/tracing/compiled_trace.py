"""`CompiledTrace`: one traced call of a function, compiled, and replayed on other arrays of the same kind."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from autodiff.compiler.plan import Plan
from autodiff.core.device_arrays import moved_to
from autodiff.core.devices import Device
from autodiff.core.dtypes import Data
from autodiff.core.random_keys import keys
from autodiff.core.storage import owner_of
from autodiff.engine.array import Array, default_dialect
from autodiff.engine.compiled_program import CompiledProgram
from autodiff.engine.flattening import Description, unflatten
from autodiff.engine.multi_output_entry import MultiOutputEntry
from autodiff.engine.operator_call import write_back
from autodiff.engine.signature import Attrs
from autodiff.engine.tape import Entry, Label, LeafGroup
from autodiff.ir.value import Spec
from autodiff.tracing.graph import Graph, Output
from autodiff.tracing.tracer import GraphTracer

_DATA = operator.attrgetter("_data")
_LINK = operator.attrgetter("_link")
_UNKNOWN_LINEAGE = (0, -1)  # of an output that is no result: anything may lie behind it


class ExampleCall(NamedTuple):
    """For an export: how the arguments of a call were nested, the kind of each array, and the semantics."""

    description: Description
    kinds: list[tuple[type[Array], Spec, Device]]
    switches: dict[str, bool]


class _Made(NamedTuple):
    """How to wrap one output of the program."""

    kind: type[Array]
    device: Device
    recorded: bool

    def wrap(self, data: Data, entry: Entry | None, position: int) -> Array:
        if entry is not None and self.recorded:
            return self.kind(data, self.device, (entry, position))
        return self.kind(data, self.device)


class CompiledTrace:
    """The graph of a finished trace, whose function returned `results` inside `description`.

    Its variables are the `argument_count` array arguments, then the `captured` arrays.
    """

    def __init__(
        self, tracer: GraphTracer, argument_count: int, description: Description, results: Sequence[Array]
    ) -> None:
        self.example: ExampleCall | None = None  # set by a cache that keeps it
        self._description = description
        self._made: list[_Made] = []
        self._picks: list[int] = []  # for each result, a position in the outputs, or ~position in the variables
        self.graph = Graph(self._choose_outputs(tracer, results), tracer.variables, tracer.nodes)
        self.specs = [array._spec for array in tracer.externals]
        self.captured = tracer.externals[argument_count:]
        self._untracked = [array._link is None for array in self.captured]
        self._group: LeafGroup | None = None  # `fits` keeps it true
        dialect = results[0].dialect if results else default_dialect()
        self._label = Label("CachedOp", dialect, tracer.title)
        self._attrs: Attrs = {"graph": self.graph}

        lowered = self.graph.lower(self.specs)
        self.updated = lowered.updated
        self._key_count = lowered.keys
        self._wanted = tuple(array._link is not None for array in tracer.externals) + (False,) * bool(lowered.keys)
        steady = () if lowered.updated else tuple(range(argument_count, len(self.specs)))
        self.differentiable = CompiledProgram(lowered.program, len(self._made), lowered.links, tracer.backend, steady)
        self.differentiable.losses = lowered.losses

        recorded_count = sum(made.recorded for made in self._made)
        self._records = recorded_count > 0
        if recorded_count > 1:
            hidden = len(self.differentiable.recorded.outputs) - len(self._made)
            self._attrs["lineage"] = self.graph.lineage() + [_UNKNOWN_LINEAGE] * hidden
            self.differentiable.entry_type = MultiOutputEntry

    def _choose_outputs(self, tracer: GraphTracer, results: Sequence[Array]) -> list[Output]:
        """An output for each distinct result that is not simply one of the variables."""
        outputs: list[Output] = []
        positions: dict[int, int] = {}
        for array in results:
            deferred = tracer.deferred(array)
            if deferred.memory.owner is not None:
                positions[id(array)] = ~tracer.variables.index(deferred.output.node)
            elif id(array) not in positions:
                positions[id(array)] = len(outputs)
                outputs.append(deferred.output)
                self._made.append(_Made(type(array), array._device, array._link is not None))
            self._picks.append(positions[id(array)])
        return outputs

    def current_plan(self) -> Plan:
        """The Plan that the next replay runs, compiled now if need be."""
        if self._records:
            return self.differentiable.usual_plan(self._wanted)
        return self.differentiable.plan

    def serves(self, arguments: list[Array], recording: bool) -> bool:
        """Whether it may be replayed on arrays that have its signature."""
        if recording and not self.fits():
            return False
        return not (self.updated and self.updates_shared_memory(arguments))

    def fits(self) -> bool:
        """Whether the same captured arrays want gradients as when it was traced."""
        links = [*map(_LINK, self.captured)]
        if not links or (self._group and links == self._group.links):
            return True
        if [link is None for link in links] != self._untracked:
            return False
        self._group = LeafGroup.of(len(self.specs) - len(links), links)
        return True

    def updates_shared_memory(self, arguments: list[Array]) -> bool:
        """Whether an array that it updates shares memory with another, which would then be read too early."""
        owners = [id(owner_of(array._data)) for array in arguments + self.captured]
        return len(set(owners)) < len(owners) and any(owners.count(owners[at]) > 1 for at in self.updated)

    def replay(self, arguments: list[Array], drawn: list[Data] | None = None) -> object:
        """Replay, with new random keys unless the trace has `drawn` them."""
        arrays = arguments + self.captured
        values = [*map(_DATA, arrays)]
        if self._key_count:
            new_keys = np.array(drawn) if drawn else keys.draw(self._key_count)
            values.append(moved_to(self.differentiable.backend, new_keys))
        entry = None
        if self._records:
            outputs, entry = self._record(arrays, values)
        else:
            outputs = self.differentiable.plan.run(values)
        if self.updated:
            write_back(values, self.updated, outputs)
        if self._description is None and outputs:  # one new array, which is the commonest case
            return self._made[0].wrap(outputs[0], entry, 0)
        results = [made.wrap(outputs[position], entry, position) for position, made in enumerate(self._made)]
        return unflatten(self._description, iter([results[at] if at >= 0 else arrays[~at] for at in self._picks]))

    def _record(self, arrays: list[Array], values: list[Data]) -> tuple[list[Data], Entry]:
        sources = [*map(_LINK, arrays)]
        if self._key_count:
            sources.append(None)
        outputs, entry = self.differentiable.record(self._label, self._attrs, values, sources, self._wanted)
        entry.group = self._group
        return outputs, entry
