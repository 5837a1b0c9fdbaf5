"""The checking mode, `AUTODIFF_CHECK_MEMORY=1`: guard zones round every buffer, and poison in every free one.

A stray write breaks a guard and raises. A stray read, or an element that nothing wrote, gives poison, which is NaN
in every float type, and so shows in the results.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from autodiff.compiler.memory import Layout, Step, scratch_buffers
from autodiff.compiler.plan import FIRST_ARRAY, Allocator
from autodiff.compiler.steps import Frame, HostCall, Work
from autodiff.core.bindings import Binding
from autodiff.core.device_arrays import window
from autodiff.core.dtypes import UINT8, Data

GUARD = 256  # bytes on each side; four of the widest vectors
_POISON = 0xFF
Extents = list[tuple[int, int]]  # the start and the length of each buffer, in bytes


class StrayWriteError(AssertionError):
    """Compiled code wrote outside its buffers, which is a fault in the compiler."""


def is_checking() -> bool:
    """Whether Plans built now get guards."""
    return os.environ.get("AUTODIFF_CHECK_MEMORY", "0") not in ("", "0")


def audited(steps: Sequence[Step], layouts: Mapping[int, Layout], filled: bool) -> Iterator[Step | HostCall]:
    """The steps, with an audit of each arena before and after every one.

    `layouts` are by slot. `filled` says that an earlier table wrote the lasting buffers.
    """
    audits = [_audits(steps, slot, layout, filled) for slot, layout in layouts.items() if layout.offsets]
    yield from map(next, audits)
    for step in steps:
        yield step
        yield from map(next, audits)


def _audits(steps: Sequence[Step], slot: int, layout: Layout, filled: bool) -> Iterator[HostCall]:
    offsets, _, lasting = layout
    used = [[x for x in scratch_buffers(step) if x in offsets] for step in steps]
    last_use = {buffer: position for position, buffers in enumerate(used) for buffer in buffers}
    live = {x for x in offsets if filled and x in lasting}

    def in_use() -> Extents:
        return [(offsets[x], x.size * x.dtype.itemsize) for x in live]

    def call(before: Extents | None, culprit: str) -> HostCall:
        audit = functools.partial(_audit, slot, layout.size, before, in_use(), culprit)
        return HostCall(audit, None, Work("audit", 0, 0, []))

    yield call(None, "")
    for position, step in enumerate(steps):
        live.update(used[position])
        before = in_use()
        live.difference_update(x for x in used[position] if last_use[x] == position and x not in lasting)
        yield call(before, step.work.summary if hasattr(step, "work") else type(step).__name__)


def _audit(slot: int, size: int, before: Extents | None, after: Extents, culprit: str, frame: Frame) -> None:
    arena = frame[slot]
    for span in () if before is None else _between(before, size):
        _require_poison(_zone(arena, span), f"{culprit} wrote to free memory after byte {span.start} of its arena")
    for span in _between(after, size):
        _zone(arena, span)[...] = _POISON


def _between(extents: Extents, size: int) -> list[slice]:
    edges = sorted(start + end * length for start, length in extents for end in (0, 1))
    return list(map(slice, [0, *edges[1::2]], [*edges[::2], size]))


def _zone(memory: Data, span: slice) -> Data:
    start, stop, _ = span.indices(memory.size)
    return window(memory, start, (stop - start,), UINT8)


def _require_poison(zone: Data, message: str) -> None:
    if zone.tobytes().lstrip(bytes([_POISON])):
        raise StrayWriteError(message)


class GuardedTable:
    """Runs a table on guarded copies of the call's arrays, of which it may write only those in `written`."""

    def __init__(self, table: Any, allocator: Allocator, written: Collection[int], input_count: int) -> None:
        self._table = table
        self._allocator = allocator
        self._written = written
        self._input_count = input_count

    @property
    def steps(self) -> Sequence[Any]:
        """Those of the table."""
        return self._table.steps

    @property
    def formulas(self) -> Sequence[Any]:
        """Those of the table."""
        return self._table.formulas

    @property
    def refilled_bytes(self) -> int:
        """Those of the table."""
        return int(self._table.refilled_bytes)

    def refilled(self, values: Sequence[Any], binding: Binding) -> GuardedTable:
        """The same for a refilled table."""
        return GuardedTable(self._table.refilled(values, binding), self._allocator, self._written, self._input_count)

    def run(self, frame: Frame) -> None:
        """Run every step, and check the guards."""
        copies = list(frame)
        padded = {}
        for position, array in enumerate(frame[FIRST_ARRAY:]):
            if array is not None:
                padded[position] = self._allocator.empty((array.nbytes + 2 * GUARD,), UINT8)
                padded[position][...] = _POISON
                copies[FIRST_ARRAY + position] = copy = window(padded[position], GUARD, array.shape, array.dtype)
                if position < self._input_count or position not in self._written:
                    copy[...] = array
        self._table.run(tuple(copies))
        for position, memory in padded.items():
            array = frame[FIRST_ARRAY + position]
            copy = copies[FIRST_ARRAY + position]
            for span in (slice(GUARD), slice(-GUARD, None)):
                _require_poison(_zone(memory, span), f"a kernel wrote beside array {position}, of shape {array.shape}")
            if position in self._written:
                array[...] = copy
            elif copy.tobytes() != array.tobytes():
                raise StrayWriteError(f"a kernel wrote to array {position}, which it should only read")
