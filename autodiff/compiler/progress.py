"""The progress bar of a long compile. Passes report to it without being handed it."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterable, Iterator
from typing import Any

from autodiff.display.progress import Progress

_bar: contextvars.ContextVar[Progress] = contextvars.ContextVar("bar")


@contextlib.contextmanager
def shown() -> Iterator[None]:
    """Keep a bar for one compile."""
    with Progress("compiling") as bar:
        token = _bar.set(bar)
        try:
            yield
        finally:
            _bar.reset(token)


def begin(stage: str, steps: int | None = None) -> None:
    """Say what the compiler does next, and in how many steps if that is known."""
    bar = _bar.get()
    bar.total = steps
    bar.advance(0, stage)


def counted(steps: Iterable[Any]) -> Iterator[Any]:
    """`steps`, each counted once it is dealt with."""
    for step in steps:
        yield step
        _bar.get().advance()
