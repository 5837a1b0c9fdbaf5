"""Pausing Python's cycle collector during a compile."""

from __future__ import annotations

import contextlib
import gc
import os
from collections.abc import Iterator

_collector_was_on: list[bool] = []  # before each compile under way


def _resume_collection() -> None:
    """A forked child has lost the threads that would have finished their compiles."""
    if any(_collector_was_on):
        gc.enable()
    _collector_was_on.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume_collection)


@contextlib.contextmanager
def without_cycle_collection() -> Iterator[None]:
    """Compiling makes many objects and little garbage, and collections would make its time grow with the heap."""
    enabled = gc.isenabled()
    try:
        _collector_was_on.append(enabled)
        gc.disable()
        yield
    finally:
        if enabled:
            gc.enable()
        if enabled in _collector_was_on:
            _collector_was_on.remove(enabled)
