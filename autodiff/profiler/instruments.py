"""`Instruments`: the `Observer` that times blocks, operators, kernels and compilation while a profile runs."""

from __future__ import annotations

import bisect
import collections
import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

from autodiff.backends.cpu.runtime.table import Table, TimedTable
from autodiff.backends.cuda.table import DeviceTable, TimedDeviceTable
from autodiff.compiler.steps import Frame, Runnable
from autodiff.core.devices import synchronize
from autodiff.core.modes import modes, observation
from autodiff.core.storage import tick
from autodiff.engine.tape import Entry
from autodiff.profiler.measurements import (
    BACKWARD,
    BLOCK,
    COMPILE,
    FORWARD,
    KERNEL,
    OPERATOR,
    UPDATE,
    Blocks,
    Key,
    Measurements,
)
from autodiff.tracing.call_paths import calls_of, name_within
from autodiff.tracing.state import Stateful
from autodiff.viz.kernels import COPIES, is_check, nodes_of, operators_text

Span = contextlib.AbstractContextManager[None]


class _Position(threading.local):
    """Where one thread is."""

    def __init__(self) -> None:
        self.block: Stateful | None = None
        self.blocks: Blocks = ()
        self.phase = FORWARD
        self.in_operator = False
        self.depth = 0
        self.compiling = 0.0  # seconds so far, which the times of operators and blocks leave out
        self.ticks: list[int] = [0]  # on the tape's clock, when `blocks` became each of `visited`
        self.visited: list[Blocks] = [()]
        self.timed: weakref.WeakKeyDictionary[Table | DeviceTable, _Kernels] = weakref.WeakKeyDictionary()


class _Kernels:
    """The timed twin of a Table, and what each of its steps is counted under."""

    def __init__(self, table: Table | DeviceTable) -> None:
        self.table = table.timed()
        self.steps: list[tuple[str, Any, list[Any], list[float]]] = []
        for step, times in zip(self.table.steps, self.table.times, strict=True):
            nodes = nodes_of(step.note) if step.note else []
            name = f"{step.note.summary}  {operators_text(nodes)}".rstrip() if step.note and not is_check(step) else ""
            self.steps.append((name, step.note, nodes, times))
        called = {node for _, _, nodes, _ in self.steps for node in nodes}
        self.blocks = {node: tuple(call.name for call in calls_of(node.path)[1:]) for node in called}


