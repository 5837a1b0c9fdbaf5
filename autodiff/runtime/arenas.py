"""Scratch memory for Plans. A call borrows an arena of its own, so calls never share activations."""

from __future__ import annotations

import numpy as np

from autodiff.core.dtypes import Data

ALIGNMENT = 64
_SMALL = 1 << 16  # bytes; arenas up to this size are always kept
_IDLE_ALLOWANCE = 1 << 26  # bytes that idle arenas may hold when a new one is made

idle: dict[int, list[Data]] = {}  # by size


def size_class(size: int) -> int:
    """`size` rounded up by at most an eighth, so that similar Plans share arenas."""
    step = max(1 << max(size.bit_length() - 4, 0), 4096)
    return -(-max(size, 1) // step) * step


def allocate(size: int) -> Data:
    """New aligned bytes."""
    raw = np.empty(size + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size]


def borrow(size: int) -> Data:
    """An arena of a size class. Append it to `idle[size]` when done."""
    try:
        return idle[size].pop()
    except (KeyError, IndexError):
        pass
    # Sizes have changed, so the arenas that stand idle may never be wanted again.
    spare = sum(kept * len(arenas) for kept, arenas in list(idle.items())) - _IDLE_ALLOWANCE
    for kept, arenas in list(idle.items()):
        if spare > 0 and kept > _SMALL:
            spare -= kept * len(arenas)
            arenas.clear()
    idle.setdefault(size, [])
    return allocate(size)
