"""The simplest back end: memory that the engine cannot read, and Plans that are the reference interpreter.

It compiles nothing and gains nothing. It shows, in the default tests, that the engine needs only `DeviceBackend`.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from autodiff.compiler.plan import FIRST_ARRAY, KEPT, FreshArenas, InPlace, Plan
from autodiff.compiler.steps import Frame
from autodiff.core.bindings import Binding
from autodiff.core.device_arrays import HOST, DeviceArray, moved_to
from autodiff.core.dtypes import UINT8, Data, DType, Scalar, Shape
from autodiff.core.errors import UnsupportedError
from autodiff.ir.interpreter import Interpreter
from autodiff.ir.program import Program
from autodiff.ir.sources import placeholder
from autodiff.ir.value import Value


class _Table(NamedTuple):
    """One function of a frame, which may hold formulas."""

    run: Callable[[Frame], None]
    steps: Sequence[object] = ()
    formulas: Sequence[object] = ()
    refilled_bytes: int = 0

    def refilled(self, values: Sequence[object], binding: Binding) -> _Table:
        return _Table(binding(self.run))


def _interpreted(program: Program, targets: Callable[[Frame], Sequence[DeviceArray]]) -> Any:
    """A table that runs a program on the first arrays of a frame, and writes its outputs to the `targets`."""
    return _Table(functools.partial(_interpret, Interpreter(program), len(program.inputs), targets))


def _interpret(interpreter: Interpreter, count: int, targets: Callable[[Frame], Any], frame: Frame) -> None:
    results = interpreter([x and moved_to(HOST, x) for x in frame[FIRST_ARRAY : FIRST_ARRAY + count]])
    for target, result in zip(targets(frame), results, strict=False):
        target[...] = result


def _arrays_from(first: int) -> Callable[[Frame], Frame]:
    return lambda frame: frame[FIRST_ARRAY + first :]


def _pending(updated: Sequence[int], frame: Frame) -> list[DeviceArray]:
    """Where the new values of some inputs wait between two tables."""
    olds = [frame[FIRST_ARRAY + position] for position in updated]
    starts = itertools.accumulate([x.nbytes for x in olds], initial=0)
    return [frame[KEPT].window(start, x.shape, x.dtype) for x, start in zip(olds, starts, strict=False)]


def _commit(updated: Sequence[int], frame: Frame) -> None:
    for position, new in zip(updated, _pending(updated, frame), strict=True):
        frame[FIRST_ARRAY + position][...] = new


class InterpreterBackend:
    """A `DeviceBackend` in the host's memory."""

    def empty(self, shape: Shape, dtype: DType) -> DeviceArray:
        """New data."""
        memory = np.empty(shape, dtype)
        return DeviceArray(self, memory.ctypes.data, shape, dtype, memory)

    def arena(self, size: int) -> DeviceArray:
        """New bytes."""
        return self.empty((size,), UINT8)

    def arena_pool(self, size: int, scratch: bool) -> FreshArenas:
        """What lends arenas of `size` bytes."""
        return FreshArenas(self, size)

    def copy(self, target: DeviceArray, source: Data | DeviceArray) -> None:
        """Overwrite `target` with as many contiguous bytes from any device."""
        values = moved_to(HOST, source)
        assert values.nbytes == target.nbytes
        ctypes.memmove(target.address, values.ctypes.data, target.nbytes)

    def fill(self, target: DeviceArray, number: Scalar) -> None:
        """Set every element."""
        self.copy(target, np.full(target.shape, number, target.dtype))

    def download(self, source: DeviceArray) -> Data:
        """A copy on the host."""
        copy = np.empty(source.shape, source.dtype)
        ctypes.memmove(copy.ctypes.data, source.address, copy.nbytes)
        return copy

    def synchronize(self) -> None:
        """Return at once: nothing is queued."""

    def to_dlpack(self, data: DeviceArray, **options: object) -> NoReturn:
        """Refuse: no other library knows this memory."""
        raise UnsupportedError("the interpreter's arrays cannot be shared. Copy them to the CPU first.")

    def compile(
        self,
        program: Program,
        seeds: Sequence[Value] = (),
        grads: Mapping[int, Value] | None = None,
        steady: Collection[int] = (),
    ) -> Plan:
        """A Plan whose backward half computes again, from the inputs, whatever may run twice."""
        grads = grads or {}
        count = len(program.inputs)
        kept = program.unrepeatable_results()
        # An output that is not kept gets a placeholder that nothing reads.
        outputs = [x if x in kept else placeholder(*x.spec) for x in program.outputs]
        pullback = Program([*program.inputs, *outputs, *seeds], grads.values())
        edge = len(pullback.inputs)
        plan = Plan(_interpreted(program, _arrays_from(count)), _interpreted(pullback, _arrays_from(edge)), self)
        plan.outputs = [x.spec for x in program.outputs]
        plan.gradients = {position: x.spec for position, x in grads.items()}
        plan.reads = [position for position, is_read in enumerate(pullback.used_inputs()[:count]) if is_read]
        return plan

    def compile_update(self, program: Program) -> Plan:
        """The Plan that writes each output of `program` over the input in the same position."""
        table = _interpreted(program, _arrays_from(0))
        return Plan(table, table, self)

    def compile_in_place(self, program: Program, in_place: InPlace, steady: Collection[int]) -> Plan:
        """The Plan whose second table writes the last outputs of `program` over inputs."""
        updated = in_place.updated
        results = _arrays_from(len(program.inputs))
        forward = _interpreted(program, lambda frame: [*results(frame), *_pending(updated, frame)])
        commit: Any = _Table(functools.partial(_commit, updated))
        count = len(program.outputs) - len(updated)
        waiting = sum(x.size * x.dtype.itemsize for x in program.outputs[count:])
        return Plan(forward, commit, self, saved_size=waiting + 1, outputs=[x.spec for x in program.outputs[:count]])

    def __str__(self) -> str:
        return "the interpreter"
