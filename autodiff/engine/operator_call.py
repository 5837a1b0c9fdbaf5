"""`OperatorCall`: an operator for given shapes, dtypes, attributes and modes, and how it runs eagerly."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from autodiff.core.device_arrays import HOST, moved_to, window
from autodiff.core.devices import Device, require_same_memory
from autodiff.core.dtypes import Data, is_float
from autodiff.core.lazy import cached_property
from autodiff.core.modes import modes, quiet
from autodiff.core.random_keys import keys
from autodiff.core.storage import overwrite, owner_of
from autodiff.engine.array import Array, data_of
from autodiff.engine.borrowed_calls import Borrower
from autodiff.engine.differentiable_program import DifferentiableProgram
from autodiff.engine.lazy_copies import LazyCopy, borrowing, copy_of
from autodiff.engine.lost_writes import origin_for
from autodiff.engine.numpy_code import Code, as_code, is_writable_as_code, key_of
from autodiff.engine.ready_steps import reads_nothing, runs_in_numpy
from autodiff.engine.signature import Attrs
from autodiff.engine.slice_entries import SliceEntry
from autodiff.engine.tape import Entry, Label, Link
from autodiff.ir.program import Program
from autodiff.ir.value import Kind, Value
from autodiff.primitives.collectives import is_collective
from autodiff.primitives.views import RESHAPE, SLICE, TRANSPOSE

Results: TypeAlias = Array | list[Array]

_WORTH_COMPILING = 2**15  # elements in a heavy operator's largest value
WORTH_FUSING = 2**24  # the same for any operator, since NumPy would make each of its steps at full size
_LINK = attrgetter("_link")
_BLAS_THREADS = 2**19  # multiplications past which OpenBLAS wakes threads, which then spin on our workers' cores


def is_worth_compiling(program: Program, heavy: bool) -> bool:
    """Whether an eager call should run as a Plan, and not in NumPy."""
    largest = max((x.size for x in [*program.inputs, *program.steps]), default=0)
    if not heavy:
        return largest >= WORTH_FUSING
    if largest >= _WORTH_COMPILING or max(map(_multiplications, program.steps), default=0) > _BLAS_THREADS:
        return True
    return is_collective(program)  # which ranks run alike, whatever their batch sizes


def _multiplications(step: Value) -> int:
    """Exact for two matrices, and no less than any one BLAS call of a batch or a convolution."""
    if step.primitive.kind not in (Kind.CONTRACTION, Kind.CONVOLUTION):
        return 0
    return math.isqrt(step.size * step.inputs[0].size * step.inputs[1].size)


def only_rearranges(program: Program) -> bool:
    """Whether NumPy gives each output as a view of the one input, or else by a reshape of such a view."""
    return len(program.inputs) == 1 and all(step.primitive in (RESHAPE, TRANSPOSE, SLICE) for step in program.steps)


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


@dataclass(frozen=True)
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
    rearranges: bool = False  # whether the results are copies of views of the one input

    def viewed(self, data: Data) -> Data:
        """The piece of the first input's `data` that is the result, if that is a view."""
        assert self.offset is not None
        shape = self.differentiable.program.outputs[0].shape
        return window(data, self.offset * data.dtype.itemsize, shape, data.dtype)

    def run(self, arrays: Sequence[Array], device: Device, key: Data | None = None) -> Results:
        """Run now on real arrays, and record the call if one of them is on the tape."""
        is_lazy = False
        sources: list[Link | None] = []
        for array in arrays:
            if array._device is not device:
                require_same_memory(device, array._device)
            is_lazy = is_lazy or type(array._held) is LazyCopy
            sources.append(array._link)
        recorded = modes.recording and any(sources)
        if self.rearranges and self.offset is None and device._backend is HOST:
            if is_lazy:
                return borrowing([arrays[0]._held], functools.partial(self._rearranged, arrays, device=device))
            return self._rearranged(arrays, data_of(arrays), device)
        if is_lazy and self._borrower:
            run = functools.partial(
                self._borrower.run, self.operator, self.attrs, sources=sources if recorded else None
            )
            return self._wrapped(*borrowing(self._borrower.held_by(arrays, recorded), run), device)

        values = data_of(arrays)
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

        if self.offset is not None:
            view = self.operator.dialect.array_type(self.viewed(values[0]), device)
            if recorded:
                view._link = (self._entry_of_views(differentiable, sources), 0)
            arrays[0]._share_with(view)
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
        results = self._wrapped(outputs, entry, device)
        if self.rearranges:
            for result in results if isinstance(results, list) else [results]:
                result._origin = origin_for(arrays[0], values[0])
        return results

    def _wrapped(self, outputs: Sequence[Data], entry: Entry | None, device: Device) -> Results:
        make = self.operator.dialect.array_type
        if self.listed:
            return [make(data, device, (entry, index) if entry else None) for index, data in enumerate(outputs)]
        return make(outputs[0], device, (entry, 0) if entry else None)

    @cached_property
    def _is_pure(self) -> bool:
        """Whether it only computes new arrays, and may be run again."""
        has_effects = self.random or self.updated or self.differentiable.recorded is not self.differentiable.program
        is_users = any(step.primitive.kind is Kind.HOST for step in self.differentiable.program.steps)
        return not (has_effects or is_users or self.differentiable.losses) and self.offset is None

    @cached_property
    def _borrower(self) -> Borrower | None:
        return Borrower(self.differentiable) if self._is_pure else None

    @cached_property
    def short_path(self) -> Callable[[Sequence[Array], list[Data]], Results]:
        """`run` for a call that is made again, given the arrays and the NumPy data that they hold."""
        differentiable = self.differentiable
        program = differentiable.program
        if self.rearranges and self.offset is None:
            return self._rearranged
        if not (self._is_pure and runs_in_numpy(differentiable) and is_writable_as_code(program)):
            return lambda arrays, _: self.run(arrays, arrays[0]._device)
        code = as_code(program, program.inputs, differentiable._borrowed)
        make, operator, attrs, listed = self.operator.dialect.array_type, self.operator, self.attrs, self.listed
        saves_all = not differentiable._large

        def run(arrays: Sequence[Array], values: list[Data]) -> Results:
            outputs = quiet().run(code, *values)
            entry = None
            if modes.recording and any(sources := [*map(_LINK, arrays)]):
                values += outputs
                if self._saves_nothing:
                    entry = Entry(operator, attrs, sources, (), differentiable)
                elif saves_all:
                    entry = Entry(operator, attrs, sources, values, differentiable)
                else:
                    entry = differentiable.entry(operator, attrs, values, sources)
            if listed:
                return self._wrapped(outputs, entry, arrays[0]._device)
            return make(outputs[0], arrays[0]._device, (entry, 0) if entry else None)

        return run

    @cached_property
    def _saves_nothing(self) -> bool:
        return reads_nothing(self.differentiable)

    @cached_property
    def _views(self) -> Code:
        program = self.differentiable.program
        if is_writable_as_code(program):
            return as_code(program, program.inputs)
        return lambda data: tuple(self.differentiable.evaluate([data]))

    def _rearranged(self, arrays: Sequence[Array], values: list[Data], device: Device | None = None) -> Results:
        """The results of a call that `rearranges` data on the host, which may be the view of a lazy copy."""
        (array,), (data,) = arrays, values
        entry = None
        if array._link is not None and modes.recording:
            entry = self._entry_of_views(self.differentiable, (array._link,))
        origin = origin_for(array, data)
        make, device = self.operator.dialect.array_type, device or array._device
        views = self._views(data)
        if not self.listed:
            (view,) = views
            # NumPy has made the copy already if it had to reshape a view whose strides did not allow it.
            is_copy = not data.flags.c_contiguous and view.flags.c_contiguous and owner_of(view) is not owner_of(data)
            result = make(view if is_copy else copy_of(view, array), device, (entry, 0) if entry else None)
            result._origin = origin
            return result
        results = [make(copy_of(x, array), device, (entry, at) if entry else None) for at, x in enumerate(views)]
        for result in results:
            result._origin = origin
        return results

    @cached_property
    def _slice_key(self) -> tuple[Any, ...] | None:
        """The key of its one result, if that is a slice of floats in some shape."""
        program = self.differentiable.program
        primitives = [step.primitive for step in program.steps]
        is_slice = primitives[:1] == [SLICE] and set(primitives[1:]) <= {RESHAPE} and len(program.outputs) == 1
        return key_of(program.steps[0].params["spans"]) if is_slice and is_float(program.inputs[0].dtype) else None

    def _entry_of_views(self, differentiable: DifferentiableProgram, sources: Sequence[Link | None]) -> Entry:
        """The tape entry of a call whose gradient reads no values."""
        if self._slice_key is None or differentiable.backend is not HOST:
            return Entry(self.operator, self.attrs, sources, (), differentiable)
        entry = SliceEntry(self.operator, sources, *differentiable.program.inputs[0].spec, self._slice_key)
        entry.attrs = self.attrs
        entry.differentiable = differentiable
        return entry
