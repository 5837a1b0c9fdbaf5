"""The last pass: launches get their machine code and their addresses, and loops are written out step by step."""

from __future__ import annotations

import abc
import functools
import importlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from autodiff.compiler.launches import Launch, Work
from autodiff.compiler.statements import NOWHERE, Buffer, Host, Placed, Repeat, Slab
from autodiff.core.dtypes import Data
from autodiff.core.errors import MXNetError
from autodiff.core.modes import quiet, switched
from autodiff.kernels.forms import LoopForm, ProductForm
from autodiff.primitives import Kind, Value
from autodiff.runtime import layout, linker
from autodiff.runtime.table import Frame, HostCall, KernelCall, Operand

_WORTH_SHARING = 8e-6  # seconds for one kernel
_WORTH_WAKING = 100e-6  # seconds for all that could be shared
_UNCACHED_BYTES = 1 << 25
_SLOWEST_MEMORY = 2e9  # bytes a second, for pages that are new or are read at random


def kernel_source(form: LoopForm | ProductForm) -> str:
    """The IR of a kernel. The generators, and llvmlite's IR layer with them, load only if something is compiled."""
    generator = importlib.import_module(f"autodiff.kernels.{'loops' if isinstance(form, LoopForm) else 'products'}")
    return str(generator.generate(form))


class Assembler(abc.ABC):
    """Resolves buffers: `places` has a slot and a byte offset for each scratch one.

    `on_failed_check(check, frame)` raises the error that eager code would have.
    """

    def __init__(self, places: dict[Buffer, tuple[int, int]], on_failed_check: Callable[[Value, Frame], None]) -> None:
        self._places, self._on_failed_check = places, on_failed_check
        self.constants: list[Any] = []  # whoever keeps the steps must keep these

    def assemble(self, steps: Iterable[Any]) -> list[Any]:
        """The steps, ready for a table."""
        return list(self._unrolled(steps, {}))

    def _unrolled(self, steps: Iterable[Any], iterations: dict[Repeat, int]) -> Iterator[Any]:
        for step in steps:
            if isinstance(step, Repeat):
                for iteration in range(step.count):
                    yield from self._unrolled(step.body, iterations | {step: iteration})
            elif isinstance(step, HostCall):
                yield step
            else:
                yield self._host(step, iterations) if isinstance(step, Host) else self._kernel(step, iterations)

    def _locate(self, buffer: Buffer, offset: int, iterations: dict[Repeat, int]) -> tuple[int, int]:
        """A slot, and a byte offset in it."""
        while isinstance(buffer, Slab):
            offset += buffer.start(iterations[buffer.repeat])
            buffer = buffer.parent
        if buffer is NOWHERE:
            return layout.NO_SLOT, offset
        if buffer.data is not None and buffer not in self._places:
            self._places[buffer] = (layout.NO_SLOT, self._constant_address(buffer.data))
        slot, start = self._places[buffer] if buffer.slot is None else (buffer.slot, 0)
        return slot, start + offset * buffer.dtype.itemsize

    @abc.abstractmethod
    def _constant_address(self, data: Data) -> int:
        """Where kernels find `data`, whose memory is added to `constants`."""

    @abc.abstractmethod
    def _kernel(self, launch: Any, iterations: dict[Repeat, int]) -> Any:
        """The call that runs a launch."""

    @abc.abstractmethod
    def _host_step(self, host: Host, iterations: dict[Repeat, int]) -> Callable[[Frame], None]:
        """A function that runs a primitive in NumPy, on arrays in a frame."""

    def _host(self, host: Host, iterations: dict[Repeat, int]) -> HostCall:
        value = host.value
        if value.primitive.kind is Kind.CHECK:
            flag = Operand(*self._locate(*host.inputs[0].access[:2], iterations))
            return HostCall(functools.partial(self._on_failed_check, value), flag, Work("check", 0, 0, [value.origin]))
        work = Work(f"host step {value.primitive.name}", 0, 0, [value.origin])
        return HostCall(self._host_step(host, iterations), None, work)


def run_on_host(value: Value, inputs: list[Data], outputs: list[Data]) -> None:
    """Write what NumPy makes of a primitive to `outputs`."""
    fill = value.primitive.kind is Kind.HOST and value.primitive.kernel
    try:
        with switched(tracer=None):
            if fill:
                quiet().run(fill, *outputs, *inputs, **value.params)
                return
            made = quiet().run(value.primitive.evaluate, *inputs, **value.params)
    except MXNetError as error:
        raise error.within(getattr(value.origin, "title", None)) from None
    for output, result in zip(outputs, made if value.results else [made], strict=True):
        output[...] = result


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
            assert len(launch.streams) + len(launch.grid) <= layout.MOST_ARGUMENTS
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
