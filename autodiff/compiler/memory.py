"""The pass that gives scratch buffers their places in an arena, reusing those whose last reader has run."""

from __future__ import annotations

import bisect
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, Protocol

from autodiff.compiler.loop_ir import CACHE_LINE, Buffer
from autodiff.core.formulas import derived, is_free, typical


class Step(Protocol):
    """A statement or a launch, as far as memory goes."""

    def reads(self) -> list[Buffer]:
        """The buffers that it reads."""

    def writes(self) -> list[Buffer]:
        """Those that it writes."""


class Layout(NamedTuple):
    """The byte offset of each buffer in an arena, the arena's size, and the buffers that are never reused."""

    offsets: dict[Buffer, int]
    size: int
    lasting: Collection[Buffer]


def scratch_buffers(step: Step) -> list[Buffer]:
    """The scratch buffers that a step uses."""
    return list(dict.fromkeys(x.root for x in step.reads() + step.writes() if x.root.is_scratch))


def plan_memory(
    steps: Sequence[Step], lasting: Collection[Buffer] = (), elsewhere: Collection[Buffer] = (), guard: int = 0
) -> Layout:
    """Places for the scratch buffers that are not `elsewhere`, each with `guard` more bytes free on both sides."""
    used = [[x for x in scratch_buffers(step) if x not in elsewhere] for step in steps]
    last_use = {buffer: position for position, buffers in enumerate(used) for buffer in buffers}
    if any(is_free(buffer.size) for buffer in last_use):
        return _in_bins(used, last_use, lasting, guard)
    offsets: dict[Buffer, int] = {}
    gaps: list[tuple[int, int]] = []  # the start and end of each, in order
    top = 0
    for position, buffers in enumerate(used):
        for buffer in buffers:
            if buffer in offsets:
                continue
            size = _size(buffer) + 2 * guard
            start = _take(gaps, size, top)
            offsets[buffer] = start + guard
            top = max(top, start + size)
        for buffer in buffers:
            if last_use[buffer] == position and buffer not in lasting:
                _release(gaps, offsets[buffer] - guard, offsets[buffer] + _size(buffer) + guard)
    return Layout(offsets, top, lasting)


def _in_bins(used: list[list[Buffer]], last_use: dict[Buffer, int], lasting: Collection[Buffer], guard: int) -> Layout:
    """Places that suit any sizes: buffers take turns in bins, each of which is as large as its largest."""
    bins: list[list[Buffer]] = []
    bin_of: dict[Buffer, int] = {}
    room: list[int] = []  # the typical bytes of each
    idle: set[int] = set()
    for position, buffers in enumerate(used):
        for buffer in buffers:
            if buffer in bin_of:
                continue
            need = typical(buffer.size) * buffer.dtype.itemsize
            choices = [(room[at] < need, abs(room[at] - need), at) for at in idle]
            *_, chosen = min(choices, default=(len(bins),))
            if not choices:
                bins.append([])
                room.append(0)
            idle.discard(chosen)
            bin_of[buffer] = chosen
            bins[chosen].append(buffer)
            room[chosen] = max(room[chosen], need)
        idle.update(bin_of[x] for x in buffers if last_use[x] == position and x not in lasting)
    return _in_a_row(bins, guard)._replace(lasting=lasting)


def side_by_side(buffers: Iterable[Buffer], guard: int = 0) -> Layout:
    """Places for buffers that all last."""
    return _in_a_row([[buffer] for buffer in buffers], guard)


def _in_a_row(bins: Iterable[list[Buffer]], guard: int) -> Layout:
    offsets: dict[Buffer, int] = {}
    top = 0
    for buffers in bins:
        offsets |= dict.fromkeys(buffers, top + guard)
        top = derived(_end_of_bin, top + 2 * guard, *{x.size * x.dtype.itemsize: None for x in buffers})
    return Layout(offsets, top, offsets.keys())


def _end_of_bin(start: int, *sizes: int) -> int:
    """One more cache line than it needs, so that large arrays do not all start in the same cache set."""
    return start + (-(-max(sizes) // CACHE_LINE) + 1) * CACHE_LINE


def _size(buffer: Buffer) -> int:
    return _end_of_bin(0, buffer.size * buffer.dtype.itemsize)


def _take(gaps: list[tuple[int, int]], size: int, top: int) -> int:
    """The start of `size` bytes: in the smallest gap that fits, or else at the end of the arena, which then grows."""
    fitting = [(start, end) for start, end in gaps if end - start >= size]
    if fitting:
        start, end = min(fitting, key=lambda gap: gap[1] - gap[0])
    elif gaps and gaps[-1][1] == top:
        start, end = gaps[-1]
    else:
        return top
    gaps.remove((start, end))
    if start + size < end:
        bisect.insort(gaps, (start + size, end))
    return start


def _release(gaps: list[tuple[int, int]], start: int, end: int) -> None:
    at = bisect.bisect(gaps, (start, end))
    if at < len(gaps) and gaps[at][0] == end:
        end = gaps.pop(at)[1]
    if at and gaps[at - 1][1] == start:
        at -= 1
        start = gaps.pop(at)[0]
    gaps.insert(at, (start, end))
