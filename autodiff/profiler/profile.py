"""`Profile`: one recording, and its reports."""

from __future__ import annotations

import mmap
import os
import threading
from time import perf_counter
from typing import ClassVar, Self

from autodiff.core.errors import MXNetError, UnsupportedError
from autodiff.display.tables import Table
from autodiff.formats.atomic import Path, atomic_write
from autodiff.profiler import reports
from autodiff.profiler.instruments import Instruments
from autodiff.profiler.measurements import BLOCK, COMPILE, KERNEL, MEMORY, OPERATOR, Measurements

_STATM = "/proc/self/statm"
_BETWEEN_SAMPLES = 0.001  # seconds
_MOST_ROWS = 15  # of operators and of kernels, when the whole profile is shown
_switching = threading.Lock()


def can_measure_memory() -> bool:
    """Whether this system says how much memory a process holds."""
    return os.path.exists(_STATM)


class Profile:
    """Times what runs inside a `with` block, in every thread. Print it, or leave it last in a notebook's cell.

    The flags choose what is timed: eager `operators`, compiled `kernels`, and `blocks` with their compiling.
    `memory` adds a counter of the process's resident memory, on Linux.

    >>> from autodiff import np, profiler
    >>> x = np.ones(3)
    >>> with profiler.Profile() as profile:
    ...     y = np.exp(np.exp(x))
    >>> [row[:3] for row in profile.operators.rows]
    [['np.exp', 'forward', 2]]
    """

    running: ClassVar[Profile | None] = None

    def __init__(self, operators: bool = True, kernels: bool = True, blocks: bool = True, memory: bool = False) -> None:
        self.measurements = Measurements()
        self._next_sample = 0.0
        self._choose(operators, kernels, blocks, memory)

    def _choose(self, operators: bool, kernels: bool, blocks: bool, memory: bool) -> None:
        if memory and not can_measure_memory():
            raise UnsupportedError("profiler: memory is measured only on Linux. Leave that option off.")
        chosen = {OPERATOR: operators, KERNEL: kernels, BLOCK: blocks, COMPILE: blocks}
        self._memory = memory
        self._instruments = Instruments(self.measurements, set(filter(chosen.get, chosen)), self._between_calls)

    def start(self) -> None:
        """Start timing, or go on after `stop`."""
        with _switching:
            if Profile.running not in (None, self):
                raise MXNetError("profiler: another profile is running. Stop that one first.")
            if Profile.running is None:
                self._instruments.attach()
                Profile.running = self

    def stop(self) -> None:
        """Stop timing, and keep what was measured."""
        with _switching:
            if Profile.running is self:
                self._instruments.detach()
                Profile.running = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def _between_calls(self) -> None:
        if self._memory and (now := perf_counter()) > self._next_sample:
            with open(_STATM) as file:
                self.measurements.count(*MEMORY, int(file.read().split()[1]) * mmap.PAGESIZE, now)
            self._next_sample = now + _BETWEEN_SAMPLES

    @property
    def operators(self) -> Table:
        """Time by operator, slowest first. A kernel's time is split evenly among the calls fused into it."""
        return reports.times_table(self.measurements, OPERATOR)

    @property
    def kernels(self) -> Table:
        """Time by compiled kernel, slowest first, with the operators fused into each."""
        return reports.times_table(self.measurements, KERNEL)

    @property
    def blocks(self) -> Table:
        """Time by block, forward and backward, with that of the blocks below it."""
        return reports.blocks_table(self.measurements)

    def save(self, path: Path) -> None:
        """Write the timeline as a Chrome trace, for Perfetto or `chrome://tracing`."""
        with atomic_write(path) as file:
            file.write(reports.chrome_trace(self.measurements))

    def _tables(self) -> list[Table]:
        def abridged(table: Table) -> Table:
            where = f", in the attribute {table.title.lower()}."
            return table.abridged(_MOST_ROWS, where) if table.header[0] in (OPERATOR, KERNEL) else table

        return list(map(abridged, reports.all_tables(self.measurements)))

    def __repr__(self) -> str:
        return "\n\n".join(map(str, self._tables())) or "Nothing was timed."

    def _repr_html_(self) -> str:
        return "".join(table._repr_html_() for table in self._tables()) or repr(self)


def _forget_in_child() -> None:
    """A forked worker has nobody to report to."""
    global _switching
    _switching = threading.Lock()
    if Profile.running:
        Profile.running.stop()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
