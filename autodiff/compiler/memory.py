"""The pass that gives scratch buffers their places in an arena, reusing those whose last reader has run."""

from __future__ import annotations

import bisect
from collections.abc import Collection, Sequence
from typing import Any

from autodiff.compiler.statements import Buffer
from autodiff.runtime.arenas import ALIGNMENT


def scratch_buffers(step: Any) -> list[Buffer]:
    """The scratch buffers that a step uses."""
    return list(dict.fromkeys(x.root for x in step.reads() + step.writes() if x.root.is_scratch))


def plan_memory(
    steps: Sequence[Any], lasting: Collection[Buffer], elsewhere: Collection[Buffer] = (), guard: int = 0
) -> tuple[dict[Buffer, int], int]:
    """A byte offset for each scratch buffer that `steps` use, and the arena's size.

    Buffers in `lasting` are never reused, and those in `elsewhere` have a place already.
    Each buffer has `guard` more bytes free on both sides.
    """
    used = list(map(scratch_buffers, steps))
    last_use = {buffer: position for position, buffers in enumerate(used) for buffer in buffers}
    offsets: dict[Buffer, int] = {}
    gaps: list[tuple[int, int]] = []  # the start and end of each, in order
    top = 0
    for position, buffers in enumerate(used):
        for buffer in buffers:
            if buffer in offsets or buffer in elsewhere:
                continue
            size = _size(buffer) + 2 * guard
            fitting = [gap for gap in gaps if gap[1] - gap[0] >= size] or [gap for gap in gaps[-1:] if gap[1] == top]
            start, end = min(fitting, key=lambda gap: gap[1] - gap[0], default=(top, top))
            if fitting:
                gaps.remove((start, end))
            if start + size < end:
                bisect.insort(gaps, (start + size, end))
            offsets[buffer], top = start + guard, max(top, start + size)
        for buffer in buffers:
            if last_use[buffer] == position and buffer in offsets and buffer not in lasting:
                _release(gaps, offsets[buffer] - guard, offsets[buffer] + _size(buffer) + guard)
    return offsets, top


def _size(buffer: Buffer) -> int:
    """One more cache line than it needs, so that large arrays do not all start in the same cache set."""
    return (-(-buffer.size * buffer.dtype.itemsize // ALIGNMENT) + 1) * ALIGNMENT


def _release(gaps: list[tuple[int, int]], start: int, end: int) -> None:
    at = bisect.bisect(gaps, (start, end))
    if at < len(gaps) and gaps[at][0] == end:
        end = gaps.pop(at)[1]
    if at and gaps[at - 1][1] == start:
        at -= 1
        start = gaps.pop(at)[0]
    gaps.insert(at, (start, end))
