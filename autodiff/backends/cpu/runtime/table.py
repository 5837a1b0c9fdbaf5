"""`Table`: instructions for the replay loop, and the Python side of running them."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from autodiff.backends.cpu.runtime import instruction_format as L
from autodiff.backends.cpu.runtime.linker import Library
from autodiff.backends.cpu.runtime.threads import the_pool
from autodiff.compiler.loop_stages import Axis
from autodiff.compiler.steps import Frame, HostCall, LoopEnd, LoopStart, Operand
from autodiff.core.bindings import Binding
from autodiff.core.formulas import derived, example, is_free
from autodiff.core.modes import observation

_BETWEEN_PAUSES = 0.02  # seconds of estimated work, after which Python gets to see Ctrl-C
_LONGEST_UNCUT = 0.1  # seconds for a kernel of a template; a longer one is worth encoding anew, in pieces
_LEAST_STEP = 1e-6  # seconds for an iteration
_MOST_CHUNKS = 2**30
_BYTES_PER_STEP = 2048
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


Step: TypeAlias = KernelCall | HostCall | LoopStart | LoopEnd


class _Encoder:
    """Turns steps into words, which may be formulas. `stops` has what Python does at a word, and where it goes on."""

    def __init__(self, threads: int, atomic: bool, is_template: bool) -> None:
        self.words: list[int] = []
        self.stops: dict[int, tuple[Callable[[Frame], None], int]] = {}
        self.cursor_count = 0
        self._threads = threads
        self._atomic = atomic
        self._is_template = is_template
        self._since_pause = 0.0
        self._loops: list[tuple[LoopStart, int, list[float]]] = []  # the open ones: first words, and steps' seconds

    def add(self, step: Step) -> None:
        if isinstance(step, KernelCall):
            self._kernel(step)
        elif isinstance(step, HostCall):
            flag = (*step.unless[:2], 0) if step.unless else ()
            self.stop(L.RETURN_UNLESS if flag else L.RETURN, step.run, flag)
        elif isinstance(step, LoopStart):
            self._loops.append((step, len(self.words), []))
            self.cursor_count = max(self.cursor_count, step.counter + 1)
            for number, outer, walk in step.cursors:
                self._instruction(L.POINT, (step.counter, number, outer, *walk))
        else:
            self._end_loop()

    def _instruction(self, action: int, fields: Sequence[int]) -> None:
        self.words += [L.HEADER + len(fields), action, *[0] * (L.HEADER - 2), *fields]

    def stop(self, action: int, run: Callable[[Frame], None], fields: Sequence[int] = ()) -> None:
        start = len(self.words)
        self._instruction(action, fields)
        self.stops[start] = (run, len(self.words))

    def _end_loop(self) -> None:
        loop, first, seconds = self._loops.pop()
        start = len(self.words)
        between_pauses = derived(_iterations_between_pauses, *seconds)
        self._instruction(L.REPEAT, (loop.counter, loop.length, between_pauses, start - first))
        self.stops[start] = (_go_on, first)
        if self._loops:
            self._loops[-1][2].append(derived(sum, tuple(seconds)) * loop.length)

    def _kernel(self, call: KernelCall) -> None:
        counts = [Axis(*axis).count for axis in call.grid]
        count = math.prod(counts)
        if self._loops:
            self._loops[-1][2].append(call.seconds)
        if self._is_template:
            self.stop(derived(_pause_or_skip, self._since_pause), _go_on)
            self._since_pause = derived(_work_since_pause, self._since_pause, call.seconds)
            self._launch(call, counts, 0, count)
            return
        pieces = 1 if self._atomic else min(max(math.ceil(call.seconds / _BETWEEN_PAUSES), 1), _MOST_PIECES)
        threads = self._threads
        each = min(-(-count // (pieces * threads)) * threads, _MOST_CHUNKS)  # as many chunks for every thread
        for first in range(0, count, each or 1):
            end = min(first + each, count)
            if self._since_pause > _BETWEEN_PAUSES and not self._atomic:
                self.stop(L.RETURN, _go_on)
                self._since_pause = 0.0
            self._launch(call, counts, first, end)
            self._since_pause += call.seconds * (end - first) / count

    def _launch(self, call: KernelCall, counts: list[int], first: int, end: int) -> None:
        action = L.RUN + (L.SHARE - L.RUN) * call.shared
        words = [0, action, call.library.address, first, end, len(call.grid), len(call.operands)]
        for count, axis in zip(counts, call.grid, strict=True):
            words += (count, *axis)
        for slot, offset, steps, cursor in call.operands:
            words += (slot, offset, cursor, *steps)
        words += call.arguments
        words[L.LENGTH] = len(words)
        self.words += words


def _go_on(frame: Frame) -> None:
    """Python has seen Ctrl-C by now."""


def _pause_or_skip(since_pause: float) -> int:
    return L.RETURN if since_pause > _BETWEEN_PAUSES else L.SKIP


def _work_since_pause(before: float, seconds: float) -> float:
    return seconds if before > _BETWEEN_PAUSES else before + seconds


def _iterations_between_pauses(*seconds: float) -> int:
    return int(_BETWEEN_PAUSES / (sum(seconds) + _LEAST_STEP)) + 1


class Table:
    """Steps, encoded. Unless it is `atomic`, a long run pauses so that Ctrl-C is seen with no chunk in flight.

    If the steps hold formulas it is a template, which does not run: `refilled` takes the values of its `formulas`.
    """

    def __init__(self, steps: Sequence[Step], atomic: bool = False) -> None:
        self._steps = steps  # they hold the code that the words point to
        self._binding: Binding | None = None
        self._pool = the_pool()
        kernels = [step for step in steps if isinstance(step, KernelCall)]
        self._is_template = is_free([step for step in steps if not isinstance(step, HostCall)])
        encoder = _Encoder(self._pool.threads, atomic, self._is_template)
        for step in steps:
            encoder.add(step)
        self._end = len(encoder.words)
        encoder.stop(L.RETURN, _go_on)
        self._stops = encoder.stops
        self._cursor_count = encoder.cursor_count
        self._shares = derived(any, tuple([step.shared for step in kernels]))
        self.formulas: Sequence[Any] = ()
        words = encoder.words
        if self._is_template:
            self._free_words = np.array([at for at, word in enumerate(words) if is_free(word)], np.intp)
            distinct = {words[at].serial: words[at] for at in self._free_words}
            numbers = {serial: number for number, serial in enumerate(distinct)}
            self._picks = np.array([numbers[words[at].serial] for at in self._free_words], np.intp)
            longest = derived(max, (0.0, *[step.seconds for step in kernels]))
            self.formulas = (list(distinct.values()), self._shares, longest)
            words = example(words)
        self._words = np.array(words, np.int64)
        self._start = self._words.ctypes.data

    @property
    def steps(self) -> Sequence[Step]:
        """The kernels, the returns to Python, and the starts and ends of loops."""
        return self._binding(self._steps) if self._binding else self._steps

    @property
    def refilled_bytes(self) -> int:
        """About the memory that it takes beside its template."""
        if self._binding is None:  # it was encoded anew, from steps of its own
            return self._words.nbytes + _BYTES_PER_STEP * len(self._steps)
        return self._words.nbytes if self._is_template else 0

    def refilled(self, values: Sequence[Any], binding: Binding) -> Table:
        """The table for a `binding`, in which its `formulas` have these `values`."""
        if not self._steps:
            return self
        table = object.__new__(Table)
        table.__dict__.update(self.__dict__, _binding=binding)
        if self._is_template:
            numbers, table._shares, longest = values
            if longest > _LONGEST_UNCUT:
                return Table(table.steps)
            table._words = self._words.copy()
            table._words[self._free_words] = np.array(numbers, np.int64)[self._picks]
            table._start = table._words.__array_interface__["data"][0]
        return table

    def run(self, frame: Frame) -> None:
        """Run every step on the arrays in `frame`."""
        if observation.observer is not None and observation.observer.takes_over(self, frame):
            return
        pool = self._pool
        if self._shares and not pool.started:
            pool.start()
        if self._cursor_count:
            frame = (*frame, np.zeros(self._cursor_count, np.int64))
        start = self._start
        at = pool.replay(pool.address, frame, start) - start >> 3
        while at != self._end:
            run, after = self._stops[at]
            (self._binding(run) if self._binding else run)(frame)
            at = pool.replay(pool.address, frame, start + 8 * after) - start >> 3

    def timed(self) -> TimedTable:
        """The same steps, with a timer on each."""
        return TimedTable(self.steps)


class TimedTable(Table):
    """A Table that returns to Python after each step, and keeps the time of each in every run."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.times: list[list[float]] = [[] for _ in steps]
        self._began = 0.0
        super().__init__([x for step, times in zip(steps, self.times, strict=True) for x in (step, self._lap(times))])
        self._steps = steps

    def _lap(self, times: list[float]) -> HostCall:
        def note(frame: Frame) -> None:
            times.append(time.perf_counter() - self._began)
            self._began = time.perf_counter()

        return HostCall(note)

    def run(self, frame: Frame) -> None:
        """Run and time every step."""
        self._began = time.perf_counter()
        super().run(frame)
