"""`OperatorCall`: an operator for given shapes, dtypes, attributes and modes, and how it runs eagerly."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from autodiff.core.device_arrays import HOST, moved_to, window
from autodiff.core.devices import Device, require_same_memory
from autodiff.core.dtypes import Data
from autodiff.core.modes import modes
from autodiff.core.random_keys import keys
from autodiff.core.storage import overwrite
from autodiff.engine.array import Array
from autodiff.engine.differentiable_program import DifferentiableProgram
from autodiff.engine.signature import Attrs
from autodiff.engine.tape import Label, Link
from autodiff.ir.program import Program
from autodiff.ir.value import Kind, Value
from autodiff.primitives.collectives import is_collective

Results: TypeAlias = Array | list[Array]

_WORTH_COMPILING = 2**15  # elements in a heavy operator's largest value
_WORTH_FUSING = 2**24  # the same for any operator, since NumPy would make each of its steps at full size
_BLAS_THREADS = 2**19  # multiplications past which OpenBLAS wakes threads, which then spin on our workers' cores


def is_worth_compiling(program: Program, heavy: bool) -> bool:
    """Whether an eager call should run as a Plan, and not in NumPy."""
    largest = max((x.size for x in [*program.inputs, *program.steps]), default=0)
    if not heavy:
        return largest >= _WORTH_FUSING
    if largest >= _WORTH_COMPILING or max(map(_multiplications, program.steps), default=0) > _BLAS_THREADS:
        return True
    return is_collective(program)  # which ranks run alike, whatever their batch sizes


def _multiplications(step: Value) -> int:
    """Exact for two matrices, and no less than any one BLAS call of a batch or a convolution."""
    if step.primitive.kind not in (Kind.CONTRACTION, Kind.CONVOLUTION):
        return 0
    return math.isqrt(step.size * step.inputs[0].size * step.inputs[1].size)


def write_back(inputs: Sequence[Data], updated: Sequence[int], outputs: list[Data]) -> None:
    """Take the last outputs off the list, and write each over the input that it updates."""
    for position in reversed(updated):
        new = outputs.pop()
        if not modes.is_recomputing:
            overwrite(inputs[position], new)


class Effects(NamedTuple):
    """What the body of a loop or a branch returns, whose effects its declaration cannot list.

    If it may draw, its `Key` is the state of the source of keys, and it says how many `draws` it made.
    """

    results: list[Value]
    updates: dict[Value, Value]  # the new value of each input that it changes in place
    draws: Value | None
    most_draws: int


@dataclass(frozen=True, slots=True)
class OperatorCall:
    """A program, and how arrays go into it and come out of it."""

    operator: Label
    attrs: Attrs
    differentiable: DifferentiableProgram
    listed: bool  # whether the results come as a list
    random: bool  # whether the program's last input is a key
    updated: tuple[int, ...]  # the input that each output past the visible ones replaces
    offset: int | None  # where in the first input the result starts, if it is a view
    most_draws: int = 0  # if any, the key is the source's state instead, and the last output counts the draws

    def viewed(self, data: Data) -> Data:
        """The piece of the first input's `data` that is the result, if that is a view."""
        assert self.offset is not None
        shape = self.differentiable.program.outputs[0].shape
        return window(data, self.offset * data.dtype.itemsize, shape, data.dtype)

    def run(self, arrays: Sequence[Array], device: Device, key: Data | None = None) -> Results:
        """Run now on real arrays, and record the call if one of them is on the tape."""
        values: list[Data] = []
        sources: list[Link | None] = []
        for array in arrays:
            if array._device is not device:
                require_same_memory(device, array._device)
            values.append(array._data)
            sources.append(array._link)
        if self.random:
            if self.most_draws:
                key = np.array(keys.reserve(self.most_draws), np.uint64)
            elif key is None:
                key = keys.draw(1).reshape(())
            values.append(moved_to(device._backend, key))
            sources.append(None)
        differentiable = self.differentiable
        if device._backend is not HOST:
            differentiable = differentiable.on(device._backend)
        make = self.operator.dialect.array_type
        recorded = modes.recording and any(sources)

        if self.offset is not None:
            view = make(self.viewed(values[0]), device)
            if recorded:
                view._link = (differentiable.entry(self.operator, self.attrs, [*values, view._data], sources), 0)
            view._aliased = arrays[0]._aliased = True
            return view

        entry = None
        if recorded:
            outputs, entry = differentiable.record(self.operator, self.attrs, values, sources)
        else:
            outputs = differentiable.run(values)
        if self.most_draws and key is not None:
            keys.settle(int(key), self.most_draws, int(moved_to(HOST, outputs.pop())))
        if self.updated:
            write_back(values, self.updated, outputs)
        if self.listed:
            return [make(data, device, (entry, index) if entry else None) for index, data in enumerate(outputs)]
        return make(outputs[0], device, (entry, 0) if entry else None)