class Instruments:
    """Times the `categories` of work into `measurements`, and calls `between_calls` after each outermost call."""

    def __init__(self, measurements: Measurements, categories: set[str], between_calls: Callable[[], None]) -> None:
        self._measurements, self._categories, self._between_calls = measurements, categories, between_calls
        self._at = _Position()

    def attach(self) -> None:
        """Start observing all threads."""
        observation.observer = self

    def detach(self) -> None:
        """Stop."""
        observation.observer = observation.checker

    @contextlib.contextmanager
    def _span(self, category: str, name: str, keys: list[Key], **position: Any) -> Iterator[None]:
        """Time some work under each of `keys`, with the thread's position changed meanwhile."""
        at, measurements = self._at, self._measurements
        timings = [measurements.timing(key) for key in keys if key.category in self._categories]
        before = vars(at).copy()
        vars(at).update(position, depth=at.depth + 1)
        synchronize()  # or a GPU's work would count for whichever call next waits for it
        phase, start = at.phase, perf_counter()
        try:
            yield
            synchronize()
        finally:
            seconds = perf_counter() - start
            for timing in timings:
                timing.seconds.append(seconds - (at.compiling - before["compiling"]))
            if category in self._categories:
                measurements.place("X", category, name, start, seconds, phase=phase)
            vars(at).update(before, compiling=at.compiling + seconds * (category == COMPILE))
            if not at.depth:
                self._between_calls()

    @contextlib.contextmanager
    def block(self, block: Stateful) -> Iterator[None]:
        """Time a call of a block."""
        at, name = self._at, name_within(self._at.block, block)
        outer, blocks = at.blocks, (*at.blocks, name)
        self._visit(blocks)
        try:
            keys = [_block_key(blocks, FORWARD)]
            with self._span(BLOCK, f"{name.key} ({name.kind})", keys, block=block, blocks=blocks, phase=FORWARD):
                yield
        finally:
            self._visit(outer)

    def _visit(self, blocks: Blocks) -> None:
        if modes.recording:
            self._at.ticks.append(tick())
            self._at.visited.append(blocks)

    def _as_operator(self, name: str, phase: str) -> Span:
        keys = [] if self._at.in_operator else [Key(OPERATOR, name, phase)]
        return self._span(OPERATOR, name, keys, in_operator=True, phase=phase)

    def operator(self, title: str) -> Span:
        """Time an eager operator."""
        return self._as_operator(title, self._at.phase)

    def update(self, optimizer: str) -> Span:
        """Time an optimizer's step."""
        return self._as_operator(optimizer, UPDATE)

    def gradient(self, entry: Entry) -> Span:
        """Time an entry's backward step, which also counts for the blocks that were running when it was recorded."""
        at, title = self._at, entry.operator.title
        blocks = at.visited[bisect.bisect(at.ticks, entry.time) - 1]
        keys = [_block_key(blocks[: depth + 1], BACKWARD) for depth in range(len(blocks))]
        if "graph" in entry.attrs:  # a hybridized call, whose kernels say which operators took the time
            return self._span(BLOCK, title, keys, blocks=blocks, phase=BACKWARD)
        if not at.in_operator:
            keys.append(Key(OPERATOR, title, BACKWARD))
        return self._span(OPERATOR, title, keys, in_operator=True, phase=BACKWARD)

    def compilation(self) -> Span:
        """Time the compiler."""
        return self._span(COMPILE, "compile", [Key(COMPILE, "compile", self._at.phase)])

    def takes_over(self, table: Runnable, frame: Frame) -> bool:
        """Run a timed twin of the table instead, if kernels are profiled."""
        if KERNEL not in self._categories or isinstance(table, TimedTable | TimedDeviceTable):
            return False
        assert isinstance(table, Table | DeviceTable)
        self._time_kernels(table, frame)
        return True

    def _time_kernels(self, table: Table | DeviceTable, frame: Frame) -> None:
        at, measurements = self._at, self._measurements
        kernels = at.timed.pop(table, None) or _Kernels(table)  # taken out, in case a host step runs it again
        with self._span("", "", [], in_operator=True):
            start = perf_counter()
            kernels.table.run(frame)
        at.timed[table] = kernels
        shares: dict[Any, float] = collections.defaultdict(float)
        loose = 0.0
        for name, work, nodes, times in kernels.steps:
            seconds = sum(times)  # over the iterations of a loop
            times.clear()
            if name:
                timing = measurements.timing(Key(KERNEL, name, at.phase))
                timing.seconds.append(seconds)
                timing.flops, timing.bytes = timing.flops + work.flops, timing.bytes + work.bytes
                measurements.place("X", KERNEL, name, start, seconds, phase=at.phase)
            for node in nodes:
                shares[node] += seconds / len(nodes)
            if name and not nodes:
                loose += seconds
            start += seconds
        if not at.in_operator:
            self._share_out(shares, kernels)
            if loose:
                measurements.timing(Key(OPERATOR, COPIES, at.phase)).seconds.append(loose)

    def _share_out(self, shares: dict[Any, float], kernels: _Kernels) -> None:
        """Count the traced calls' shares of a run for their operators, and for the blocks inside the compiled one."""
        at, inner = self._at, collections.defaultdict[Blocks, float](float)
        for node in sorted(shares, key=lambda node: node.serial):
            self._measurements.timing(Key(OPERATOR, node.title, at.phase)).seconds.append(shares[node])
            for depth in range(len(kernels.blocks[node])):
                inner[(*at.blocks, *kernels.blocks[node][: depth + 1])] += shares[node]
        for blocks, seconds in inner.items() if BLOCK in self._categories else ():
            self._measurements.timing(_block_key(blocks, at.phase)).seconds.append(seconds)


def _block_key(blocks: Blocks, phase: str) -> Key:
    return Key(BLOCK, ".".join(name.key for name in blocks), phase, blocks)
