"""Deferred compute: operators are noted as graph nodes, on arrays that know only their shape and dtype.

There is one way out. `materialize` runs the calls noted so far on the eager path and fills in their
arrays, so the traced function goes on eagerly and is never restarted.
"""

from __future__ import annotations

import contextlib
import functools
import math
import os
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from autodiff.core.device_arrays import COMPUTED, Backend
from autodiff.core.devices import Device, current_device, require_same_memory
from autodiff.core.dtypes import Data
from autodiff.core.errors import HybridizeError, MXNetError
from autodiff.core.modes import modes, switched
from autodiff.core.random_keys import keys
from autodiff.engine.array import LEGACY, NUMPY, Array, Dialect
from autodiff.engine.attributes import Ints
from autodiff.engine.graph import Node, Output, Source
from autodiff.engine.operator import Operator, operator
from autodiff.engine.python_state import PythonState
from autodiff.engine.signature import Attrs
from autodiff.engine.tape import Entry, Label, is_live
from autodiff.primitives import views
from autodiff.primitives.value import Spec, Value

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_RECORDED = (Entry(Label("deferred", NUMPY), {}, (), ()), 0)  # the link of a deferred array that eager would record


@operator("_alias", NUMPY, title="alias")
def _same(data: Value) -> Value:
    """The input itself; unrecorded, it is how a graph says `detach`."""
    return data


_COPIES = {NUMPY: _same, LEGACY: operator("_legacy_alias", LEGACY, title="alias")(_same.body)}


@operator("_read_window", NUMPY, title="view")
def _read_window(data: Value, offset: int, shape: Ints) -> Value:
    """A view of `data` again, after a write to their shared memory."""
    return views.reshape(views.slice_axis(views.reshape(data, [-1]), 0, offset, offset + math.prod(shape)), shape)


@operator("_write_window", NUMPY, title="view")
def _write_window(data: Value, view: Value, offset: int) -> Value:
    """`data` after a write to a view of it."""
    part = (views.reshape(view, [-1]), views.region([range(offset, offset + view.size)]))
    return views.reshape(views.place(views.reshape(data, [-1]), [part]), data.shape)


@dataclass(eq=False)
class Memory:
    """The storage that a deferred array and its views will share. Each write gives it new `contents`."""

    contents: Output
    spec: Spec
    owner: Array | None = None  # set if it is an input or a captured array
    writes: int = 0


class Deferred:
    """Stands in for the data of an array that is not computed yet."""

    __slots__ = ("array", "dtype", "memory", "offset", "output", "shape", "tracer", "writes")

    def __init__(self, tracer: Tracer, spec: Spec, output: Output, memory: Memory | None, offset: int = 0) -> None:
        self.tracer, self.output, self.offset = weakref.ref(tracer), output, offset
        self.shape, self.dtype = spec
        self.memory = memory or Memory(output, spec)
        self.writes = self.memory.writes  # how many of the memory's writes `output` reflects
        self.array: Callable[[], Array | None] = lambda: None

    def unavailable(self) -> MXNetError:
        """The error for a use outside the trace."""
        return HybridizeError(
            "this array belongs to a hybridized forward that is being traced in another thread, or that failed. "
            "Use only the arrays that the block returns."
        )


class _Step(NamedTuple):
    """A call as eager code would make it."""

    run: Callable[..., Any]
    inputs: Sequence[Deferred | None]
    outputs: Sequence[Deferred]
    modes: dict[str, bool]


