"""Memory for Plans. A call borrows arenas of its own, so calls never share activations."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from collections.abc import Collection

import numpy as np

from autodiff.compiler.loop_ir import CACHE_LINE
from autodiff.core.dtypes import Data

_SMALL = 1 << 16  # bytes; any arena up to this size is always kept
_MOST_SHARED = 1 << 27  # bytes; scratch arenas up to this size serve many Plans, and are always kept
_LARGEST_REUSED = 31 << 20  # bytes; just under glibc's cap
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # options of mallopt
_IDLE_ALLOWANCE = 1 << 26  # bytes that idle arenas may hold when a new one is made

_pools: dict[tuple[int, bool], ArenaPool] = {}


class ArenaPool:
    """The idle arenas of one size. Append a borrowed one to `idle` when done."""

    def __init__(self, size: int, permanent: bool) -> None:
        self.size = size
        self.permanent = permanent
        self.idle: list[Data] = []

    def borrow(self) -> Data:
        """An arena that nobody else is using."""
        try:
            return self.idle.pop()
        except IndexError:
            if not self.permanent:  # sizes have changed, so the arenas that stand idle may never be wanted again
                release([x for x in list(_pools.values()) if not x.permanent], _IDLE_ALLOWANCE)
            return allocate(self.size)


def arena_pool(size: int, scratch: bool) -> ArenaPool:
    """Where arenas of at least `size` bytes are kept. Sizes are rounded up, so that similar Plans share arenas.

    `scratch` ones are held only while a table runs. They are rounded further, since pages never touched cost nothing.
    """
    shared = scratch and size <= _MOST_SHARED
    step = max(1 << max((size - 1).bit_length() - (0 if shared else 4), 0), 4096)
    size = -(-max(size, 1) // step) * step
    permanent = shared or size <= _SMALL
    return _pools.setdefault((size, permanent), ArenaPool(size, permanent))


def release(pools: Collection[ArenaPool] | None = None, allowance: int = 0) -> None:
    """Free idle arenas, by default all of them, until they hold no more than `allowance` bytes."""
    pools = list(_pools.values()) if pools is None else pools
    spare = sum(x.size * len(x.idle) for x in pools) - allowance
    for x in pools:
        if spare > 0:
            spare -= x.size * len(x.idle)
            x.idle.clear()


@functools.cache
def tune_allocator() -> None:
    """Ask glibc to keep freed blocks for reuse, up to 62 MiB in all, unless the user has tuned it.

    Otherwise it unmaps each step's arrays, and faulting them in again takes longer than computing them.
    """
    is_tuned = {"MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_", "GLIBC_TUNABLES"} & os.environ.keys()
    if sys.platform == "linux" and not is_tuned and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED)
        mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_REUSED)


def allocate(size: int) -> Data:
    """New aligned bytes."""
    raw = np.empty(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size]
