"""The last pass on the CPU: launches get their machine code, and host steps views of the frame."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from autodiff.backends.cpu.kernels.descriptions import ProductForm
from autodiff.backends.cpu.lowering.launches import Launch
from autodiff.backends.cpu.runtime import instruction_format, linker
from autodiff.backends.cpu.runtime.table import KernelCall
from autodiff.compiler.assembly import Assembler, run_on_host
from autodiff.compiler.codegen.descriptions import LoopForm
from autodiff.compiler.loop_ir import NOWHERE, Buffer, Host, Placed, Repeat
from autodiff.compiler.steps import Frame, HostCall, Operand
from autodiff.core.dtypes import Data
from autodiff.primitives import Value

_WORTH_SHARING = 8e-6  # seconds for one kernel
_WORTH_WAKING = 100e-6  # seconds for all that could be shared
_UNCACHED_BYTES = 1 << 25
_SLOWEST_MEMORY = 2e9  # bytes a second, for pages that are new or are read at random


def kernel_source(form: LoopForm | ProductForm) -> str:
    """The IR of a kernel. The generators, and llvmlite's IR layer with them, load only if something is compiled."""
    name = "loops" if isinstance(form, LoopForm) else "products"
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
        shareable = [
            isinstance(x, KernelCall) and x.seconds > _WORTH_SHARING and any(s > t for s, t in x.grid) for x in calls
        ]
        large = sum(x.seconds for x, flag in zip(calls, shareable, strict=True) if flag) > _WORTH_WAKING
        return [x._replace(shared=True) if large and flag else x for x, flag in zip(calls, shareable, strict=True)]

    def _constant_address(self, data: Data) -> int:
        self.constants.append(data)
        return data.ctypes.data

    def _kernel(self, launch: Launch, iterations: dict[Repeat, int]) -> KernelCall:
        if launch not in self._libraries:
            assert len(launch.streams) + len(launch.grid) <= instruction_format.MOST_ARGUMENTS
            self._libraries[launch] = linker.load(launch.form, functools.partial(kernel_source, launch.form))
        operands = [
            Operand(
                *self._locate(buffer, offset, iterations),
                steps if buffer is NOWHERE else [x * buffer.dtype.itemsize for x in steps],
            )
            for buffer, offset, steps in launch.streams
        ]
        moved = launch.work.bytes
        seconds = max(launch.seconds, moved / _SLOWEST_MEMORY if moved > _UNCACHED_BYTES else 0)
        return KernelCall(self._libraries[launch], launch.grid, operands, launch.arguments, seconds, launch.work)

    def _viewer(self, placed: Placed, iterations: dict[Repeat, int]) -> Callable[[Frame], Data]:
        """A function that finds an array in a frame."""
        (buffer, offset, strides), shape = placed
        dtype, constant = buffer.dtype, buffer.root.data
        slot, start = self._locate(buffer, offset, iterations)
        if 0 in shape:
            return lambda frame: np.empty(shape, dtype)
        start -= 0 if constant is None else constant.ctypes.data
        steps = [stride * dtype.itemsize for stride in strides]
        return lambda frame: np.ndarray(shape, dtype, frame[slot] if constant is None else constant, start, steps)

    def _host_step(self, host: Host, iterations: dict[Repeat, int]) -> Callable[[Frame], None]:
        inputs, outputs = ([self._viewer(x, iterations) for x in group] for group in (host.inputs, host.outputs))
        value = host.value
        return lambda frame: run_on_host(value, [view(frame) for view in inputs], [view(frame) for view in outputs])