class Tracer:
    """The trace of one call. With `strict`, leaving it raises instead."""

    def __init__(self, title: str, strict: bool, cache: Any = None) -> None:
        self.title, self.strict = title, strict
        self.cache = cache  # the `TraceCache` to tell when something that the trace used changes
        self.change: tuple[str, Source | None] | None = None  # the first such change made by the traced code
        self.path = ""
        self.variables: list[Node] = []
        self.externals: list[Array] = []  # the array behind each variable: inputs first, then captured ones
        self.nodes: list[Node] = []
        self.keys: list[Data] = []
        self.escape: tuple[str, Source | None] | None = None  # why and where it was materialised
        self.originals: dict[int, Array] = {}  # after that, the argument for the id of each stand-in
        self._stand_ins: list[Array] = []  # kept, so that those ids stay theirs
        self._recording = modes.recording
        self._steps: list[_Step] = []
        self._real: dict[Deferred, Array] = {}
        self._captured: dict[int, Deferred] = {}
        self._deferred: list[Deferred] = []
        self.python_state = PythonState()
        self.memories: dict[Backend | None, Device] = {}  # those that its arrays lie in, each with a device

    @property
    def backend(self) -> Backend | None:
        """Where a trace that uses one memory runs."""
        return next(iter(self.memories), None)

    def input(self, array: Array) -> Array:
        """A stand-in for an argument, so that the trace never confuses it with a captured array."""
        deferred = self._variable(array)
        stand_in = self._array(array.dialect, deferred, array._device, array._link is not None)
        stand_in._aliased = array._aliased
        if array._link is not None and not is_live(array._link):
            stand_in._link = array._link
        return stand_in

    def _variable(self, array: Array) -> Deferred:
        node, spec = Node(None, recorded=array._link is not None), Spec(array.shape, array._data.dtype)
        deferred = Deferred(self, spec, Output(node), Memory(Output(node), spec, array))
        self.variables.append(node)
        self.externals.append(array)
        self.memories.setdefault(array._device._backend, array._device)
        self._real[deferred] = array
        return deferred

    def _array(self, dialect: Dialect, deferred: Deferred, device: Device, recorded: bool) -> Array:
        array = dialect.array_type(deferred, device, _RECORDED if recorded else None)
        deferred.array = weakref.ref(array)
        self._deferred.append(deferred)
        self.memories.setdefault(device._backend, device)
        return array

    def deferred(self, array: Array) -> Deferred:
        """What the trace knows of `array`, which is captured if it is real. Its `output` is up to date."""
        data = array._data
        if type(data) in COMPUTED:
            return self._captured.get(id(array)) or self._captured.setdefault(id(array), self._variable(array))
        if not isinstance(data, Deferred) or data.tracer() is not self:
            raise data.unavailable()
        if data.writes != data.memory.writes:
            attrs = {"offset": data.offset, "shape": data.shape}
            data.output = Output(self._node(_read_window, [data.memory.contents], attrs, False))
            data.writes = data.memory.writes
        return data

    def _node(self, operator: Operator, inputs: Sequence[Output | None], attrs: Attrs, recorded: bool) -> Node:
        node = Node(operator, inputs, attrs, recorded=recorded, training=modes.training, np_shape=modes.np_shape)
        node.source, node.path = users_line(), self.path
        self.nodes.append(node)
        return node

    def _note(self, run: Callable[..., Any], inputs: Sequence[Deferred | None], outputs: Sequence[Deferred]) -> None:
        switches = {"recording": modes.recording, "training": modes.training, "np_shape": modes.np_shape}
        self._steps.append(_Step(run, inputs, outputs, switches))

    def record(self, operator: Operator, inputs: list[Any], attrs: Attrs, device: Device | None, name: Any) -> Any:
        """Note an operator call, and give deferred results."""
        arrays = [x for x in inputs if x is not None]
        device = device or (arrays[0]._device if arrays else current_device())
        for array in arrays:
            require_same_memory(device, array._device)
        recorded = modes.recording and any(x._link is not None for x in arrays)
        call = None if operator.traits.dynamic else operator.specialize_call(inputs, attrs)
        given = [None if x is None else self.deferred(x) for x in inputs]
        present = [x for x in given if x is not None]
        if call is None:
            self.materialize(f"calls {operator.title}, whose result has a shape that depends on values")
        elif recorded and not self._recording:
            self.materialize("starts recording by itself")
        elif not all(self._is_whole_external(present[at]) for at in call.updated):
            self.materialize(f"lets {operator.title} update a view or an intermediate result in place")
        if call is None or self.escape:
            return operator.execute(inputs, attrs, device)

        node = self._node(operator, [x.output if x else None for x in given], attrs, recorded)
        node.name, key = name, keys.draw(1).reshape(()) if call.random else None
        self.keys += [] if key is None else [key]
        specs = [value.spec for value in call.routine.program.outputs[: call.routine.visible]]
        if call.offset is None:
            made = [Deferred(self, spec, Output(node, position), None) for position, spec in enumerate(specs)]
        else:
            made = [Deferred(self, specs[0], Output(node), present[0].memory, present[0].offset + call.offset)]
        self._note(lambda *real: operator.execute(real, attrs, device, key), given, made)
        results = [self._array(operator.dialect, deferred, device, recorded) for deferred in made]
        if call.offset is not None:
            results[0]._aliased = arrays[0]._aliased = True
        return results if call.listed else results[0]

    def _is_whole_external(self, deferred: Deferred) -> bool:
        """Whether it is an input or a captured array of which the trace holds no view."""
        memory = deferred.memory
        return deferred in self._real and not (
            any(x.memory is memory and x is not deferred and x.array() is not None for x in self._deferred)
        )

    def constant(self, array: Array) -> Any:
        """An array made from plain data: each call gets a copy of its own."""
        with switched(np_shape=True):
            return self.record(_COPIES[array.dialect], [array], {}, None, None)

    def alias(self, array: Array, dialect: Dialect, linked: bool) -> Array:
        """Note `detach` or a change of dialect."""
        source = self.deferred(array)
        output = source.output if linked else Output(self._node(_same, [source.output], {}, False))
        deferred = Deferred(self, Spec(source.shape, source.dtype), output, source.memory, source.offset)
        self._note(functools.partial(Array._alias, dialect=dialect, linked=linked), [source], [deferred])
        alias = self._array(dialect, deferred, array._device, linked and array._link is not None)
        alias._aliased = array._aliased = True
        return alias

    def write(self, target: Array, value: Array) -> bool:
        """Note a write in place as new contents for the target's memory; False if the trace ended instead."""
        old, new = self.deferred(target), self.deferred(value)
        memory = old.memory
        if memory.owner is not None:
            self.materialize("writes to an input or a captured array")
        elif memory.contents.node.recorded:
            self.materialize("writes to a recorded array")
        if self.escape:
            return False
        recorded = modes.recording and value._link is not None
        old.output = (
            new.output if recorded or value._link is None else Output(self._node(_same, [new.output], {}, False))
        )
        if Spec(old.shape, old.dtype) == memory.spec:
            memory.contents = old.output
        else:
            memory.contents = Output(
                self._node(_write_window, [memory.contents, old.output], {"offset": old.offset}, False)
            )
        old.writes = memory.writes = memory.writes + 1
        self._note(Array._assign, [old, new], [])
        return True

    def is_view_of_external(self, array: Array) -> bool:
        """Whether `array` shares the memory of an input or a captured array without being that array."""
        deferred = self.deferred(array)
        return deferred.memory.owner is not None and deferred not in self._real

    def source_of(self, array: Array) -> Source | None:
        """The line that made `array`."""
        return self.deferred(array).output.node.source

    def let_go(self, arrays: Sequence[Array]) -> Callable[[], list[Array]]:
        """A function that gives `arrays` back, or equal ones if nothing held them in the meantime."""
        parts = [(self.deferred(x), x.dialect, x._device, x._link is not None) for x in arrays]

        def regain(deferred: Deferred, dialect: Dialect, device: Device, recorded: bool) -> Array:
            array = self._real.get(deferred, deferred.array())
            return self._array(dialect, deferred, device, recorded) if array is None else array

        return lambda: [regain(*part) for part in parts]

    def survivors(self) -> list[Array]:
        """The deferred arrays that something still holds."""
        return [array for deferred in self._deferred if (array := deferred.array()) is not None]

    def generators_moved(self) -> bool:
        """Whether one of the watched generators was used."""
        return self.python_state.generators_moved()

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        """Run one-off work, such as initialising a parameter, eagerly and outside the trace."""
        moved = self.generators_moved()
        with switched(tracer=None):
            yield
        if not moved:
            self.python_state.forgive_draws()

    def materialize(self, reason: str, source: Source | None = None) -> None:
        """End the trace because the traced function does what `reason` says."""
        source = source or users_line()
        if self.strict:
            raise HybridizeError(f"{self.explain(reason, source)} Change that line, or hybridize without strict=True.")
        self.escape = (reason, source)
        self.run_eagerly()

    def explain(self, reason: str, source: Source | None) -> str:
        """The sentence that tells the user why the trace ended."""
        return f"{self.title} cannot be compiled: its forward {reason}{f' at {source}' if source else ''}."

    def run_eagerly(self) -> None:
        """Make the noted calls for real, and turn every surviving deferred array into its result."""
        modes.tracer = None
        steps, self._steps, real, externals = self._steps, [], self._real, set(self._real)
        for run, inputs, outputs, switches in steps:
            with switched(**switches):
                made = run(*[x and real[x] for x in inputs])
            real.update(zip(outputs, made if isinstance(made, list) else [made], strict=False))
        for deferred in self._deferred:
            if (array := deferred.array()) is not None and deferred in real:
                if deferred in externals:
                    self.originals[id(array)] = real[deferred]
                    self._stand_ins.append(array)
                array._data, array._link = real[deferred]._data, real[deferred]._link
        self._deferred, self._real = [], {}


def users_line() -> Source | None:
    """The innermost line on the call stack that is outside this package."""
    frame: Any = sys._getframe(1)
    while frame is not None and (frame.f_code.co_filename.startswith(_PACKAGE) or frame.f_globals is vars(contextlib)):
        frame = frame.f_back
    return frame and Source(frame.f_code.co_filename, frame.f_lineno)


@contextlib.contextmanager
def outside_trace() -> Iterator[None]:
    """Run a block of one-off work eagerly and unrecorded, whether or not a trace is under way."""
    with modes.tracer.suspended() if modes.tracer else contextlib.nullcontext(), switched(recording=False):
        yield


@contextlib.contextmanager
def dry_run() -> Iterator[None]:
    """Work out shapes inside the block, computing nothing unless a value is read."""
    with switched(tracer=Tracer("", strict=False), recording=False, training=False):
        yield
