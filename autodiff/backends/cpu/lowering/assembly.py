"""The last pass on the CPU: launches get their machine code, and host steps views of the frame."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from autodiff.backends.cpu.kernels.descriptions import ProductForm
from autodiff.backends.cpu.lowering.launches import Form, Launch
from autodiff.backends.cpu.runtime import instruction_format, linker
from autodiff.backends.cpu.runtime.table import KernelCall
from autodiff.compiler.assembly import Assembler, run_on_host
from autodiff.compiler.codegen.descriptions import LoopForm
from autodiff.compiler.loop_ir import NOWHERE, Buffer, Host, Placed, Repeat
from autodiff.compiler.steps import Frame, HostCall, Operand, with_runs
from autodiff.core.dtypes import Data, DType, Shape
from autodiff.core.formulas import derived
from autodiff.primitives import Value

_WORTH_SHARING = 8e-6  # seconds for one kernel
_WORTH_WAKING = 100e-6  # seconds for all that could be shared
_UNCACHED_BYTES = 1 << 25
_SLOWEST_MEMORY = 2e9  # bytes a second, for pages that are new or are read at random


def kernel_source(form: Form) -> str:
    """The IR of a kernel. The generators, and llvmlite's IR layer with them, load only if something is compiled."""
    if isinstance(form, ProductForm):
        name = "narrow_products" if form.multiplier else "products"
    else:
        name = "loops" if isinstance(form, LoopForm) else "attention"
    generator = importlib.import_module(f"autodiff.backends.cpu.kernels.{name}")
    return str(generator.generate(form))


class CpuAssembler(Assembler):
    """Makes the calls of the replay loop."""

    def __init__(self, places: dict[Buffer, tuple[int, int]], on_failed_check: Callable[[Value, Frame], None]) -> None:
        super().__init__(places, on_failed_check)
        self._libraries: dict[Launch, linker.Library] = {}

    def assemble(self, steps: Iterable[Any]) -> list[KernelCall | HostCall]:
        """The steps, ready for a Table."""
        calls = super().assemble(steps)
        kernels = [x for x in calls if isinstance(x, KernelCall)]
        each = {id(x): derived(_shareable_seconds, x.seconds, tuple(x.grid)) for x in kernels}
        is_large = derived(_is_worth_waking, *[each[id(x)] * runs for x, runs in with_runs(calls) if id(x) in each])
        return [x._replace(shared=derived(_both, is_large, each[id(x)])) if id(x) in each else x for x in calls]

    def _constant_address(self, data: Data) -> int:
        self.constants.append(data)
        return derived(_address, data)

    def _kernel(self, launch: Launch, iterations: dict[Repeat, int]) -> KernelCall:
        if launch not in self._libraries:
            assert len(launch.streams) + len(launch.grid) <= instruction_format.MOST_ARGUMENTS
            self._libraries[launch] = linker.load(launch.form, functools.partial(kernel_source, launch.form))
        operands = [
            Operand(
                *self._locate(buffer, offset, iterations),
                steps if buffer is NOWHERE else [x * buffer.dtype.itemsize for x in steps],
                self._cursor(buffer),
            )
            for buffer, offset, steps in launch.streams
        ]
        seconds = derived(_seconds, launch.seconds, launch.work.bytes)
        return KernelCall(self._libraries[launch], launch.grid, operands, launch.arguments, seconds, launch.work)

    def _view(self, placed: Placed, iterations: dict[Repeat, int]) -> _View:
        (buffer, offset, strides), shape = placed
        dtype, constant = buffer.dtype, buffer.root.data
        slot, start = self._locate(buffer, offset, iterations)
        start -= 0 if constant is None else _address(constant)
        operand = Operand(slot, start, [stride * dtype.itemsize for stride in strides], self._cursor(buffer))
        return _View(shape, dtype, operand, constant)

    def _host_step(self, host: Host, iterations: dict[Repeat, int]) -> Callable[[Frame], None]:
        inputs, outputs = ([self._view(x, iterations) for x in group] for group in (host.inputs, host.outputs))
        return functools.partial(_run_host_step, host.value, inputs, outputs)


class _View(NamedTuple):
    """An array in a frame, or in a constant."""

    shape: Shape
    dtype: DType
    operand: Operand
    constant: Data | None

    def within(self, frame: Frame) -> Data:
        slot, start, steps, cursor = self.operand
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        start += int(frame[-1][cursor]) if cursor else 0
        return np.ndarray(self.shape, self.dtype, frame[slot] if self.constant is None else self.constant, start, steps)


def _run_host_step(value: Value, inputs: list[_View], outputs: list[_View], frame: Frame) -> None:
    run_on_host(value, [x.within(frame) for x in inputs], [x.within(frame) for x in outputs])


def _address(data: Data) -> int:
    return data.ctypes.data


def _seconds(computing: float, moved: int) -> float:
    return max(computing, moved / _SLOWEST_MEMORY if moved > _UNCACHED_BYTES else 0.0)


def _shareable_seconds(seconds: float, grid: Iterable[tuple[int, int]]) -> float:
    return seconds if seconds > _WORTH_SHARING and any(size > tile for size, tile in grid) else 0.0


def _is_worth_waking(*seconds: float) -> bool:
    return sum(seconds) > _WORTH_WAKING


def _both(is_large: bool, seconds: float) -> bool:
    return is_large and seconds > 0
