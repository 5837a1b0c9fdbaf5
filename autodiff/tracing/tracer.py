"""Deferred compute: operators are noted as graph nodes, on arrays that know only their shape and dtype.

There is one way out. `materialize` runs the calls noted so far on the eager path and fills in their
arrays, so the traced function goes on eagerly and is never restarted.
"""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from autodiff.core.device_arrays import HOST, Backend
from autodiff.core.devices import Device, require_same_memory
from autodiff.core.dtypes import Data
from autodiff.core.errors import HybridizeError
from autodiff.core.modes import modes, switched
from autodiff.core.random_keys import keys
from autodiff.core.sources import Source, users_line
from autodiff.engine.array import Array, Dialect, StandIn
from autodiff.engine.operator import Inputs, Operator, device_of_call
from autodiff.engine.operator_call import OperatorCall
from autodiff.engine.signature import Attrs
from autodiff.engine.tape import is_live
from autodiff.ir.value import Spec
from autodiff.tracing import transform_operators
from autodiff.tracing.call_monitor import DRAWS, CallMonitor
from autodiff.tracing.deferred import (
    IDENTITIES,
    RECORDED,
    Deferred,
    Memory,
    identity,
    next_memory,
    read_window,
    write_back,
    write_window,
)
from autodiff.tracing.graph import Node, Output
from autodiff.tracing.state import Stateful, Variable
from autodiff.tracing.state_recorder import StateRecorder
from autodiff.tracing.stores import Attribute
from autodiff.tracing.traced_tape import TracedTape
from autodiff.tracing.watchers import Dependent


class Blame(NamedTuple):
    """What some code does, as in "reads an array's value", and its line."""

    action: str
    source: Source | None


class Irregular(Exception):
    """A body that one graph cannot stand for. The message says what it does."""


class Step(NamedTuple):
    """A call as eager code would make it. One that stands for other steps has a method `run_in` instead."""

    run: Any
    inputs: Sequence[Deferred | None]
    outputs: Sequence[Deferred]
    modes: dict[str, bool]
    key: Data | None = None


@dataclass(eq=False)
class OpenMap:
    """A map whose function is running."""

    start: Node
    take_first: Step  # which gives the first example of each batch
    is_empty: bool
    outer_steps: list[Step]
    steps: list[Step]
    first_memory: int  # the serial of the first that it made
    is_left: bool = False


def current_switches() -> tuple[object, ...]:
    """The modes that a function must leave as it found them."""
    return modes.recording, modes.training, modes.np_shape, modes.np_array, modes.autocast


