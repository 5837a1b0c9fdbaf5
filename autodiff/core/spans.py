"""`Span`: evenly spaced indexes. It is Python's `range`, for sizes that may be formulas."""

from __future__ import annotations

import operator
from typing import NamedTuple

from autodiff.core.formulas import is_free


class Span(NamedTuple):
    """`length` indexes from `start` on."""

    start: int
    length: int
    step: int = 1

    @classmethod
    def of(cls, size: int, chosen: slice) -> Span:
        """What a slice selects of an axis. Equal selections are equal spans."""
        if is_free((size, chosen.start, chosen.stop, chosen.step)):
            start, length, step = _selected(size, chosen)
        else:
            indexes = range(size)[chosen]
            start, length, step = indexes.start, len(indexes), indexes.step
        if not length:
            return cls(0, 0)
        return cls(start, length, step if step == 1 or length != 1 else 1)

    @property
    def last(self) -> int:
        """Its last index."""
        return self.start + (self.length - 1) * self.step

    @property
    def stop(self) -> int:
        """The index that would follow."""
        return self.start + self.length * self.step

    def as_slice(self) -> slice:
        """A slice that selects it."""
        return slice(self.start, self.stop if self.stop >= 0 else None, self.step)


def whole(size: int) -> Span:
    """Every index of an axis."""
    return Span(0, size)


def _selected(size: int, chosen: slice) -> tuple[int, int, int]:
    step = 1 if chosen.step is None else operator.index(chosen.step)
    first, end = (0, size) if step > 0 else (size - 1, -1)
    low, high = (first, end) if step > 0 else (end, first)

    def position(bound: int | None, default: int) -> int:
        if bound is None:
            return default
        if not is_free(bound):
            bound = operator.index(bound)
        return max(bound + size, low) if bound < 0 else min(bound, high)

    start = position(chosen.start, first)
    distance = (position(chosen.stop, end) - start) * (1 if step > 0 else -1)
    return start, (distance + abs(step) - 1) // abs(step) if distance > 0 else 0, step
