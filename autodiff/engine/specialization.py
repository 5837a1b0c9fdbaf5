"""`Specialization`: an operator for given shapes, dtypes, attributes and modes, and its eager call."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from autodiff.core.device_arrays import moved_to, window
from autodiff.core.devices import Device, require_same_memory
from autodiff.core.dtypes import Data
from autodiff.core.modes import modes
from autodiff.core.random_keys import keys
from autodiff.core.storage import note_write
from autodiff.engine.array import Array
from autodiff.engine.routine import Routine
from autodiff.engine.signature import Attrs
from autodiff.engine.tape import Entry, Label, Link
from autodiff.primitives.collectives import is_collective
from autodiff.primitives.program import Program
from autodiff.primitives.value import Kind

_WORTH_COMPILING = 2**15  # elements in a heavy operator's largest value
_WORTH_FUSING = 2**24  # the same for any operator, since NumPy would make each of its steps at full size
_BLAS_THREADS = 2**19  # multiplications past which OpenBLAS wakes threads, which then spin on our workers' cores


def is_worth_compiling(program: Program, heavy: bool) -> bool:
    """Whether an eager call should run as a Plan, and not in NumPy."""
    largest = max((x.size for x in [*program.inputs, *program.steps]), default=0)
    if not heavy:
        return largest >= _WORTH_FUSING
    products = [x for x in program.steps if x.primitive.kind in (Kind.CONTRACTION, Kind.CONVOLUTION)]
    # Exact for two matrices, and no less than any one BLAS call of a batch or a convolution.
    multiplications = max((math.isqrt(x.size * x.inputs[0].size * x.inputs[1].size) for x in products), default=0)
    # Ranks run a collective alike, whatever their batch sizes.
    return largest >= _WORTH_COMPILING or multiplications > _BLAS_THREADS or is_collective(program)


def before_update(inputs: Sequence[Data], updated: Sequence[int]) -> list[Data]:
    """The inputs for a tape entry to save: a gradient may need those that are about to be overwritten."""
    saved = list(inputs)
    for position in updated:
        saved[position] = saved[position].copy()
    return saved


def write_back(inputs: Sequence[Data], updated: Sequence[int], outputs: list[Data]) -> None:
    """Take the last outputs off the list, and write each over the input that it updates."""
    for position in reversed(updated):
        note_write(inputs[position])
        inputs[position][...] = outputs.pop()


@dataclass(frozen=True, slots=True)
class Specialization:
    """A routine, and how arrays go into it and come out of it."""

    operator: Label
    attrs: Attrs
    routine: Routine
    listed: bool  # whether the results come as a list
    random: bool  # whether the routine's last input is a key
    updated: tuple[int, ...]  # the input that each output past the visible ones replaces
    offset: int | None  # where in the first input the result starts, if it is a view

    def viewed(self, data: Data) -> Any:
        """The piece of the first input's `data` that is the result, if that is a view."""
        assert self.offset is not None
        return window(data, self.offset * data.dtype.itemsize, self.routine.program.outputs[0].shape, data.dtype)

    def run(self, arrays: Sequence[Array], device: Device, key: Data | None = None) -> Any:
        """Run now on real arrays, and record the call if one of them is on the tape."""
        values: list[Data] = []
        sources: list[Link | None] = []
        for array in arrays:
            if array._device is not device:
                require_same_memory(device, array._device)
            values.append(array._data)
            sources.append(array._link)
        if self.random:
            values.append(moved_to(device._backend, keys.draw(1).reshape(()) if key is None else key))
            sources.append(None)
        routine, make, recorded = self.routine, self.operator.dialect.array_type, modes.recording and any(sources)
        if device._backend is not None:
            routine = routine.on(device._backend)
        entry: Entry | None = None
        if self.offset is not None:
            data = self.viewed(values[0])
            entry = routine.entry(self.operator, self.attrs, [*values, data], sources) if recorded else None
            view = make(data, device, (entry, 0) if entry else None)
            view._aliased = arrays[0]._aliased = True
            return view
        if recorded:
            read = before_update(values, self.updated) if self.updated else values
            outputs, entry = routine.record(self.operator, self.attrs, read, sources)
        else:
            outputs = routine.run(values)
        if self.updated:
            write_back(values, self.updated, outputs)
        if self.listed:
            return [make(data, device, (entry, index) if entry else None) for index, data in enumerate(outputs)]
        return make(outputs[0], device, (entry, 0) if entry else None)