class GraphTracer:
    """The `Tracer` that makes a Graph of one call. With `strict`, leaving it raises instead."""

    minds_effects = True  # an export does not, since a file never has them
    is_body = False

    def __init__(self, title: str, strict: bool, dependent: Dependent | None = None) -> None:
        self.title = title
        self.strict = strict
        self.dependent = dependent
        self.path = ""
        self.variables: list[Node] = []
        self.externals: list[Array] = []  # the array behind each variable: inputs first, then captured ones
        self.specs: list[Spec] = []  # of those
        self.nodes: list[Node] = []
        self.keys: list[Data] = []
        self.derives_keys = False  # whether the number of its draws depends on values, so that no more are made now
        self.is_abandoned = False
        self.stored: dict[Attribute, Source | None] = {}  # the attributes that the traced code set, and where
        self.token = object()
        self.switches = current_switches()
        proxy = weakref.proxy(self)  # a cycle would keep the arguments and the block until the next collection
        self.recorder = StateRecorder(lambda *blame: proxy._doubt(*blame), lambda owner: proxy._depend(owner))
        self.monitor = CallMonitor(self.recorder, lambda *blame: proxy._doubt(*blame))
        self.tape = TracedTape(proxy)
        self.argument_count = 0
        self.doubted: Blame | None = None  # the first thing that the traced code did that no guard can stand for
        self.memories: dict[Backend, Device] = {}  # those that its arrays lie in, each with a device
        self.change: Blame | None = None  # the traced code's first change to something that the trace used
        self.escape: Blame | None = None  # why and where it was materialised
        self.originals: dict[int, Array] = {}  # after that, the argument for the id of each stand-in
        self._stand_ins: list[Array] = []  # kept, so that those ids stay theirs
        self._recording = modes.recording
        self._steps: list[Step] = []
        self.real: dict[Deferred, Array] = {}
        self._captured: dict[int, Deferred] = {}
        self._deferred: list[Deferred] = []
        self._externals: dict[Node, Deferred] = {}
        self._maps: list[OpenMap] = []

    @property
    def backend(self) -> Backend:
        """Where a trace that uses one memory runs."""
        return next(iter(self.memories), HOST)

    def input(self, array: Array) -> Array:
        """A stand-in for an argument, so that the trace never confuses it with a captured array."""
        deferred = self._variable(array)
        self.argument_count += 1
        stand_in = self.new_array(array.dialect, deferred, array._device, array._link is not None)
        stand_in._aliased = array._aliased
        if array._link is not None and not is_live(array._link):
            stand_in._link = array._link
        return stand_in

    def _variable(self, array: Array, spec: Spec | None = None) -> Deferred:
        node = Node(None, recorded=array._link is not None)
        spec = spec or self._spec_of(array)
        deferred = Deferred(self, spec, Output(node), Memory(Output(node), spec, array, len(self.variables)))
        self.specs.append(spec)
        self.variables.append(node)
        self.externals.append(array)
        self.memories.setdefault(array._device._backend, array._device)
        self.real[deferred] = array
        self._externals[node] = deferred
        return deferred

    def itself(self) -> GraphTracer:
        """The tracer, for whoever holds a proxy of it."""
        return self

    def external_at(self, variable: Node) -> Deferred | None:
        """The input or captured array behind one of its variables."""
        return self._externals.get(variable)

    def _spec_of(self, array: Array) -> Spec:
        return array._spec

    def capture(self, array: Array, spec: Spec | None = None) -> Deferred:
        """A variable for a real array, which has this `spec` in each call."""
        if id(array) not in self._captured:
            self._captured[id(array)] = self._variable(array, spec)
        return self._captured[id(array)]

    def new_array(self, dialect: Dialect, deferred: Deferred, device: Device, recorded: bool) -> Array:
        """A deferred array."""
        array = dialect.array_type(deferred, device, RECORDED if recorded else None)
        deferred.array = weakref.ref(array)
        self._deferred.append(deferred)
        self.memories.setdefault(device._backend, device)
        return array

    def array_of(self, deferred: Deferred, dialect: Dialect, device: Device) -> Array:
        """The array that `deferred` stands for, or another in the same memory."""
        array = self.real.get(deferred, deferred.array())
        if array is None:
            return self.new_array(dialect, deferred, device, recorded=False)
        return array if array.dialect is dialect else self.alias(array, dialect, linked=False)

    def deferred(self, array: Array) -> Deferred:
        """What the trace knows of `array`, which is captured if it is real. Its `output` is up to date."""
        data = array._data
        if not isinstance(data, Deferred):
            if isinstance(data, StandIn):
                data.compute()
            return self.refreshed(self.capture(array))
        if data.tracer() is not self:
            raise data.unavailable()
        return self.refreshed(data)

    def refreshed(self, data: Deferred) -> Deferred:
        """`data`, whose `output` reflects every write so far."""
        if data.writes != data.memory.writes:
            data.output = self.add_value(read_window, [data.memory.contents], offset=data.offset, shape=data.shape)
            data.writes = data.memory.writes
        return data

    def add_node(self, operator: Operator, inputs: Sequence[Output | None], attrs: Attrs, recorded: bool) -> Node:
        """A call in the graph, for which no eager step is noted."""
        node = Node(operator, inputs, attrs, recorded=recorded, training=modes.training, np_shape=modes.np_shape)
        node.source = users_line()
        node.path = self.path
        self.nodes.append(node)
        return node

    def add_value(self, operator: Operator, inputs: Sequence[Output], **attrs: object) -> Output:
        """The same for an unrecorded call with one result."""
        return Output(self.add_node(operator, inputs, attrs, recorded=False))

    def add_call(self, operator: Operator, arrays: Sequence[Array], attrs: Attrs, first: Sequence[Output] = ()) -> Node:
        """`add_node` for the `first` values and then these arrays, which is recorded if eager code's would be."""
        given = [self.deferred(x) for x in arrays]
        recorded = modes.recording and any(x._link is not None for x in arrays)
        return self.add_node(operator, [*first, *[self._read(x, recorded) for x in given]], attrs, recorded)

    def _read(self, deferred: Deferred, recorded: bool) -> Output:
        if not recorded:
            return deferred.output
        if not self._recording:
            self.tape.minded()
        return self.tape.source(deferred)

    def note_step(
        self, run: Any, inputs: Sequence[Deferred | None], outputs: Sequence[Deferred], key: Data | None = None
    ) -> None:
        """What eager code would do here, should the trace end."""
        switches = {"recording": modes.recording, "training": modes.training, "np_shape": modes.np_shape}
        self._steps.append(Step(run, inputs, outputs, switches, key))

    def wrap_last_step(self, wrapper: Callable[..., object]) -> None:
        """Have `wrapper(run, *inputs)` stand for the latest step."""
        last = self._steps[-1]
        self._steps[-1] = last._replace(run=functools.partial(wrapper, last.run))

    @contextlib.contextmanager
    def as_one_step(self, run: Callable[..., object], inputs: Sequence[Deferred | None] = ()) -> Iterator[None]:
        """A `with` block of our own work, all of which `run` stands for."""
        count = len(self._steps)
        with self.monitor.paused(), switched(recording=False):
            yield
        del self._steps[count:]
        self.note_step(run, inputs, [])

    def was_read_while_recording(self, deferred: Deferred) -> bool:
        """Whether some step has."""
        return any(step.modes["recording"] and deferred in step.inputs for step in self._steps)

    def position(self) -> tuple[int, int]:
        """How far it has got."""
        return len(self.nodes), len(self._steps)

    def record_since(self, position: tuple[int, int]) -> None:
        """Take the calls since then as recorded, all but `detach`."""
        for node in self.nodes[position[0] :]:
            node.recorded |= node.operator is not identity
        for step in self._steps[position[1] :]:
            step.modes["recording"] |= bool(step.outputs)

    @contextlib.contextmanager
    def mapping(self, start: Node, take_first: Step, is_empty: bool) -> Iterator[OpenMap]:
        """A `with` block for one example of a map. If it raises, it leaves no mark."""
        own = OpenMap(start, take_first, is_empty, self._steps, [], next_memory())
        node_count, key_count = len(self.nodes), len(self.keys)
        self._maps.append(own)
        self._steps = own.steps
        try:
            yield own
        except BaseException:
            if not own.is_left:
                keys.take_back(len(self.keys) - key_count)
                del self.nodes[node_count:], self.keys[key_count:]
                self.monitor.resume()
            raise
        finally:
            if not own.is_left:
                self._steps = self._maps.pop().outer_steps

    def leave_maps(self) -> None:
        """One graph cannot stand for all examples, so make the code that is running the call for the first."""
        if any(x.is_empty for x in self._maps):
            raise Irregular("maps no examples")
        while self._maps:
            own = self._maps.pop()
            own.is_left = True
            own.start.operator = transform_operators.first_examples
            self._steps = [*own.outer_steps, own.take_first, *self._steps]

    def stays_nested(self) -> bool:
        """For what only plain code may do: leave any maps, and say whether this is the body of a loop or a branch."""
        self.leave_maps()
        return self.is_body

    @property
    def is_nested(self) -> bool:
        """Whether the running code is in a map or in such a body."""
        return self.is_body or bool(self._maps)

    def record(self, operator: Operator, inputs: Inputs, attrs: Attrs, device: Device | None, name: str | None) -> Any:
        """Note an operator call, and give deferred results."""
        with self.monitor.paused():
            return self._record(operator, inputs, attrs, device, name)

    def _record(self, operator: Operator, inputs: Inputs, attrs: Attrs, device: Device | None, name: str | None) -> Any:
        arrays = [x for x in inputs if x is not None]
        device = device_of_call(arrays, device)
        for array in arrays:
            require_same_memory(device, array._device)
        if operator.traits.dynamic:
            for array in arrays:
                self.deferred(array)  # which raises if it is another trace's
            self.materialize(f"calls {operator.title}, whose result has a shape that depends on values")
            return operator.execute(inputs, attrs, device)

        call = operator.specialize_call(inputs, attrs)
        if call.updated or call.most_draws:
            self.leave_maps()
        given = [None if x is None else self.deferred(x) for x in inputs]
        present = [x for x in given if x is not None]
        recorded = modes.recording and any(x._link is not None for x in arrays)
        if self.tape.is_closed and any(self._is_captured(x.memory) for x in present):
            self.materialize("goes on with its parameters after a step that cannot be traced")
        elif not all(self._is_whole_external(present[at]) for at in call.updated):
            self.materialize(f"lets {operator.title} update a view or an intermediate result in place")
        if self.escape:
            return operator.execute(inputs, attrs, device)

        node = self.add_node(operator, [self._read(x, recorded) if x else None for x in given], attrs, recorded)
        if call.differentiable.recorded is not call.differentiable.program:
            self.tape.unrepeatable.add(node)
        node.name = name
        self.derives_keys |= bool(call.most_draws)
        key = self._draw_key() if call.random and not self.derives_keys else None
        made = self._results(call, node, present)
        self.note_step(lambda *real, key=None: operator.execute(real, attrs, device, key), given, made, key)
        results = []
        for position, deferred in enumerate(made):
            linked = recorded and any(arrays[at]._link for at in node.linked_inputs(position))
            results.append(self.new_array(operator.dialect, deferred, device, linked))
        if call.offset is not None:
            results[0]._aliased = arrays[0]._aliased = True
        return results if call.listed else results[0]

    def _is_captured(self, memory: Memory) -> bool:
        return memory.owner is not None and memory.position >= self.argument_count

    def _draw_key(self) -> Data:
        self.keys.append(keys.draw(1).reshape(()))
        return self.keys[-1]

    def _results(self, call: OperatorCall, node: Node, inputs: Sequence[Deferred]) -> list[Deferred]:
        specs = call.differentiable.result_specs
        if call.offset is None:
            return [Deferred(self, spec, Output(node, position), None) for position, spec in enumerate(specs)]
        viewed = inputs[0]
        return [Deferred(self, specs[0], Output(node), viewed.memory, viewed.offset + call.offset)]

    def _is_whole_external(self, deferred: Deferred) -> bool:
        """Whether it is an input or a captured array of which the trace holds no view."""
        views = (x for x in self._deferred if x.memory is deferred.memory and x is not deferred)
        return deferred in self.real and not deferred.memory.writes and all(view.array() is None for view in views)

    def constant(self, array: Array) -> Any:
        """An array made from plain data: each call gets a copy of its own."""
        with switched(np_shape=True):
            return self.record(IDENTITIES[array.dialect], [array], {}, None, None)

    def alias(self, array: Array, dialect: Dialect, linked: bool, apart: bool = False) -> Array:
        """Note `detach` or a change of dialect. One that is `apart` has a node of its own, even if it is linked."""
        source = self.deferred(array)
        output = (
            self._read(source, modes.recording and array._link is not None)
            if linked
            else self.add_value(identity, [source.output])
        )
        if apart:
            output = Output(self.add_node(identity, [output], {}, is_live(array._link)))
        deferred = Deferred(self, source.spec, output, source.memory, source.offset)
        self.note_step(functools.partial(Array._alias, dialect=dialect, linked=linked), [source], [deferred])
        alias = self.new_array(dialect, deferred, array._device, linked and array._link is not None)
        alias._aliased = array._aliased = array._aliased or not apart
        return alias

    def write(self, target: Array, value: Array) -> bool:
        """Note a write in place as new contents for the target's memory; False if the trace ended instead."""
        old = self.deferred(target)
        new = self.deferred(value)
        memory = old.memory
        if self._maps and (memory.owner is not None or memory.serial < self._maps[-1].first_memory):
            self.leave_maps()
        if (self.tape.is_closed and self._is_captured(memory)) or (modes.recording and self.tape.is_attached(old)):
            self.materialize("writes to a variable, or after a step that cannot be traced")
        elif memory.owner is not None:
            if (self._recording or modes.recording) and (memory.owner._link or (modes.recording and value._link)):
                self.materialize("writes to an input or a captured array, and a gradient would pass through that")
        elif memory.contents.node.recorded and not modes.recording:
            self.materialize("writes to a recorded array while recording is paused")
        if self.escape:
            return False
        recorded = modes.recording and value._link is not None
        self.overwrite(old, self._read(new, recorded), recorded)
        self.note_step(Array._assign, [old, new], [])
        return True

    def overwrite(self, old: Deferred, new: Output, recorded: bool = False) -> None:
        """Give the memory of `old` new contents."""
        memory = old.memory
        old.output = new
        if new.node.operator is None or new.node.recorded != recorded:  # a variable may be written later
            old.output = Output(self.add_node(identity, [new], {}, recorded))
        if old.spec == memory.spec:
            memory.contents = old.output
        else:
            memory.contents = self.add_value(write_window, [memory.contents, old.output], offset=old.offset)
        memory.writes += 1
        old.writes = memory.writes

    def written_variables(self) -> list[Memory]:
        """The memory of each input and captured array that was written to."""
        return [deferred.memory for deferred in self.real if deferred.memory.writes]

    def note_written_variables(self) -> None:
        """End the graph with those writes."""
        for memory in self.written_variables():
            self.add_value(write_back, [Output(self.variables[memory.position]), memory.contents])

    def watch(self, owner: Stateful | Variable) -> None:
        """Guard the Python state of an object that the traced code uses."""
        with self.monitor.paused():
            self.recorder.start_from(owner, type(owner).__name__)

    def _depend(self, owner: Stateful | Variable) -> bool:
        if isinstance(owner, Stateful) or owner._current_arrays():  # or its first values would count as a change
            owner._watchers.add(self.dependent)
        return owner._watchers.made_in is not self.token

    def _doubt(self, action: str, source: Source | None) -> None:
        if not self.minds_effects and action != DRAWS:
            return
        self.doubted = self.doubted or Blame(action, source or users_line())
        if modes.tracer is self:
            self.materialize(action, source)

    def unguarded(self) -> Blame | None:
        """What the traced code has done so far that no guard can stand for."""
        if place := self.recorder.generators.used():
            return self.doubted or Blame(DRAWS, place.source)
        return self.doubted

    def note_store(self, owner: Stateful, name: str) -> bool:
        """Note that the traced code sets an attribute. True if it was expected to."""
        attribute = Attribute(weakref.ref(owner), name)
        if owner._watchers.made_in is not self.token:
            self.stored[attribute] = users_line()
        return attribute in self.recorder.outlined

    def note_change(self, action: str, source: Source | None = None) -> None:
        """The traced code itself changes something that this trace, or an earlier one, used."""
        self.change = self.change or Blame(action, source or users_line())
        if self.dependent is not None:
            self.dependent.invalidate(action)

    def is_external(self, deferred: Deferred) -> bool:
        """Whether it is an input or a captured array, and not just a view of one."""
        return deferred in self.real

    def source_of(self, array: Array) -> Source | None:
        """The line that made `array`."""
        return self.deferred(array).output.node.source

    def let_go(self, arrays: Sequence[Array]) -> Callable[[], list[Array]]:
        """A function that gives `arrays` back, or equal ones if nothing held them in the meantime."""
        parts = [(self.deferred(x), x.dialect, x._device, x._link is not None) for x in arrays]

        def regain(deferred: Deferred, dialect: Dialect, device: Device, recorded: bool) -> Array:
            array = self.real.get(deferred, deferred.array())
            if array is not None:
                return array
            return self.new_array(dialect, deferred, device, recorded)

        return lambda: [regain(*part) for part in parts]

    def survivors(self) -> list[Array]:
        """The deferred arrays that something still holds."""
        return [array for deferred in self._deferred if (array := deferred.array()) is not None]

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        """Run one-off work, such as initialising a parameter, eagerly and outside the trace."""
        if self.derives_keys:  # whose draws come before this work's
            self.abandon()
        with self.monitor.paused(), switched(tracer=None):
            yield

    def abandon(self) -> None:
        """Go on eagerly, for a reason that the next call will not have."""
        self.leave_maps()
        self.is_abandoned = True
        self.run_eagerly()

    @property
    def has_ended(self) -> bool:
        """Whether the traced code went on eagerly."""
        return self.is_abandoned or self.escape is not None

    def materialize(self, reason: str, source: Source | None = None) -> None:
        """End the trace because the traced function does what `reason` says."""
        blame = Blame(reason, source or users_line())
        self.leave_maps()
        if self.strict:
            raise HybridizeError(f"{self.explain(blame)} Change that line, or hybridize without strict=True.")
        self.escape = blame
        self.run_eagerly()

    def explain(self, blame: Blame) -> str:
        """The sentence that tells the user why the trace ended."""
        place = f" at {blame.source}" if blame.source else ""
        return f"{self.title} cannot be compiled: its forward {blame.action}{place}."

    def run_eagerly(self) -> None:
        """Make the noted calls for real, and turn every surviving deferred array into its result."""
        self.monitor.stop()
        modes.tracer = None
        externals = set(self.real)
        steps = self._steps
        self._steps = []
        for step in steps:
            self.run_step(step)
        for deferred in self._deferred:
            array = deferred.array()
            if array is None or deferred not in self.real:
                continue
            real = self.real[deferred]
            if deferred in externals:
                self.originals[id(array)] = real
                self._stand_ins.append(array)
            array._data = real._data
            array._link = real._link
        self._deferred = []
        self.real = {}

    def run_step(self, step: Step, rekey: Callable[[Data], Data] = lambda key: key) -> None:
        """Make a noted call. In a map, `rekey` gives an example's own key."""
        inputs = [x and self.real[x] for x in step.inputs]
        with switched(**step.modes):
            if hasattr(step.run, "run_in"):
                made = step.run.run_in(self, inputs, rekey)
            else:
                made = step.run(*inputs) if step.key is None else step.run(*inputs, key=rekey(step.key))
        if made is not None:
            self.real.update(zip(step.outputs, made if isinstance(made, list) else [made], strict=False))


class _ShapeTracer(GraphTracer):
    """Its graph is never replayed, so it needs no guards."""

    def watch(self, owner: Stateful | Variable) -> None:
        pass


@contextlib.contextmanager
def outside_trace() -> Iterator[None]:
    """Run a block of one-off work eagerly and unrecorded, whether or not a trace is under way."""
    with modes.tracer.suspended() if modes.tracer else contextlib.nullcontext(), switched(recording=False):
        yield


def unwatched() -> contextlib.AbstractContextManager[None]:
    """A `with` block for our own bookkeeping, which may hash and print free sizes without fixing them."""
    tracer = modes.tracer
    return tracer.monitor.paused() if isinstance(tracer, GraphTracer) else contextlib.nullcontext()


@contextlib.contextmanager
def dry_run() -> Iterator[None]:
    """Work out shapes inside the block, computing nothing unless a value is read."""
    with switched(tracer=_ShapeTracer("", strict=False), recording=False, training=False):
        yield
