"""`monitor`: statistics of the values inside a Module, every so many batches."""

from __future__ import annotations

import logging
import math
import re
import weakref
from collections.abc import Callable
from typing import Any

from autodiff.core.errors import ArgumentError
from autodiff.symbol.executor import Executor

__all__ = ["Monitor"]


def _root_mean_square(x: Any) -> Any:
    return x.astype("float64").as_nd_ndarray().norm().astype("float32") / math.sqrt(max(x.size, 1))


def _as_text(statistic: Any) -> str:
    arrays = statistic if isinstance(statistic, list) else [statistic]
    values = [x.asnumpy() if hasattr(x, "asnumpy") else x for x in arrays]
    return "".join(f"{(x.flat[0] if getattr(x, 'shape', None) == (1,) else x)!s}\t" for x in values)


class Monitor:
    """Every `interval` batches, applies `stat_func` to each array whose name matches `pattern`.

    Those are the operators' results and gradients, with `monitor_all` their inputs, the arguments, and the
    auxiliary states. The statistic is by default the root mean square. Other batches run at full speed.
    """

    def __init__(
        self,
        interval: int,
        stat_func: Callable[[Any], Any] | None = None,
        pattern: str = ".*",
        sort: bool = False,
        monitor_all: bool = False,
    ) -> None:
        if interval < 1:
            raise ArgumentError(f"Monitor: interval must be at least 1, got {interval}.")
        self.interval = interval
        self.stat_func = stat_func or _root_mean_square
        self.re_prog = re.compile(pattern)
        self.sort = sort
        self.monitor_all = monitor_all
        self.activated = False
        self.step = 0
        self.queue: list[tuple[int, str, Any]] = []
        self._installed: weakref.WeakKeyDictionary[Executor, None] = weakref.WeakKeyDictionary()
        self._ran: dict[Executor, None] = {}

    def install(self, exe: Executor) -> None:
        """Watch an Executor."""
        self._installed[exe] = None
        if self.activated:
            self._listen(exe)

    def _listen(self, executor: Executor) -> None:
        def heard(name: str, array: Any) -> None:
            self._ran[executor] = None
            self._note(name, array)

        executor.set_monitor_callback(heard, self.monitor_all)

    def _note(self, name: str, array: Any) -> None:
        if self.re_prog.match(name):
            self.queue.append((self.step, name, self.stat_func(array)))

    def tic(self) -> None:
        """Begin a batch."""
        if self.step % self.interval == 0:
            self.activated = True
            self.queue = []
            for executor in self._installed:
                self._listen(executor)
        self.step += 1

    def toc(self) -> list[tuple[int, str, str]]:
        """End a batch, and give its number, each name and each statistic as text, if it was one to watch."""
        if not self.activated:
            return []
        self.activated = False
        for executor in self._installed:
            executor.set_monitor_callback(None)
        seen: set[int] = set()  # executors share their parameters
        for executor in self._ran or self._installed:
            for name, array in (executor.arg_dict | executor.aux_dict).items():
                if id(array) not in seen:
                    seen.add(id(array))
                    self._note(name, array)
        found = sorted(self.queue, key=lambda entry: entry[1]) if self.sort else self.queue
        self.queue, self._ran = [], {}
        return [(step, name, _as_text(statistic)) for step, name, statistic in found]

    def toc_print(self) -> None:
        """End a batch, and log what `toc` gives."""
        for step, name, text in self.toc():
            logging.info("Batch: %7d %-30s %s", step, name, text)
