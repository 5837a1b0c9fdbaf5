"""MXNet's hint of how many operators to queue at once. Here each runs when it is called, so it changes nothing."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator

from autodiff.core.errors import ArgumentError

_bulk_size = contextvars.ContextVar("bulk_size", default=0)


def set_bulk_size(size: int) -> int:
    """Note the hint for this thread, and give the previous one. To fuse operators, use `hybridize`."""
    if size < 0:
        raise ArgumentError(f"set_bulk_size: size must be 0 or more, got {size}.")
    previous = _bulk_size.get()
    _bulk_size.set(size)
    return previous


@contextlib.contextmanager
def bulk(size: int) -> Iterator[None]:
    """`set_bulk_size` for a `with` block."""
    previous = set_bulk_size(size)
    try:
        yield
    finally:
        set_bulk_size(previous)
