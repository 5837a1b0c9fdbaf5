"""The simplest back end: memory that the engine cannot read, and Plans that are the reference interpreter.

It compiles nothing and gains nothing. It shows, in the default tests, that the engine needs only `DeviceBackend`.
"""

from __future__ import annotations

import ctypes
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from autodiff.compiler.plan import FIRST_ARRAY, FreshArenas, Plan
from autodiff.compiler.steps import Frame
from autodiff.core.device_arrays import HOST, DeviceArray, moved_to
from autodiff.core.dtypes import UINT8, Data, DType, Scalar, Shape
from autodiff.core.errors import UnsupportedError
from autodiff.ir.interpreter import Interpreter
from autodiff.ir.program import Program
from autodiff.ir.sources import placeholder
from autodiff.ir.value import Value


@dataclass
class _Interpreted:
    """Runs a program on the first arrays of a frame, and writes its outputs to those from `first_output` on."""

    interpreter: Interpreter
    inputs: int
    first_output: int
    steps: Sequence[object] = ()

    def run(self, frame: Frame) -> None:
        arrays = frame[FIRST_ARRAY:]
        results = self.interpreter([x and moved_to(HOST, x) for x in arrays[: self.inputs]])
        for target, result in zip(arrays[self.first_output :], results, strict=False):
            target[...] = result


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
        forward = _Interpreted(Interpreter(program), count, count)
        plan = Plan(forward, _Interpreted(Interpreter(pullback), edge, edge), self)
        plan.outputs = [x.spec for x in program.outputs]
        plan.gradients = {position: x.spec for position, x in grads.items()}
        plan.reads = [position for position, is_read in enumerate(pullback.used_inputs()[:count]) if is_read]
        return plan

    def compile_update(self, program: Program) -> Plan:
        """The Plan that writes each output of `program` over the input in the same position."""
        table = _Interpreted(Interpreter(program), len(program.inputs), 0)
        return Plan(table, table, self)

    def __str__(self) -> str:
        return "the interpreter"
