"""`Table`: instructions for the replay loop, and the Python side of running them."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autodiff.backends.cpu.runtime import instruction_format as L
from autodiff.backends.cpu.runtime.linker import Library
from autodiff.backends.cpu.runtime.threads import the_pool
from autodiff.compiler.steps import Frame, HostCall, Operand
from autodiff.core.modes import observation

_BETWEEN_PAUSES = 0.02  # seconds of estimated work, after which Python gets to see Ctrl-C
_MOST_CHUNKS = 2**30
_MOST_PIECES = 2**15  # of one kernel, so that even a shape too large to allocate has a table


class KernelCall(NamedTuple):
    """A kernel, called once for each tile of a grid."""

    library: Library
    grid: Sequence[tuple[int, int]]  # a size and a tile size for each axis, innermost first
    operands: Sequence[Operand]
    arguments: Sequence[int]
    seconds: float  # an estimate, for one core
    note: Any  # what a profile shows
    shared: bool = False  # whether the workers are worth waking


def _words(call: KernelCall, chunks: range) -> list[int]:
    action = L.SHARE if call.shared else L.RUN
    words = [0, action, call.library.address, chunks.start, chunks.stop, len(call.grid), len(call.operands)]
    for size, tile in call.grid:
        words += (-(-size // tile), size, tile)
    for slot, offset, steps in call.operands:
        words += (slot, offset, *steps)
    words += call.arguments
    words[L.LENGTH] = len(words)
    return words


def _return_words(unless: Operand | None = None) -> list[int]:
    flag = unless[:2] if unless else ()
    return [L.HEADER + len(flag), L.RETURN_UNLESS if flag else L.RETURN, *[0] * (L.HEADER - 2), *flag]


class Table:
    """Steps, encoded. Unless it is `atomic`, a long run pauses so that Ctrl-C is seen with no chunk in flight."""

    def __init__(self, steps: Sequence[KernelCall | HostCall], atomic: bool = False) -> None:
        self.steps = steps  # they hold the code that the words point to
        self._pool = the_pool()
        self._shares = any(isinstance(step, KernelCall) and step.shared for step in steps)
        words: list[int] = []
        stops: dict[int, tuple[Callable[[Frame], None], int]] = {}

        def stop(call: HostCall) -> None:
            start = len(words)
            words.extend(_return_words(call.unless))
            stops[start] = (call.run, len(words))

        since_pause = 0.0
        threads = self._pool.threads
        for step in steps:
            if isinstance(step, HostCall):
                stop(step)
                continue
            count = math.prod(-(-size // tile) for size, tile in step.grid)
            pieces = 1 if atomic else min(max(math.ceil(step.seconds / _BETWEEN_PAUSES), 1), _MOST_PIECES)
            each = min(-(-count // (pieces * threads)) * threads, _MOST_CHUNKS)  # as many chunks for every thread
            for first in range(0, count, each or 1):
                chunks = range(first, min(first + each, count))
                if since_pause > _BETWEEN_PAUSES and not atomic:
                    stop(HostCall(lambda frame: None))
                    since_pause = 0.0
                words += _words(step, chunks)
                since_pause += step.seconds * len(chunks) / count
        end = len(words)
        self._words = np.array(words + _return_words(), np.int64)
        self._start = self._words.ctypes.data
        self._end = self._start + 8 * end
        self._stops = {self._start + 8 * at: (run, self._start + 8 * after) for at, (run, after) in stops.items()}

    def run(self, frame: Frame) -> None:
        """Run every step on the arrays in `frame`."""
        if observation.observer is not None and observation.observer.takes_over(self, frame):
            return
        pool = self._pool
        if self._shares and not pool.started:
            pool.start()
        at = pool.replay(pool.address, frame, self._start)
        while at != self._end:
            run, after = self._stops[at]
            run(frame)
            at = pool.replay(pool.address, frame, after)

    def timed(self) -> TimedTable:
        """The same steps, with a timer on each."""
        return TimedTable(self.steps)


class TimedTable(Table):
    """A Table that returns to Python after each step, and keeps the time of each in every run."""

    def __init__(self, steps: Sequence[KernelCall | HostCall]) -> None:
        self.times: list[list[float]] = [[] for _ in steps]
        self._began = 0.0
        super().__init__([x for step, times in zip(steps, self.times, strict=True) for x in (step, self._lap(times))])
        self.steps = steps

    def _lap(self, times: list[float]) -> HostCall:
        def note(frame: Frame) -> None:
            times.append(time.perf_counter() - self._began)
            self._began = time.perf_counter()

        return HostCall(note)

    def run(self, frame: Frame) -> None:
        """Run and time every step."""
        self._began = time.perf_counter()
        super().run(frame)
