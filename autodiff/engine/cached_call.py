"""`CachedCall`: one traced call of a function, compiled, and replayed on other arrays of the same kind."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autodiff.compiler import Plan
from autodiff.core.device_arrays import moved_to
from autodiff.core.devices import Device
from autodiff.core.dtypes import Data
from autodiff.core.random_keys import keys
from autodiff.core.storage import owner_of
from autodiff.engine.array import Array, default_dialect
from autodiff.engine.graph import Graph, Output
from autodiff.engine.joint_entry import JointEntry
from autodiff.engine.nesting import unflatten
from autodiff.engine.routine import CompiledRoutine
from autodiff.engine.specialization import before_update, write_back
from autodiff.engine.tape import Label, LeafGroup
from autodiff.engine.tracer import Tracer
from autodiff.primitives.value import Spec

_DATA, _LINK = operator.attrgetter("_data"), operator.attrgetter("_link")


class _Made(NamedTuple):
    """How to wrap one output of the routine."""

    kind: type[Array]
    device: Device
    recorded: bool


class CachedCall:
    """The graph of a finished trace, whose function returned `results` inside `description`.

    Its variables are the `argument_count` array arguments, then the `captured` arrays.
    """

    def __init__(self, tracer: Tracer, argument_count: int, description: Any, results: Sequence[Array]) -> None:
        outputs: list[Output] = []
        self._made: list[_Made] = []
        picks: dict[int, int] = {}  # a position in the results, or ~position in the variables
        for array in results:
            deferred = tracer.deferred(array)
            if deferred.memory.owner is not None:
                picks[id(array)] = ~tracer.variables.index(deferred.output.node)
            elif picks.setdefault(id(array), len(outputs)) == len(outputs):
                outputs.append(deferred.output)
                self._made.append(_Made(type(array), array._device, array._link is not None))
        self._picks = [picks[id(array)] for array in results]
        self._description = description
        self.graph = Graph(outputs, tracer.variables, tracer.nodes)
        self.specs = [Spec(array.shape, array._data.dtype) for array in tracer.externals]
        self.captured = tracer.externals[argument_count:]
        self._untracked = [array._link is None for array in self.captured]
        self._group: LeafGroup | None = None  # `fits` keeps it true
        self._label = Label("CachedOp", results[0].dialect if results else default_dialect(), tracer.title)
        self._attrs: dict[str, Any] = {"graph": self.graph}
        self._records = any(made.recorded for made in self._made)
        program, self._keys, self.updated, reach = self.graph.lower(self.specs)
        steady = () if self.updated else tuple(range(argument_count, len(self.specs)))
        self._wanted = tuple(array._link is not None for array in tracer.externals) + (False,) * bool(self._keys)
        self.routine = CompiledRoutine(program, len(self._made), reach, tracer.backend, steady)
        if sum(made.recorded for made in self._made) > 1:
            hidden = [(0, -1)] * (len(self.routine.recorded.outputs) - len(self._made))  # anything may lie behind them
            self.routine.entry_type, self._attrs["lineage"] = JointEntry, self.graph.lineage() + hidden

    def current_plan(self) -> Plan:
        """The Plan that the next replay runs, compiled now if need be."""
        routine = self.routine
        return routine.training_plan(self._wanted, routine._usual) if self._records else routine.plan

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

    def replay(self, arguments: list[Array], drawn: list[Data] | None = None) -> Any:
        """Replay, with new random keys unless the trace has `drawn` them."""
        arrays = arguments + self.captured
        values = [*map(_DATA, arrays)]
        if self._keys:
            values.append(moved_to(self.routine.backend, np.array(drawn) if drawn else keys.draw(self._keys)))
        if self._records:
            sources = [*map(_LINK, arrays), None] if self._keys else [*map(_LINK, arrays)]
            read = before_update(values, self.updated) if self.updated else values
            outputs, entry = self.routine.record(self._label, self._attrs, read, sources, self._wanted)
            entry.group = self._group
        else:
            outputs, entry = self.routine.plan.run(values), None
        if self.updated:
            write_back(values, self.updated, outputs)
        if self._description is None and outputs:
            kind, device, _ = self._made[0]
            return kind(outputs[0], device, (entry, 0) if entry else None)
        results = [
            kind(outputs[position], device, (entry, position) if entry and recorded else None)
            for position, (kind, device, recorded) in enumerate(self._made)
        ]
        return unflatten(self._description, iter([results[at] if at >= 0 else arrays[~at] for at in self._picks]))
