"""Pausing Python's cycle collector, which all threads share, while any of them traces or compiles."""

from __future__ import annotations

import contextlib
import gc
import os
import threading
from collections.abc import Iterator


class _Pauses:
    """The first one turns the collector off, and the last one leaves it as the first found it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._under_way: set[object] = set()
        self._was_enabled = False

    def begin(self, pause: object) -> None:
        with self._lock:
            self._was_enabled |= gc.isenabled()
            self._under_way.add(pause)
            gc.disable()

    def end(self, pause: object) -> None:
        with self._lock:
            self._under_way.discard(pause)
            if self._was_enabled and not self._under_way:
                self._was_enabled = False
                gc.enable()

    def end_all(self) -> None:
        """For a forked child, which has lost the threads that would have ended theirs."""
        self._lock = threading.RLock()
        self._under_way.clear()
        self.end(None)


_pauses = _Pauses()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pauses.end_all)


@contextlib.contextmanager
def without_cycle_collection() -> Iterator[None]:
    """Compiling makes many objects and little garbage, and collections would make its time grow with the heap."""
    pause = object()
    try:
        _pauses.begin(pause)
        yield
    finally:
        _pauses.end(pause)
