"""The last pass: launches get their machine code and their addresses, and loops of a fixed length are written out."""

from __future__ import annotations

import abc
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from autodiff.compiler.loop_bodies import address_unit
from autodiff.compiler.loop_ir import NOWHERE, Buffer, Host, Repeat, Slab
from autodiff.compiler.steps import NO_SLOT, Cursor, Frame, HostCall, LoopEnd, LoopStart, Operand, Work
from autodiff.core.dtypes import Data
from autodiff.core.errors import MXNetError
from autodiff.core.formulas import is_free
from autodiff.core.modes import quiet, switched
from autodiff.primitives import Kind, Value


class Assembler(abc.ABC):
    """Resolves buffers: `places` has a slot and a byte offset for each scratch one.

    `on_failed_check(check, frame)` raises the error that eager code would have.
    """

    def __init__(self, places: dict[Buffer, tuple[int, int]], on_failed_check: Callable[[Value, Frame], None]) -> None:
        self._places = places
        self._on_failed_check = on_failed_check
        self.constants: list[Any] = []  # whoever keeps the steps must keep these
        self._cursor_numbers = itertools.count(1)  # cursor 0 stays at zero
        self._open_loops: dict[Repeat, dict[Slab, Cursor]] = {}

    def assemble(self, steps: Iterable[Any]) -> list[Any]:
        """The steps, ready for a table."""
        return list(self._unrolled(steps, {}))

    def _unrolled(self, steps: Iterable[Any], iterations: dict[Repeat, int]) -> Iterator[Any]:
        for step in steps:
            if isinstance(step, Repeat) and is_free(step.count):
                yield from self._loop(step, iterations)
            elif isinstance(step, Repeat):
                for iteration in range(step.count):
                    yield from self._unrolled(step.body, iterations | {step: iteration})
            elif isinstance(step, HostCall):
                yield step
            elif isinstance(step, Host):
                yield self._host(step, iterations)
            else:
                yield self._kernel(step, iterations)

    def _locate(self, buffer: Buffer, offset: int, iterations: dict[Repeat, int]) -> tuple[int, int]:
        """A slot, and a byte offset in it. That leaves out how far the loops that are not written out have walked."""
        while isinstance(buffer, Slab):
            offset += buffer.start
            if buffer.repeat in iterations:
                offset += buffer.walk.distance(iterations[buffer.repeat])
            buffer = buffer.parent
        if buffer is NOWHERE:
            return NO_SLOT, offset
        if buffer.data is not None and buffer not in self._places:
            self._places[buffer] = (NO_SLOT, self._constant_address(buffer.data))
        slot, start = self._places[buffer] if buffer.slot is None else (buffer.slot, 0)
        return slot, start + offset * buffer.dtype.itemsize

    def _loop(self, repeat: Repeat, iterations: dict[Repeat, int]) -> list[Any]:
        """The steps of a loop whose count is a formula."""
        if not repeat.count:
            return []
        cursors = self._open_loops[repeat] = {}
        body = list(self._unrolled(repeat.body, iterations))
        del self._open_loops[repeat]
        return [LoopStart(repeat.count, next(self._cursor_numbers), list(cursors.values())), *body, LoopEnd()]

    def _cursor(self, buffer: Buffer) -> int:
        """The cursor that says how far the open loops have walked in a buffer."""
        if not isinstance(buffer, Slab):
            return 0
        outer = self._cursor(buffer.parent)
        cursors = self._open_loops.get(buffer.repeat)
        if cursors is None:
            return outer
        if buffer not in cursors:
            walk = buffer.walk._replace(stride=buffer.walk.stride * address_unit(buffer.root))
            cursors[buffer] = Cursor(next(self._cursor_numbers), outer, walk)
        return cursors[buffer].number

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
