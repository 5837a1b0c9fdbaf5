"""Memory for Plans. A call borrows arenas of its own, so calls never share activations."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Collection

import numpy as np

from autodiff.core.dtypes import Data
from autodiff.runtime.target import CACHE_LINE

_SMALL = 1 << 16  # bytes; any arena up to this size is always kept
_MOST_SHARED = 1 << 27  # bytes; scratch arenas up to this size serve many Plans, and are always kept
_LARGEST_REUSED = 31 << 20  # bytes; just under the cap on glibc's adaptive mmap threshold
_IDLE_ALLOWANCE = 1 << 26  # bytes that idle arenas may hold when a new one is made

_shelves: dict[tuple[int, bool], Shelf] = {}


class Shelf:
    """The idle arenas of one size. Append a borrowed one to `idle` when done."""

    def __init__(self, size: int, permanent: bool) -> None:
        self.size, self.permanent = size, permanent
        self.idle: list[Data] = []

    def borrow(self) -> Data:
        """An arena that nobody else is using."""
        try:
            return self.idle.pop()
        except IndexError:
            if not self.permanent:  # sizes have changed, so the arenas that stand idle may never be wanted again
                release([x for x in list(_shelves.values()) if not x.permanent], _IDLE_ALLOWANCE)
            return allocate(self.size)


def shelf(size: int, scratch: bool) -> Shelf:
    """Where arenas of at least `size` bytes are kept. Sizes are rounded up, so that similar Plans share arenas.

    `scratch` ones are held only while a table runs. They are rounded further, since pages never touched cost nothing.
    """
    shared = scratch and size <= _MOST_SHARED
    step = max(1 << max((size - 1).bit_length() - (0 if shared else 4), 0), 4096)
    size = -(-max(size, 1) // step) * step
    permanent = shared or size <= _SMALL
    return _shelves.setdefault((size, permanent), Shelf(size, permanent))


def release(shelves: Collection[Shelf] | None = None, allowance: int = 0) -> None:
    """Free idle arenas, by default all of them, until they hold no more than `allowance` bytes."""
    shelves = list(_shelves.values()) if shelves is None else shelves
    spare = sum(x.size * len(x.idle) for x in shelves) - allowance
    for x in shelves:
        if spare > 0:
            spare -= x.size * len(x.idle)
            x.idle.clear()


@functools.cache
def prime_allocator() -> None:
    """Free one large untouched block. glibc then keeps smaller freed ones for reuse, up to 64 MiB in all.

    Otherwise it unmaps each step's arrays, and faulting them in again takes longer than computing them.
    """
    with contextlib.suppress(MemoryError):
        np.empty(_LARGEST_REUSED, np.uint8)


def allocate(size: int) -> Data:
    """New aligned bytes."""
    raw = np.empty(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size]
